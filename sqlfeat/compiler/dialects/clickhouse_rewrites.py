"""What ClickHouse would get wrong with no error, or would name in its own way."""

from functools import partial

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import rewriting
from sqlfeat.compiler.dialects.rewriting import Rewrites, own_nodes, replace_with

_TYPES = exp.DataType.Type
_CASTS = {
    # Its plain DateTime has whole seconds from 1970 on, and a day in a local zone may have 23 hours.
    **dict.fromkeys(
        [_TYPES.TIMESTAMP, _TYPES.TIMESTAMPNTZ, _TYPES.TIMESTAMPTZ], "toDateTime64({0}, 6, 'UTC')"
    ),
    _TYPES.DATE: "toDate32({0})",
}
_CALLS: dict[type[exp.Expr], str] = {
    # The plain ones add up squares, and lose every digit of values near 1.7e9.
    exp.VariancePop: "varPopStable({0})",
    exp.Variance: "if(count({0}) > 1, varSampStable({0}), NULL)",
    exp.StddevPop: "stddevPopStable({0})",
    exp.StddevSamp: "if(count({0}) > 1, stddevSampStable({0}), NULL)",
    exp.Stddev: "if(count({0}) > 1, stddevSampStable({0}), NULL)",
    exp.CovarPop: "covarPopStable({0}, {1})",
    exp.RegrSlope: "(covarPopStable({0}, {1}) / nullIf(varPopStable(if(isNull({0}), NULL, {1})), 0))",
    exp.Lower: "lowerUTF8({0})",
    exp.Upper: "upperUTF8({0})",
    exp.Length: "toInt64(lengthUTF8({0}))",
    exp.StrPosition: "toInt64(positionUTF8({0}, {1}))",
    # Its own LN and EXP keep only some digits.
    exp.Ln: "(log2({0}) * 0.6931471805599453)",
    exp.Exp: "exp2({0} * 1.4426950408889634)",
    exp.CumeDist: "cume_dist()",
    exp.Chr: "char({0})",
}
_TALLY = "sumMap(if(isNull({0}), [], [assumeNotNull({0})]), if(isNull({0}), [], [1]))"
_MODE = f"if(count({{0}}) > 0, ({_TALLY}).1[indexOf(({_TALLY}).2, arrayMax(({_TALLY}).2))], NULL)"


def _called(spelling: str, call: exp.Expr) -> exp.Expr:
    return sql.spelt(spelling, *call.iter_expressions())


def _stored(column: exp.Column) -> exp.Expr | None:
    kind = sql.stored_as(column)
    return None if kind is None else sql.spelt(_CASTS[_TYPES[kind.upper()]], column)


def _cast(node: exp.Cast) -> exp.Expr | None:
    if node.to.is_type("decimal") and len(node.to.expressions) == 2 and not node.this.is_string:
        # A cast cuts digits off, and overflows on a value that a NULL hides.
        places = int(node.to.expressions[1].name)
        value = f"ifNull({{0}}, 0) + sign(ifNull({{0}}, 0)) * 5e-{places + 1}" if places else "ifNull({0}, 0)"
        return sql.spelt(f"if(isNull({{0}}), NULL, toDecimal128({value}, {places}))", node.this)
    return sql.spelt(spelling, node.this) if (spelling := _CASTS.get(node.to.this)) else None


def _count(call: exp.Count) -> exp.Expr | None:
    """A count is unsigned, and so has no type in common with a signed number."""
    if isinstance(call.this, exp.Distinct):
        return sql.spelt("toInt64(uniqExact({*}))", *call.this.expressions)
    return None if isinstance(call.parent, exp.Window | exp.Filter) else sql.spelt("toInt64({0})", call)


def _window(window: exp.Window) -> exp.Expr | None:
    is_count = isinstance(window.this, exp.Count | exp.RowNumber | exp.DenseRank)
    return sql.spelt("toInt64({0})", window) if is_count else None


def _within_group(node: exp.WithinGroup) -> exp.Expr:
    [key] = node.expression.expressions
    if isinstance(node.this, exp.Mode):
        return sql.spelt(_MODE, key.this)
    share = sql.minus(sql.literal(1), node.this.this) if key.args.get("desc") else node.this.this
    if isinstance(node.this, exp.PercentileDisc):
        return sql.native("quantile", key.this, share)
    return sql.spelt("quantileExactInclusive({1})({0})", key.this, share)


def _translated(call: exp.Translate) -> exp.Expr:
    these, those = (sql.letters_of(call.args[key]) for key in ("from_", "to"))
    text: exp.Expr = call.this
    if dropped := these[len(those) :]:
        pattern = "[" + "".join(f"\\x{{{ord(letter):x}}}" for letter in dropped) + "]"
        text = sql.spelt("replaceRegexpAll({0}, {1}, '')", text, sql.literal(pattern))
    return (
        sql.spelt("translateUTF8({*})", text, sql.literal(these[: len(those)]), sql.literal(those))
        if those
        else text
    )


def _searched(case: exp.Case) -> None:
    """With a value before its WHENs, a CASE takes NULL for the default's type."""
    if value := case.this:
        for branch in case.args["ifs"]:
            branch.set("this", sql.equal(sql.operand(value.copy()), branch.this))
        case.set("this", None)


def _joinable(join: exp.Join) -> None:
    """A block of time is a Float64, and so must its number be. An ASOF JOIN needs some equality."""
    for test in join.find_all(exp.EQ):
        if isinstance(test.this, exp.Floor):
            test.set("expression", sql.cast(test.expression, "double"))
    if join.method == "ASOF" and not join.args["on"].find(exp.EQ):
        [left, right] = (
            sql.spelt("toUInt8(isNull({0}))", c.copy()) for c in join.args["on"].find_all(exp.Column)
        )
        join.set("on", sql.all_of([sql.equal(left, right), join.args["on"]]))


def _with_plain_names(select: exp.Select) -> None:
    """After a join, a column is named `table.column` if another table has its name."""
    if not (joins := select.args.get("joins")):
        return
    starred = {column.table for column in select.selects if isinstance(column, exp.Column) and column.is_star}
    columns = [
        node
        for node in own_nodes(select, "expressions", "joins", "where", "order")
        if isinstance(node, exp.Column)
    ]
    for column in [
        column for column in select.selects if isinstance(column, exp.Column) and not column.is_star
    ]:
        column.replace(exp.Alias(this=(kept := column.copy()), alias=column.this.copy()))
        columns.append(kept)
    for source in (join.this for join in joins if starred and len(joins) > 1):
        own = [column for column in columns if column.table == source.alias_or_name]
        renamed = [
            sql.alias(sql.column(name), f"sqlfeat_{name}") for name in dict.fromkeys(c.name for c in own)
        ]
        replace_with(source, lambda table: sql.subquery(sql.select(renamed, table), table.alias_or_name))  # noqa: B023
        for column in own:
            column.set("this", sql.name(f"sqlfeat_{column.name}"))


REWRITES: Rewrites = {
    **{kind: partial(_called, spelling) for kind, spelling in _CALLS.items()},
    # Where there is no such row, they give their type's default.
    **dict.fromkeys(
        [exp.Lag, exp.Lead], lambda call: call.set("this", sql.spelt("toNullable({0})", call.this))
    ),
    exp.Case: _searched,
    exp.Cast: _cast,
    exp.Column: _stored,
    exp.Count: _count,
    exp.CurrentTimestamp: lambda _: sql.spelt("now64(6)"),
    exp.Interval: rewriting.whole_interval,
    exp.Join: _joinable,
    exp.Add: rewriting.later_by_steps,
    exp.Select: _with_plain_names,
    exp.Substring: lambda call: sql.spelt("substringUTF8({*})", *call.iter_expressions()),
    exp.Translate: _translated,
    exp.Window: _window,
    exp.WithinGroup: _within_group,
}
