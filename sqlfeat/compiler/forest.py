"""Boosted trees as SQL, with XGBoost's own arithmetic: 32-bit inputs, and leaves added up in 32 bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import Literal

import numpy as np
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.dialects.printing import printed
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
    threshold: float  # of two classes: the probability from which the last is predicted
    has_log_link: bool  # of a number: whether the margin is its logarithm


def predicting(features: exp.Select, forest: Forest, dialect: Dialect, outputs: Sequence[str]) -> exp.Select:
    """The query, with the forest's outputs in place of its last columns, which are the forest's inputs."""
    rows = exp.Select(**features.args)
    own, given = rows.selects[: -len(forest.floors)], rows.selects[-len(forest.floors) :]
    if dialect.named_values:
        return _by_joins(rows, forest, dialect, outputs, dialect.named_values)
    columns = [sql.column(column.alias_or_name) for column in given]
    finite = list(map(_as_input, columns, forest.floors))
    trees = [_printed(margin, columns, dialect) for margin in forest.margins]
    totals = [sql.column(f"sqlfeat_margin_{number}") for number, _ in enumerate(trees, start=1)]
    predicted = list(map(sql.alias, _outputs(totals, forest), outputs))
    if fence := dialect.optimisation_fence:
        margins = list(map(partial(_sum, dialect), trees, totals))
        return _beside_each_row(rows, own, [given, finite, margins], predicted, fence)

    # With a column for each tree, DuckDB plans it several times sooner than one deep sum.
    numbers = count(1)
    named = [{f"sqlfeat_leaf_{next(numbers)}": tree for tree in some} for some in trees]
    leaves = [sql.alias(exp.Var(this=tree), name) for some in named for name, tree in some.items()]
    steps = {"inputs": finite, "leaves": leaves, "margins": list(map(partial(_sum, dialect), named, totals))}
    return _step_by_step(rows, given, steps, predicted)


def _by_joins(
    rows: exp.Select,
    forest: Forest,
    dialect: Dialect,
    outputs: Sequence[str],
    named_values: Callable[[Sequence[exp.Expr], str], exp.Join],
) -> exp.Select:
    """The inputs, and then the margins, are joined to each row."""
    own, given = rows.selects[: -len(forest.floors)], rows.selects[-len(forest.floors) :]
    columns = [sql.column(f"x{number}", "sqlfeat_inputs") for number, _ in enumerate(given)]
    raw = [sql.column(column.name, "sqlfeat_features") for column in columns]
    totals = [sql.column(f"m{number}", "sqlfeat_margins") for number, _ in enumerate(forest.margins)]
    steps = {
        "sqlfeat_features": [sql.alias(value.unalias(), c.name) for value, c in zip(given, raw, strict=True)],
        "sqlfeat_inputs": list(map(_as_input, raw, forest.floors)),
        "sqlfeat_margins": [
            _sum(dialect, _printed(m, columns, dialect), t)
            for m, t in zip(forest.margins, totals, strict=True)
        ],
    }
    rows.set("expressions", [*own, *map(sql.alias, _outputs(totals, forest), outputs)])
    rows.set("joins", [*(rows.args.get("joins") or ()), *map(named_values, steps.values(), steps)])
    return rows


def _step_by_step(
    rows: exp.Select, used: list[exp.Expr], steps: dict[str, list[exp.Expr]], predicted: list[exp.Expr]
) -> exp.Select:
    """Each step's columns take the place of those of the step before."""

    def replacing(made: list[exp.Expr]) -> exp.Select:
        others = exp.Star(except_=[sql.column(column.alias_or_name) for column in used])
        return sql.select([others, *made], sql.table(ctes[-1].alias))

    ctes, names = list(rows.ctes), Names(table.name for table in rows.find_all(exp.Table))
    rows.set("with_", None)
    ctes.append(_step(names.claim("features"), rows))
    for title, made in steps.items():
        ctes.append(_step(names.claim(title), replacing(made)))
        used = made
    query = replacing(predicted)
    query.set("with_", exp.With(expressions=ctes))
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


def _sum(dialect: Dialect, terms: Iterable[str], total: exp.Column) -> exp.Expr:
    """The sum of printed terms, added from left to right."""
    return sql.alias(sql.cast(exp.Var(this=dialect.sum_of_singles(terms)), "double"), total.name)


def _printed(margin: Margin, inputs: Sequence[exp.Expr], dialect: Dialect) -> list[str]:
    """The margin's terms as text. Printing them now saves copying large trees several times."""
    single = exp.DataType.build("float")
    terms = (
        exp.Cast(this=_tree(tree, inputs, dialect), to=single.copy()) for tree in (margin.base, *margin.trees)
    )
    return [printed(term, dialect.name, copy=False) for term in terms]


def _tree(tree: Tree, inputs: Sequence[exp.Expr], dialect: Dialect) -> exp.Expr:
    """NULL passes no test, so each test is for the side that missing values do not take."""
    branches = []
    while isinstance(tree, Split):
        value, edge = inputs[tree.input], _double(_least_rounding_to(tree.threshold))
        if tree.missing == "above":
            test, passed, tree = sql.less(value, edge), tree.below, tree.above
        else:
            test, passed, tree = sql.at_least(value, edge), tree.above, tree.below
        branches.append(exp.If(this=test, true=_tree(passed, inputs, dialect)))
    leaf = _double(np.float32(tree))
    leaf = leaf if dialect.has_float_literals else sql.cast(leaf, "float")
    return exp.Case(ifs=branches, default=leaf) if branches else leaf


def _least_rounding_to(threshold: float) -> float:
    """The least DOUBLE that is not below the threshold once it is rounded to 32 bits."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
        halfway = (float(single) + float(np.nextafter(single, np.float32(-np.inf)))) / 2
        least = halfway if np.float32(halfway) >= single else np.nextafter(halfway, np.inf)
    return float(np.clip(least, -_OVERFLOW, _OVERFLOW))


def _double(value: float | np.float32) -> exp.Expr:
    """A literal with an exponent, which no engine rounds as a decimal first."""
    return exp.Literal(this=np.format_float_scientific(value, trim="-", exp_digits=1), is_string=False)


def _outputs(margins: Sequence[exp.Expr], forest: Forest) -> list[exp.Expr]:
    if not forest.classes:
        return [_exp(margins[0]) if forest.has_log_link else margins[0]]
    one, (*others, last) = sql.literal(1), map(_class, forest.classes)
    if len(margins) == 1:
        probability = sql.divided(one, sql.plus(one, _exp(exp.Neg(this=margins[0]))))
        return [
            sql.when([sql.at_least(probability, _double(forest.threshold))], last, others[0]),
            probability,
        ]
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
