"""What each kind of feature adds to the default search's plans."""

from benchmarks import default_search
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import REAL_TASKS, Suite


def run(suite: Suite, records: Records) -> None:
    searches = records.of(default_search.RECORDS)
    for task in suite.tasks(REAL_TASKS):
        default_search.take(suite, searches, task, 0)


def report(records: Records) -> str:
    searches = records.of(default_search.RECORDS)
    first = {task: found for task in REAL_TASKS if (found := searches.finished(task, 0))}

    def gain(found: Measured, kind: str) -> str:
        change = found["score"] - found["without"][kind]
        return f"{change:+.3f}" if found["metric"] == "auc" else f"{-change / found['score']:+.1%}"

    def gains(kind: str) -> str:
        using = {task.partition("/")[2]: found for task, found in first.items() if kind in found["without"]}
        return ", ".join(f"`{name}` {gain(found, kind)}" for name, found in using.items())

    used = sorted({kind for found in first.values() for kind in found["without"]})
    return table(["Kind", "Its gain, where a plan has it"], [[kind, gains(kind)] for kind in used])
