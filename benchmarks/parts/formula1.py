"""Formula 1 beside published scores: on tables that stop before the test cutoffs, and on ones that run on."""

from benchmarks.processes import Measured
from benchmarks.records import Records, figure, spread, table
from benchmarks.suite import SEEDS, Suite

TASKS = {"f1live/dnf": "AUC", "f1live/top3": "AUC", "f1live/position": "MAE"}
# Quoted from their papers.
ON_STOPPED_TABLES = {
    "RelBench's data scientist": (0.698, 0.824, 3.96),
    "RelBench's graph network": (0.726, 0.755, 4.02),
    "RelGNN": (0.753, 0.857, 3.80),
    "RelGT": (0.759, 0.835, 3.92),
}
# Quoted from RelBench's leaderboards of November 2026, where they are self-reported.
ON_LIVE_TABLES = {
    "KumoRFM-2": (0.846, 0.922, None),
    "Kapso": (0.833, 0.936, 2.42),
    "Relational Transformer (RT-J)": (0.828, 0.917, 2.65),
    "reldfs v3": (0.834, 0.928, None),
}


def _measure(suite: Suite, task: str, seed: int) -> Measured:
    return suite.search(suite.folder(task), suite.task_file(task), "--seed", seed) | {"trace": None}


def run(suite: Suite, records: Records) -> None:
    """The part `accuracy` measures the stopped tables."""
    for task in suite.tasks(TASKS):
        for seed in SEEDS:
            records.take((task, seed), _measure, suite, task, seed)


def report(records: Records) -> str:
    def rows(published: dict[str, tuple[float | None, ...]]) -> list[list[str]]:
        return [[name, *(figure(s) if s else "" for s in scores)] for name, scores in published.items()]

    header = [f"`{task.partition('/')[2]}` {metric}" for task, metric in TASKS.items()]
    ours = ["sqlfeat's own model", *(spread([run["test"] for run in records.seeds(task)]) for task in TASKS)]
    stopped = table(["Stopped tables (`f1`)", *header], rows(ON_STOPPED_TABLES))
    return f"{stopped}\n\n{table(['Live tables (`f1live`)', *header], [ours, *rows(ON_LIVE_TABLES)])}"
