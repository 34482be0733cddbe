"""Boosted trees as SQL, with XGBoost's own arithmetic: 32-bit inputs, and leaves added up in 32 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Constant

_OVERFLOW = 2.0**128 - 2.0**103  # from here on a number is infinite in 32 bits, which counts as NULL
_LARGEST_EXPONENT = 88  # of EXP, since Postgres fails where other engines give 0 or infinity


@dataclass(frozen=True)
class Split:
    input: int
    threshold: float
    below: Tree
    above: Tree  # or equal
    missing: Literal["below", "above"]


Tree = Split | float


@dataclass(frozen=True)
class Margin:
    """A prediction before its link function: a base, and a leaf of each tree."""

    base: float
    trees: tuple[Tree, ...]


@dataclass(frozen=True)
class Forest:
    margins: tuple[Margin, ...]  # one, or one for each of many classes
    classes: tuple[Constant, ...]  # none for a number; of two, the margin is the last one's
    floors: tuple[float, ...]  # for each input: a smaller value counts as 0


def predicting(features: exp.Select, forest: Forest, dialect: Dialect, outputs: Sequence[str]) -> exp.Select:
    """The query, with the forest's outputs in place of its last columns, which are the forest's inputs."""
    rows = exp.Select(**features.args)
    own, given = rows.selects[: -len(forest.floors)], rows.selects[-len(forest.floors) :]
    columns = [sql.column(column.alias_or_name) for column in given]
    finite = list(map(_as_input, columns, forest.floors))
    margins = [
        sql.alias(_margin(margin, columns, dialect), f"sqlfeat_margin_{number}")
        for number, margin in enumerate(forest.margins, start=1)
    ]
    totals = [sql.column(margin.alias) for margin in margins]
    predicted = list(map(sql.alias, _outputs(totals, forest.classes), outputs))
    if dialect.optimisation_fence:
        return _beside_each_row(rows, own, [given, finite, margins], predicted, dialect.optimisation_fence)

    names = Names(table.name for table in features.find_all(exp.Table))
    steps, source = list(rows.ctes), names.claim("features")
    rows.set("with_", None)
    steps.append(_step(source, rows))
    for title, made, used in (("inputs", finite, columns), ("margins", margins, columns)):
        step = sql.select([exp.Star(except_=used), *made], sql.table(source))
        steps.append(_step(source := names.claim(title), step))
    query = sql.select([exp.Star(except_=totals), *predicted], sql.table(source))
    query.set("with_", exp.With(expressions=steps))
    return query


def _beside_each_row(
    rows: exp.Select,
    own: list[exp.Expr],
    steps: list[list[exp.Expr]],
    predicted: list[exp.Expr],
    fence: str,
) -> exp.Select:
    """Without a fence, a feature's expression would be copied into every split on it."""
    source = None
    for columns in steps:
        source = sql.subquery(sql.select(columns, source), "step")
        source.this.set("offset", exp.Var(this=f" {fence}"))
    model = exp.Lateral(
        this=sql.subquery(sql.select(predicted, source)), alias=exp.TableAlias(this=sql.name("sqlfeat_model"))
    )
    rows.set("expressions", [*own, *(sql.column(column.alias, "sqlfeat_model") for column in predicted)])
    rows.set("joins", [*(rows.args.get("joins") or ()), sql.join(model, [])])
    return rows


def _step(name: str, query: exp.Select) -> exp.CTE:
    return exp.CTE(this=query, alias=exp.TableAlias(this=sql.name(name)))


def _as_input(column: exp.Column, floor: float) -> exp.Expr:
    size = exp.Abs(this=column)
    noise = [(sql.less(size, _double(floor)), sql.literal(0))] if floor else []
    return sql.alias(sql.case(*noise, (sql.less(size, _double(_OVERFLOW)), column)), column.name)


def _margin(margin: Margin, inputs: Sequence[exp.Expr], dialect: Dialect) -> exp.Expr:
    """Each tree is printed at once, on a line of its own: whole statements are copied several times."""
    terms = (sql.cast(_tree(tree, inputs), "float") for tree in (margin.base, *margin.trees))
    return sql.cast(exp.Var(this="\n+ ".join(map(dialect.render, terms))), "double")


def _tree(tree: Tree, inputs: Sequence[exp.Expr]) -> exp.Expr:
    """NULL passes no test, so each test is for the side that missing values do not take."""
    branches = []
    while isinstance(tree, Split):
        value, edge = inputs[tree.input], _double(_least_rounding_to(tree.threshold))
        if tree.missing == "above":
            test, passed, tree = sql.less(value, edge), tree.below, tree.above
        else:
            test, passed, tree = sql.at_least(value, edge), tree.above, tree.below
        branches.append(exp.If(this=test, true=_tree(passed, inputs)))
    leaf = sql.native("leaf", _double(np.float32(tree)))
    return exp.Case(ifs=branches, default=leaf) if branches else leaf


def _least_rounding_to(threshold: float) -> float:
    """The least DOUBLE that is not below the threshold once it is rounded to 32 bits."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
        halfway = (float(single) + float(np.nextafter(single, np.float32(-np.inf)))) / 2
        least = halfway if np.float32(halfway) >= single else np.nextafter(halfway, np.inf)
    return float(np.clip(least, -_OVERFLOW, _OVERFLOW))


def _double(value: float | np.float32) -> exp.Expr:
    """With an exponent, no engine rounds a literal as a decimal first."""
    return exp.Literal(this=np.format_float_scientific(value, trim="-", exp_digits=1), is_string=False)


def _outputs(margins: Sequence[exp.Expr], classes: Sequence[Constant]) -> list[exp.Expr]:
    if not classes:
        return [margins[0]]
    one, (*others, last) = sql.literal(1), map(_class, classes)
    if len(margins) == 1:
        likelier = sql.when([sql.at_least(margins[0], sql.literal(0))], last, others[0])
        return [likelier, sql.divided(one, sql.plus(one, _exp(exp.Neg(this=margins[0]))))]
    top = sql.greatest(*margins)
    tests = [exp.If(this=margin, true=name) for margin, name in zip(margins, others, strict=False)]
    total = reduce(sql.plus, (_exp(sql.minus(margin, top)) for margin in margins))
    return [exp.Case(this=top, ifs=tests, default=last), sql.divided(one, total)]


def _exp(value: exp.Expr) -> exp.Expr:
    bounded = sql.least(sql.greatest(value, sql.literal(-_LARGEST_EXPONENT)), sql.literal(_LARGEST_EXPONENT))
    return exp.Exp(this=bounded)


def _class(name: Constant) -> exp.Expr:
    if isinstance(name, str):
        return sql.text(name)
    kind = "boolean" if isinstance(name, bool) else "bigint" if isinstance(name, int) else "double"
    return sql.literal(name) if kind == "boolean" else sql.cast(sql.literal(name), kind)
