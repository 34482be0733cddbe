"""Each strategy as a user runs it: a whole search with its defaults."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

import sqlfeat
from benchmarks.papers.tasks import located, timed
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from sqlfeat.engines import Database
from sqlfeat.searching.strategies import NAMES

TASKS = ("f1/top3", "baseball/salary", "papers/cites", "dblp/venue")
STRATEGIES = [name for name in NAMES if name != "auto"]


class Remembered:
    """A database's `fetch` that runs each statement once, since most strategies ask for the same pool."""

    def __init__(self, fetch: Callable[..., pa.Table]) -> None:
        self.spared = 0.0  # the seconds that running them again would have taken
        self._fetch = fetch
        self._answers: dict[tuple[str, int], tuple[pa.Table, float]] = {}

    def __call__(
        self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None
    ) -> pa.Table:
        # With one task and one seed, the sample and the test rows differ in number.
        key = query.sql("duckdb"), 0 if rows is None else len(rows)
        if key in self._answers:
            self.spared += self._answers[key][1]
        else:
            self._answers[key] = timed(self._fetch, query, rows, timeout)
        return self._answers[key][0]


def run(data: Path, records: Records) -> None:
    for name in TASKS:
        folder, task = located(data, name)
        with sqlfeat.connect(folder) as db:
            db.fetch = Remembered(db.fetch)
            for strategy in STRATEGIES:
                records.take((name, strategy), _search, db, task, strategy)


def _search(db: Database, task: sqlfeat.Task, strategy: str) -> Measured:
    db.fetch.spared = 0
    result, seconds = timed(sqlfeat.search, db, task, strategy=strategy)
    return {"test": result.test, "features": len(result.plan.features), "seconds": seconds + db.fetch.spared}


def report(records: Records) -> dict[str, str]:
    def cell(task: str, strategy: str) -> str:
        found = records.get(task, strategy)
        return "{test:.3f} ({features}, {seconds:.0f} s)".format(**found) if found else "not run"

    rows = [[f"`{strategy}`", *(cell(task, strategy) for task in TASKS)] for strategy in STRATEGIES]
    return {"defaults": table(["Strategy", *(f"`{task}`" for task in TASKS)], rows)}
