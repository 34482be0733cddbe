"""Runs the benchmarks, stores the measurements, and rewrites the tables of docs/benchmarks.md."""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.records import Records, rewrite_page
from benchmarks.suite import Suite

# Each is a module with `run(suite, records)` and `report(records)`. Later parts read the peers' records.
PARTS = ("peers", "accuracy")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=[*PARTS, "all", "page"], help="`page` only rewrites the tables")
    add("--suite", type=Path, help="the folder that holds data/, referee.py and peers.py")
    add("--peer-python", default="peers/{}/bin/python", help="each peer's Python, with {} for its name")
    add("--only", nargs="+", default=[], help="some of a part's tasks, peers, strategies or steps")
    add("--seconds", type=float, default=600, help="the cap on each command's time (default: 600)")
    add("--gigabytes", type=float, default=8, help="the cap on each command's memory (default: 8)")
    given = parser.parse_args()

    modules = {part: import_module(f"benchmarks.{part}") for part in PARTS}
    for part in PARTS if "all" in given.parts else [part for part in given.parts if part in PARTS]:
        with TemporaryDirectory(prefix="sqlfeat-benchmark-") as scratch:
            caps = given.seconds, given.gigabytes
            suite = Suite(given.suite, given.peer_python, Path(scratch), tuple(given.only), *caps)
            modules[part].run(suite, Records(part))
    for part, module in modules.items():
        rewrite_page(part, module.report(Records(part)))


if __name__ == "__main__":
    main()
