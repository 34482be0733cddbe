"""Small builders of sqlglot nodes.

sqlglot's own builders parse strings and copy their arguments. These do neither: a user's name stays
a name, and a node may appear in several places, since printing works on a copy.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, reduce
from typing import Literal

from sqlglot import exp

from sqlfeat.schema.model import Constant
from sqlfeat.schema.spans import in_largest_unit

# The functions that sqlglot does not translate, or not as we need. Each dialect spells all of them.
Native = Literal[
    "seconds",  # since 1970, of a naive timestamp, as a DOUBLE
    "finite_seconds",  # the same, and NULL for an infinite time
    "interval_seconds",
    "from_microseconds",
    "naive",  # a zoned timestamp as a naive one in UTC
    "zoned",  # the reverse
    "whole_time",  # a time that is a whole number, in a type from which any span can be taken
    "weekday",  # from 1, Monday
    "make_date",  # from a year, a month and a day
    "add_days",  # to a date
    "iso_text",  # of a date
    # These three take text of the right shape, and are NULL for a day that its month lacks.
    "parse_date",
    "parse_timestamp",  # cut off after the microseconds
    "parse_zoned_timestamp",
    "parse_number",  # as a DOUBLE, and NULL for any other text
    "captured",  # the one group of a regular expression, in a text that matches it
    "plain_spaces",  # a text with spaces for its no-break spaces, dashes and curly quotes
    "finite_float",  # NULL for NaN and infinity
    "finite_decimal",
    "exact_text",  # one that equals only the same characters, whatever its collation
    "open_decimal",  # one of any length, from whatever it was sent as
    "in_byte_order",
    "hash",
    "quantile",  # of an aggregated value: the least that is at or above a share of the values
    "series",  # a row for each whole number from one to another
    "split",  # a row for each piece of a text
    "parse_json",  # NULL unless the text is strict JSON with no \u0000, which Postgres cannot hold
    "to_json",  # the same from a struct, a map, an array or the engine's own JSON
    "json_length",  # NULL unless it is an array
    "json_members",  # of an array, a row with the `json_text` of each, or NULL for an object or array
    "json_keys",  # a row for each, and none unless it is an object
    "json_field",  # the last one, if the key is repeated
    # A string without its quotes, a number with no exponent or trailing zeros, {} for an object, [] for an
    # array, and NULL for JSON's null.
    "json_text",
    "json_scalar",  # the same, but a number is spelt as the engine likes, with all of its range
    "parameter",  # of a prepared statement, by its number from 1
]
StoredTime = Literal["date", "timestamp"]
_NATIVE, _SPELT, _STORED = "native:", "spelt:", "sqlfeat.stored"

NAIVE = "timestampntz"
AGGREGATES: Mapping[str, type[exp.Expr]] = {
    "COUNT": exp.Count,
    "SUM": exp.Sum,
    "MIN": exp.Min,
    "MAX": exp.Max,
    "VAR_POP": exp.VariancePop,
    "COVAR_POP": exp.CovarPop,
}

# The table under which an engine shows a query the rows that came with it.
ROWS = "sqlfeat_rows"

_RESERVED_WORDS = """
    all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case
    cast check collate collation column columns concurrently constraint create cross current_catalog
    current_date current_role current_schema current_time current_timestamp current_user default
    deferrable desc describe distinct do else end except false fetch for foreign freeze from full
    generated glob grant group having ilike in initially inner intersect into is isnull join lambda
    lateral leading left like limit localtime localtimestamp map minus natural not notnull null offset on
    only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify
    references returning right select semi session_user show similar some struct summarize symmetric
    system_user table tablesample then to trailing true try_cast tuple union unique unpack unpivot user
    using variadic verbose when where window with
    between bigint bit boolean char character coalesce dec decimal exists extract float greatest grouping
    inout int integer interval least national nchar none normalize nullif numeric out overlay position
    precision real row setof smallint substring time timestamp treat trim values varchar
"""
RESERVED = frozenset(_RESERVED_WORDS.split())
_BARE = re.compile(r"[a-z_][a-z0-9_]*")


def name(text: str) -> exp.Identifier:
    """An identifier, in quotes unless every engine reads it the same without."""
    return exp.Identifier(this=text, quoted=text in RESERVED or not _BARE.fullmatch(text))


def column(text: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=name(text), table=name(table) if table else None)


def table(text: str, alias: str | None = None, namespace: str | None = None) -> exp.Table:
    return exp.Table(
        this=name(text),
        db=name(namespace) if namespace else None,
        alias=exp.TableAlias(this=name(alias)) if alias and alias != text else None,
    )


def subquery(query: exp.Expr, alias: str | None = None) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=name(alias)) if alias else None)


def alias(value: exp.Expr, text: str) -> exp.Expr:
    if isinstance(value, exp.Column) and value.name == text:
        same = column(text, value.table)
        return stored_time(same, kind) if (kind := stored_as(value)) else same
    return exp.Alias(this=value, alias=name(text))


def numbered(values: Iterable[exp.Expr]) -> list[exp.Expr]:
    """The values under the names c0, c1 and so on."""
    return [alias(value, f"c{place}") for place, value in enumerate(values)]


def literal(value: Constant | None) -> exp.Expr:
    if value is None:
        return exp.Null()
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        return exp.Literal(this=value, is_string=True)
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    text = exp.Literal(this=str(abs(int(value) if whole else value)), is_string=False)
    return exp.Neg(this=text) if value < 0 else text


def text(value: str) -> exp.Expr:
    """A user's text. Spark expands ${...} inside a literal, and git and dbt change its line endings."""
    pieces = [
        exp.Chr(expressions=[literal(ord(piece))]) if piece in ("\r", "\n") else literal(piece)
        for piece in re.split(r"([\r\n])|(?<=\$)(?=\{)", value)
        if piece
    ]
    return operand(concat(*pieces)) if pieces else literal(value)


def letters_of(written: exp.Expr) -> str:
    """What `text` was given."""
    pieces = (node for node in written.dfs() if isinstance(node, exp.Literal))
    return "".join(piece.name if piece.is_string else chr(int(piece.name)) for piece in pieces)


def double(value: float) -> exp.Expr:
    """Engines read a long literal as a decimal, and may round it differently on the way to a DOUBLE."""
    is_short = float(f"{value:.12g}") == value
    return literal(value) if is_short else cast(literal(repr(value)), "double")


def moment(time: datetime | float) -> exp.Expr:
    """An instant: a naive timestamp in UTC, or a number."""
    if not isinstance(time, datetime):
        return literal(time)
    naive = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return cast(literal(naive.isoformat(sep=" ")), NAIVE)


def length(span: float, temporal: bool = True) -> exp.Expr:
    if not temporal:
        return literal(span)
    count, unit = in_largest_unit(span)
    return exp.Interval(this=literal(str(count)), unit=exp.Var(this=unit.upper()))


def shifted(time: exp.Expr, span: float, temporal: bool = True) -> exp.Expr:
    """An instant, later by a span, or earlier by a negative one."""
    return (plus if span > 0 else minus)(time, length(abs(span), temporal)) if span else time


def date_part(part: str, time: exp.Expr) -> exp.Expr:
    if part == "weekday":
        return native("weekday", time)
    return exp.Extract(this=exp.Var(this=part.upper()), expression=time)


def cast(value: exp.Expr, to: str) -> exp.Expr:
    kind = _data_type(to)
    return value if isinstance(value, exp.Cast) and value.to == kind else exp.Cast(this=value, to=kind)


@cache
def _data_type(text: str) -> exp.DataType:
    return exp.DataType.build(text)


def native(function: Native, *arguments: exp.Expr) -> exp.Expr:
    """A call that each dialect spells in its own way."""
    return exp.Anonymous(this=_NATIVE + function, expressions=list(arguments))


def spelt(spelling: str, *arguments: exp.Expr) -> exp.Expr:
    """Something that only some dialects can say, in a spelling that the dialect gave."""
    return exp.Anonymous(this=_SPELT + spelling, expressions=list(arguments))


def native_name(call: exp.Expr) -> Native | None:
    return _after(_NATIVE, call)  # type: ignore[return-value]


def spelling_of(call: exp.Expr) -> str | None:
    return _after(_SPELT, call)


def _after(prefix: str, call: exp.Expr) -> str | None:
    return (
        call.this.removeprefix(prefix)
        if isinstance(call.this, str) and call.this.startswith(prefix)
        else None
    )


def stored_time(time: exp.Column, kind: StoredTime) -> exp.Column:
    """Marks a column for the dialects that must read such a one with care."""
    time.meta[_STORED] = kind
    return time


def stored_as(time: exp.Expr) -> StoredTime | None:
    return (time._meta and time._meta.get(_STORED)) or None  # `meta` would give every column a dict to copy


def aggregate(function: str, argument: exp.Expr, other: exp.Expr | None = None) -> exp.Expr:
    kind = AGGREGATES[function]
    return kind(this=argument) if other is None else kind(this=argument, expression=other)


def parenthesised(value: exp.Expr) -> exp.Expr:
    # A nameless call stays on one line where it fits; a Paren node is always spread over three.
    return exp.Anonymous(this="", expressions=[value])


def operand(value: exp.Expr) -> exp.Expr:
    """`value`, in parentheses if an operator next to it could take it apart."""
    loose = isinstance(value, exp.Binary | exp.Neg | exp.AtTimeZone) and not isinstance(value, exp.Func)
    return parenthesised(value) if loose else value


def equal(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.EQ(this=left, expression=right)


def at_most(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.LTE(this=left, expression=right)


def between(value: exp.Expr, low: float, high: float) -> exp.Expr:
    return exp.Between(this=value, low=literal(low), high=literal(high))


def matches(value: exp.Expr, pattern: str) -> exp.Expr:
    return exp.RegexpLike(this=operand(value), expression=literal(pattern))


def concat(*texts: exp.Expr) -> exp.Expr:
    return reduce(lambda left, right: exp.DPipe(this=left, expression=right), texts)


def substring(value: exp.Expr, start: exp.Expr, count: exp.Expr | None = None) -> exp.Expr:
    return exp.Substring(this=value, start=start, length=count)


def translate(value: exp.Expr, these: str, those: str = "") -> exp.Expr:
    """Each of these characters as the one in its place among those, or left out."""
    return exp.Translate(this=value, from_=text(these), to=text(those))


def less(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.LT(this=left, expression=right)


def at_least(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.GTE(this=left, expression=right)


def plus(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Add(this=left, expression=operand(right))


def minus(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Sub(this=left, expression=operand(right))


def times(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Mul(this=operand(left), expression=operand(right))


def divided(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    """Division, where one side is already a DOUBLE."""
    return exp.Div(this=operand(left), expression=operand(right), typed=True)


def nonzero(value: exp.Expr) -> exp.Expr:
    is_zero_for_null = isinstance(value, exp.Coalesce) and value.expressions == [literal(0)]
    return exp.Nullif(this=value.this if is_zero_for_null else value, expression=literal(0))


def coalesce(value: exp.Expr, otherwise: exp.Expr) -> exp.Expr:
    return exp.Coalesce(this=value, expressions=[otherwise])


def greatest(*values: exp.Expr) -> exp.Expr:
    """The greatest that is not NULL."""
    return _extreme(exp.Greatest, values)


def least(*values: exp.Expr) -> exp.Expr:
    """The least that is not NULL."""
    return _extreme(exp.Least, values)


def _extreme(function: type[exp.Expr], values: Sequence[exp.Expr]) -> exp.Expr:
    first, *others = values
    return function(this=first, expressions=others, ignore_nulls=True) if others else first


def is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=operand(value), expression=exp.Null())


def not_null(value: exp.Expr) -> exp.Expr:
    # Older versions of sqlglot ignore `negate=True`, and would print IS NULL.
    return exp.Is(this=operand(value), expression=exp.Not(this=exp.Null()))


def among(values: Sequence[exp.Expr], query: exp.Expr) -> exp.Expr:
    row = values[0] if len(values) == 1 else exp.Tuple(expressions=list(values))
    return exp.In(this=row, query=subquery(query))


def all_of(tests: Iterable[exp.Expr]) -> exp.Expr:
    return reduce(lambda a, b: exp.And(this=a, expression=b), list(tests) or [exp.true()])


def any_of(tests: Iterable[exp.Expr]) -> exp.Expr:
    either = reduce(lambda a, b: exp.Or(this=a, expression=b), tests)
    return parenthesised(either) if isinstance(either, exp.Or) else either


def when(tests: Sequence[exp.Expr], value: exp.Expr, otherwise: exp.Expr | None = None) -> exp.Expr:
    """`value` where all the tests hold."""
    return exp.Case(ifs=[exp.If(this=all_of(tests), true=value)], default=otherwise) if tests else value


def case(*branches: tuple[exp.Expr, exp.Expr]) -> exp.Expr:
    """The value beside the first test that holds."""
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in branches])


def ascending(value: exp.Expr) -> exp.Expr:
    return exp.Ordered(this=value, nulls_first=False)


def descending(value: exp.Expr) -> exp.Expr:
    """Highest first and NULLs last."""
    return exp.Ordered(this=value, desc=True, nulls_first=False)


def window(
    function: exp.Expr, partition: Sequence[exp.Expr], order: Sequence[exp.Expr] = (), back: int | str = ""
) -> exp.Window:
    """`function OVER (...)`, over the current row and `back` rows before it: a number or `UNBOUNDED`."""
    frame = exp.WindowSpec(kind="ROWS", start=str(back), start_side="PRECEDING", end="CURRENT ROW")
    return exp.Window(
        this=function,
        partition_by=list(partition),
        order=exp.Order(expressions=list(order)) if order else None,
        spec=None if back == "" else frame,
    )


def earlier(function: exp.Expr, partition: Sequence[exp.Expr], rank: exp.Expr, count: int) -> exp.Window:
    """`function` over the rows of so many dense ranks before the current one."""
    found = window(function, partition, [ascending(rank)])
    ends = {"start": str(count), "start_side": "PRECEDING", "end": "1", "end_side": "PRECEDING"}
    found.set("spec", exp.WindowSpec(kind="RANGE", **ends))
    return found


def over(function: exp.Expr, named: exp.Window) -> exp.Expr:
    """`function` over a window of the WINDOW clause, which is made by `window(name(...), ...)`."""
    return exp.Window(this=function, alias=named.this)


def join(source: exp.Expr, on: Iterable[exp.Expr], side: str | None = None) -> exp.Join:
    if not (tests := list(on)) and not side:
        return exp.Join(this=source, kind="CROSS")
    return exp.Join(this=source, on=all_of(tests), side=side)


def select(
    projections: Iterable[exp.Expr],
    source: exp.Expr | None = None,
    joins: Iterable[exp.Join] = (),
    *,
    where: Sequence[exp.Expr] = (),
    group: Sequence[exp.Expr] = (),
    windows: Sequence[exp.Window] = (),
    order: Sequence[exp.Expr] = (),
    limit: int | None = None,
    distinct: bool = False,
    having: exp.Expr | None = None,
) -> exp.Select:
    return exp.Select(
        expressions=list(projections),
        from_=source and exp.From(this=source),
        joins=list(joins),
        where=exp.Where(this=all_of(where)) if where else None,
        group=exp.Group(expressions=list(group)) if group else None,
        having=having and exp.Having(this=having),
        windows=list(windows),
        order=exp.Order(expressions=list(order)) if order else None,
        limit=None if limit is None else exp.Limit(expression=literal(limit)),
        distinct=exp.Distinct() if distinct else None,
    )


def row_count(source: exp.Expr, where: Sequence[exp.Expr] = ()) -> exp.Select:
    return select([alias(exp.Count(this=exp.Star()), "n")], source, where=where)


def with_step(title: str, step: exp.Query, query: exp.Query) -> exp.Select:
    """The query, after a CTE."""
    whole = select([exp.Star()], subquery(query, "result"))
    whole.set("with_", exp.With(expressions=[exp.CTE(this=step, alias=exp.TableAlias(this=name(title)))]))
    return whole


def moments_of(one: exp.Expr, other: exp.Expr) -> list[exp.Expr]:
    """Their covariance and variances. Engines disagree on the correlation of a constant."""
    return [exp.CovarPop(this=one, expression=other), exp.VariancePop(this=one), exp.VariancePop(this=other)]


def union_all(queries: Iterable[exp.Query]) -> exp.Query:
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)
