"""The default strategy against those of the papers, each with the same budget."""

from matplotlib.figure import Figure

from benchmarks.records import Records, duration, scored, table
from benchmarks.suite import Suite

TASKS = ("retail/repurchase", "flights/late", "baseball/salary", "papers/cites")
STRATEGIES = ("auto", "streams", "bandit", "branch-dqn")
BUDGET = 20


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        for strategy in suite.chosen(STRATEGIES):
            records.take(
                (task, strategy), suite.refereed_search, task, "--strategy", strategy, "--budget", BUDGET
            )


def report(records: Records) -> str:
    def cell(task: str, strategy: str) -> str:
        found = records.finished(task, strategy)
        return f"{scored(found)} in {duration(found)}" if found else duration(records.get(task, strategy))

    rows = [[f"`{task}`", *(cell(task, strategy) for strategy in STRATEGIES)] for task in TASKS]
    scores = table([f"With `--budget {BUDGET}`", *(f"`{name}`" for name in STRATEGIES)], rows)
    return f"{scores}\n\n{_plot(records)}" if records.entries else scores


def _plot(records: Records) -> str:
    chart, lines = Figure((7, 5), layout="constrained"), {}
    for task, axes in zip(TASKS, chart.subplots(2, 2, sharex=True).flat, strict=True):
        axes.set_title(task, fontsize=10)
        for number, strategy in enumerate(STRATEGIES):
            if found := records.finished(task, strategy):
                points = [*found["trace"], (found["seconds"], found["valid"])]
                style = {"where": "post", "color": f"C{number}", "marker": "o", "markevery": [-1]}
                [lines[strategy]] = axes.step(*zip(*points, strict=True), **style)
                axes.set_ylabel(f"Validation {found['metric']}")
    chart.supxlabel("Seconds", fontsize=10)
    chart.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    return records.plot(chart, "Validation score against time, by strategy")
