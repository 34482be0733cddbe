"""The default search on the real tasks, scored by the referee."""

from statistics import fmean

from benchmarks.parts.peers import PEERS
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, figure, scored, table, usage
from benchmarks.suite import F1_TASKS, MAIN_TASKS, SEEDS, Suite

UNSPLIT_TASK = "mutagenesis/mutagenic"  # it has no test rows for the referee
ALL_TASKS = (*MAIN_TASKS, *F1_TASKS, UNSPLIT_TASK)

# Quoted, not measured here.
REFERENCE_SQL = dict(
    zip(MAIN_TASKS + F1_TASKS, (0.844, 0.806, 0.755, 0.345, 0.937, 0.816, 0.648, 0.847, 4.80), strict=True)
)
PUBLISHED_F1 = {
    "RelBench's data scientist": (0.698, 0.824, 3.96),
    "RelBench's graph network": (0.726, 0.755, 4.02),
    "RelGNN": (0.753, 0.857, 3.80),
    "RelGT": (0.759, 0.835, 3.92),
}


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(ALL_TASKS):
        if task == UNSPLIT_TASK:
            records.take((task, 0), suite.search, suite.folder(task), suite.task_file(task))
            continue
        records.take((task, "no features"), suite.score, task, None)
        for seed in SEEDS:
            records.take((task, seed), suite.refereed_search, task, "--seed", seed)


def over_seeds(records: Records, *key: object) -> str:
    """The mean score, and the range."""
    scores = [found["score"] for seed in SEEDS if (found := records.finished(*key, seed))]
    if len(scores) < len(SEEDS):
        return f"{len(scores)} runs finished"
    return f"**{figure(fmean(scores))}** ({figure(min(scores))} to {figure(max(scores))})"


def _costs(records: Records) -> str:
    def cells(found: Measured | None) -> list[object]:
        if not finished(found):
            return [usage(found), "", "", ""]
        shares = [f"{seconds / sum(found['profile'].values()):.0%}" for seconds in found["profile"].values()]
        return [usage(found), f"{found['candidates_evaluated']:,}", found["features"], " / ".join(shares)]

    header = ["Task", "The command", "Candidates", "Features kept", "Database / transfer / model / Python"]
    return table(header, [[f"`{task}`", *cells(records.get(task, 0))] for task in ALL_TASKS])


def report(records: Records) -> str:
    peers = records.of("peers")

    def heading(task: str) -> str:
        return f"`{task}` {(records.get(task, 'no features') or {}).get('metric', '').upper()}".strip()

    def others(task: str) -> list[str]:
        runs = [records.get(task, "no features"), *(peers.get(task, peer) for peer in PEERS)]
        return [*map(scored, runs), figure(REFERENCE_SQL[task])]

    rivals = ["No features", *PEERS.values(), "Reference SQL"]
    main = [[heading(task), *others(task), over_seeds(records, task)] for task in MAIN_TASKS]
    f1 = [
        *zip(rivals, *map(others, F1_TASKS), strict=True),
        ["sqlfeat", *(over_seeds(records, task) for task in F1_TASKS)],
        *([f"Published: {name}", *map(figure, scores)] for name, scores in PUBLISHED_F1.items()),
    ]
    return "\n\n".join(
        [table(["Task", *rivals, "sqlfeat"], main), table(["", *map(heading, F1_TASKS)], f1), _costs(records)]
    )
