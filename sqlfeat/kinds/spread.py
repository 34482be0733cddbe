"""Values spread over a network: the topics of the papers within a few citations of this one."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.known_rows import known_rows
from sqlfeat.features.feature import Body, Feature
from sqlfeat.kinds.growing import GrowingSchema, chain, copied, named_apart, numbers
from sqlfeat.kinds.kind import Offer, TableKind
from sqlfeat.kinds.observed import Observed, class_shares, observed_inputs, observed_value, with_used
from sqlfeat.schema.model import Column, ColumnName, KeySize, Role, Schema, Table, Type
from sqlfeat.wording.nouns import Nouns, Paraphrase

_STEPS, _MOST_MEASURES = 4, 12
_NODE = sql.column("node")


@dataclass(frozen=True)
class Spread(TableKind):
    """The mean of the known values that a random walk meets, along links in either direction.

    Both tables are untimed, or each cutoff would need a network of its own. The table's columns are the node
    and the measures.
    """

    nodes: str
    edges: str
    ends: tuple[str, str]
    measures: tuple[Observed, ...]
    kind: Literal["spread"] = "spread"
    passes = 6 * _STEPS

    @property
    def sources(self) -> tuple[str, ...]:
        return self.edges, self.nodes

    @property
    def main_source(self) -> str:
        return self.edges

    @classmethod
    def propose(cls, grown: GrowingSchema) -> Iterator[Body]:
        for key, entity in grown.entities():
            for table in _tables(grown, entity):
                yield chain(key, [(table.name, table.columns[0].name, "")])
            for column, parent in grown.parents(entity) if entity.name != grown.schema.label.table else ():
                for table in _tables(grown, parent):
                    steps = [(entity.name, entity.key[0], column), (table.name, table.columns[0].name, "")]
                    yield chain(key, steps)

    @classmethod
    def candidates(cls, offer: Offer, body: Body) -> Iterator[Feature | None]:
        return (offer.graph.aggregate("lookup", body, value) for value in offer.numbers(body))

    def query(self, table: Table, context: Context, read: Reader) -> exp.Query:
        """After each step a node has the mean, over its neighbours, of their own and what they have met."""
        nodes, zero = context.schema[self.nodes], sql.literal(0)
        valued = {f"value_{n}": (m.column or "", observed_value(m)) for n, m in enumerate(self.measures)}
        own: dict[str, exp.Expr] = {}
        for name in valued:
            own[f"total_{name}"] = sql.coalesce(value := sql.column(name, "own"), zero)
            own[f"weight_{name}"] = sql.cast(sql.when([sql.not_null(value)], sql.literal(1), zero), "double")

        def at_neighbour(rows: exp.Query, alias: str) -> exp.Join:
            same = sql.equal(sql.column(_NODE.name, alias), sql.column("neighbour", "edges"))
            return sql.join(sql.subquery(rows, alias), [same], "LEFT")

        met: exp.Select | None = None
        for _ in range(_STEPS):
            joins = [
                at_neighbour(known_rows(context, read, nodes, {_NODE.name: nodes.key[0]}, valued), "own")
            ]
            sums = dict(own)
            if met:
                joins.append(at_neighbour(met, "met"))
                sums = {
                    name: sql.plus(own[name], sql.coalesce(sql.column(name, "met"), zero)) for name in own
                }
            node = sql.column(_NODE.name, "edges")
            means = (sql.alias(exp.Avg(this=value), name) for name, value in sums.items())
            met = sql.select(
                [node, *means], sql.subquery(self._edges(context, read), "edges"), joins, group=[node]
            )
        assert met
        shares = (
            sql.divided(sql.column(f"total_{n}"), sql.nonzero(sql.column(f"weight_{n}"))) for n in valued
        )
        return sql.select(map(sql.alias, [_NODE, *shares], table.stored), sql.subquery(met, "met"))

    def _edges(self, context: Context, read: Reader) -> exp.Query:
        one, other = (
            known_rows(context, read, context.schema[self.edges], {_NODE.name: start, "neighbour": end})
            for start, end in (self.ends, self.ends[::-1])
        )
        return exp.Union(this=one, expression=other, distinct=True)

    def inputs(self, schema: Schema, column: str) -> list[ColumnName]:
        nodes = schema[self.nodes]
        linked = [(self.edges, end) for end in self.ends]
        return [*linked, *observed_inputs(nodes, self.measures, column, nodes.key[0])]

    def narrowed(self, table: Table, used: Collection[str]) -> Table:
        return with_used(table, self.measures, used, or_all=True)

    def column_noun(self, nouns: Nouns, table: str, column: str) -> str | None:
        if not (own := next((each for each in self.measures if each.name == column), None)):
            return None
        return f"nearby {own.column}" if own.equals is None else f"nearby share of {own.column} {own.equals}"

    def paraphrase(self, nouns: Nouns, table: str, body: Body) -> Paraphrase:
        edges = nouns.table(self.edges)
        start = nouns.this(body) + f"'s {nouns.row(self.nodes)}" * (len(body.tables) > 1)
        note = f"It is the mean of the known values that a random walk of {_STEPS} steps along {edges} meets."
        return Paraphrase(start, (*nouns.whose(body), edges), note)


def _tables(grown: GrowingSchema, nodes: Table) -> Iterator[Table]:
    if nodes.name == grown.schema.label.table or grown.is_timed(nodes):
        return
    found = [Observed(column.name, column.name) for column in numbers(nodes)]
    if not (measures := [*class_shares(grown, nodes), *found][:_MOST_MEASURES]):
        return
    made = (Column(measure.name, Type.FLOAT, role=Role.NUMBER) for measure in measures)
    key, *values = columns = named_apart(copied(nodes[nodes.key[0]]), *made)
    named = tuple(Observed(c.name, m.column, m.equals) for c, m in zip(values, measures, strict=True))
    for (edges, one), (same, other) in combinations(list(grown.children(nodes)), 2):
        is_late = grown.is_timed(edges) or edges[one].known_at or same[other].known_at
        if edges.name == same.name != grown.schema.label.table and not is_late:
            yield grown.table(
                Table(
                    f"{edges.relation}_spread",
                    columns,
                    key=(key.name,),
                    rows=nodes.rows,
                    key_sizes=(KeySize((key.name,), nodes.rows, 1, 1, 0),),
                    derivation=Spread(nodes.name, edges.name, (one, other), named),
                )
            )
