"""Real tables, and a target that is a coin flip: there is nothing to find."""

import numpy as np
import pyarrow as pa

from benchmarks.processes import Measured
from benchmarks.records import Records, duration, figure, table
from benchmarks.suite import Suite

TASKS = ("retail/churn", "flights/late", "papers/cites", "dblp/venue", "f1/top3")


def _search(suite: Suite, task: str) -> Measured:
    flips = np.random.default_rng(0)
    folder = suite.relabelled(task, lambda labels, _: pa.array(flips.integers(2, size=len(labels))))
    found = suite.search(folder, suite.task_file(task))
    return found | {"verdict": found["output"].strip().partition("\n")[0]}


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        records.take((task,), _search, suite, task)


def report(records: Records) -> str:
    def cells(task: str) -> list[object]:
        if found := records.finished(task):
            return [found["features"], figure(found["test"]), found["verdict"]]
        return [duration(records.get(task)), "", ""]

    header = ["Tables of", "Features kept", "Test AUC", "The summary's first line"]
    return table(header, [[f"`{task}`", *cells(task)] for task in TASKS])
