"""report.html: one page that needs nothing else. Jinja escapes every name and value."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2
import numpy as np
import pygments
from markupsafe import Markup
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.sql import SqlLexer
from sqlglot import exp

from sqlfeat.compiler.context import Context
from sqlfeat.compiler.plain import plain_expression
from sqlfeat.features.english import join_path
from sqlfeat.features.model import Feature, LabelColumn, aggregates, leaves
from sqlfeat.models.base import Floats
from sqlfeat.report import charts, diagram
from sqlfeat.report.distributions import Distribution, distribution
from sqlfeat.report.verdict import Verdict, figure
from sqlfeat.version import __version__


@dataclass(frozen=True)
class Entry:
    """A row of the table of features."""

    name: str
    description: str
    joins: list[str]
    sql: str
    importance: float
    alone: float | None
    values: Distribution
    is_sensitive: bool


def report_html(verdict: Verdict) -> str:
    outcome, plan = verdict.outcome, verdict.outcome.plan
    target, target_title = _target(verdict)
    entries = [_entry(verdict, position, name, target) for position, name in enumerate(plan.features)]
    entries.sort(key=lambda entry: -entry.importance)
    paid = defaultdict[str, list[Entry]](list)
    for entry in entries:
        for join in entry.joins:
            paid[join].append(entry)
    joins = [(join, len(using), sum(user.importance for user in using)) for join, using in paid.items()]
    skipped = defaultdict[str, list[str]](list)
    for skip in outcome.skipped:
        skipped[skip.reason].append(skip.what)
    return _template("report.html").render(
        verdict=verdict,
        outcome=outcome,
        entries=entries,
        target_title=target_title,
        target_mean=float(target.mean()),
        diagram=diagram.diagram(verdict.resolved.schema, plan, outcome.importance),
        joins=sorted(joins, key=lambda join: -join[2]),
        course=charts.course(outcome.trace, outcome.scores.baseline_valid, verdict.seconds),
        arms=sorted(outcome.arms.items(), key=lambda arm: (-arm[1].tried, arm[0])),
        skipped=skipped,
        style=_asset("report.css"),
        script=_asset("report.js"),
    )


def notebook_html(verdict: Verdict) -> str:
    return _template("notebook.html").render(verdict=verdict, outcome=verdict.outcome)


def _target(verdict: Verdict) -> tuple[Floats, str]:
    """The number whose mean is plotted against each feature, and its name."""
    outcome, name = verdict.outcome, verdict.outcome.plan.schema.label.target
    y = outcome.seen.y
    if outcome.kind == "number":
        return y, f"Mean {name}"
    shown = 1 if outcome.kind == "binary" else int(np.bincount(y.astype(int)).argmax())
    value = "true" if outcome.classes[shown] is True else outcome.classes[shown]
    return (y == shown).astype(float), f"Share where {name} is {value}"


def _entry(verdict: Verdict, position: int, name: str, target: Floats) -> Entry:
    outcome, plan = verdict.outcome, verdict.outcome.plan
    feature, seen = plan.features[name], outcome.seen
    tree = plain_expression(Context(plan.schema, plan.templates), feature, verdict.dialect)
    return Entry(
        name,
        plan.describe(name),
        list(dict.fromkeys(join_path(plan.schema, aggregate.body) for aggregate in aggregates(feature))),
        verdict.dialect.render(tree.unnest() if isinstance(tree, exp.Subquery) else tree, pretty=True),
        outcome.importance.get(name, 0),
        outcome.alone.get(name),
        distribution(seen.x[:, position], target, seen.train, seen.held_out),
        _is_sensitive(verdict, feature),
    )


def _is_sensitive(verdict: Verdict, feature: Feature) -> bool:
    """Whether the feature's values could be those of a sensitive column."""
    schema = verdict.outcome.plan.schema
    read = {(schema.label.table, leaf.column) for leaf in leaves(feature) if isinstance(leaf, LabelColumn)}
    for aggregate in aggregates(feature):
        if aggregate.value:
            table = aggregate.body.table(schema, aggregate.value.instance)
            read.add((table.name, aggregate.value.column))
            sources = table.derivation.sources if table.derivation else ()
            read |= {pair for pair in verdict.resolved.sensitive if pair[0] in sources}
    return not read.isdisjoint(verdict.resolved.sensitive)


def _highlighted(sql: str) -> Markup:
    return Markup(pygments.highlight(sql, SqlLexer(ensurenl=False), HtmlFormatter(nowrap=True)).rstrip("\n"))


def _asset(name: str) -> Markup:
    return Markup((files("sqlfeat.report") / "templates" / name).read_text(encoding="utf-8"))


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sqlfeat.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "short": charts.short,
        "sql": _highlighted,
        "count": "{:,}".format,
        "percent": lambda share: "<1%" if 0 < share < 0.005 else f"{share:.0%}",
    }
    environment.globals |= {
        "version": __version__,
        "axis": charts.Axis.over,
        "box_width": diagram.BOX_WIDTH,
        "box_height": diagram.BOX_HEIGHT,
    }
    return environment.get_template(name)
