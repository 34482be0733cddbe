"""Redoes both papers' experiments, and rewrites the tables and plots of docs/papers.md.

A measurement that is already in benchmarks/results/papers-PART.json is kept. Delete the file to start afresh.
"""

from argparse import ArgumentParser
from pathlib import Path

from benchmarks.papers import autofeature, streams
from benchmarks.papers.page import fill
from benchmarks.records import RESULTS, Records

PARTS = {"streams": streams, "autofeature": autofeature}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*PARTS, "all", "page"], help="`page` measures nothing")
    parser.add_argument("--suite", type=Path, help="the folder that holds data/")
    given = parser.parse_args()
    chosen = [name for name in PARTS if name in given.parts or "all" in given.parts]
    if chosen and not given.suite:
        parser.error("measuring needs --suite")
    for name in chosen:
        PARTS[name].run(given.suite / "data", Records(RESULTS, f"papers-{name}"))
    for name in chosen or PARTS:
        fill(PARTS[name].report(Records(RESULTS, f"papers-{name}")))


if __name__ == "__main__":
    main()
