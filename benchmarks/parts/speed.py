"""The whole default search beside an earlier release's: its time, where that goes, and its score."""

from statistics import fmean, geometric_mean

from benchmarks import default_search
from benchmarks.processes import Measured
from benchmarks.records import Records, figure, table
from benchmarks.suite import PROFILE_FIELDS, REAL_TASKS, SEEDS, Suite


def run(suite: Suite, records: Records) -> None:
    if suite.earlier is None:
        raise SystemExit("This part needs --earlier, the sqlfeat command of an earlier release.")
    searches = records.of(default_search.RECORDS)
    for seed in SEEDS:
        for task in suite.tasks(REAL_TASKS):  # in turns, since a machine's speed drifts
            records.take((task, seed), earlier_search, suite, task, seed)
            default_search.take(suite, searches, task, seed)


def earlier_search(suite: Suite, task: str, seed: int) -> Measured:
    return suite.refereed_search(task, "--seed", seed, command=suite.earlier) | {"trace": None}


def report(records: Records) -> str:
    searches = records.of(default_search.RECORDS)
    found = (
        (task, records.finished(task, s), searches.finished(task, s)) for task in REAL_TASKS for s in SEEDS
    )
    turns = [(task, before, now) for task, before, now in found if before and now]
    if not turns:
        return ""

    def row(task: str) -> list[object]:
        _, *sides = zip(*(turn for turn in turns if turn[0] == task), strict=True)
        scores, seconds = (
            [fmean(run[name] for run in runs) for runs in sides] for name in ("score", "seconds")
        )
        cells = (f"{figure(score)} in {time:.0f} s" for score, time in zip(scores, seconds, strict=True))
        name = f"`{task}` {sides[0][0]['metric'].upper()}"
        return [name, len(sides[0]), *cells, f"{seconds[0] / seconds[1]:.2f}"]

    def means(runs: tuple[Measured, ...]) -> list[str]:
        parts = [fmean(run["profile"][part] for run in runs) for part in PROFILE_FIELDS]
        whole, cpu = (fmean(run[name] for run in runs) for name in ("seconds", "cpu_seconds"))
        return [f"{seconds:.1f}" for seconds in (*parts, whole - sum(parts), whole, cpu)]

    tasks, earlier, now = zip(*turns, strict=True)
    overall = geometric_mean(one["seconds"] / other["seconds"] for _, one, other in turns)
    rows = [*map(row, dict.fromkeys(tasks)), ["Geometric mean", "", "", "", f"**{overall:.2f}**"]]
    header = ["Mean seconds", "Database", "Transfer", "Models", "Python", "Saving", "In all", "CPU, in all"]
    return "\n\n".join(
        [
            table(["Task", "Seeds", "Earlier", "Now", "Times as fast"], rows),
            table(header, [["Earlier", *means(earlier)], ["Now", *means(now)]]),
        ]
    )
