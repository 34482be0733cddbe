"""Where the marks of the page's charts go. The page's template draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlfeat.searching.outcome import Step


@dataclass(frozen=True)
class Axis:
    """Values, from one round number to another, as pixels."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, count: int = 4) -> "Axis":
        low, high = min(values), max(values)
        rough = (high - low or abs(high) or 1) / count
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first = math.floor(low / step)
        return cls([n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


@dataclass(frozen=True)
class Course:
    """The validation score against time."""

    x: Axis
    y: Axis
    path: str
    steps: list[Step]


def course(trace: Sequence[Step], baseline: float, seconds: float) -> Course | None:
    steps = [step for step in trace if step.score is not None and math.isfinite(step.score)]
    scores = [step.score for step in steps if step.score is not None]
    if not steps or not math.isfinite(baseline):
        return None
    x, y = Axis.over([0, seconds], 52, 446), Axis.over([baseline, *scores], 196, 10)
    stairs = "".join(f"H{x(step.seconds)}V{y(score)}" for step, score in zip(steps, scores, strict=True))
    return Course(x, y, f"M{x(0)} {y(baseline)}{stairs}H{x(seconds)}", steps)


def short(number: float) -> str:
    """Three digits at most: 0.125, 12.5, 12.5k."""
    for size, suffix in ((1e15, None), (1e12, "T"), (1e9, "G"), (1e6, "M"), (999.5, "k")):
        if abs(number) >= size:
            return f"{number:.1e}" if suffix is None else f"{number / max(size, 1e3):.3g}{suffix}"
    return f"{number:.3g}" if abs(number) >= 0.1 else f"{number:.2g}"
