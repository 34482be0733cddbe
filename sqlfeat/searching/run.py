"""A whole search: prepare it, let the strategy choose, then compute and score what it chose."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import monotonic

import numpy as np
import pyarrow as pa

from sqlfeat.engines import Database
from sqlfeat.errors import ConnectionLostError, InputError
from sqlfeat.execution.binding import bind
from sqlfeat.execution.job import Job
from sqlfeat.features.model import Feature
from sqlfeat.features.names import Names, feature_names
from sqlfeat.features.provenance import unproven_columns
from sqlfeat.inspection import Resolved
from sqlfeat.models.base import Floats, side_by_side
from sqlfeat.models.metrics import default_metric
from sqlfeat.plan.model import PlanData
from sqlfeat.searching import strategies
from sqlfeat.searching.assessment import HeldOut, assess, importance, leak_warnings, scores_alone
from sqlfeat.searching.closing import closing_seconds
from sqlfeat.searching.context import Progress, Search, Strategy
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.labels import Labels
from sqlfeat.searching.outcome import Outcome, Profile, Rows, Seen
from sqlfeat.searching.preparation import Prepared, prepare
from sqlfeat.searching.sample import MAX_ROWS, Sample
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.split import Part


def run_search(
    db: Database,
    resolved: Resolved,
    settings: Settings,
    *,
    start: PlanData | None = None,
    fixed: bool = False,
    progress: Progress = lambda _: None,
    began: float | None = None,
) -> Outcome:
    """Search, beginning with the features of `start`. If `fixed`, score those features and no others."""
    strategy = strategies.find(settings.strategy, settings.options)
    before = replace(db.seconds)
    prepared = prepare(db, resolved, settings, start, began)
    search = prepared.search
    search.progress = progress
    search.closing_seconds = lambda features: closing_seconds(search, features, prepared.labels.total)
    computed = search.evaluator.columns(search.start)
    if start and (missing := [name for name, feature in start.features.items() if feature not in computed]):
        raise InputError(
            f"feature {missing[0]}: it cannot be computed: {search.evaluator.skipped[-1].reason}"
        )
    if fixed:
        search.max_features = len(search.start)
    search.keep(search.start)
    if not fixed:
        _choose(search, strategy)
    search.evaluator.deadline = None
    features = dict(start.features) if start and fixed else _named(search, start)
    try:
        outcome = _conclude(db, prepared, features, settings, fixed)
    except KeyboardInterrupt:
        if fixed or search.stopped == "interrupted":
            raise
        search.stopped = "interrupted"  # the first Ctrl-C never loses the plan
        outcome = _conclude(db, prepared, features, settings, fixed)
    database, transfer = db.seconds.database - before.database, db.seconds.transfer - before.transfer
    python = max(monotonic() - search.began - database - transfer - search.modelling.seconds, 0)
    return replace(outcome, profile=Profile(database, transfer, search.modelling.seconds, python))


def _choose(search: Search, strategy: Strategy) -> None:
    try:
        if (chosen := strategy(search)) != search.best:
            search.keep(chosen)
    except KeyboardInterrupt:
        search.stopped = "interrupted"
    except ConnectionLostError:
        search.stopped = "connection lost"


def _named(search: Search, start: PlanData | None) -> dict[str, Feature]:
    """The best features so far. Those of the starting plan keep their names."""
    kept = {
        name: feature for name, feature in (start.features.items() if start else ()) if feature in search.best
    }
    names = Names([*kept, *search.graph.schema.label_table.by_name])
    new = [feature for feature in dict.fromkeys(search.best) if feature not in kept.values()]
    proposed = feature_names(search.graph.schema, search.graph.templates, new)
    return kept | {names.claim(name): feature for name, feature in sorted(proposed.items())}


def _conclude(
    db: Database, prepared: Prepared, features: Mapping[str, Feature], settings: Settings, fixed: bool
) -> Outcome:
    search, labels, own = prepared.search, prepared.labels, len(prepared.own)
    graph, sample, learner = search.graph, search.sample, search.learner
    table = test = None
    plan = PlanData.build(graph.schema, graph.templates, features)
    try:
        if search.stopped != "connection lost":
            if labels.total == len(labels.rows):
                table = bind(Job.of(plan, db.label_frame), db).fetch()
            test = _test_rows(db, prepared, features, table)
    except ConnectionLostError:
        search.stopped = "connection lost"

    x = search.matrix(list(features.values()))
    undated = [unproven_columns(graph.schema, feature) for feature in (*prepared.own, *features.values())]
    model, scores = assess(
        learner, sample, x, test, [place for place, names in enumerate(undated) if not names]
    )
    usual = default_metric(sample.kind)
    usual_alone = scores_alone(learner, sample, x, usual)
    alone = usual_alone if learner.metric == usual else scores_alone(learner, sample, x, learner.metric)
    (blind,) = scores_alone(learner, sample, np.zeros((len(x), 1)), learner.metric)
    shares = importance(model, own, [learner.metric.gain(score, blind) for score in alone])
    names = [*feature_names(graph.schema, graph.templates, prepared.own), *features]
    weights = Counter[str]()
    for columns, share in zip(undated[own:], shares.tolist(), strict=True):
        weights.update(dict.fromkeys(columns, share))
    return Outcome(
        plan=plan,
        table=table,
        strategy="given" if fixed else settings.strategy,
        seed=settings.seed,
        kind=sample.kind,
        classes=labels.target.classes,
        scores=scores,
        importance=dict(sorted(zip(features, shares.tolist(), strict=True), key=lambda pair: -pair[1])),
        alone=dict(zip(features, alone[own:], strict=True)),
        unproven=tuple(name for name, _ in weights.most_common()),
        model=model,
        own=prepared.own,
        seen=_seen(sample, x, test, own),
        rows=_row_counts(labels, search),
        trace=tuple(search.trace),
        arms=search.arms,
        candidates_evaluated=search.candidates,
        skipped=tuple(search.evaluator.skipped),
        statements=tuple(search.evaluator.statements),
        profile=Profile(0, 0, 0, 0),
        stopped=search.stopped,
        warnings=(
            *labels.warnings,
            *_failures(search),
            *leak_warnings(sample, dict(zip(names, usual_alone, strict=True))),
        ),
    )


def _failures(search: Search) -> Iterator[str]:
    by_reason = defaultdict[str, dict[str, None]](dict)
    for failure in search.evaluator.failures:
        by_reason[failure.reason][failure.what] = None
    for reason, (first, *others) in by_reason.items():
        more = f" and {len(others)} more" if others else ""
        yield f"Some candidates on the join {first}{more} were left out, since the database said: {reason}."


def _seen(sample: Sample, x: Floats, test: HeldOut | None, own: int) -> Seen:
    if test is None:
        return Seen(x[:, own:], sample.y, sample.train, sample.valid)
    held_out = len(x) + np.arange(len(test.y))
    return Seen(np.vstack([x, test.x])[:, own:], np.r_[sample.y, test.y], sample.train, held_out)


def _test_rows(
    db: Database, prepared: Prepared, features: Mapping[str, Feature], table: pa.Table | None
) -> HeldOut | None:
    """The test rows' columns, taken from the table of all features where there is one."""
    search, labels = prepared.search, prepared.labels
    rows = labels.sample(Part.TEST, MAX_ROWS)
    if not len(rows):
        return None
    columns: dict[Feature, Floats] = {}
    if table is not None and (positions := labels.positions_in(table)) is not None:
        columns = {feature: _single(table[name].take(positions[rows])) for name, feature in features.items()}
    wanted = [*prepared.own, *features.values()]
    evaluator = Evaluator(db, search.graph.schema, search.graph.templates, labels.rows.take(rows))
    columns |= evaluator.columns([feature for feature in wanted if feature not in columns])
    unknown = np.full(len(rows), np.nan, np.float32)
    x = side_by_side(len(rows), (columns.get(feature, unknown) for feature in wanted))
    return HeldOut(x, labels.y[rows], labels.splitter.entities[rows])


def _single(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float32(), safe=False).to_numpy())


def _row_counts(labels: Labels, search: Search) -> Rows:
    count = np.bincount(labels.parts, minlength=len(Part)).tolist()
    return Rows(
        held_out_by=labels.held_out_by,
        total=labels.total,
        train=count[Part.TRAIN],
        valid=count[Part.VALID],
        test=count[Part.TEST],
        unlabelled=count[Part.UNLABELLED],
        set_aside=count[Part.SET_ASIDE],
        sampled=len(search.sample.y),
        folds=len(search.sample.folds),
    )
