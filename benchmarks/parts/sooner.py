"""The default search against an earlier release's, and with a third of that one's time as its budget."""

from statistics import fmean

from benchmarks.parts.accuracy import over_seeds
from benchmarks.records import Records, table
from benchmarks.suite import MAIN_TASKS, SEEDS, Suite

TASKS = MAIN_TASKS[:4]


def run(suite: Suite, records: Records) -> None:
    if suite.earlier is None:
        raise SystemExit("This part needs --earlier, the sqlfeat command of an earlier release.")

    def earlier(task: str, seed: int) -> dict[str, object]:
        return suite.refereed_search(task, "--seed", seed, command=suite.earlier)

    for task in suite.tasks(TASKS):
        for seed in SEEDS:  # in turns, since a machine's speed drifts
            records.take((task, "earlier", seed), earlier, task, seed)
            records.of("accuracy").take((task, seed), suite.refereed_search, task, "--seed", seed)
            if before := records.finished(task, "earlier", seed):
                options = "--seed", seed, "--budget", before["seconds"] / 3
                records.take((task, "third", seed), suite.refereed_search, task, *options)


def report(records: Records) -> str:
    def cell(source: Records, *key: str) -> tuple[str, float]:
        if not (runs := [found for seed in SEEDS if (found := source.finished(*key, seed))]):
            return "not run", float("nan")
        rate = fmean(found["candidates_evaluated"] / found["seconds"] for found in runs)
        return f"{over_seeds(source, *key)} in {fmean(found['seconds'] for found in runs):.0f} s", rate

    rows = []
    for task in (task for task in TASKS if records.get(task, "third", SEEDS[-1])):
        (before, slow), (now, fast) = cell(records, task, "earlier"), cell(records.of("accuracy"), task)
        rates = f"{slow:.0f} to {fast:.0f}: **{fast / slow:.1f}** times"
        rows.append([f"`{task}`", before, now, cell(records, task, "third")[0], rates])
    return table(["Task", "Earlier", "Now", "Now, with a third of the time", "Candidates a second"], rows)
