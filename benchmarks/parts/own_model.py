"""What a user's own run reports on each real task, and what it costs."""

from statistics import fmean, median

from benchmarks import default_search
from benchmarks.parts.speed import TASKS
from benchmarks.processes import Measured
from benchmarks.records import Records, figure, table
from benchmarks.suite import SEEDS, Suite


def run(suite: Suite, records: Records) -> None:
    searches = records.of(default_search.RECORDS)
    for task in suite.tasks(TASKS):
        for seed in SEEDS:
            default_search.take(suite, searches, task, seed)


def report(records: Records) -> str:
    searches = records.of(default_search.RECORDS)
    found = {task: [run for seed in SEEDS if (run := searches.finished(task, seed))] for task in TASKS}
    if not (found := {task: runs for task, runs in found.items() if runs}):
        return ""

    def row(task: str, runs: list[Measured]) -> list[object]:
        own, refereed, features, candidates = (
            fmean(run[name] for run in runs) for name in ("test", "score", "features", "candidates_evaluated")
        )
        return [
            f"`{task}` {runs[0]['metric'].upper()}",
            figure(own),
            f"{own - refereed:+.3f}" if runs[0]["metric"] == "auc" else f"{1 - own / refereed:+.1%}",
            f"{features:.0f} of {candidates:,.0f}",
            f"{runs[0]['seconds']:.0f} s, {max(run['peak_gb'] for run in runs):.1f} GB",
        ]

    header = ["Task", "The run's own model", "Its gain over the referee", "Features kept", "The command"]
    sizes = [run["features"] for runs in found.values() for run in runs]
    rows = [row(task, runs) for task, runs in found.items()]
    return f"{table(header, rows)}\n\nThe median of these {len(sizes)} plans has {median(sizes):g} features."
