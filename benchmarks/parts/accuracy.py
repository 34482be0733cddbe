"""The default search on the real tasks: its score by the referee and by its own model, and its cost."""

from statistics import median

from benchmarks import default_search
from benchmarks.parts.peers import finished_runs
from benchmarks.processes import Measured
from benchmarks.records import Records, figure, scored, spread, table
from benchmarks.suite import REAL_TASKS, SEEDS, Suite

# The referee's score for each task's model-written SQL. Quoted, not measured here.
REFERENCE_SQL = {
    "retail/churn": 0.844,
    "retail/repurchase": 0.806,
    "flights/late": 0.755,
    "baseball/salary": 0.345,
    "papers/cites": 0.937,
    "dblp/venue": 0.816,
    "f1/dnf": 0.648,
    "f1/top3": 0.847,
    "f1/position": 4.80,
    "icu/mortality": 0.869,
    "stack/upvoted": 0.705,
    "oulad/dropout": 0.703,
    "traffic/volume": 131,
    "football/result": 0.750,
    "bikes/departures": 1.39,
    "cora/neural": 0.977,
    "stack/engaged": 0.933,
    "inspections/score": 4.52,
}


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(REAL_TASKS):
        records.take((task, "no features"), suite.score, task, None)
        for seed in SEEDS:
            default_search.take(suite, records, task, seed)


def report(records: Records) -> str:
    if not (found := {task: runs for task in REAL_TASKS if (runs := records.seeds(task))}):
        return ""

    def row(task: str, runs: list[Measured]) -> list[str]:
        metric = runs[0]["metric"]
        peers = [peer["score"] for peer in finished_runs(records, task).values()]
        return [
            f"`{task}` {metric.upper()}",
            scored(records.get(task, "no features")),
            figure((max if metric == "auc" else min)(peers)) if peers else "",
            figure(REFERENCE_SQL[task]),
            *(spread([run[name] for run in runs]) for name in ("score", "test")),
            f"{runs[0]['seconds']:.0f}",
        ]

    header = ["Task", "No features", "Best peer", "Reference", "sqlfeat", "Its own model", "Seconds"]
    kept, tried, memory = (
        [run[name] for runs in found.values() for run in runs]
        for name in ("features", "candidates_evaluated", "peak_gb")
    )
    return (
        f"{table(header, [row(task, runs) for task, runs in found.items()])}\n\n"
        f"These {len(kept)} searches try {min(tried):,} to {max(tried):,} candidates, and keep {min(kept)} "
        f"to {max(kept)} features, with a median of {median(kept):g}. None takes over {max(memory):.1f} GB."
    )
