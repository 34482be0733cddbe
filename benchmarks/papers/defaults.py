"""Each strategy as a user runs it: a whole search with its defaults, from a cold start."""

from hashlib import sha256
from itertools import product
from pathlib import Path

import sqlfeat
from benchmarks.papers.tasks import located, timed
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from sqlfeat.searching.strategies import NAMES

TASKS = ("f1/top3", "baseball/salary", "papers/cites", "dblp/venue")
STRATEGIES = [name for name in NAMES if name != "auto"]


def run(data: Path, records: Records) -> None:
    for strategy, task in product(STRATEGIES, TASKS):
        records.take((task, strategy), _search, data, task, strategy)


def _search(data: Path, task: str, strategy: str) -> Measured:
    result, seconds = timed(sqlfeat.search, *located(data, task), strategy=strategy)
    features = result.plan.features
    digest = sha256(repr(features).encode()).hexdigest()[:12]
    return {"test": result.test, "features": len(features), "plan": digest, "seconds": seconds}


def report(records: Records) -> dict[str, str]:
    def cell(task: str, strategy: str) -> str:
        found = records.get(task, strategy)
        return "{test:.3f} ({features}, {seconds:.0f} s)".format(**found) if found else "not run"

    rows = [[f"`{strategy}`", *(cell(task, strategy) for task in TASKS)] for strategy in STRATEGIES]
    return {"defaults": table(["Strategy", *(f"`{task}`" for task in TASKS)], rows)}
