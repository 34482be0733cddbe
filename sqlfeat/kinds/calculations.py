"""Arithmetic on each row, before it is aggregated: billed less paid, hits per attempt, a meter's step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Literal

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.known_rows import KNOWN, known_rows, of_wanted_keys
from sqlfeat.features.feature import Body, Feature
from sqlfeat.features.windows import spread
from sqlfeat.kinds.growing import GrowingSchema, chain, copied, named_apart, numbers, other_times, row_for_row
from sqlfeat.kinds.kind import Offer, TableKind
from sqlfeat.kinds.observed import with_used
from sqlfeat.schema.model import Column, ColumnName, Role, Schema, Table, Type
from sqlfeat.schema.words import words
from sqlfeat.wording.nouns import Nouns, Paraphrase

Operation = Literal["difference", "rate", "elapsed", "step"]

_MOST = 6  # of each operation, in one table
_SPANS = 2  # that are tried first
_ALIKE = 0.5  # of their joint range, that two columns in one unit have in common
_OWN_INSTANTS = 0.7  # the share of rows with a time to themselves, from which they are successive readings
_WORDS: dict[Operation, str] = {
    "difference": "{} less {}",
    "rate": "{} per {}",
    "elapsed": "time from {1} to {0}",
    "step": "step in {}",
}


@dataclass(frozen=True)
class Calculation:
    name: str
    operation: Operation
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Calculations(TableKind):
    """Its columns are the entity, the measures and, if the source is timed, when those were known."""

    source: str
    entity: str
    measures: tuple[Calculation, ...]
    kind: Literal["calculations"] = "calculations"

    @property
    def main_source(self) -> str:
        return self.source

    @property
    def sought_by(self) -> tuple[str, ...]:
        return (self.entity,)

    @classmethod
    def propose(cls, grown: GrowingSchema) -> Iterator[Body]:
        for key, entity in grown.entities():
            for source, own in grown.children(entity):
                if source.name == grown.schema.label.table or source[own].known_at or (own,) == source.key:
                    continue
                # A row waits for its last column, and only steps need a sort. So such measures go apart.
                alike = defaultdict[tuple[str | None, bool], list[Calculation]](list)
                for each in _calculations(grown, source, own):
                    alike[source[each.columns[0]].known_at, each.operation == "step"].append(each)
                for measures in alike.values():
                    yield chain(key, [(grown.table(_table(grown, source, own, measures)).name, own, "")])

    @classmethod
    def candidates(cls, offer: Offer, body: Body) -> Iterator[Feature | None]:
        """Few for each measure, since most mean nothing. The search refines those that help."""
        graph = offer.graph
        windows = spread(graph.ladders(body, 0)[0], _SPANS) if graph.clocks(body) else []
        for value in offer.numbers(body):
            yield graph.aggregate("last", body, value)
            yield from (graph.aggregate("mean", body, value, window) for window in (None, *windows))

    def query(self, table: Table, context: Context, read: Reader) -> exp.Query:
        source, entity = context.schema[self.source], sql.column("entity")
        used = dict.fromkeys(name for measure in self.measures for name in measure.columns)
        named = {name: f"value_{place}" for place, name in enumerate(used)}
        more = {new: (old, values.number) for old, new in named.items()}
        rows = known_rows(
            context, of_wanted_keys(context, read, source), source, {"entity": self.entity}, more
        )
        known = [sql.column(KNOWN)] if table.time else []
        if any(measure.operation == "step" for measure in self.measures):
            turn = sql.window(exp.DenseRank(), [entity], [sql.ascending(sql.column(KNOWN))])
            rows = sql.select([exp.Star(), sql.alias(turn, "turn")], sql.subquery(rows, "readings"))

        def calculated(measure: Calculation) -> exp.Expr:
            first, *others = (sql.column(named[name]) for name in measure.columns)
            if measure.operation == "rate":
                return sql.divided(first, sql.nonzero(*others))
            if measure.operation == "step":
                return sql.minus(first, sql.earlier(exp.Max(this=first), [entity], sql.column("turn"), 1))
            return sql.minus(first, *others)

        columns = [entity, *map(calculated, self.measures), *known]
        return sql.select(map(sql.alias, columns, table.stored), sql.subquery(rows, "source"))

    def original(self, column: str) -> ColumnName | None:
        return (self.source, column) if column == self.entity else None

    def inputs(self, schema: Schema, column: str) -> list[ColumnName]:
        read = [name for measure in self.measures if measure.name == column for name in measure.columns]
        return [(self.source, name) for name in (*read, schema[self.source].time or self.entity)]

    def narrowed(self, table: Table, used: Collection[str]) -> Table:
        """With no measure left, its rows would no longer wait for a late column."""
        return with_used(table, self.measures, used, or_all=True)

    def column_noun(self, nouns: Nouns, table: str, column: str) -> str | None:
        found = (each for each in self.measures if each.name == column)
        return next((_WORDS[each.operation].format(*each.columns) for each in found), None)

    def paraphrase(self, nouns: Nouns, table: str, body: Body) -> Paraphrase:
        notes = {
            "step": "A step is a row's value less the greatest at the time before.",
            "elapsed": "Times are in days." * nouns.schema.is_temporal,
        }
        rows, title = nouns.own_rows(body, self.source, self.entity), nouns.table(self.source)
        return Paraphrase(rows, (*nouns.whose(body), title), notes.get(self.measures[0].operation, ""))


def _calculations(grown: GrowingSchema, source: Table, own: str) -> Iterator[Calculation]:
    summaries = {column.name: grown.summaries.get((source.name, column.name)) for column in numbers(source)}
    quantiles = {name: each.thresholds for name, each in summaries.items() if each and each.thresholds}
    # A schema names related columns alike, or else puts them side by side.
    places = {name: place for place, name in enumerate(quantiles)}
    pairs = sorted(
        combinations(quantiles, 2),
        key=lambda pair: (set(words(pair[0])).isdisjoint(words(pair[1])), places[pair[1]] - places[pair[0]]),
    )
    counts = {name for name in quantiles if source[name].type is Type.INTEGER and quantiles[name][0] >= 0}
    is_series = source.time and (size := source.size_of([own])) and size.instants >= _OWN_INSTANTS
    found: dict[Operation, Iterator[Sequence[str]]] = {
        "elapsed": ((column.name, source.time or "") for column in other_times(grown, source)),
        "difference": (pair for pair in pairs if _overlap(*map(quantiles.__getitem__, pair)) >= _ALIKE),
        "rate": (sorted(pair, key=lambda name: quantiles[name][-1]) for pair in pairs if counts >= {*pair}),
        "step": ((column.name,) for column in numbers(source) if is_series and grown.schema.cutoff),
    }
    for operation, inputs in found.items():
        for columns in islice(inputs, _MOST):
            name = _WORDS[operation].format(*columns).replace(" ", "_")[:48]
            yield Calculation(name, operation, tuple(columns))


def _overlap(one: Sequence[float], other: Sequence[float]) -> float:
    joint = max(one[-1], other[-1]) - min(one[0], other[0])
    return (min(one[-1], other[-1]) - max(one[0], other[0])) / joint if joint else 0


def _table(grown: GrowingSchema, source: Table, own: str, measures: Sequence[Calculation]) -> Table:
    known = [grown.instant("known_at")] * grown.is_timed(source)
    # A rate may be far too large or too small for running totals, whatever its parts are.
    made = (Column(m.name, Type.FLOAT, role=Role.NUMBER, extreme=m.operation == "rate") for m in measures)
    columns = named_apart(copied(source[own]), *made, *known)
    named = (Calculation(c.name, m.operation, m.columns) for c, m in zip(columns[1:], measures, strict=False))
    name = f"{source.relation}_{'steps' if measures[0].operation == 'step' else 'calculated'}"
    time = columns[-1].name if known else None
    return row_for_row(source, own, name, columns, time, Calculations(source.name, own, tuple(named)))
