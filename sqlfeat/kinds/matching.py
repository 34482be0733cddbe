"""Join operators other than equality. Each finds one parent or none, and never tries all pairs.

`searching.matches` makes such a table for each link of the task that is not exact.
"""

from __future__ import annotations

import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.known_rows import known_rows
from sqlfeat.compiler.visibility import Stamp
from sqlfeat.features.names import Names
from sqlfeat.kinds.kind import TableKind
from sqlfeat.schema.model import Column, ColumnName, Role, Schema, Table, Type
from sqlfeat.wording.nouns import Nouns

FUZZY_SHORTEST, FUZZY_REACH = 5, 64  # a typo is forgiven in texts this long, this far from their start
_LATIN = {letter: unicodedata.normalize("NFD", letter)[0].lower() for letter in map(chr, range(0xC0, 0x180))}
_ACCENTED = {letter: plain for letter, plain in _LATIN.items() if plain.isascii()}
_IGNORED = string.punctuation + " \t\xa0\u2013\u2014\u2018\u2019\u201c\u201d"
_VALUE, _MATCHED, _DISTANCE = map(sql.column, ("value", "matched", "distance"))


@dataclass(frozen=True)
class Matches(TableKind):
    """The child's rows and, as a last column, the parent's value that each matches.

    The operator compares the last of the columns, and the others must be equal. With no `child`, the rows are
    the distinct values of whichever label rows are getting features.
    """

    child: str | None
    child_columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    operator: Literal["normalised", "fuzzy", "earlier"]
    kind: Literal["matches"] = "matches"
    has_links = True

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.child, self.parent) if self.child else (self.parent,)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return () if self.child else self.child_columns

    def table(self, schema: Schema, name: str) -> Table:
        theirs = schema[self.parent][self.parent_columns[-1]]
        child = schema[self.child or schema.label.table]
        added = Column(
            Names(child.by_name).claim(f"matched_{theirs.name}"), theirs.type, role=Role.IDENTIFIER
        )
        if self.child:
            return replace(
                child,
                name=name,
                namespace=None,
                columns=(*(column.as_selected for column in child.columns), added),
                derivation=self,
            )
        own = (Column(name, child[name].type) for name in self.child_columns)
        return Table(name, (*own, added), key=self.child_columns, rows=child.rows, derivation=self)

    def matched(self, table: Table) -> str:
        """The column that holds the parent's value."""
        *_, added = table.columns
        return added.name

    def query(self, table: Table, context: Context, read: Reader) -> exp.Query:
        schema = context.schema
        child = schema[self.child or schema.label.table]
        columns, source = [child[name] for name in self.child_columns], read(child, "child")
        if self.child is None and context.label_cte:
            columns = list(map(context.label_column, self.child_columns))
            source = sql.table(context.label_cte, "child")
        asked = _distinct_values(self, columns, source, "child")
        keys = _key_names(self)
        names = dict(zip([*keys, "matched"], self.parent_columns, strict=True))
        offered = known_rows(context, read, schema[self.parent], names)
        if self.operator == "earlier":
            time = schema[self.parent][self.parent_columns[-1]]
            found = _nearest_earlier(context, asked, offered, keys, time)
        else:
            found = _alike(context, asked, offered, keys, self.operator == "fuzzy")

        *own, added = table.stored
        results: list[exp.Expr] = [sql.column(name, "found") for name in (*keys, "value", "matched")]
        if self.child is None:
            return sql.select(map(sql.alias, results, table.stored), sql.subquery(found, "found"))
        on = [
            sql.equal(values.typed(column, "child"), result)
            for column, result in zip(columns, results, strict=False)
        ]
        # Whether a visible row has a match must not tell of a parent that is still to come.
        if "known" in found.named_selects and child.time:
            on.append(
                sql.at_least(Stamp("child", child[child.time]).instant(context), sql.column("known", "found"))
            )
        elif "known" in found.named_selects:
            results[-1] = sql.coalesce(results[-1], values.typed(columns[-1], "child"))
        return sql.select(
            [
                *(sql.alias(values.typed(child[name], "child"), name) for name in own),
                sql.alias(results[-1], added),
            ],
            read(child, "child"),
            [sql.join(sql.subquery(found, "found"), on, "LEFT")],
        )

    def rows_noun(self, nouns: Nouns, table: str) -> str | None:
        return nouns.rows(self.child) if self.child else None

    def inputs(self, schema: Schema, column: str) -> list[ColumnName]:
        return [(self.child, column)] if self.child and column in schema[self.child].by_name else []


def _key_names(matches: Matches) -> list[str]:
    return [f"key_{number}" for number in range(1, len(matches.child_columns))]


def _distinct_values(matches: Matches, columns: Sequence[Column], source: exp.Expr, alias: str) -> exp.Select:
    stored = [values.typed(column, alias) for column in columns]
    projections = list(map(sql.alias, stored, [*_key_names(matches), "value"]))
    if matches.operator == "earlier":
        projections.append(sql.alias(values.instant(columns[-1], alias), "instant"))
    return sql.select(projections, source, where=list(map(sql.not_null, stored)), distinct=True)


def _nearest_earlier(
    context: Context, asked: exp.Select, offered: exp.Select, keys: list[str], time: Column
) -> exp.Select:
    """One pass over both sides in order of time, in which a child sorts before parents of its own time."""
    shared = list(map(sql.column, keys))
    passed = [Stamp("offered", Column("matched", time.type)).instant(context)]
    passed += [sql.column("known")] if "known" in offered.named_selects else []
    names = ("instant", "is_parent", "value", "matched")
    children = [sql.column("instant"), sql.literal(0), _VALUE, exp.Null()]
    parents = [sql.greatest(*passed), sql.literal(1), exp.Null(), _MATCHED]
    both = sql.union_all(
        sql.select([*shared, *map(sql.alias, row, names)], sql.subquery(side, alias))
        for row, side, alias in ((children, asked, "asked"), (parents, offered, "offered"))
    )
    order = [sql.ascending(sql.column(name)) for name in names[:2]]
    latest = sql.window(exp.Max(this=_MATCHED), shared, order, "UNBOUNDED")
    swept = sql.select([*shared, _VALUE, sql.alias(latest, "matched")], sql.subquery(both, "timeline"))
    return sql.select(
        [exp.Star()], sql.subquery(swept, "swept"), where=[sql.not_null(_VALUE), sql.not_null(_MATCHED)]
    )


def _alike(
    context: Context, asked: exp.Select, offered: exp.Select, keys: list[str], fuzzy: bool
) -> exp.Select:
    """Two texts match if they share a spelling. Each spelling stands for one parent, which bounds the pairs.

    The parent that was known first wins, so that a later row never changes a match; then the closest.
    """
    known = [sql.column("known")] if "known" in offered.named_selects else []
    first = values.in_byte_order(Column("matched", Type.TEXT))
    spelt = _spellings(offered, "matched", fuzzy)
    parents = _best(spelt, [*keys, "spelling"], [*known, _DISTANCE, first])
    asking = [sql.column(name, "children") for name in (*keys, "value")]
    distance = sql.plus(sql.column("distance", "children"), sql.column("distance", "parents"))
    same = [
        sql.equal(sql.column(name, "children"), sql.column(name, "parents")) for name in (*keys, "spelling")
    ]
    pairs = sql.select(
        [*asking, *known, _MATCHED, sql.alias(distance, "distance")],
        sql.subquery(_spellings(asked, "value", fuzzy), "children"),
        [sql.join(sql.subquery(parents, "parents"), same)],
    )
    return _best(pairs, [*keys, "value"], [*known, _DISTANCE, first])


def _spellings(rows: exp.Select, name: str, fuzzy: bool) -> exp.Select:
    """Each text as it stands (edit -1), normalised (0) and, if `fuzzy`, with its nth letter left out (n)."""
    text, plain, edit = sql.column(name), sql.column("plain"), sql.column("edit")
    folded = _translated(exp.Lower(this=text), "".join(_ACCENTED) + _IGNORED, "".join(_ACCENTED.values()))
    # DISTINCT keeps an engine from folding the text again for each edit.
    normalised = sql.select(
        [exp.Star(), sql.alias(folded, "plain")], sql.subquery(rows, "texts"), distinct=True
    )
    edits = exp.Values(
        expressions=[
            exp.Tuple(expressions=[sql.literal(n)]) for n in range(-1, FUZZY_REACH + 1 if fuzzy else 1)
        ],
        alias=exp.TableAlias(this=sql.name("edits"), columns=[sql.name("edit")]),
    )
    zero, one, length = sql.literal(0), sql.literal(1), exp.Length(this=plain)
    spelling: exp.Expr = plain
    tests = [sql.less(zero, length)]
    if fuzzy:
        before = sql.substring(plain, one, sql.minus(edit, one))
        after = sql.substring(plain, sql.plus(edit, one))
        spelling = sql.when([sql.less(zero, edit)], sql.concat(before, after), plain)
        # Another digit is another thing: shop 12 is not a typo for shop 13.
        not_digit = _translated(sql.substring(plain, edit, one), string.digits, "")
        droppable = [
            sql.at_least(length, sql.greatest(edit, sql.literal(FUZZY_SHORTEST))),
            sql.less(zero, exp.Length(this=not_digit)),
        ]
        tests.append(sql.any_of([sql.less(edit, one), sql.all_of(droppable)]))
    return sql.select(
        [
            *map(sql.column, rows.named_selects),
            sql.alias(sql.when([sql.less(edit, zero)], text, spelling), "spelling"),
            sql.alias(sql.least(edit, one), "distance"),
        ],
        sql.subquery(normalised, "normalised"),
        [sql.join(edits, [])],
        where=tests,
    )


def _translated(text: exp.Expr, letters: str, replacements: str) -> exp.Expr:
    return exp.Translate(this=text, from_=sql.literal(letters), to=sql.literal(replacements))


def _best(rows: exp.Select, of: Sequence[str], order: Sequence[exp.Expr]) -> exp.Select:
    """The first row of each group. A filter on ROW_NUMBER would make Postgres expect one row, and loop."""
    group, ranking = list(map(sql.column, of)), [sql.ascending(key.copy()) for key in order]
    for column in (column for key in ranking for column in key.find_all(exp.Column)):
        column.set("table", sql.name("candidates"))  # or MariaDB would take it for the output of its name
    firsts = [
        sql.alias(sql.window(exp.FirstValue(this=sql.column(name)), group, ranking), name)
        for name in rows.named_selects
        if name not in of
    ]
    return sql.select([*group, *firsts], sql.subquery(rows, "candidates"), distinct=True)
