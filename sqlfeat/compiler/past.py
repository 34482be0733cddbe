"""The database as it stood at a cutoff, as filtered CTEs.

For the audit, so it shares no rule with `visibility`.
"""

from collections.abc import Collection, Iterator

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import computed
from sqlfeat.compiler.written import stored_tables
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Column, Schema, Table, Type


def as_it_stood(query: exp.Select, schema: Schema, cutoff: exp.Expr, tables: Collection[str]) -> exp.Select:
    """The query, reading those of the schema's stored tables without what came at the cutoff or after it."""
    query, past = query.copy(), _Past(schema, cutoff, [table.name for table in query.find_all(exp.Table)])
    by_place = {
        (table.namespace or "", table.relation.lower()): table for table in map(schema.__getitem__, tables)
    }
    for mention in stored_tables(query):
        relation = mention.name.lower()
        if table := by_place.get((mention.db, relation)) or by_place.get(("", relation)):
            mention.set("alias", mention.args.get("alias") or exp.TableAlias(this=mention.this))
            mention.set("this", sql.name(past.name_of(table, ())))
            mention.set("db", None)
    query.set("with_", exp.With(expressions=[*past.ctes, *query.ctes]))
    return query


class _Past:
    def __init__(self, schema: Schema, cutoff: exp.Expr, taken: Collection[str]) -> None:
        self.ctes: list[exp.CTE] = []
        self._schema, self._cutoff = schema, cutoff
        self._names, self._made = (
            Names([*taken, *(table.relation for table in schema.tables)]),
            dict[str, str](),
        )

    def name_of(self, table: Table, children: tuple[str, ...]) -> str:
        if table.name not in self._made:
            rows = sql.select(
                [
                    sql.alias(self._value(table, table.by_name.get(name, stored)), name)
                    for name, stored in table.stored.items()
                ],
                sql.table(table.relation, namespace=table.namespace),
                where=list(self._tests(table, (*children, table.name))),
            )
            self._made[table.name] = name = self._names.claim(f"past_{table.relation}")
            self.ctes.append(exp.CTE(this=rows, alias=exp.TableAlias(this=sql.name(name))))
        return self._made[table.name]

    def _tests(self, table: Table, children: tuple[str, ...]) -> Iterator[exp.Expr]:
        if table.name == self._schema.label.table:  # a label row is there at its own cutoff
            yield sql.at_most(values.instant(table[table.time or ""]), self._cutoff)
            return
        yield from (self._has_passed(table[name]) for name in (table.time, table.loaded_at) if name)
        for link in self._schema.links_that_date(table.name):
            parent = self._schema[link.parent]
            if link.parent in children or parent.derivation:
                continue
            own = [values.typed(table[name], table.relation) for name in link.child_columns]
            same = [
                sql.equal(values.typed(parent[name], "parent"), key)
                for name, key in zip(link.parent_columns, own, strict=True)
            ]
            was_there, is_there = (
                exp.Exists(this=sql.select([sql.literal(1)], source, where=same))
                for source in (
                    sql.table(self.name_of(parent, children), "parent"),
                    sql.table(parent.relation, "parent", parent.namespace),
                )
            )
            yield sql.any_of([was_there, exp.Not(this=is_there)])

    def _value(self, table: Table, column: Column) -> exp.Expr:
        stored, label = sql.column(column.name), self._schema.label
        when = column.name if column.name == table.valid_until else column.known_at
        if when is None:
            is_outcome = (table.name, column.name) == (label.table, label.target)
            return sql.when([exp.false()] * is_outcome, stored)
        never = [sql.is_null(computed(column, None))] * (when == column.name)
        return sql.when([sql.any_of([*never, self._has_passed(table[when], column.delay)])], stored)

    def _has_passed(self, time: Column, delay: float = 0) -> exp.Expr:
        known = sql.shifted(values.instant(time), delay, self._schema.is_temporal)
        if time.type is Type.DATE:
            return sql.less(sql.cast(known, "date"), sql.cast(self._cutoff, "date"))
        return sql.less(known, self._cutoff)
