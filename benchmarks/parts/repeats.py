"""The same search on 1, 2 and 8 threads."""

import hashlib
import os
import sys
from pathlib import Path

import duckdb

import sqlfeat
from benchmarks.processes import Measured, finished
from benchmarks.records import Records
from benchmarks.suite import Suite

SEARCHES = {"auto": "retail/churn", "bandit": "f1/top3", "branch-dqn": "f1/top3"}
SEED, THREADS = 3, (8, 2, 1)


def _search(suite: Suite, strategy: str, threads: int) -> Measured:
    task, limits = SEARCHES[strategy], [f"{name}_NUM_THREADS={threads}" for name in ("OMP", "OPENBLAS")]
    arguments = suite.blinded(task), suite.task_file(task), strategy, threads
    found = suite.measure("env", *limits, sys.executable, "-m", __name__, *arguments)
    return {"plan": found["output"].split()[-1], "seconds": found["seconds"]} if finished(found) else found


def run(suite: Suite, records: Records) -> None:
    for strategy in suite.chosen(SEARCHES):
        for threads in THREADS:
            records.take((strategy, threads), _search, suite, strategy, threads)


def report(records: Records) -> str:
    def plans(strategy: str) -> str:
        found = {run["plan"] for threads in THREADS if (run := records.finished(strategy, threads))}
        return f"{len(found)} for `{strategy}`"

    counts = ", ".join(map(plans, SEARCHES))
    return f"With one seed, on 8, 2 and 1 threads in turn, the number of different plans is {counts}."


def main(folder: str, task_file: str, strategy: str, threads: str) -> None:
    """Prints a digest of the plan."""
    os.cpu_count = lambda: int(threads)
    connection = duckdb.connect(config={"threads": int(threads)})
    for path in Path(folder).glob("*.parquet"):
        connection.read_parquet(str(path)).create_view(path.stem)
    plan = sqlfeat.search(connection, sqlfeat.Task.load(task_file), strategy=strategy, seed=SEED).plan
    print(hashlib.sha256(plan.sql("duckdb").encode()).hexdigest()[:12])


if __name__ == "__main__":
    main(*sys.argv[1:])
