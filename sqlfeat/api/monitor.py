"""`monitor`: whether today's data is still like that which a run was made on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pyarrow as pa

from sqlfeat.api.health import Health
from sqlfeat.api.predictor import Predictor
from sqlfeat.api.saved import SavedRun
from sqlfeat.api.unseen import unseen_rows
from sqlfeat.compiler import sql
from sqlfeat.engines import opened
from sqlfeat.execution.binding import Binding, bind
from sqlfeat.execution.job import AsOf, Namespaces, RowSource
from sqlfeat.features.model import Feature, aggregates
from sqlfeat.inspection import resolve
from sqlfeat.monitoring.alarms import Alarm, readings
from sqlfeat.monitoring.drift import Drift, drift_of
from sqlfeat.monitoring.findings import Findings, Matured
from sqlfeat.monitoring.history import POOLED
from sqlfeat.monitoring.performance import stretches
from sqlfeat.monitoring.profile import Profile
from sqlfeat.monitoring.profiling import make_profile, watched
from sqlfeat.monitoring.samples import MOMENT, cutoff_of, inputs_of, latest_cutoff, latest_rows
from sqlfeat.monitoring.sources import distinct_breaks

_PERIODS_SHOWN = 4 * POOLED
_ROWS_OF_TABLE, _LABEL_ROWS, _MATURED_ROWS = 10_000, 1_000, 10_000
_NO_PROFILE = (
    "The run kept no profile, so one was made from the database's history, which may share a break. "
    "`sqlfeat score` writes a run that keeps one."
)


def monitor(
    run: str | PathLike[str],
    db: Any,
    table: RowSource | None = None,
    as_of: AsOf | None = None,
    schema: Namespaces | None = None,
) -> Health:
    """Check the sources as of the rows' latest cutoff, the rows' features, and labels that have matured."""
    saved, predictor = SavedRun(run), Predictor.load(run)
    job, kept = predictor._job(table, as_of, schema, {}), predictor._profile()
    if job.recipe and (table is None or (job.named,) == job.recipe.entities):
        job = predictor._job(table, as_of, schema, {"eligible": True})
    with opened(db) as database:
        scored = bind(job, database)
        moment, labels = latest_cutoff(scored), None
        # Where only scoring goes on, the label table need not be.
        if job.labels is None or not kept or scored.finds(job.plan.schema.label_table):
            labels = bind(predictor._job(None, None, schema, {}), database, scored.catalog)
        if labels and job.labels is None:  # the label rows keep their own cutoffs
            scored = labels
        check = _Check(saved, predictor, scored, labels, moment)
        return Health(check.findings(kept or check.profile_from_history(), [] if kept else [_NO_PROFILE]))


@dataclass(frozen=True)
class _Check:
    saved: SavedRun
    predictor: Predictor
    scored: Binding
    labels: Binding | None
    moment: float | None

    def profile_from_history(self) -> Profile:
        assert self.labels
        resolved = resolve(self.labels.db, self.saved.task) if not self.labels.job.moves else None
        schema = resolved.schema if resolved else self.labels.job.plan.schema
        sensitive = resolved.sensitive if resolved else ()
        return make_profile(self.labels, schema, sensitive, self.saved.features(), before=self.moment)

    def findings(self, profile: Profile, notes: list[str]) -> Findings:
        predictor, model = self.predictor, self.predictor._model
        lineage = predictor._lineage(self.scored)
        tables = list(readings(self.scored, profile, self.moment, _PERIODS_SHOWN))
        alarms = [lineage.alarm(*found) for found in distinct_breaks(tables)]

        rows = self._rows()
        x, own = inputs_of(self.scored, predictor._inputs, rows), len(model.meaning.own)
        features = zip(
            predictor._names[own:], model.meaning.features, profile.features, x.T[own:], strict=True
        )
        drifts = {
            name: drift_of(usual, values, self._independent(feature, rows))
            for name, feature, usual, values in features
        }
        explained = {name for alarm in alarms for name in alarm.features}
        drifted = {name: drifts[name].evidence for name in lineage.features if name in drifts}
        alarms += lineage.likeliest_sources({n: e for n, e in drifted.items() if e and n not in explained})

        prediction = drift_of(profile.prediction, watched(model.predict(x)), len(rows))
        matured = self._matured()
        return Findings(
            tuple(alarms or self._alarms_of_the_model(len(rows), prediction, matured)),
            tuple(notes),
            matured,
            self.scored.job.plan.schema,
            self.moment,
            len(rows),
            tuple(tables),
            {name: (self.saved.plan.describe(name), drifts[name]) for name in drifted},
            prediction,
        )

    def _rows(self) -> pa.Table:
        cutoff, where = cutoff_of(self.scored), []
        if self.scored is not self.labels:
            return latest_rows(self.scored, (), _ROWS_OF_TABLE)
        if cutoff and self.moment is not None:
            where = [sql.at_most(cutoff, sql.double(self.moment))]
        return latest_rows(self.scored, (), _LABEL_ROWS, where)

    def _independent(self, feature: Feature, rows: pa.Table) -> float:
        """Three airports have three weathers, however many flights there are."""
        labels, counts = self.scored.labels, []
        for aggregate in aggregates(feature):
            keys = {labels[name].stored.name for name in aggregate.body.label_columns} - {labels.time}
            counts.append(len(rows.group_by(sorted(keys)).aggregate([])) if keys else 1)
        return min(counts, default=math.inf)

    def _matured(self) -> Matured | None:
        """The latest predictions whose labels are known, made again from the database as it then stood."""
        if self.labels is None:
            return None
        until = self.moment if self.scored is self.labels or self.scored.job.as_of is not None else None
        labelled = unseen_rows(self.labels, [(self.saved, self.predictor)], _MATURED_ROWS, until)
        if not len(labelled.rows):
            return None
        predicted = self.predictor._model.predict(
            inputs_of(self.labels, self.predictor._inputs, labelled.rows)
        )
        if not (found := stretches(labelled, predicted, labelled.rows[MOMENT].to_numpy())):
            return None
        facts = self.saved.facts
        expected = facts.valid if facts.test is None else facts.test
        is_comparable = facts.metric == labelled.metric.name
        return Matured(labelled.metric, expected if is_comparable else None, found[0], tuple(found[1:]))

    def _alarms_of_the_model(self, rows: int, prediction: Drift, matured: Matured | None) -> list[Alarm]:
        """Where a source is broken, these would only follow from that."""
        schema = self.scored.job.plan.schema
        target, found = f"{schema.label.table}.{schema.label.target}", []
        if not rows:
            found.append(Alarm(self.scored.labels.name, "it has no rows to score", ()))
        if prediction.evidence:
            found.append(Alarm(target, f"its prediction {prediction.evidence}", ()))
        if matured and (shortfall := matured.shortfall(schema)):
            found.append(Alarm(target, shortfall, ()))
        return found
