"""From a resolved task to a `Search` that a strategy can start on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

import numpy as np
import pyarrow as pa

from sqlfeat.compiler import sql
from sqlfeat.compiler.abilities import check_computable, lacking_function
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.engines import Database
from sqlfeat.errors import InputError
from sqlfeat.features.feature import Feature
from sqlfeat.features.graph import Graph
from sqlfeat.features.provenance import UNCONFIRMED
from sqlfeat.features.staleness import Staleness
from sqlfeat.features.templates import Templates, load_templates
from sqlfeat.inspection import Resolved
from sqlfeat.kinds import refinement_graph
from sqlfeat.kinds.growing import GrowingSchema
from sqlfeat.models.fitting import Fold, Indices, side_by_side
from sqlfeat.models.learner import Learner
from sqlfeat.models.objective import Objective
from sqlfeat.plan.data import PlanData
from sqlfeat.plan.pruning import columns_read
from sqlfeat.schema.model import Column, ColumnName, Schema
from sqlfeat.searching.clustering import with_clusters
from sqlfeat.searching.copies import without_copies
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.labels import Labels, read_labels
from sqlfeat.searching.matches import with_matches
from sqlfeat.searching.own_sql import check_own_sql
from sqlfeat.searching.sample import MAX_ROWS, Sample
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.shared_values import with_shared_values
from sqlfeat.searching.split import Part, can_score, is_steady
from sqlfeat.searching.stale_tables import stale_tables, staleness_warnings
from sqlfeat.searching.state import Search
from sqlfeat.searching.statistics import Measured, measure
from sqlfeat.searching.unpacking import Unpacking


@dataclass(frozen=True)
class Prepared:
    search: Search
    labels: Labels
    own: tuple[Feature, ...]  # the baseline's columns
    held: pa.Table | None  # the whole label table, where it is in Python
    whole_graph: Graph | None  # with the columns that the search's own withholds, if there are any


def prepare(
    db: Database,
    resolved: Resolved,
    settings: Settings,
    start: PlanData | None = None,
    began: float | None = None,
) -> Prepared:
    """A search in which no candidate has been evaluated yet."""
    began = monotonic() if began is None else began
    templates, untried = _templates(db, resolved)
    schema, sensitive = with_matches(db, resolved.schema, resolved.matches, resolved.sensitive)
    given = tuple(dict.fromkeys(start.features.values())) if start else ()
    if start:
        _check_suits(start, schema)
        check_computable(Context(start.schema, start.templates), start.features, db.dialect)
        templates = {**templates, **start.templates}
    also = needed_label_columns(start.schema, given) if start else ()
    labels = read_labels(
        db, schema, resolved.task, resolved.label_delay or 0, settings.seed, also, resolved.label_rows
    )
    target, is_mean = labels.target, resolved.task.estimate == "mean"
    if is_mean and target.classes:
        raise InputError(
            f"task.estimate: {schema.label.target} has classes, and so no mean. "
            'Remove it, or set kind = "number".'
        )
    objective = Objective.of(target.kind, len(target.classes), settings.scoring, is_mean)
    learner = Learner.of(objective, settings.seed, settings.model, is_weighted=bool(resolved.task.weight))
    train, valid = _draw_rows(labels)
    rows = np.union1d(train, valid)
    sample = _sample(labels, rows, (train, valid), schema)

    if start:
        schema = _with_derived_tables(schema, start.schema)
    if settings.clusters:
        k = None if settings.clusters is True else settings.clusters
        schema = with_clusters(db, schema, labels.last_training_cutoff, sensitive, k, settings.seed)
    (schema, summaries, table_ends), unread = _measured(
        db, schema, labels, sensitive, labels.rows.take(train)
    )
    summaries = with_shared_values(db, schema, summaries, templates, labels)
    schema, copies = without_copies(db, schema, summaries, templates, labels, resolved.stated)
    if start:
        check_own_sql(db, start, schema)
    gaps = stale_tables(schema, labels, table_ends)
    labels = replace(
        labels, warnings=(*copies, *labels.warnings, *unread, *untried, *staleness_warnings(schema, gaps))
    )
    foreseen = Staleness.total(schema, templates).gaps if settings.stale else gaps
    graph_of = partial(
        refinement_graph, schema, summaries, templates, windows=resolved.windows, staleness=foreseen
    )
    has_unconfirmed = schema.cutoff and any(
        c.provenance in UNCONFIRMED for t in schema.tables for c in t.columns
    )
    graph, whole = graph_of(strict=bool(has_unconfirmed)), graph_of() if has_unconfirmed else None
    # The published methods test each column on its own, and data as old as that leaves none strong enough.
    staleness = replace(graph.staleness, gaps=gaps) if gaps and settings.strategy == "auto" else None
    evaluator = Evaluator(db, graph.schema, graph.templates, labels.rows.take(rows), staleness)
    own = evaluator.columns(list(graph.own_features()))
    sample = replace(sample, baseline=side_by_side(len(rows), own.values()))
    ends = None if settings.budget is None else began + settings.budget
    limits = settings.seed, settings.max_features, settings.max_candidates
    search = Search(graph, evaluator, sample, learner, *limits, given, began, ends)
    return Prepared(search, labels, tuple(own), db.label_frame or resolved.label_rows, whole)


def _templates(db: Database, resolved: Resolved) -> tuple[Templates, list[str]]:
    """The aggregates that the engine can compute, and a warning for each of the others."""
    templates, engine = load_templates(resolved.task.aggregates), db.dialect.name
    lacking = {name: call for name, each in templates.items() if (call := lacking_function(each, db.dialect))}
    return {name: each for name, each in templates.items() if name not in lacking}, [
        f"The aggregate {name} was not tried, since {engine} has no exact {call}. "
        f"Add `-- on {engine}: FORMULA` to its file."
        for name, call in lacking.items()
    ]


def _measured(
    db: Database, schema: Schema, labels: Labels, sensitive: Collection[ColumnName], training_rows: pa.Table
) -> tuple[Measured, list[str]]:
    """Measure the tables and unpack their texts. Also gives a warning for each column that failed."""
    cutoff = labels.last_training_cutoff
    stored = measure(db, schema, cutoff, sensitive, training_rows)
    moment = None if cutoff is None else sql.moment(cutoff)
    unpacking = Unpacking(db, GrowingSchema(stored.schema), moment, training_rows, set(sensitive))
    unpacking.run()
    added = measure(
        db, unpacking.grown.schema, cutoff, unpacking.sensitive, training_rows, since=stored.schema
    )
    summaries = {**stored.summaries, **added.summaries, **unpacking.summaries}
    return Measured(added.schema, summaries, stored.ends), unpacking.warnings


def _draw_rows(labels: Labels) -> Fold:
    """The training and validation rows that the search will see."""
    train, valid = labels.part(Part.TRAIN), labels.part(Part.VALID)
    # Where the validation rows are few, none of them is dropped.
    valid = labels.sample(Part.VALID, max(MAX_ROWS * len(valid) // (len(train) + len(valid)), MAX_ROWS // 6))
    return labels.sample(Part.TRAIN, MAX_ROWS - len(valid)), valid


def _sample(labels: Labels, rows: Indices, pair: Fold, schema: Schema) -> Sample:
    """The search's sample with its folds. It has no columns yet."""
    y, kind, splitter = labels.y, labels.target.kind, labels.splitter
    if not (folds := splitter.folds(y, kind, rows) or ((pair,) if can_score(y, kind, pair) else ())):
        raise InputError(
            f"target {schema.label.target}: {len(rows):,} rows are left for the search, "
            "and no division of them gives both sides more than one value. Add label rows."
        )
    is_users = labels.held_out_by == "split" and can_score(y, kind, pair)
    holdout = (pair,) if is_users or is_steady(y, kind, pair) else folds

    def placed(some: tuple[Fold, ...]) -> tuple[Fold, ...]:
        return tuple((rows.searchsorted(fit), rows.searchsorted(scored)) for fit, scored in some)

    entities = np.unique(splitter.entities[rows], return_inverse=True)[1]
    is_forward, no_columns = splitter.by(rows) == "time", side_by_side(len(rows), ())
    return Sample(labels.truth(rows), kind, placed(folds), placed(holdout), is_forward, entities, no_columns)


def _check_suits(plan: PlanData, schema: Schema) -> None:
    """Refuse a plan that reads what this task does not offer, or what it forbids."""
    if (theirs := plan.schema.label.table) != schema.label.table:
        raise InputError(f"plan: it is for the table {theirs}, but the task's table is {schema.label.table}.")
    for name, columns in columns_read(plan.schema, plan.features.values()).items():
        if (planned := plan.schema[name]).maker == "search":
            continue
        columns = {column for column in columns if not planned[column].source}
        if name not in schema.by_name:
            raise InputError(f"plan: it reads the table {name}, which the task lacks. Add it to the task.")
        if missing := sorted(set(columns) - schema[name].by_name.keys()):
            raise InputError(f"plan: it reads {name}.{missing[0]}, which the table lacks. Drop that feature.")
        target = schema.label.target
        if name == schema.label.table and target in columns and not schema[name][target].known_at:
            raise InputError(f"plan: it reads the target {target}. Drop that feature, or give a label_delay.")


def _with_derived_tables(schema: Schema, planned: Schema) -> Schema:
    """The schema with the plan's derived tables and computed columns."""
    tables = [
        table for table in planned.tables if table.maker == "search" and table.name not in schema.by_name
    ]
    names = {table.name for table in tables}
    links = [link for link in planned.links if {link.child, link.parent} & names and link not in schema.links]
    for table in (table for table in schema.tables if table.name in planned.by_name):
        computed = (c for c in planned[table.name].columns if c.source and c.source.name in table.by_name)
        tables.append(table.with_columns(_over(c, table[c.source.name]) for c in computed if c.source))
    return schema.with_tables(tables, links)


def _over(column: Column, source: Column) -> Column:
    """To confirm a column is to confirm what is computed from it."""
    is_kept = column.provenance in UNCONFIRMED and source.provenance != "fixed"
    return replace(column.over(source), provenance=column.provenance if is_kept else source.provenance)
