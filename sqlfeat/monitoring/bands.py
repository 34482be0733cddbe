"""Control limits. A measure's usual values are those that history had, and an alarm needs a wide margin more.

Rows of one day or one customer are far from independent, so a test of significance would ring every night.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlfeat.schema.model import Constant

Kind = Literal[
    "rows",  # in a period
    "copies",  # rows for each distinct row
    "level",  # the mean logarithm of a number's size, which a change of unit shifts
    # The others are shares.
    "missing",
    "zero",
    "negative",
    "orphan",  # of keys, that find no parent
    "value",  # one of a category's frequent values
    "other",  # none of those
    "low",  # below a feature's first decile
    "high",  # above its last
]

_STANDARD_ERRORS = 4
_OF_SPREAD = 0.5  # the margin, as a share of how far history's own values lie apart
_FEWEST = 10  # values in a period, for it to say what is usual


@dataclass(frozen=True)
class Measure:
    kind: Kind
    column: str = ""
    detail: Constant = ""  # a category's value, or a parent's name


class Tally(NamedTuple):
    """A measure is `total / rows`. Those of several periods add up."""

    total: float = 0
    rows: float = 0
    squares: float = 0

    @classmethod
    def sum(cls, tallies: Iterable[Tally]) -> Tally:
        return cls(*map(sum, zip(*tallies, strict=True)))

    @property
    def mean(self) -> float:
        return self.total / self.rows


class _Scale(NamedTuple):
    """One on which a measure's noise is the same at any value."""

    onto: Callable[[float], float]
    back: Callable[[float], float]


_ARCSINE = _Scale(
    lambda share: math.asin(math.sqrt(min(max(share, 0), 1))),
    lambda angle: math.sin(min(max(angle, 0), math.pi / 2)) ** 2,
)
_SCALES = {
    "rows": _Scale(math.log1p, lambda log: math.expm1(min(log, 100))),
    "copies": _Scale(math.log, math.exp),
    "level": _Scale(float, float),
}


@dataclass(frozen=True)
class Band:
    measure: Measure
    periods: int  # that each of its values covers
    low: float
    usual: float
    high: float
    deviation: float  # of one row, on the measure's scale
    margin: float  # the least change that matters, on that scale

    @classmethod
    def of(cls, measure: Measure, history: Sequence[Tally], periods: int, margin: float) -> Band | None:
        """From each run of so many periods. None if history says too little."""
        runs = (Tally.sum(history[at : at + periods]) for at in range(len(history) - periods + 1))
        least = 1 if measure.kind == "rows" else _FEWEST
        if not (means := [run.mean for run in runs if run.rows >= least]):
            return None
        whole, deviation = Tally.sum(history), 1.0 if measure.kind in _SCALES else 0.5
        if measure.kind == "level":
            deviation = math.sqrt(max(whole.squares / whole.rows - whole.mean**2, 0))
        elif measure.kind == "copies":  # where no row ever repeated, none does by chance
            deviation = math.sqrt(1 - 1 / whole.mean)
        figures = (min(means), whole.mean, max(means), deviation, margin)
        return cls(measure, periods, *(float(f"{figure:.5g}") for figure in figures))

    def limits(self, count: float) -> tuple[float, float]:
        """Between which the measure of so many rows is ordinary."""
        scale = _SCALES.get(self.measure.kind, _ARCSINE)
        low, high = scale.onto(self.low), scale.onto(self.high)
        rows = self.usual * self.periods if self.measure.kind == "rows" else count
        noise = _STANDARD_ERRORS * self.deviation / math.sqrt(max(rows, 1))
        margin = max(self.margin, _OF_SPREAD * (high - low)) + noise
        return scale.back(low - margin), scale.back(high + margin)

    def is_broken_by(self, tally: Tally, independent: float = math.inf) -> bool:
        """`independent` is how many of the rows may be taken for independent, if not all."""
        if not tally.rows:
            return False
        if self.measure.kind == "value":  # it has all but gone, where it never failed to come
            return tally.rows * self.low >= _FEWEST and tally.mean < self.low / 10
        low, high = self.limits(min(tally.rows, independent))
        return tally.mean > high or (tally.mean < low and self.measure.kind in ("rows", "level"))


def shown(kind: Kind, value: float) -> str:
    if kind == "level":
        value = math.exp(min(value, 700))
    if kind in _SCALES:
        return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"
    return f"{value:.1%}" if 0 < value < 0.095 else f"{value:.0%}"


def shown_range(band: Band) -> str:
    return " to ".join(dict.fromkeys(shown(band.measure.kind, edge) for edge in (band.low, band.high)))
