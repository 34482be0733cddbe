"""Everything that is known about a run, and its verdict in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqlfeat.compiler.dialects import Dialect
from sqlfeat.execution.indexes import suggested_indexes
from sqlfeat.features.protected import protected_columns
from sqlfeat.inspection import Resolved
from sqlfeat.inspection.assumptions import listed
from sqlfeat.models.metrics import metric_name
from sqlfeat.recipes.labelling import labelling_of
from sqlfeat.report.diagnostics_view import DiagnosticsView
from sqlfeat.report.questions import OpenQuestion, questions
from sqlfeat.report.text import figure
from sqlfeat.searching.logbook import Statement
from sqlfeat.searching.outcome import Outcome
from sqlfeat.searching.withholding import matters
from sqlfeat.wording.nouns import Nouns

_SLOWEST, _SQL_SHOWN = 5, 6_000
_EMPTYING, _ROWS_TO_TELL = 0.25, 30  # a rise in the share of NULLs, and the rows that it takes to trust one
_STOPS = {
    "budget": "The budget ended the search, so another run may find another plan.",
    "interrupted": "The search was interrupted. This is the best plan that it had found.",
    "connection lost": "The connection was lost. This is the best plan so far, with no features.parquet.",
}
_IF_FIXED = "Confirm those that never change, with `sqlfeat confirm`, and drop the features that read others."
_MEDIAN = (
    'A prediction is a median, so a sum of them is no total. For means, set `estimate = "mean"` in the task.'
)
_HELD_OUT = {
    "split": "as the split column says",
    "time": "the latest by cutoff",
    "entity": "whole entities drawn at random",
}


@dataclass(frozen=True)
class Verdict:
    resolved: Resolved
    outcome: Outcome
    dialect: Dialect
    seconds: float

    @property
    def warnings(self) -> list[str]:
        risk = [f"{self.proof} {_IF_FIXED}"] if self.rests_on_unproven else []
        own = [*risk, *self._emptied, *self._left_out]
        return list(dict.fromkeys([*own, *self.outcome.warnings, *self.resolved.warnings]))

    @property
    def held_out(self) -> str:
        return "test" if self.outcome.rows.test else "validation"

    @cached_property
    def emptying(self) -> dict[str, str]:
        """The features that lose their values in the held-out rows, the worst first, and by how much."""
        seen = self.outcome.seen
        if not (len(seen.train) and len(seen.held_out) >= _ROWS_TO_TELL):
            return {}
        nulls, names = np.isnan(seen.x), list(self.outcome.plan.features)
        before, after = nulls[seen.train].mean(axis=0), nulls[seen.held_out].mean(axis=0)
        return {
            names[n]: f"NULL in {after[n]:.0%} of {self.held_out} rows, and {before[n]:.0%} of training rows"
            for n in np.argsort(before - after, kind="stable")
            if after[n] - before[n] >= _EMPTYING
        }

    @property
    def _emptied(self) -> list[str]:
        if not self.emptying:
            return []
        worst, *others = self.emptying
        more = f" Values are also lost in {listed(others, 3)}." if others else ""
        remedy = "Check whether a source has ended, or reject such features."
        return [f"{worst} is {self.emptying[worst]}.{more} {remedy}"]

    @property
    def _left_out(self) -> list[str]:
        """Where little was found, what was never tried may be why."""
        if self.is_convincing or not (skipped := self.outcome.skipped):
            return []
        count = sum(skip.candidates for skip in skipped)
        some = f"{count:,} candidates were" if count else "Some tables were"
        more = (
            "a larger --budget or --max-candidates"
            if self.outcome.stopped != "finished"
            else "--option effort=3"
        )
        return [
            f"{some} left out, which may be why little was found: the report lists them. The first is "
            f"{skipped[0].what}, since {skipped[0].reason}. Try {more}."
        ]

    @property
    def rests_on_unproven(self) -> bool:
        """A search withholds what would make this true, but a plan that was given may hold it."""
        scores = self.outcome.scores
        if scores.test is None or scores.test_proven is None:
            return bool(self.outcome.unproven) and self.outcome.strategy == "given"
        return matters(scores.metric, scores.test, scores.test_proven)

    @cached_property
    def questions(self) -> list[OpenQuestion]:
        return questions(self.resolved, self.outcome)

    @property
    def protected(self) -> str | None:
        plan = self.outcome.plan
        if not (columns := protected_columns(plan.schema, [*self.outcome.own, *plan.features.values()])):
            return None
        return f"The model uses {listed(columns)}. If it must not, list them under `ignore` in the task."

    @property
    def past_labels(self) -> str | None:
        """An entity's earlier outcomes are often its best feature, and only the user knows their delay."""
        schema, task = self.resolved.schema, self.resolved.task
        could_help = schema.cutoff and schema.links_from(task.table) and self.outcome.strategy != "given"
        if not could_help or task.recipe or task.label_delay is not None:
            return None
        return (
            f"No feature reads earlier values of {self.title}. To allow that, set `label_delay` in the "
            "task to the time until one is known and loaded."
        )

    @property
    def proof(self) -> str | None:
        """What the score owes to values that nothing dates."""
        if not (unproven := self.outcome.unproven):
            return None
        proven = self.outcome.scores.test_proven
        without = (
            ""
            if proven is None
            else f" Without the features that read such values, {self.metric} is {figure(proven)}."
        )
        return f"Nothing dates {listed(unproven, 5)}, which may have changed since a cutoff.{without}"

    @property
    def title(self) -> str:
        label = self.outcome.plan.schema.label
        return f"{label.table}.{label.target}"

    @property
    def metric(self) -> str:
        return metric_name(self.outcome.scores.metric)

    @property
    def score(self) -> float:
        """The score to set beside the baseline."""
        scores = self.outcome.scores
        return scores.valid if scores.test is None else scores.test

    @property
    def gain(self) -> float:
        scores = self.outcome.scores
        return self.score - scores.baseline if scores.greater_is_better else scores.baseline - self.score

    @property
    def is_convincing(self) -> bool:
        """Whether the features beat the baseline, and by more than chance where that can be told."""
        least, _ = self.outcome.scores.gain_interval or (self.gain, None)
        has_verdict = self.outcome.scores.too_few is None
        return has_verdict and bool(self.outcome.plan.features) and self.gain > 0 and least > 0

    @property
    def headline(self) -> str:
        count, scores = len(self.outcome.plan.features), self.outcome.scores
        if scores.too_few is not None:
            rows = f"only {scores.too_few} of the {self.outcome.rows.test:,} test rows"
            return f"No verdict: {rows} are not of the commonest class, which is too few to score."
        if not count:
            return "Nothing was found: no feature did better than the label table's own columns."
        features = f"{count} feature{'s take' if count > 1 else ' takes'}"
        change = f"{features} {self.metric} from {figure(scores.baseline)} to {figure(self.score)}"
        return f"{change}." if self.is_convincing else f"Nothing was found that clearly helps: {change}."

    @property
    def question(self) -> str | None:
        recipe = labelling_of(self.resolved.schema.label_table)
        return recipe.in_words(Nouns(self.resolved.schema)) if recipe else None

    @property
    def ranking(self) -> list[str]:
        if not (found := self.outcome.ranking):
            return []
        orders = {
            "the model": found.model,
            "repeating earlier items": found.repeat,
            "popularity": found.popularity,
        }
        maps, recalls = (
            ", ".join(
                f"{getattr(hits, score):.4f} by {name}"
                for name, hits in orders.items()
                if hits.map or hits is found.model
            )
            for score in ("map", "recall")
        )
        return [
            f"MAP@{found.top} is {maps}.",
            f"Recall@{found.top} is {recalls}.",
            f"Both count every true item of {found.entities:,} entities at the last cutoff. "
            f"Their lists of candidates held {found.proposed:.0%} of those.",
        ]

    @property
    def basis(self) -> str:
        """Which rows the score is from."""
        rows = self.outcome.rows
        if self.outcome.scores.test is not None:
            return (
                f"Scored on {rows.test:,} test rows ({_HELD_OUT[rows.held_out_by]}) that steered no choice."
            )
        where = f"in {rows.folds} folds" if rows.folds > 1 else f"on {rows.valid:,} validation rows"
        why = "The test rows allow no score" if rows.test else "No test row has a label"
        return f"{why}. Scored {where} that also steered the search, so expect less."

    @property
    def model(self) -> list[str]:
        """What the saved model's predictions are."""
        outcome, lines = self.outcome, []
        if outcome.model.booster is not None and outcome.tested_model is not None:
            lines.append("The model that is saved was then fitted on all labelled rows.")
        if outcome.model.booster is not None and outcome.scores.metric == "mae":
            lines.append(_MEDIAN)
        return lines

    @cached_property
    def diagnostics(self) -> DiagnosticsView | None:
        return DiagnosticsView(self.outcome, found) if (found := self.outcome.diagnostics) else None

    @property
    def stop(self) -> str | None:
        return _STOPS.get(self.outcome.stopped)

    @property
    def indexes(self) -> list[str]:
        plan = self.outcome.plan
        return suggested_indexes(plan.schema, plan.features.values(), self.dialect)

    @cached_property
    def slowest_statements(self) -> list[dict[str, object]]:
        slowest = sorted(self.outcome.statements, key=lambda statement: -statement.seconds)[:_SLOWEST]
        return [
            {"what": statement.what, "seconds": statement.seconds, "sql": _opening(statement)}
            for statement in slowest
        ]


def _opening(statement: Statement) -> str:
    shown = ""
    for part in statement.dialect.laid_out(statement.query()):
        if len(shown := shown + part) > _SQL_SHOWN:
            return f"{shown[:_SQL_SHOWN]}\n-- and so on"
    return shown
