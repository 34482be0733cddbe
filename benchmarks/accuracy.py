"""The default search on the real tasks, scored by the referee."""

from statistics import fmean

from benchmarks.peers import PEERS
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, duration, table, usage
from benchmarks.suite import F1_TASKS, MAIN_TASKS, Suite

F1_SEEDS = range(5)

# Quoted from the suite's own page, which has the sources; not measured here.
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
    for task in suite.chosen(MAIN_TASKS + F1_TASKS):
        if not records.get(task, "no features"):
            records.put(task, "no features", measured=suite.score(task, None))
        for seed in F1_SEEDS if task in F1_TASKS else [0]:
            records.put(task, seed, measured=suite.refereed_search(task, "--seed", seed))


def _figure(score: float) -> str:
    return f"{score:.{3 if score < 2 else 2}f}"


def _score(found: Measured | None) -> str:
    return _figure(found["score"]) if finished(found) else duration(found)


def report(records: Records) -> str:
    peers = Records("peers")

    def heading(task: str) -> str:
        return f"`{task}` {(records.get(task, 'no features') or {}).get('metric', '').upper()}".strip()

    def others(task: str) -> list[str]:
        runs = [records.get(task, "no features"), *(peers.get(task, peer) for peer in PEERS)]
        return [*map(_score, runs), _figure(REFERENCE_SQL[task])]

    def ours(task: str) -> list[str]:
        if found := records.finished(task, 0):
            return [f"**{_score(found)}**", f"{found['features']} features, {usage(found)}"]
        return [_score(records.get(task, 0)), ""]

    def over_seeds(task: str) -> str:
        scores = [found["score"] for seed in F1_SEEDS if (found := records.finished(task, seed))]
        if len(scores) < len(F1_SEEDS):
            return f"{len(scores)} runs finished"
        return f"**{_figure(fmean(scores))}** ({_figure(min(scores))} to {_figure(max(scores))})"

    rivals = ["No features", *PEERS.values(), "Reference SQL"]
    main = [[heading(task), *others(task), *ours(task)] for task in MAIN_TASKS]
    f1 = [
        *zip(rivals, *map(others, F1_TASKS), strict=True),
        [f"sqlfeat, mean and range of {len(F1_SEEDS)} seeds", *map(over_seeds, F1_TASKS)],
        *([f"Published: {name}", *map(_figure, scores)] for name, scores in PUBLISHED_F1.items()),
    ]
    return "\n\n".join(
        [table(["Task", *rivals, "sqlfeat", "Its search"], main), table(["", *map(heading, F1_TASKS)], f1)]
    )
