"""Today's tables against their profiles: which column broke, and how."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlfeat.execution.binding import Binding
from sqlfeat.monitoring.bands import Band, Kind, Measure, Tally, shown, shown_range
from sqlfeat.monitoring.profile import TableProfile
from sqlfeat.monitoring.tallies import Survey, Tallies, as_time
from sqlfeat.plan.reach import columns_read
from sqlfeat.schema.model import Role, Schema, Table
from sqlfeat.schema.spans import DAY, HOUR, span_words

_SILENCES = 1.5  # of the longest in history, after which a load has stopped
_FEW_OTHERS = 0.05  # where more rows have a rare value, new ones come and go
# A column has one alarm, for the first of these.
_TELLING: Sequence[Kind] = (
    "missing",
    "value",
    "orphan",
    "other",
    "zero",
    "level",
    "negative",
    "copies",
    "rows",
)


@dataclass(frozen=True)
class Break:
    table: str
    column: str | None  # None where whole rows are missing or extra
    evidence: str
    band: Band | None = None  # None where the load has stopped


@dataclass(frozen=True)
class Reading:
    """One table as it is today."""

    profile: TableProfile
    table: Table
    schema: Schema
    tallies: Tallies
    moment: float | None
    periods: int
    is_scored: bool  # these are the label rows

    @property
    def pace(self) -> str:
        return f", each {self._span(1).removeprefix('1 ')}" if self.profile.period else ""

    def breaks(self) -> list[Break]:
        broken = [(band, tally) for band in self.profile.bands for tally in self._windows(band)]
        broken = [(band, tally) for band, tally in broken if self._is_broken(band, tally)]
        found: dict[str, Break] = {}
        if stopped := self._stopped():
            found[""] = stopped
        for band, tally in sorted(broken, key=lambda pair: _precedence(pair[0])):
            column = band.measure.column
            found.setdefault(
                column, Break(self.table.name, column or None, self._evidence(band, tally), band)
            )
        # A column that was emptied makes rows alike.
        if len(found) > 1 and (whole := found.get("")) and whole.band and whole.band.measure.kind == "copies":
            del found[""]
        return list(found.values())

    def _windows(self, band: Band) -> list[Tally]:
        """The latest period or periods. Scored rows are also taken all together."""
        spans = [1, self.periods + 1] if self.is_scored else [band.periods]
        return [Tally.sum(self.tallies.series(band.measure, range(span))) for span in spans]

    def _is_broken(self, band: Band, tally: Tally) -> bool:
        measure = band.measure
        if not band.is_broken_by(tally):
            return False
        if measure.kind == "rows" and self.profile.period is None:  # tables grow
            return tally.mean < band.low
        if measure.kind == "rows" and self.profile.period and tally.mean < band.low:
            return self._silence <= self.profile.period / 4  # or else the next load may bring the rest
        if measure.kind == "other":
            return band.high < _FEW_OTHERS
        if measure.kind == "value" and (self.is_scored or self.table[measure.column].role is Role.IDENTIFIER):
            # A batch may leave it out, and an entity may leave. Only a renaming brings another in its place.
            others = (b for b in self.profile.bands if b.measure == Measure("other", measure.column))
            return any(t.rows and t.mean > b.high + band.low / 2 for b in others for t in self._windows(b))
        return True

    @property
    def _silence(self) -> float:
        return min((last for last, _ in self.tallies.ages.values()), default=math.inf)

    def _stopped(self) -> Break | None:
        allowed, silence = allowed_silence(self.profile, self.schema), self._silence
        if allowed is None or self.moment is None or silence <= allowed:
            return None
        since = f"for over {self._span(self.periods)}"
        if self.tallies.ages:
            since = f"since {spelt(self.schema, self.moment - silence)}"
        longest = _length(self.schema, self.profile.longest_silence or 0)
        evidence = f"its load has stopped: no row has come {since}, where the longest wait was {longest}"
        return Break(self.table.name, None, evidence)

    def _evidence(self, band: Band, tally: Tally) -> str:
        kind, detail, usual = band.measure.kind, band.measure.detail, shown_range(band)
        now, rows = shown(kind, tally.mean), "its rows"
        if self.is_scored:
            rows = "the rows to score"
        elif self.profile.period:
            rows = f"the rows of the last {self._span(band.periods).removeprefix('1 ')}"
        match kind:
            case "rows" if self.profile.period:
                lately = f"the last {self._span(band.periods).removeprefix('1 ')}"
                usual = shown_range(replace(band, low=band.low * band.periods, high=band.high * band.periods))
                return f"{lately} brought {tally.total:,.0f} rows, where {usual} were usual"
            case "rows":
                return f"the table has {tally.total:,.0f} rows, and had {usual}"
            case "copies":
                times = tally.mean / band.usual
                return f"{rows} repeat each other {times:.1f} times as often as usual, as if loaded twice"
            case "level":
                return f"its unit may have changed: its typical size in {rows} is {now}, and was {usual}"
            case "value":
                return f"{detail!r} may have been renamed: it is in {now} of {rows}, and was in {usual}"
            case "orphan":
                return f"it finds no row of {detail} in {now} of {rows}, where {usual} was usual"
        what = {"missing": "empty", "zero": "0", "other": "a rare or new value"}.get(kind, kind)
        return f"it is {what} in {now} of {rows}, where {usual} was usual"

    def _span(self, periods: int) -> str:
        return span_words((self.profile.period or 0) * periods, self.schema.is_temporal)


def _precedence(band: Band) -> tuple[float, ...]:
    return _TELLING.index(band.measure.kind), band.periods, -band.usual


def read_source(
    binding: Binding, profile: TableProfile, moment: float | None, periods: int, timeout: float | None
) -> Reading:
    if profile.period and (allowed := allowed_silence(profile, binding.job.plan.schema)):
        periods = max(periods, math.ceil(allowed / profile.period) + 1)
    survey = Survey.of_source(binding, profile.table, moment, profile.period, periods, timeout)
    return _reading(survey, profile, moment, periods, is_scored=False)


def read_label_rows(
    binding: Binding, profile: TableProfile, moment: float | None, periods: int, timeout: float | None
) -> Reading:
    survey = Survey.of_label_rows(binding, moment, profile.period, periods, timeout)
    return _reading(survey, profile, moment, periods, is_scored=True)


def suits(profile: TableProfile, binding: Binding, moment: float | None) -> bool:
    """Whether the plan reads the table, and there is a moment to count its periods from."""
    plan = binding.job.plan
    return profile.table in columns_read(plan.schema, plan.features.values()) and (
        moment is not None or profile.period is None
    )


def _reading(
    survey: Survey, profile: TableProfile, moment: float | None, periods: int, is_scored: bool
) -> Reading:
    """A parent that no feature reads need not be in this database."""
    binding = survey.binding
    gone = {parent.table.name for parent in profile.parents if not binding.finds(parent.table)}
    bands = tuple(
        band
        for band in profile.bands
        if band.measure.column in ("", *survey.columns)
        and not (band.measure.kind == "orphan" and band.measure.detail in gone)
    )
    tallies = survey.tally(list(dict.fromkeys(band.measure for band in bands)), profile.parents)
    schema = binding.job.plan.schema
    return Reading(replace(profile, bands=bands), survey.table, schema, tallies, moment, periods, is_scored)


def allowed_silence(profile: TableProfile, schema: Schema) -> float | None:
    """Less than a period must be rarer, and no less than the day that a nightly load may lag."""
    if profile.longest_silence is None or profile.period is None:
        return None
    short = max(2 * _SILENCES * profile.longest_silence, DAY * schema.is_temporal)
    return max(_SILENCES * profile.longest_silence, min(short, profile.period))


def spelt(schema: Schema, moment: float) -> str:
    time = as_time(schema, moment)
    return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if isinstance(time, datetime) else f"{time:.15g}"


def _length(schema: Schema, span: float) -> str:
    if not schema.is_temporal:
        return f"{span:g}"
    unit = DAY if span >= 2 * DAY else HOUR
    return span_words(math.ceil(span / unit - 1e-6) * unit or HOUR, True)


def distinct_breaks(readings: Sequence[Reading]) -> Iterator[tuple[Reading, Break]]:
    """A table that is judged both whole and by period has each of its breaks once."""
    seen = set()
    for reading in readings:
        for found in reading.breaks():
            if (found.table, found.column) not in seen:
                seen.add((found.table, found.column))
                yield reading, found
