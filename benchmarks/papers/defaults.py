"""Each strategy as a user runs it: a whole search with its defaults."""

from pathlib import Path

import sqlfeat
from benchmarks.papers.tasks import located, timed
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from sqlfeat.engines import Database
from sqlfeat.searching.strategies import NAMES

TASKS = ("papers/cites", "baseball/salary")
STRATEGIES = [name for name in NAMES if name != "auto"]


def run(data: Path, records: Records) -> None:
    for name in TASKS:
        folder, task = located(data, name)
        with sqlfeat.connect(folder) as db:
            for strategy in STRATEGIES:
                records.take((name, strategy), _search, db, task, strategy)


def _search(db: Database, task: sqlfeat.Task, strategy: str) -> Measured:
    result, seconds = timed(sqlfeat.search, db, task, strategy=strategy)
    return {"test": result.test, "features": len(result.plan.features), "seconds": seconds}


def report(records: Records) -> dict[str, str]:
    def cell(task: str, strategy: str) -> str:
        found = records.get(task, strategy)
        return "{test:.3f} ({features}, {seconds:.0f} s)".format(**found) if found else "not run"

    rows = [[f"`{strategy}`", *(cell(task, strategy) for task in TASKS)] for strategy in STRATEGIES]
    return {"defaults": table(["Strategy", *(f"`{task}`" for task in TASKS)], rows)}
