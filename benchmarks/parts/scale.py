"""`apply` and the default search on generated data, as the events and the label rows grow together."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.generator import TASK, Shop
from benchmarks.plans import FIXED, graph_of, save_plan
from benchmarks.processes import Measured
from benchmarks.records import Records, table, usage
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
    def row(size: str) -> list[str]:
        rows = f"{found['rows']:,}" if (found := records.finished(size, "apply")) else ""
        return [size, rows, f"{GIGABYTES[size]} GB", *(usage(records.get(size, step)) for step in STEPS)]

    return table(["Events", "Label rows", "Memory cap", "`apply`", "`search`"], map(row, SIZES))
