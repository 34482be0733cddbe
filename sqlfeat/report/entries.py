"""All that the page says of each feature."""

from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.execution.definitions import definition, some_label_rows
from sqlfeat.features.feature import Feature, LabelColumn, codes_of
from sqlfeat.features.people import may_show
from sqlfeat.features.provenance import provenance, stored_columns, unproven_columns
from sqlfeat.models.fitting import Floats
from sqlfeat.plan.data import note_on
from sqlfeat.report.distributions import Bin, category_bins, drift, quantile_bins
from sqlfeat.report.duplicates import near_duplicates
from sqlfeat.report.join_tree import Node, equalities, joins_of_feature, tables_read
from sqlfeat.report.text import class_text, moment, numerals
from sqlfeat.report.verdict import Verdict
from sqlfeat.schema.model import Provenance
from sqlfeat.schema.spans import DAY
from sqlfeat.wording.english import sentences


@dataclass(frozen=True)
class Entry:
    name: str
    sentences: list[str]
    note: str | None  # where an analyst has decided to keep it
    provenance: Provenance | None  # None where the task has no cutoff
    unproven: list[str]
    leader: str  # the feature of which it is a near-duplicate, or else itself
    correlation: float
    importance: float
    alone: float | None
    nulls: float
    drift: float | None
    heading: str  # of the bars' labels
    bars: list[tuple[str, Bin]]
    label_columns: list[str]
    joins: list[Node]
    tables: list[str]
    equalities: list[list[str]]  # as `table.column`
    sql: str


def entries(verdict: Verdict, target: Floats) -> list[Entry]:
    """The most important first, each followed by its near-duplicates."""
    outcome = verdict.outcome
    names = list(outcome.plan.features)
    best_first = sorted(range(len(names)), key=lambda place: -outcome.importance.get(names[place], 0))
    alike = near_duplicates(outcome.seen.x, best_first)
    leaders = {place: alike.get(place, (place, 1.0)) for place in best_first}
    order = sorted(best_first, key=lambda place: best_first.index(leaders[place][0]))
    return [
        _entry(verdict, names[place], outcome.seen.x[:, place], target, names[leader], correlation)
        for place in order
        for leader, correlation in [leaders[place]]
    ]


def anchor(name: str) -> str:
    return f"feature-{quote(name, safe='')}"


def _entry(verdict: Verdict, name: str, x: Floats, target: Floats, leader: str, correlation: float) -> Entry:
    outcome, plan = verdict.outcome, verdict.outcome.plan
    schema, feature = plan.schema, plan.features[name]
    heading, bars = _bars(verdict, feature, x, target)
    return Entry(
        name=name,
        sentences=sentences(schema, plan.templates, feature),
        note=note_on(plan, name),
        provenance=provenance(schema, feature) if schema.cutoff else None,
        unproven=unproven_columns(schema, feature),
        leader=leader,
        correlation=correlation,
        importance=outcome.importance.get(name, 0),
        alone=outcome.alone.get(name),
        nulls=float(np.isnan(x).mean()),
        drift=drift(x[outcome.seen.train], x[outcome.seen.held_out]),
        heading=heading,
        bars=bars,
        label_columns=needed_label_columns(schema, [feature]),
        joins=joins_of_feature(schema, feature),
        tables=tables_read(schema, feature) or [table for table, _ in stored_columns(schema, feature)],
        equalities=equalities(schema, feature),
        sql=_trial(verdict, name),
    )


def _bars(verdict: Verdict, feature: Feature, x: Floats, target: Floats) -> tuple[str, list[tuple[str, Bin]]]:
    codes, schema = codes_of(feature), verdict.outcome.plan.schema
    is_sensitive = may_show(schema, feature, verdict.resolved.sensitive)
    if codes and not is_sensitive and np.isin(x[~np.isnan(x)], range(1, len(codes) + 1)).all():
        bins = category_bins(x, target, len(codes))
        texts = list(map(class_text, codes))
        return "Value", [(texts[int(b.value) - 1] if b.value else "any other, or none", b) for b in bins]
    bins = quantile_bins(x, target)
    medians = [found.value for found in bins if found.value is not None]
    label = schema.label_table
    if is_sensitive:
        heading, texts = "Group, lowest first", [str(place + 1) for place in range(len(medians))]
    elif isinstance(feature, LabelColumn) and label[feature.column].type.is_temporal:
        heading, texts = "Median value", [moment(days * DAY) for days in medians]
    else:
        heading, texts = "Median value", numerals(medians)
    return heading, list(zip([*texts, "NULL"], bins, strict=False))


def _trial(verdict: Verdict, name: str) -> str:
    """A whole statement, which gives the feature for a few label rows."""
    plan, dialect = verdict.outcome.plan, verdict.dialect
    rows = sql.subquery(some_label_rows(plan), LABEL_ALIAS)
    return dialect.render(definition(plan, name, dialect, rows), pretty=True)
