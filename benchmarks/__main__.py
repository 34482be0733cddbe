"""Runs the benchmarks, stores the measurements, and rewrites the tables and plots of docs/benchmarks.md."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.parts import PARTS, PUBLISHED
from benchmarks.records import RESULTS, Records
from benchmarks.suite import Suite


def arguments() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=[*PARTS, "all", "page"], help="`page` only rewrites the tables")
    add("--only", nargs="+", default=[], help="some of a part's tasks, peers, strategies, sizes or steps")
    add("--again", action="store_true", help="measure again what has been measured")
    add("--results", type=Path, default=RESULTS, help="another folder for the results; the docs stay as is")
    add("--suite", type=Path, default=Path("build/suite"), help="the folder that holds the tasks, in data/")
    add("--earlier", type=Path, metavar="COMMAND", help="the sqlfeat of an earlier release, for `speed`")
    add("--peer-python", default="peers/{}/bin/python", help="each peer's Python, with {} for its name")
    add("--postgres", metavar="URL", help="a scratch server, in which databases are created")
    add("--generated", type=Path, default=Path("build/generated"), help="where generated data is kept")
    add("--repeats", type=int, default=3, help="runs of a short statement, for their median (default: 3)")
    add("--seconds", type=float, default=600, help="the cap on each command's time (default: 600)")
    return parser.parse_args()


def main() -> None:
    given = arguments()
    modules = {part: import_module(f"benchmarks.parts.{part}") for part in PARTS}
    for part in PUBLISHED if "all" in given.parts else [part for part in given.parts if part in PARTS]:
        records = Records(given.results, part, given.again)
        with TemporaryDirectory(prefix="sqlfeat-benchmark-") as scratch:
            suite = Suite(
                home=given.suite,
                earlier=given.earlier,
                peer_python=given.peer_python,
                postgres=given.postgres,
                generated=given.generated,
                scratch=Path(scratch),
                only=tuple(given.only),
                repeats=given.repeats,
                seconds=given.seconds,
            )
            modules[part].run(suite, records)
        print(f"\n{modules[part].report(records)}\n", flush=True)
    if given.results == RESULTS:
        for part in PUBLISHED:
            records = Records(RESULTS, part)
            records.publish(modules[part].report(records))


if __name__ == "__main__":
    main()
