"""monitor.html: one page that needs nothing else. Jinja escapes every name and value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jinja2

from sqlfeat.monitoring.bands import Band, Kind, shown
from sqlfeat.monitoring.findings import Findings, Matured, metric_name, score_text
from sqlfeat.monitoring.sources import Reading, spelt
from sqlfeat.schema.model import Schema
from sqlfeat.version import __version__

SIGNATURE = "Written by sqlfeat"
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 312, 8, 104  # of a plot, in its picture of 320 by 124
_TITLES: dict[Kind, str] = {
    "rows": "rows",
    "copies": "rows for each distinct row",
    "level": "typical size of {column}, on a log scale",
    "missing": "{column} is empty",
    "zero": "{column} is 0",
    "negative": "{column} is negative",
    "orphan": "{column} is not in {detail}",
    "value": "{column} is {detail!r}",
    "other": "{column} has a rare value",
}


@dataclass(frozen=True)
class Plot:
    """Values in time, over the range that was usual. All is in the picture's own units."""

    title: str
    points: Sequence[tuple[float, float, str]]  # each with its text
    usual: tuple[float, float] | None  # the top and the bottom
    marks: Sequence[tuple[float, str]]
    ends: tuple[str, str]
    is_alarm: bool

    @classmethod
    def of(
        cls,
        title: str,
        values: Sequence[tuple[str, float | None]],
        usual: tuple[float, float] | None,
        text: Callable[[float], str],
        is_alarm: bool,
    ) -> Plot:
        known = [*(value for _, value in values if value is not None), *(usual or ())]
        low, high = min(known), max(known)

        def y(value: float) -> float:
            return round(
                _BOTTOM - (_BOTTOM - _TOP) * ((value - low) / (high - low) if high > low else 0.5), 1
            )

        step = (_RIGHT - _LEFT) / len(values)
        points = [
            (round(_LEFT + step * (at + 0.5), 1), y(value), f"{when}: {text(value)}")
            for at, (when, value) in enumerate(values)
            if value is not None
        ]
        marks = [(y(value), text(value)) for value in dict.fromkeys((low, high))]
        band = (y(usual[1]), y(usual[0])) if usual else None
        return cls(title, points, band, marks, (values[0][0], values[-1][0]), is_alarm)


def page(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sqlfeat.monitoring"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plots = [plot for reading in findings.tables for plot in _plots(reading)]
    return environment.get_template("monitor.html").render(
        findings=findings,
        broken=[plot for plot in plots if plot.is_alarm],
        volumes=[plot for plot in plots if not plot.is_alarm],
        scores=findings.matured and _scores(findings.schema, findings.matured),
        suspects={name for alarm in findings.alarms for name in alarm.features},
        signature=f"{SIGNATURE} {__version__}",
        frame=(_LEFT, _RIGHT),
    )


def _plots(reading: Reading) -> Iterator[Plot]:
    """Of each measure that broke, and of the rows in each period."""
    profile = reading.profile
    broken = {found.band.measure if found.band else "rows": found.band for found in reading.breaks()}
    bands = {band.measure: band for band in reversed(profile.bands)}  # of single periods, where there are any
    for measure, band in bands.items():
        is_volume = measure.kind == "rows"
        is_alarm = measure in broken or (is_volume and "rows" in broken)
        if is_alarm or (is_volume and profile.period):
            what = _TITLES[measure.kind].format(column=measure.column, detail=measure.detail)
            title = f"{reading.table.name}: {what}{reading.pace}"
            yield Plot.of(
                title, _series(reading, band), (band.low, band.high), partial(shown, measure.kind), is_alarm
            )


def _series(reading: Reading, band: Band) -> list[tuple[str, float | None]]:
    period, moment = reading.profile.period, reading.moment
    numbers = range(reading.periods - 1, -1, -1) if period and moment is not None else range(1)
    return [
        (
            spelt(reading.schema, moment - number * period) if period and moment is not None else "today",
            tally.mean if tally.rows else None,
        )
        for number, tally in zip(numbers, reading.tallies.series(band.measure, numbers), strict=True)
    ]


def _scores(schema: Schema, matured: Matured) -> Plot:
    values = [
        (spelt(schema, part.last) if schema.cutoff else "", part.score)
        for part in matured.parts or [matured.whole]
    ]
    usual = None if matured.expected is None else (matured.expected, matured.expected)
    title = f"{metric_name(matured.metric.name)} by cutoff, and the run's own"
    return Plot.of(title, values, usual, score_text, bool(matured.shortfall(schema)))
