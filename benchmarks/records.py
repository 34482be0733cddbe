"""Where measurements are kept: results/PART.json, and the part's tables in docs/benchmarks.md."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.processes import Measured, finished
from benchmarks.suite import SEEDS

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
BUSY_CORES = 0.3


class Records:
    """One part's measurements. Each is saved as it is taken, so a run that was cut short can go on."""

    def __init__(self, folder: Path, part: str, again: bool = False) -> None:
        self.part, self.again, self.path = part, again, folder / f"{part}.json"
        self.entries: dict[str, Measured] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def of(self, part: str) -> "Records":
        return Records(self.path.parent, part, self.again)

    def get(self, *key: object) -> Measured | None:
        return self.entries.get(_joined(key))

    def finished(self, *key: object) -> Measured | None:
        return found if finished(found := self.get(*key)) else None

    def seeds(self, *key: object) -> list[Measured]:
        return [found for seed in SEEDS if (found := self.finished(*key, seed))]

    def take(self, key: tuple[object, ...], measure: Callable[..., Measured], *arguments: Any) -> None:
        """Keep what `measure(*arguments)` finds, unless there is an earlier result that did not fail."""
        if not self.again and "failed" not in (self.get(*key) or {"failed": True}):
            return
        found = {name: value for name, value in measure(*arguments).items() if name != "output"}
        self.entries[_joined(key)] = found = json.loads(json.dumps(found), parse_float=_rounded)
        print(_joined(key), {name: value for name, value in found.items() if name != "trace"}, flush=True)
        lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(self.entries.items()))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def plot(self, figure: Figure, description: str) -> str:
        """Save the part's plot, and give its Markdown."""
        folder = PAGE.parent / "plots" if self.path.parent == RESULTS else self.path.parent
        folder.mkdir(exist_ok=True)
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.part}):
            figure.savefig(folder / f"{self.part}.svg", metadata={"Date": None, "Creator": None})
        return f"![{description}](plots/{self.part}.svg)"

    def publish(self, text: str) -> None:
        block = re.compile(f"(<!-- {self.part} -->\n).*?(<!-- end -->)", re.DOTALL)
        PAGE.write_text(block.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text(), count=1))


def _rounded(text: str) -> float:
    return round(float(text), 4)


def _joined(key: tuple[object, ...]) -> str:
    return " ".join(map(str, key))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    first, *others = (f"| {' | '.join(map(str, line))} |" for line in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *others])


def duration(measured: Measured | None) -> str:
    """The seconds, or why there are none."""
    if measured is None:
        return "not run"
    if "failed" in measured:
        return "failed"
    mark = "†" if measured.get("other_cores", 0) > BUSY_CORES else ""
    if "stopped" in measured:
        return f"stopped at {measured['stopped']}{mark}"
    seconds = measured["seconds"]
    return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s{mark}"


def usage(measured: Measured | None) -> str:
    return f"{duration(measured)}, {measured['peak_gb']:.1f} GB" if finished(measured) else duration(measured)


def ratio(one: Measured | None, other: Measured | None) -> str:
    """The first's seconds over the second's."""
    if one is None or "failed" in one or not finished(other):
        return ""
    times = one["seconds"] / other["seconds"]
    return f"{'over ' * ('stopped' in one)}{times:.{2 if times < 2 else 1 if times < 20 else 0}f}"


def scored(measured: Measured | None) -> str:
    return figure(measured["score"]) if finished(measured) else duration(measured)


def figure(score: float) -> str:
    return f"{score:.{3 if score < 2 else 2 if score < 100 else 1}f}"


def spread(scores: Sequence[float]) -> str:
    """The mean, and the range."""
    if not scores:
        return "not run"
    fewer = f", {len(scores)} of {len(SEEDS)} seeds" * (len(scores) < len(SEEDS))
    return f"**{figure(fmean(scores))}** ({figure(min(scores))}\N{EN DASH}{figure(max(scores))}{fewer})"


def agreement(measured: Measured | None) -> str:
    if not finished(measured) or "differing" not in measured:
        return ""
    return f"{measured['differing']:,} differ" if measured["differing"] else "all equal"
