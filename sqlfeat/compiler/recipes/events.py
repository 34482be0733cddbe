"""A recipe's events, each with the entity that it belongs to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Column, Table, Type
from sqlfeat.schema.questions import Path, Question
from sqlfeat.schema.spans import DAY

# A date or a whole number stands for all of its day or step.
GRAIN = {Type.DATE: DAY, Type.INTEGER: 1}
HAPPENED, KNOWN, OUTCOME = "happened", "known", "outcome"

_AGGREGATES = {"sum": exp.Sum, "mean": exp.Avg, "min": exp.Min, "max": exp.Max}
_AMOUNT = "amount"


def key_names(paths: Sequence[Path]) -> list[str]:
    return [f"key_{place}" for place in range(1, sum(len(path[-1].key) for path in paths) + 1)]


def moment_of(stored: str | float) -> exp.Expr:
    return sql.moment(datetime.fromisoformat(stored) if isinstance(stored, str) else stored)


def same(names: Sequence[str], one: str, other: str) -> list[exp.Expr]:
    return [sql.equal(sql.column(name, one), sql.column(name, other)) for name in names]


@dataclass(frozen=True)
class Events:
    question: Question
    context: Context
    read: Reader
    spelt: Callable[[Column, str | None], exp.Expr]  # a time, as these queries compare it

    @property
    def table(self) -> Table:
        return self.context.schema[self.question.events]

    @property
    def clock(self) -> Column:
        return self.table[self.question.time or self.table.time or ""]

    @property
    def source(self) -> exp.Expr:
        return self.read(self.table, self.table.relation)

    def all(self, *more: Path) -> exp.Select:
        """The keys at the ends of the paths, and when each event happened and was known."""
        return self._rows(more, [], [])

    def counted(self, *more: Path, extra: Sequence[exp.Expr] = ()) -> exp.Select:
        """The same, of the events that count towards a label."""
        where, column = self.question.where, self.question.column
        amount = [sql.alias(values.number(self.table[column]), _AMOUNT)] if column else []
        tests = [sql.parenthesised(self.context.written(where.sql, where.dialect))] if where else []
        return self._rows(more, [*amount, *extra], tests)

    @property
    def measure(self) -> exp.Expr:
        """Over counted events."""
        if not self.question.column:
            return sql.alias(exp.Count(this=exp.Star()), OUTCOME)
        return sql.alias(_AGGREGATES[self.question.aggregate](this=sql.column(_AMOUNT)), OUTCOME)

    def label(self, outcome: exp.Expr) -> exp.Expr:
        """From the measure, which is NULL where there was no event."""
        aggregate = self.question.aggregate
        if aggregate in ("any", "none"):
            test = sql.not_null if aggregate == "any" else sql.is_null
            return sql.when([test(outcome)], sql.literal(1), sql.literal(0))
        return sql.coalesce(outcome, sql.literal(0)) if aggregate in ("count", "sum") else outcome

    def latest(self) -> exp.Expr:
        """An aggregate over `source`: how far the events go."""
        return exp.Max(this=sql.greatest(*(self.spelt(time, None) for time in self._own_times)))

    def known(self, table: Table, alias: str | None = None) -> list[exp.Expr]:
        return [self.spelt(table[name], alias) for name in (table.time, table.loaded_at) if name]

    def followed(self, table: Table, paths: Sequence[Path], rows: exp.Select) -> exp.Select:
        """`rows` select from the table. They gain the key at the end of each path, and need one."""
        starts = [values.typed(table[name]) for path in paths for name in path[0].columns]
        names, own = key_names(paths), [column.alias_or_name for column in rows.selects]
        rows = rows.where(*map(sql.not_null, starts), copy=False)
        if all(len(path) == 1 for path in paths):
            rows.set("expressions", [*map(sql.alias, starts, names), *rows.selects])
            return rows
        rows.set("expressions", [*sql.numbered(starts), *rows.selects])
        begun = (sql.column(f"c{place}", "starts") for place, _ in enumerate(starts))
        keys, joins, known, aliases = list[exp.Expr](), list[exp.Join](), list[exp.Expr](), Names(["starts"])
        for path in paths:
            ends: list[exp.Expr] = [next(begun) for _ in path[0].columns]
            for hop, onward in pairwise(path):
                parent = self.context.schema[hop.parent]
                alias = aliases.claim(parent.relation, keep=True)
                joins.append(sql.join(self.read(parent, alias), _matching(parent, hop.key, alias, ends)))
                known += self.known(parent, alias)
                ends = [values.typed(parent[name], alias) for name in onward.columns]
            keys += ends
        kept = {name: sql.column(name, "starts") for name in own}
        later = {KNOWN: sql.greatest(kept[KNOWN], *known)} if KNOWN in kept else {}
        columns = dict(zip(names, keys, strict=True)) | kept | later
        return sql.select(
            map(sql.alias, columns.values(), columns),
            sql.subquery(rows, "starts"),
            joins,
            where=list(map(sql.not_null, keys)),
        )

    def admits(self, keys: Sequence[exp.Expr], cutoff: exp.Expr, taken: Names) -> Iterator[exp.Expr]:
        """The test of `entity_where`, if there is one. `taken` are the aliases that the arguments use."""
        if not (condition := self.question.entity_where):
            return
        name, ends = (self.context.schema.label_table.time or "").lower(), iter(keys)

        def with_cutoff(node: exp.Expr) -> exp.Expr:
            is_cutoff = (
                isinstance(node, exp.Column) and not node.table and node.name.lower() in (name, "cutoff")
            )
            return sql.operand(cutoff.copy()) if is_cutoff else node

        sources, tests = [], []
        for path in self.question.paths:
            table, key = self.context.schema[path[-1].parent], path[-1].key
            alias = taken.claim(table.relation, keep=True)
            sources.append(self.read(table, alias))
            tests += _matching(table, key, alias, [next(ends) for _ in key])
        written = self.context.written(condition.sql, condition.dialect).transform(with_cutoff)
        joins = [sql.join(source, []) for source in sources[1:]]
        rows = sql.select([sql.literal(1)], sources[0], joins, where=[*tests, sql.parenthesised(written)])
        yield exp.Exists(this=rows)

    @property
    def _own_times(self) -> list[Column]:
        return list(dict.fromkeys([self.clock, self.table[self.table.time or self.clock.name]]))

    def _rows(self, more: Sequence[Path], extra: Sequence[exp.Expr], where: Sequence[exp.Expr]) -> exp.Select:
        happened = self.spelt(self.clock, None)
        known = sql.greatest(*dict.fromkeys([happened, *self.known(self.table)]))
        rows = sql.select(
            [sql.alias(happened, HAPPENED), sql.alias(known, KNOWN), *extra],
            self.source,
            where=[sql.not_null(values.typed(self.clock)), *where],
        )
        return self.followed(self.table, (*self.question.paths, *more), rows)


def _matching(table: Table, key: Sequence[str], alias: str, ends: Sequence[exp.Expr]) -> list[exp.Expr]:
    return [sql.equal(values.typed(table[name], alias), end) for name, end in zip(key, ends, strict=True)]
