"""A recipe's question and its labels by cutoff, to be read before any search."""

from datetime import datetime
from typing import Any

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.engines import Database
from sqlfeat.inspection.resolution import Resolved
from sqlfeat.inspection.sampling import Sampler
from sqlfeat.recipes.labelling import Labelling
from sqlfeat.schema.model import Role, Schema, Type
from sqlfeat.wording.nouns import Nouns

_FEW_LINES, _MOST_LINES = 6, 120


def preview(db: Database, resolved: Resolved, is_long: bool = False) -> list[str]:
    schema, table = resolved.schema, resolved.schema.label_table
    recipe, sampler = table.derivation, Sampler(db, lambda: schema)
    assert schema.cutoff and isinstance(recipe, Labelling)
    sampler.held = {} if resolved.label_rows is None else {table.name: resolved.label_rows}
    target, time = values.number(table[schema.label.target]), values.instant(schema.cutoff)
    weight = sql.column(resolved.task.weight or "") if recipe.is_sample else sql.literal(1)
    weights = exp.Sum(this=sql.when([sql.not_null(target)], weight))
    mean = sql.divided(exp.Sum(this=sql.times(target, weight)), weights)
    figures = sql.numbered([exp.Min(this=time), exp.Count(this=exp.Star()), exp.Count(this=target), mean])
    rows = sorted(
        sampler.rows_of(sql.select(figures, sampler.source(table), group=[_period(schema, recipe)]))
    )

    is_rate = recipe.question.aggregate in ("any", "none")
    first = "From" if recipe.main_source else "Cutoff"
    cells = [(first, "Rows", "Labelled", "Rate" if is_rate else "Mean")]
    cells += [(_moment(at), f"{n:,}", f"{known:,}", _figure(usual, is_rate)) for at, n, known, usual in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.rjust, row, widths)) for row in cells]
    most = _MOST_LINES if is_long else _FEW_LINES
    if (hidden := len(rows) - most) > 1:
        means = [mean for *_, mean in rows[most // 2 : -most // 2] if mean is not None]
        spread = f", from {_figure(min(means), is_rate)} to {_figure(max(means), is_rate)}" if means else ""
        lines[most // 2 + 1 : -most // 2] = [f"  and {hidden:,} more{spread}"]
    if recipe.is_sample:
        lines.append("  The rows are a sample of the candidates, and the rate is among all of those.")
    return ["", recipe.in_words(Nouns(schema)), *lines]


def _period(schema: Schema, recipe: Labelling) -> exp.Expr:
    """Where each row has a cutoff of its own, they are counted by month, or by horizon."""
    cutoff = schema.cutoff
    assert cutoff
    if not recipe.main_source:
        return values.instant(cutoff)
    if schema.is_temporal:
        return values.typed(cutoff.beside("month", Role.NUMBER, "period", Type.INTEGER, "month"))
    return exp.Floor(this=sql.divided(values.number(cutoff), sql.literal(recipe.question.horizon)))


def _moment(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00") if isinstance(time, datetime) else f"{time:.15g}"


def _figure(mean: float | None, is_rate: bool) -> str:
    return (
        ""
        if mean is None
        else f"{mean:.1%}"
        if is_rate
        else f"{mean:,.4g}"
        if abs(mean) < 1000
        else f"{mean:,.0f}"
    )
