"""The default search on the real tasks, scored by the referee."""

from statistics import fmean

from benchmarks import default_search
from benchmarks.parts.peers import PEERS
from benchmarks.records import Records, figure, scored, table
from benchmarks.suite import F1_TASKS, MAIN_TASKS, SEEDS, Suite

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
    for task in suite.tasks((*MAIN_TASKS, *F1_TASKS)):
        records.take((task, "no features"), suite.score, task, None)
        for seed in SEEDS:
            default_search.take(suite, records, task, seed)


def over_seeds(records: Records, *key: object) -> str:
    """The mean score, and the range."""
    scores = [found["score"] for seed in SEEDS if (found := records.finished(*key, seed))]
    if not scores:
        return "not run"
    fewer = f", {len(scores)} of {len(SEEDS)} seeds" * (len(scores) < len(SEEDS))
    return f"**{figure(fmean(scores))}** ({figure(min(scores))} to {figure(max(scores))}{fewer})"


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
    return "\n\n".join([table(["Task", *rivals, "sqlfeat"], main), table(["", *map(heading, F1_TASKS)], f1)])
