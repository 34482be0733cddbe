"""What MySQL and MariaDB lack, or would get wrong with no error, said in their own terms."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import cast

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import rewriting
from sqlfeat.compiler.dialects.by_windows import with_windows
from sqlfeat.compiler.dialects.rewriting import Rewrites, is_native, own_nodes, replace_with
from sqlfeat.compiler.sql import Native as Native
from sqlfeat.errors import InputError

_MAKE_ROWS: tuple[Native, ...] = ("series", "split", "json_members", "json_keys")
REWRITTEN: tuple[Native, ...] = (*_MAKE_ROWS, "quantile")
_COMPARISONS = exp.LT, exp.LTE, exp.GT, exp.GTE
_FEWEST_IN_A_PATTERN = 4  # for fewer characters, a REPLACE of each is quicker
_JOINS_IN_OUR_ORDER = 5  # from so many on, its search for a better order may take hours
_TYPES = exp.DataType.Type
_CASTS = {
    **dict.fromkeys([_TYPES.TIMESTAMP, _TYPES.TIMESTAMPNTZ, _TYPES.TIMESTAMPTZ], "CAST({0} AS DATETIME(6))"),
    _TYPES.BOOLEAN: "({0} <> 0)",
}


def for_collation(collation: str, json_member: str) -> Rewrites:
    """`collation` compares texts by their bytes, and `json_member` spells an array's member as text."""
    return {
        exp.Anonymous: _naive,
        exp.Avg: lambda call: call.set("this", _as_double(call.this)),
        exp.Cast: _cast,
        exp.Chr: lambda call: sql.spelt("CHAR({*} USING utf8mb4)", *call.expressions),
        exp.Column: _stored,
        exp.Div: _divided,
        exp.Filter: rewriting.without_filter,
        exp.Interval: rewriting.whole_interval,
        exp.Add: rewriting.later_by_steps,
        exp.Join: _refuse_full_join,
        exp.Order: _nulls_in_place,
        exp.RegexpLike: _matches,
        exp.Select: partial(_select, collation, json_member),
        exp.Translate: _translated,
        exp.Window: _signed,
        **dict.fromkeys(_COMPARISONS, _compared),
        **dict.fromkeys([exp.Greatest, exp.Least], _ignoring_nulls),
    }


def named_values(columns: Sequence[exp.Expr], alias: str) -> exp.Join:
    """JSON_TABLE is the one item of a FROM clause that may read the row before it, on both servers.

    But that row is lost to a derived table within its argument. Only MySQL has those, and it has LATERAL.
    """
    if any(column.find(exp.Select) for column in columns):
        named = exp.TableAlias(this=sql.name(alias))
        return sql.join(exp.Lateral(this=sql.subquery(sql.select(columns)), alias=named), [])
    names = [f"{column.alias_or_name} DOUBLE PATH '$[{place}]'" for place, column in enumerate(columns)]
    table = f"JSON_TABLE(JSON_ARRAY({{*}}), '$' COLUMNS ({', '.join(names)})) AS {alias}"
    return sql.join(sql.spelt(table, *(column.unalias() for column in columns)), [])


def any_of_these(letters: str) -> str:
    return "[" + "".join(f"\\x{{{ord(letter):04x}}}" for letter in letters) + "]"


def quoted_if_among(words: Collection[str], name: exp.Identifier) -> None:
    name.set("quoted", name.quoted or name.name.lower() in words)


def _stored(column: exp.Column) -> exp.Expr | None:
    """A zero date is NULL, where it would lie before every cutoff."""
    stored = sql.stored_as(column)
    is_compared = isinstance(column.parent, _COMPARISONS) and column.arg_key == "this"
    if stored is None or is_compared or is_native(column.parent, "naive"):
        return None
    return sql.when([_is_a_date(column)], column)


def _is_a_date(column: exp.Expr) -> exp.Expr:
    return sql.spelt("MONTH({0}) * DAYOFMONTH({0}) > 0", column.copy())


def _compared(test: exp.Binary) -> exp.Expr | None:
    """The column stays bare, for the sake of its index. But local times repeat, so no zone takes part."""
    left, right = test.this, test.expression
    if is_native(right, "zoned"):
        return type(test)(this=sql.native("naive", left), expression=right.expressions[0])
    if is_native(left, "whole_time"):
        test.set("this", left.expressions[0])
    elif isinstance(left, exp.Column) and sql.stored_as(left):
        return sql.parenthesised(sql.all_of([test, _is_a_date(left)]))
    return None


def _naive(call: exp.Anonymous) -> exp.Expr | None:
    """Only a stored TIMESTAMP has a zone. Any other zoned time is held as a naive one in UTC."""
    if not is_native(call, "naive"):
        return None
    [time] = call.expressions
    if isinstance(time, exp.CurrentTimestamp):
        return sql.spelt("UTC_TIMESTAMP(6)")
    return cast("exp.Expr", time) if is_native(time, "parse_zoned_timestamp") else None


def _cast(node: exp.Cast) -> exp.Expr | None:
    if node.to.is_type("text", "uuid"):
        return sql.native("exact_text", node.this)
    return sql.spelt(spelling, node.this) if (spelling := _CASTS.get(node.to.this)) else None


def _as_double(value: exp.Expr) -> exp.Expr:
    """A quotient or a mean of whole numbers would have four decimal places."""
    if isinstance(value, exp.Distinct):
        return exp.Distinct(expressions=list(map(_as_double, value.expressions)))
    return sql.cast(value, "double")


def _divided(node: exp.Div) -> None:
    node.set("this", _as_double(node.this))
    node.set("typed", False)


def _refuse_full_join(join: exp.Join) -> None:
    """sqlglot would write a UNION in its place, which is wrong under an aggregate."""
    if join.side == "FULL":
        raise InputError(
            "MySQL and MariaDB have no FULL JOIN. Write a LEFT JOIN and its rest with UNION ALL."
        )


def _signed(window: exp.Window) -> exp.Expr | None:
    return sql.cast(window, "bigint") if isinstance(window.this, exp.RowNumber | exp.DenseRank) else None


def _ignoring_nulls(call: exp.Func) -> exp.Expr | None:
    if not call.args.get("ignore_nulls"):
        return None
    values = [call.this, *call.expressions]
    turns = ([value.copy() for value in (*values[at:], *values[:at])] for at in range(len(values)))
    first, *others = (exp.Coalesce(this=one, expressions=rest) for one, *rest in turns)
    return type(call)(this=first, expressions=others, ignore_nulls=False)


def _nulls_in_place(order: exp.Order) -> None:
    """NULL is the lowest value here. A frame that counts back by value takes one key, and ours is a rank."""
    frame = order.parent and order.parent.args.get("spec")
    is_by_value = frame and frame.text("kind").upper() == "RANGE"
    keys: list[exp.Expr] = []
    for key in order.expressions:
        is_descending = bool(key.args.get("desc"))
        if bool(key.args.get("nulls_first")) == is_descending and not is_by_value:
            keys.append(exp.Ordered(this=sql.is_null(key.this.copy()), desc=is_descending or None))
        keys.append(key)
    for key in keys:
        key.set("nulls_first", not key.args.get("desc"))
    order.set("expressions", keys)


def _matches(test: exp.RegexpLike) -> exp.Expr:
    """A pattern follows the text's collation, and its `$` would also match before a last line break."""
    pattern = test.expression
    if pattern.is_string and pattern.name.endswith("$") and not pattern.name.endswith("\\$"):
        pattern = sql.literal(pattern.name[:-1] + "\\z")
    return sql.spelt("({0} REGEXP {1})", sql.native("exact_text", test.this), pattern)


def _translated(call: exp.Translate) -> exp.Expr:
    """One replacement after another. No result of ours is replaced again, if what is left out goes first."""
    these, those = (sql.letters_of(call.args[key]) for key in ("from_", "to"))
    by_result = defaultdict[str, str](str, {"": these[len(those) :]})
    for this, that in zip(these, those, strict=False):
        by_result[that] += this
    text = sql.native("exact_text", call.this)
    for result, letters in by_result.items():
        if len(letters) >= _FEWEST_IN_A_PATTERN:
            text = sql.spelt(
                "REGEXP_REPLACE({*})", text, sql.literal(any_of_these(letters)), sql.literal(result)
            )
        for letter in letters if len(letters) < _FEWEST_IN_A_PATTERN else ():
            text = sql.spelt("REPLACE({*})", text, sql.literal(letter), sql.literal(result))
    return text


def _select(collation: str, json_member: str, select: exp.Select) -> None:
    for call in [node for node in own_nodes(select, "expressions") if is_native(node, *_MAKE_ROWS)]:
        replace_with(call, partial(_as_table, collation, json_member, select))
    if len(select.args.get("joins") or ()) >= _JOINS_IN_OUR_ORDER:
        select.append("operation_modifiers", exp.Var(this="STRAIGHT_JOIN"))
    with_windows(select)
    _name_shared_windows(select)
    _aggregate_grouped_expressions(select)


def _name_shared_windows(select: exp.Select) -> None:
    """MySQL makes a pass for each window that is written out, even where they are the same."""
    alike = defaultdict[exp.Window, list[exp.Window]](list)
    for call in own_nodes(select, "expressions"):
        if isinstance(call, exp.Window) and not call.args.get("alias"):
            frame = call.copy()
            frame.set("this", None)
            alike[frame].append(call)
    for number, frame in enumerate([frame for frame, calls in alike.items() if len(calls) > 1], start=1):
        named = exp.Window(**frame.args | {"this": sql.name(f"sqlfeat_window_{number}")})
        select.append("windows", named)
        for call in alike[frame]:
            call.replace(sql.over(call.this, named))


def _aggregate_grouped_expressions(select: exp.Select) -> None:
    """ONLY_FULL_GROUP_BY knows a grouped expression where it is selected whole, but not within another."""
    group = select.args.get("group")
    computed = [key for key in (group.expressions if group else ()) if not isinstance(key, exp.Column)]
    if not computed:
        return

    def is_settled(node: exp.Expr) -> bool:
        is_aggregate = isinstance(node, exp.AggFunc) and not isinstance(node.parent, exp.Window)
        return is_aggregate or isinstance(node, exp.Select) or node in computed

    wholes = [each for each in select.expressions if each.unalias() not in computed]
    for whole in [*wholes, *(select.args.get("windows") or ()), *filter(None, [select.args.get("having")])]:
        for node in [node for node in whole.walk(prune=is_settled) if node in computed]:
            replace_with(node, lambda key: exp.Min(this=key))


def _as_table(collation: str, json_member: str, select: exp.Select, call: exp.Expr) -> exp.Expr:
    """Join a row for each member of a JSON array, and give what the function would have."""
    first, item = call.expressions[0], sql.column("sqlfeat_item")
    column = f"VARCHAR(255) CHARACTER SET utf8mb4 COLLATE {collation} PATH '$' NULL ON ERROR"
    value: exp.Expr = item
    if is_native(call, "series"):
        array, column = "IF({1} >= {0}, CONCAT('[0', REPEAT(',0', {1} - {0}), ']'), '[]')", "FOR ORDINALITY"
        value = sql.parenthesised(sql.plus(sql.minus(sql.cast(item, "bigint"), sql.literal(1)), first.copy()))
    elif is_native(call, "split"):
        array = """CONCAT('[', REPLACE(JSON_QUOTE({0}), {1}, '","'), ']')"""
    elif is_native(call, "json_keys"):
        array = "JSON_KEYS({0})"
    else:
        array, column = "IF(JSON_TYPE({0}) = 'ARRAY', {0}, '[]')", "JSON PATH '$'"
        value = sql.native("exact_text", sql.spelt(json_member, item))
    table = sql.spelt(
        f"JSON_TABLE({array}, '$[*]' COLUMNS ({item.name} {column})) AS sqlfeat_items", *call.expressions
    )
    if select.args.get("from_"):
        select.append("joins", sql.join(table, []))
    else:
        select.set("from_", exp.From(this=table))
    return value
