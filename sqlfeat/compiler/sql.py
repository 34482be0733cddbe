"""Small builders of sqlglot nodes, and the one way to print them.

sqlglot's own builders parse strings and copy their arguments. These do neither: a user's name stays
a name, and a node may appear in several places, since printing works on a copy.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import Literal

from sqlglot import exp

from sqlfeat.compiler.printing import laid_out, printed
from sqlfeat.schema.model import Constant

Dialect = Literal["duckdb", "postgres", "spark"]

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
        return column(text, value.table)
    return exp.Alias(this=value, alias=name(text))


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


def cast(value: exp.Expr, to: str) -> exp.Expr:
    kind = _data_type(to)
    return value if isinstance(value, exp.Cast) and value.to == kind else exp.Cast(this=value, to=kind)


@cache
def _data_type(text: str) -> exp.DataType:
    return exp.DataType.build(text)


def call(function: str, *arguments: exp.Expr) -> exp.Expr:
    """A function that is printed as it is spelt, whatever the dialect."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def parenthesised(value: exp.Expr) -> exp.Expr:
    # A nameless call stays on one line where it fits; a Paren node is always spread over three.
    return call("", value)


def operand(value: exp.Expr) -> exp.Expr:
    """`value`, in parentheses if an operator next to it could take it apart."""
    loose = isinstance(value, exp.Binary | exp.Neg | exp.AtTimeZone) and not isinstance(value, exp.Func)
    return parenthesised(value) if loose else value


def equal(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.EQ(this=left, expression=right)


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
    return call("GREATEST", *values) if len(values) > 1 else values[0]


def least(*values: exp.Expr) -> exp.Expr:
    """The least that is not NULL."""
    return call("LEAST", *values) if len(values) > 1 else values[0]


def is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=operand(value), expression=exp.Null())


def not_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=operand(value), expression=exp.Null(), negate=True)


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
) -> exp.Select:
    return exp.Select(
        expressions=list(projections),
        from_=source and exp.From(this=source),
        joins=list(joins),
        where=exp.Where(this=all_of(where)) if where else None,
        group=exp.Group(expressions=list(group)) if group else None,
        windows=list(windows),
        order=exp.Order(expressions=list(order)) if order else None,
        limit=None if limit is None else exp.Limit(expression=literal(limit)),
        distinct=exp.Distinct() if distinct else None,
    )


def union_all(queries: Iterable[exp.Query]) -> exp.Query:
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)


def render(tree: exp.Expr, dialect: Dialect, pretty: bool = False) -> str:
    """The SQL text, on one line or laid out for reading."""
    return "".join(laid_out(tree, dialect)) if pretty else printed(tree, dialect)
