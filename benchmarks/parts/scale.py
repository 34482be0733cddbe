"""`apply` and the default search on generated data, as the events and the label rows grow together."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.generator import TASK, Shop
from benchmarks.plans import FIXED, graph_of, save_plan
from benchmarks.processes import Measured
from benchmarks.records import Records, ratio, table, usage
from benchmarks.suite import Suite

SIZES = {"1.5M": 1_500_000, "15M": 15_000_000, "100M": 100_000_000}
GIGABYTES = {"1.5M": 4, "15M": 4, "100M": 8}
STEPS = {"apply": list(SIZES), "search": list(SIZES)[:2]}


@cache
def _plan(suite: Suite, shop: Shop) -> Path:
    return save_plan(graph_of(shop.within(suite.generated), TASK), FIXED["retail/churn"], suite.new_folder())


def measure(suite: Suite, shop: Shop, step: str) -> Measured:
    folder = shop.within(suite.generated)
    if step == "search":
        return suite.search(folder, folder / "task.toml")
    return suite.timed("apply", _plan(suite, shop), folder, suite.new_folder() / "features.parquet")


def run(suite: Suite, records: Records) -> None:
    for size in suite.chosen(SIZES):
        for step in suite.chosen(STEPS):
            if size in STEPS[step]:
                capped = replace(suite, gigabytes=GIGABYTES[size])
                records.take((size, step), measure, capped, Shop(SIZES[size]), step)


def report(records: Records) -> str:
    def cells(size: str, step: str) -> list[str]:
        found = records.get(size, step)
        return [usage(found), ratio(found, records.get("1.5M", step))]

    def label_rows(size: str) -> str:
        return f"{found['rows']:,}" if (found := records.finished(size, "apply")) else ""

    header = ["Events", "Label rows", "Memory cap", "`apply`", "Over 1.5M", "`search`", "Over 1.5M"]
    rows = [
        [size, label_rows(size), f"{GIGABYTES[size]} GB", *cells(size, "apply"), *cells(size, "search")]
        for size in SIZES
    ]
    return "\n\n".join([table(header, rows), *_plot(records)])


def _plot(records: Records) -> list[str]:
    figure = Figure((5.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for step, sizes in STEPS.items():
        if points := [(SIZES[s], found["seconds"]) for s in sizes if (found := records.finished(s, step))]:
            [line] = axes.loglog(*zip(*points, strict=True), "o-", label=step)
            (events, seconds), (most, _) = points[0], points[-1]
            axes.loglog([events, most], [seconds, seconds * most / events], ":", color=line.get_color())
    if not axes.lines:
        return []
    axes.set(xlabel="Events", ylabel="Seconds")
    axes.legend(title="Dotted: linear growth", frameon=False)
    return [records.plot(figure, "Seconds against events")]
