"""A whole search: prepare it, let the strategy choose, then compute and score what it chose."""

from __future__ import annotations

from dataclasses import replace
from itertools import filterfalse
from time import monotonic
from typing import Literal

from sqlfeat.engines import Database
from sqlfeat.errors import ConnectionLostError, InputError
from sqlfeat.features.feature import Feature
from sqlfeat.inspection import Resolved
from sqlfeat.plan.data import PlanData, with_decisions
from sqlfeat.plan.decisions import Rejections
from sqlfeat.schema.model import ColumnName, Schema
from sqlfeat.searching import strategies
from sqlfeat.searching.closing import closing_seconds
from sqlfeat.searching.conclusion import conclude
from sqlfeat.searching.evaluator import FeatureError
from sqlfeat.searching.outcome import Outcome, TimeSpent, Withheld
from sqlfeat.searching.own_sql import guarded
from sqlfeat.searching.preparation import Prepared, prepare
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.state import Progress, Search, Strategy
from sqlfeat.searching.withholding import Dependency, Withholding, weigh
from sqlfeat.wording.naming import feature_names

# To score is to take a plan as it is. To confirm is to withhold from it what still needs an answer.
Mode = Literal["search", "score", "confirm"]

_WITHHELD_SHARE = 0.2  # of a limit on time or candidates, that is kept for weighing the withheld columns


def run_search(
    db: Database,
    resolved: Resolved,
    settings: Settings,
    *,
    start: PlanData | None = None,
    mode: Mode = "search",
    progress: Progress = lambda _: None,
    began: float | None = None,
) -> Outcome:
    """A search begins with the features of `start`, and the other modes try no others."""
    strategy, fixed = strategies.find(settings.strategy, settings.options), mode == "score"
    before = replace(db.seconds)
    start = start and guarded(start, resolved.schema)
    prepared = prepare(db, resolved, settings, start, began)
    search = prepared.search
    search.progress = progress
    search.closing_seconds = lambda features: closing_seconds(search, features, prepared.labels)
    computed = search.evaluator.columns(search.start)
    if start and (missing := [name for name, feature in start.features.items() if feature not in computed]):
        raise InputError(
            f"feature {missing[0]}: it cannot be computed: {search.evaluator.log.failures[-1].reason}"
        )
    decisions = start.decisions if start else ()
    rejections = Rejections(decisions, kept=(*prepared.own, *search.start))
    withholding = Withholding()
    if fixed:
        search.max_features = len(search.start)
        search.keep(search.start)
    elif mode == "confirm":
        search.max_features, search.max_candidates = max(settings.max_features, len(search.start)), 0
        withholding = _choose(prepared, lambda search: list(search.start), rejections, strict=False)
    else:
        withholding = _choose(prepared, strategy, rejections, settings.strict)

    search.evaluator.deadline = None
    try:
        outcome = _conclude(db, prepared, settings, start, fixed)
    except KeyboardInterrupt:
        if fixed or search.stopped == "interrupted":
            raise
        search.stopped = "interrupted"  # the first Ctrl-C never loses the plan
        outcome = _conclude(db, prepared, settings, start, fixed)
    database, transfer = db.seconds.database - before.database, db.seconds.transfer - before.transfer
    python = max(monotonic() - search.began - database - transfer - search.modelling.seconds, 0)
    profile = TimeSpent(database, transfer, search.modelling.seconds, python)
    plan = with_decisions(outcome.plan, decisions)
    return replace(
        outcome,
        plan=plan,
        strategy=settings.strategy if mode == "search" else "given",
        profile=profile,
        withheld=() if fixed else _withheld(resolved, search.graph.schema, withholding),
        reserve=_reserve(search, plan, withholding),
    )


def _withheld(resolved: Resolved, schema: Schema, withholding: Withholding) -> tuple[Withheld, ...]:
    """What the data shows to change is listed even if it gains nothing, so that a false alarm is seen."""
    found: dict[ColumnName, Withheld] = {}
    suspects = (
        Dependency(((table.name, column.stored.name),), 0, ())
        for table in schema.tables
        for column in table.columns
        if column.provenance == "suspect" and table.name in resolved.schema.by_name
        if table.maker != "recipe"
    )
    for question in (*withholding.questions, *suspects):
        needs = tuple(map(".".join, question.columns))
        for name in question.columns:
            found.setdefault(name, Withheld(".".join(name), resolved.why(*name), question.gain, needs))
    return tuple(found.values())


def _reserve(search: Search, plan: PlanData, withholding: Withholding) -> PlanData | None:
    if not withholding.reserve:
        return None
    schema, templates = search.graph.schema, search.graph.templates
    names = feature_names(schema, templates, withholding.reserve, beside=plan.features)
    return with_decisions(PlanData.build(schema, templates, {**plan.features, **names}), plan.decisions)


def _conclude(
    db: Database, prepared: Prepared, settings: Settings, start: PlanData | None, fixed: bool
) -> Outcome:
    """A feature that the search chose, and that fails on other rows, is dropped and listed."""
    search = prepared.search
    features = dict(start.features) if start and fixed else _named(search, start)
    while True:
        try:
            return conclude(db, prepared, features, settings, fixed)
        except FeatureError as error:
            failed = [name for name, feature in features.items() if feature in error.features]
            if not failed:
                raise
            if given := [name for name in failed if features[name] in search.start]:
                raise InputError(
                    f"feature {given[0]}: it cannot be computed: {error.reason.rstrip('.')}. "
                    "Remove it with `sqlfeat drop`."
                ) from error
            for name in failed:
                search.evaluator.log.failed(f"the feature {name}", [features.pop(name)], error.reason)


def _choose(prepared: Prepared, strategy: Strategy, rejections: Rejections, strict: bool) -> Withholding:
    """The strategy chooses among the features that are dated or confirmed. Then the others are weighed."""
    search, evaluator, withholding = prepared.search, prepared.search.evaluator, Withholding()
    graph = None if strict else prepared.whole_graph
    given, search.start = search.start, tuple(filterfalse(search.graph.withholds, search.start))
    evaluator.excludes = lambda feature: rejections.cover(feature) or search.graph.withholds(feature)
    try:
        with search.leaving(_WITHHELD_SHARE if graph else 0):
            search.keep(search.start)
            if (chosen := strategy(search)) != search.best:
                search.keep(chosen)
        if graph:
            search.evaluator.excludes = rejections.cover
            withholding = weigh(search, graph, list(filter(search.graph.withholds, given)))
            if withholding.allowed:
                search.keep([*search.best, *withholding.allowed], search.trace[-1].score)
    except KeyboardInterrupt:
        search.stopped = "interrupted"
    except ConnectionLostError:
        search.stopped = "connection lost"
    return withholding


def _named(search: Search, start: PlanData | None) -> dict[str, Feature]:
    """The best features so far. Those of the starting plan keep their names."""
    kept = {
        name: feature for name, feature in (start.features.items() if start else ()) if feature in search.best
    }
    new = [feature for feature in dict.fromkeys(search.best) if feature not in kept.values()]
    proposed = feature_names(search.graph.schema, search.graph.templates, new, beside=kept)
    return kept | dict(sorted(proposed.items()))
