"""The default search on tasks that take more than plain aggregates, and what each kind of feature adds."""

from benchmarks import default_search
from benchmarks.parts.accuracy import over_seeds
from benchmarks.processes import Measured
from benchmarks.records import Records, figure, table
from benchmarks.suite import F1_TASKS, MAIN_TASKS, SEEDS, Suite

# Quoted, not measured here: the scores with no features, and with the reference SQL.
DEVELOPED_ON = {
    "icu/mortality": (0.500, 0.869),
    "stack/upvoted": (0.500, 0.705),
    "oulad/dropout": (0.502, 0.703),
    "traffic/volume": (230, 131),
    "football/result": (0.524, 0.750),
    "bikes/departures": (2.78, 1.39),
    "cora/neural": (0.500, 0.977),
}
HELD_BACK = {"stack/engaged": (0.500, 0.933), "inspections/score": (6.17, 4.52)}
TASKS = DEVELOPED_ON | HELD_BACK


def run(suite: Suite, records: Records) -> None:
    searches = records.of(default_search.RECORDS)
    for seed in SEEDS:
        for task in suite.tasks(TASKS):
            default_search.take(suite, searches, task, seed)


def report(records: Records) -> str:
    searches = records.of(default_search.RECORDS)
    first = {
        task: found for task in (*MAIN_TASKS, *F1_TASKS, *TASKS) if (found := searches.finished(task, 0))
    }
    rows = [
        [f"`{task}` {first[task]['metric'].upper()}", *map(figure, quoted), over_seeds(searches, task)]
        for task, quoted in TASKS.items()
        if task in first
    ]

    def gain(found: Measured, kind: str) -> str:
        change = found["score"] - found["without"][kind]
        return f"{change:+.3f}" if found["metric"] == "auc" else f"{-change / found['score']:+.1%}"

    def gains(kind: str) -> str:
        using = {task.partition("/")[2]: found for task, found in first.items() if kind in found["without"]}
        return ", ".join(f"`{name}` {gain(found, kind)}" for name, found in using.items())

    used = sorted({kind for found in first.values() for kind in found["without"]})
    return "\n\n".join(
        [
            table(["Task", "No features", "Reference SQL", "sqlfeat"], rows),
            table(["Kind", "Its gain, where a plan has it"], [[kind, gains(kind)] for kind in used]),
        ]
    )
