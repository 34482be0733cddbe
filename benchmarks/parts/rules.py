"""An ablation of the default search: each of its rules is left out in turn. No test row takes part."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import sqlfeat
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import REAL_TASKS, Suite, confirmed_task
from sqlfeat.engines import Database
from sqlfeat.features.feature import Leaf, complexity
from sqlfeat.inspection import resolve
from sqlfeat.models.fitting import Floats, side_by_side
from sqlfeat.searching.columns import Values
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.logbook import Logbook
from sqlfeat.searching.preparation import Prepared, prepare
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.split import Part
from sqlfeat.searching.strategies.auto import auto, significance
from sqlfeat.searching.strategies.auto.selection import Selection
from sqlfeat.searching.strategies.auto.tuning import TUNING

NONE = "Nothing"
LEFT_OUT: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    NONE: nullcontext,
    "Benjamini-Hochberg": lambda: patch.object(significance, "benjamini_hochberg", lambda *_: 0),
    "Challengers": lambda: patch.dict(vars(TUNING), challengers=0),
    "Design effects": lambda: patch.dict(vars(TUNING), class_correlation=0),
    "Penalties for choices": lambda: patch.dict(vars(TUNING), choice_penalty=0),
    "Costs of reading and applying": lambda: patch.dict(vars(TUNING), reading_cost=0, cost_elasticity=0),
    "Widening": lambda: patch.object(Selection, "widen", lambda *_: None),
    "Pruning": lambda: patch.object(Selection, "pruned", lambda selection: selection._search.best),
}


def run(suite: Suite, records: Records) -> None:
    for name in suite.tasks(REAL_TASKS):
        if records.again or not all(records.get(name, rule) for rule in LEFT_OUT):
            task = confirmed_task(suite.task_file(name))
            with sqlfeat.connect(_validation_as_test(suite, name)) as db, _columns_shared():
                prepared = prepare(db, resolve(db, task), Settings())
                for rule in LEFT_OUT:
                    records.take((name, rule), _search, db, prepared, rule)


def _validation_as_test(suite: Suite, task: str) -> Path:
    def moved(labels: pa.Table, options: dict[str, str]) -> pa.Table:
        split = options["split"]
        labels = labels.filter(pc.not_equal(labels[split], "test"))
        parts = pc.if_else(pc.equal(labels[split], "valid"), "test", "train")
        return labels.set_column(labels.column_names.index(split), split, parts)

    return suite.with_labels(task, moved)


def _columns_shared() -> AbstractContextManager[Any]:
    """A task's searches ask for much the same columns, so each is computed once."""
    compute, by_rows = Evaluator._computed, defaultdict[int, dict[Leaf, Values]](dict)

    def computed(evaluator: Evaluator, missing: Sequence[Leaf]) -> Iterator[list[Leaf]]:
        known = by_rows[len(evaluator._rows)]
        for batch in compute(evaluator, [leaf for leaf in missing if leaf not in known]):
            known |= {leaf: evaluator._cache[leaf] for leaf in batch}
        evaluator._cache |= {leaf: known[leaf] for leaf in missing if leaf in known}
        yield [leaf for leaf in missing if leaf in known]

    return patch.object(Evaluator, "_computed", computed)


def _search(db: Database, prepared: Prepared, rule: str) -> Measured:
    first, labels = prepared.search, prepared.labels
    evaluator = first.evaluator.on(np.arange(len(first.sample.y)))
    evaluator.log, evaluator.excludes = Logbook(), first.graph.withholds
    search = replace(first, evaluator=evaluator)
    search.keep([])
    with LEFT_OUT[rule]():
        plan = auto(search)

    x, truth, learner = search.matrix(plan), search.sample.truth, search.learner
    train, valid = search.sample.holdout[-1]
    model = learner.fit(x[train], truth[train], stop_on=(x[valid], truth[valid]))
    rows = labels.part(Part.TEST)
    scored = Evaluator(db, search.graph.schema, search.graph.templates, labels.rows.take(rows))
    held_out = side_by_side(len(rows), scored.all_columns([*prepared.own, *plan]))
    return {
        "is_auc": learner.metric.greater_is_better,
        "score": learner.score(model, held_out, labels.truth(rows)),
        "features": len(plan),
        "parts": sum(map(complexity, plan)),
    }


def report(records: Records) -> str:
    tasks = [task for task in REAL_TASKS if all(records.get(task, rule) for rule in LEFT_OUT)]

    def figures(rule: str, name: str) -> Floats:
        return np.array([records.entries[f"{task} {rule}"][name] for task in tasks])

    def mean(changes: Floats, digits: int) -> str:
        if len(changes) < 2 or not changes.any():
            return ""
        return f"{changes.mean():+.{digits}f} ± {changes.std(ddof=1) / len(changes) ** 0.5:.{digits}f}"

    def row(rule: str) -> list[str]:
        is_auc, before, after = figures(NONE, "is_auc"), figures(NONE, "score"), figures(rule, "score")
        changes = mean((after - before)[is_auc], 4), mean(100 * (after / before - 1)[~is_auc], 1)
        return [rule, *changes, *(f"{figures(rule, name).mean():.0f}" for name in ("features", "parts"))]

    header = ["Left out", "Change in AUC", "Change in MAE, %", "Features", "Their parts"]
    return table(header, map(row, LEFT_OUT)) if tasks else ""
