"""What `monitor` found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sqlfeat.models.metrics import Metric
from sqlfeat.monitoring.alarms import Alarm
from sqlfeat.monitoring.drift import Drift
from sqlfeat.monitoring.performance import Stretch
from sqlfeat.monitoring.sources import TableState
from sqlfeat.monitoring.time_grid import as_time, spelt
from sqlfeat.schema.model import Schema


@dataclass(frozen=True)
class Matured:
    """The model's score on the latest rows whose labels are known."""

    metric: Metric
    expected: float | None  # the run's own, if that is by the same metric
    whole: Stretch
    parts: tuple[Stretch, ...]

    def decay(self, schema: Schema) -> Alarm | None:
        """It began with the first of the latest parts that all fall short."""
        short = [self._falls_short(part) for part in self.parts]
        if short and short[-1]:
            sound = max((at for at, is_short in enumerate(short) if not is_short), default=-1)
            shown, first = self.parts[-1], self.parts[sound + 1]
        elif self._falls_short(self.whole):
            shown = first = self.whole
        else:
            return None
        evidence, since = f"the model has decayed: {self.told(schema, shown)}", None
        if schema.cutoff:
            earlier = " or earlier" * (first.first == self.whole.first)
            evidence += f". It began with the cutoff {spelt(schema, first.first)}{earlier}, and goes on"
            since = as_time(schema, first.first)
        target = f"{schema.label.table}.{schema.label.target}"
        return Alarm(target, f"{evidence}. Search again, and compare the runs", since=since)

    def _falls_short(self, stretch: Stretch) -> bool:
        return self.expected is not None and stretch.falls_short_of(self.expected, self.metric)

    def told(self, schema: Schema, stretch: Stretch) -> str:
        when = f" ({cutoffs_text(schema, stretch.first, stretch.last)})" if schema.cutoff else ""
        run = "" if self.expected is None else f", where the run had {score_text(self.expected)}"
        score = f"{metric_name(self.metric.name)} is {score_text(stretch.score)}"
        return f"{score} on {stretch.rows:,} rows whose labels have matured{when}{run}"


@dataclass(frozen=True)
class Diagnosis:
    alarms: tuple[Alarm, ...]
    notes: tuple[str, ...]
    matured: Matured | None
    schema: Schema
    moment: float | None
    rows: int  # whose features were compared
    tables: tuple[TableState, ...]
    features: Mapping[str, tuple[str, Drift]]  # each with its sentence, the most important first
    prediction: Drift

    @property
    def headline(self) -> str:
        count, over = len(self.alarms), sum(alarm.is_over for alarm in self.alarms)
        found = f"{count} alarm{'s' * (count > 1)}" if count else "No alarm"
        found += "" if self.moment is None else f" as of {spelt(self.schema, self.moment)}"
        return found + (f" ({'' if count == 1 else f'{over} '}over)" if over else "")

    @property
    def scope(self) -> str:
        tables, features = len({reading.table.name for reading in self.tables}), len(self.features)
        return (
            f"Checked {tables} table{'s' * (tables != 1)}, and {features} feature{'s' * (features != 1)} "
            f"and the prediction on {self.rows:,} row{'s' * (self.rows != 1)}."
        )

    @property
    def performance(self) -> str:
        if self.matured is None:
            return "No score: no label has matured that the model was not fitted on."
        told = self.matured.told(self.schema, self.matured.whole)
        latest = [
            f"On the latest {part.rows:,} it is {score_text(part.score)}." for part in self.matured.parts[-1:]
        ]
        return " ".join([f"{told[0].upper()}{told[1:]}.", *latest])


def cutoffs_text(schema: Schema, first: float, last: float) -> str:
    return " to ".join(dict.fromkeys(spelt(schema, moment) for moment in (first, last)))


def metric_name(name: str) -> str:
    return name.upper().replace("MACRO_", "macro ")


def score_text(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.3f}" if abs(score) >= 0.1 else f"{score:.3g}"
