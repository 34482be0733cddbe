"""The time to start: heavy libraries must load only when they are used."""

import subprocess
import sys
from statistics import median
from timeit import repeat

from benchmarks.processes import Measured
from benchmarks.records import Records, duration
from benchmarks.suite import SQLFEAT, Suite

COMMANDS = {
    "sqlfeat --help": [SQLFEAT, "--help"],
    "python -c 'import sqlfeat'": [sys.executable, "-c", "import sqlfeat"],
}


def _median_of_nine(command: list) -> Measured:
    runs = repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=9)
    return {"seconds": median(runs)}


def run(suite: Suite, records: Records) -> None:
    for name, command in COMMANDS.items():
        records.take((name,), _median_of_nine, command)


def report(records: Records) -> str:
    times = " and ".join(f"`{name}` takes {duration(records.get(name))}" for name in COMMANDS)
    return f"{times}, as the median of nine runs."
