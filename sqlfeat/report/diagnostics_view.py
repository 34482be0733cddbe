"""The model's diagnostics on the test rows, as sentences, tables and charts."""

from dataclasses import dataclass

from sqlfeat.models.diagnostics import Diagnostics
from sqlfeat.models.metrics import metric_name
from sqlfeat.report import charts
from sqlfeat.report.text import class_text, cutoff_text, figure, percent
from sqlfeat.searching.outcome import Outcome

_CLASSES_NAMED = 6


@dataclass(frozen=True)
class DiagnosticsView:
    """A table is its header and then its rows, or is empty."""

    outcome: Outcome
    found: Diagnostics

    @property
    def classes(self) -> str | None:
        counted = zip(self.found.class_counts, self.outcome.classes, strict=True)
        parts = [f"{class_text(name)} in {count:,}" for count, name in sorted(counted, key=lambda c: -c[0])]
        if len(parts) > _CLASSES_NAMED:
            others = sum(sorted(self.found.class_counts, reverse=True)[_CLASSES_NAMED:])
            parts[_CLASSES_NAMED:] = [f"another class in {others:,}"]
        return f"{self._target} is {', '.join(parts[:-1])} and {parts[-1]} test rows." if parts else None

    @property
    def positive(self) -> str:
        return f"where {self._target} is {class_text(self.outcome.classes[-1])}"

    @property
    def top(self) -> list[list[str]]:
        rows = [
            [percent(top.share), percent(top.precision), percent(top.recall), figure(top.threshold)]
            for top in self.found.top
        ]
        header = ["Top", "Precision", "Recall", "Lowest probability"]
        return [header, *rows] if rows else []

    @property
    def calibration(self) -> charts.Chart | None:
        return charts.calibration(self.found.calibration)

    @property
    def periods(self) -> list[list[str]]:
        schema, rows = self.outcome.plan.schema, []
        for number, period in enumerate(self.found.periods, 1):
            cutoffs = dict.fromkeys(cutoff_text(schema, time) for time in (period.first, period.last))
            rows.append([f"{number}. {' to '.join(cutoffs)}", f"{period.rows:,}", figure(period.score)])
        return [["Cutoffs", "Rows", metric_name(self.outcome.scores.metric)], *rows] if rows else []

    @property
    def spread(self) -> str | None:
        """The interval is of these rows alone, so a reader must also see how far times differ."""
        if len(scores := [period.score for period in self.found.periods]) < 2:
            return None
        return (
            f"Over {len(scores)} periods of those, it runs from {figure(min(scores))} to "
            f"{figure(max(scores))}, and is {figure(scores[-1])} in the latest."
        )

    @property
    def by_period(self) -> charts.Chart | None:
        return charts.by_period({number: each.score for number, each in enumerate(self.found.periods, 1)})

    @property
    def _target(self) -> str:
        return self.outcome.plan.schema.label.target
