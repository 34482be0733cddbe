"""Where measurements are kept: results/PART.json, and the part's tables in docs/benchmarks.md."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.processes import Measured, finished

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
BUSY_CORES = 0.3


class Records:
    """One part's measurements. A new one replaces only the one under the same key."""

    def __init__(self, part: str) -> None:
        self.path = RESULTS / f"{part}.json"
        self.entries: dict[str, Measured] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def get(self, *key: object) -> Measured | None:
        return self.entries.get(_joined(key))

    def finished(self, *key: object) -> Measured | None:
        return found if finished(found := self.get(*key)) else None

    def put(self, *key: object, measured: Measured) -> None:
        rounded = {name: round(v, 4) if isinstance(v, float) else v for name, v in measured.items()}
        print(_joined(key), rounded, flush=True)
        self.entries[_joined(key)] = rounded
        lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(self.entries.items()))
        RESULTS.mkdir(exist_ok=True)
        self.path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _joined(key: tuple[object, ...]) -> str:
    return " ".join(map(str, key))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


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
    return f"{'over ' * ('stopped' in one)}{times:.{1 if times < 10 else 0}f}"


def rewrite_page(part: str, text: str) -> None:
    block = re.compile(f"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(block.sub(lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text(), count=1))
