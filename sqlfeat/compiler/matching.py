"""Join operators other than equality. Each finds one parent or none, and never tries all pairs."""

import string
import unicodedata
from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.known import known_rows
from sqlfeat.compiler.relations import derived_query, read
from sqlfeat.compiler.sql import Dialect
from sqlfeat.compiler.visibility import Stamp
from sqlfeat.schema.derivations import Matches
from sqlfeat.schema.model import Column, Schema, Table, Type

FUZZY_SHORTEST, FUZZY_REACH = 5, 64  # a typo is forgiven in texts this long, this far from their start

_LATIN = {letter: unicodedata.normalize("NFD", letter)[0].lower() for letter in map(chr, range(0xC0, 0x180))}
_ACCENTED = {letter: plain for letter, plain in _LATIN.items() if plain.isascii()}
_IGNORED = string.punctuation + " \t\xa0\u2013\u2014\u2018\u2019\u201c\u201d"
_FOR_LABEL_ROWS = "matches"  # marks the step that reads them
_VALUE, _MATCHED, _DISTANCE = map(sql.column, ("value", "matched", "distance"))


@derived_query.register
def _matched(matches: Matches, table: Table, schema: Schema, dialect: Dialect) -> exp.Query:
    context = Context(schema, {}, dialect)
    child = schema[matches.child or schema.label.table]
    columns = [child[name] for name in matches.child_columns]
    asked = _distinct_values(matches, columns, read(schema, child, dialect, "child"), "child", dialect)
    keys = _key_names(matches)
    names = dict(zip([*keys, "matched"], matches.parent_columns, strict=True))
    offered = known_rows(context, schema[matches.parent], names)
    if matches.operator == "earlier":
        time = schema[matches.parent][matches.parent_columns[-1]]
        found = _nearest_earlier(context, asked, offered, keys, time)
    else:
        found = _alike(context, asked, offered, keys, matches.operator == "fuzzy")

    *own, added = table.by_name
    results: list[exp.Expr] = [sql.column(name, "found") for name in (*keys, "value", "matched")]
    if matches.child is None:
        asked.meta[_FOR_LABEL_ROWS] = matches
        return sql.select(map(sql.alias, results, table.by_name), sql.subquery(found, "found"))
    on = [
        sql.equal(values.stored(each, "child"), result)
        for each, result in zip(columns, results, strict=False)
    ]
    # Whether a visible row has a match must not tell of a parent that is still to come.
    if "known" in found.named_selects and child.time:
        on.append(
            sql.at_least(Stamp("child", child[child.time]).instant(context), sql.column("known", "found"))
        )
    elif "known" in found.named_selects:
        results[-1] = sql.coalesce(results[-1], values.stored(columns[-1], "child"))
    return sql.select(
        [*(sql.column(name, "child") for name in own), sql.alias(results[-1], added)],
        read(schema, child, dialect, "child"),
        [sql.join(sql.subquery(found, "found"), on, "LEFT")],
    )


def match_label_rows(statement: exp.Expr, context: Context, labels: exp.Expr) -> None:
    """Make the statement match the rows that it computes features for, and not the stored label table."""
    if not any(isinstance(table.derivation, Matches) for table in context.schema.tables):
        return
    for step in [each for each in statement.find_all(exp.Select) if _FOR_LABEL_ROWS in each.meta]:
        matches = step.meta[_FOR_LABEL_ROWS]
        columns = [context.label_column(name) for name in matches.child_columns]
        asked = _distinct_values(matches, columns, labels, LABEL_ALIAS, context.dialect)
        for key, part in asked.args.items():
            step.set(key, part)


def _key_names(matches: Matches) -> list[str]:
    return [f"key_{number}" for number in range(1, len(matches.child_columns))]


def _distinct_values(
    matches: Matches, columns: Sequence[Column], source: exp.Expr, alias: str, dialect: Dialect
) -> exp.Select:
    stored = [values.stored(each, alias) for each in columns]
    projections = list(map(sql.alias, stored, [*_key_names(matches), "value"]))
    if matches.operator == "earlier":
        projections.append(sql.alias(values.instant(columns[-1], alias, dialect), "instant"))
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
    first = values.in_byte_order(Column("matched", Type.TEXT), None, context.dialect)
    spelt = _spellings(offered, "matched", fuzzy)
    parents = _best(spelt, [*keys, "spelling"], [*known, _DISTANCE, first])
    asking = [sql.column(name, "children") for name in (*keys, "value")]
    distance = sql.plus(sql.column("distance", "children"), sql.column("distance", "parents"))
    same = [
        sql.equal(sql.column(each, "children"), sql.column(each, "parents")) for each in (*keys, "spelling")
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
    folded = sql.call(
        "TRANSLATE",
        exp.Lower(this=text),
        sql.literal("".join(_ACCENTED) + _IGNORED),
        sql.literal("".join(_ACCENTED.values())),
    )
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
    zero, one, length = sql.literal(0), sql.literal(1), sql.call("LENGTH", plain)
    spelling: exp.Expr = plain
    tests = [sql.less(zero, length)]
    if fuzzy:
        before = sql.call("SUBSTR", plain, one, sql.minus(edit, one))
        after = sql.call("SUBSTR", plain, sql.plus(edit, one))
        spelling = sql.when([sql.less(zero, edit)], sql.call("CONCAT", before, after), plain)
        # Another digit is another thing: shop 12 is not a typo for shop 13.
        not_digit = sql.call(
            "TRANSLATE", sql.call("SUBSTR", plain, edit, one), sql.literal(string.digits), sql.literal("")
        )
        droppable = [
            sql.at_least(length, sql.greatest(edit, sql.literal(FUZZY_SHORTEST))),
            sql.less(zero, sql.call("LENGTH", not_digit)),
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


def _best(rows: exp.Select, of: Sequence[str], order: Sequence[exp.Expr]) -> exp.Select:
    """The first row of each group. A filter on ROW_NUMBER would make Postgres expect one row, and loop."""
    group, ranking = list(map(sql.column, of)), list(map(sql.ascending, order))
    firsts = [
        sql.alias(sql.window(sql.call("FIRST_VALUE", sql.column(name)), group, ranking), name)
        for name in rows.named_selects
        if name not in of
    ]
    return sql.select([*group, *firsts], sql.subquery(rows, "candidates"), distinct=True)
