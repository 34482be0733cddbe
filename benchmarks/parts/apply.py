"""`apply` against reference SQL that was tuned for the same features, and against the plain form."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import sqlfeat
from benchmarks.plans import FIXED, differing, graph_of, numbers, save_plan
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, agreement, duration, ratio, table, usage
from benchmarks.suite import SQLFEAT, Suite

REFERENCES = Path(__file__).parent.parent / "reference"
PLAIN_SECONDS = 45


@cache
def fixed_plan(suite: Suite, task: str) -> Path:
    graph = graph_of(suite.folder(task), sqlfeat.Task.load(suite.task_file(task)))
    return save_plan(graph, FIXED[task], suite.new_folder())


@cache
def applied(suite: Suite, task: str) -> tuple[Measured, Path]:
    out = suite.new_folder() / "features.parquet"
    return suite.timed("apply", fixed_plan(suite, task), suite.folder(task), out), out


def _step(suite: Suite, task: str, step: str) -> Measured:
    plan, out = fixed_plan(suite, task), suite.new_folder() / "features.parquet"
    if step == "apply":
        return applied(suite, task)[0]
    if step == "command":
        return suite.measure(SQLFEAT, "apply", plan, suite.folder(task), "--out", out)
    query = REFERENCES / f"{Path(task).name}.sql"
    if step != "reference":
        query = out.with_suffix(".sql")
        query.write_text(sqlfeat.Plan.load(plan).sql("duckdb", plain=step == "plain"))
    capped = (
        replace(suite, seconds=min(suite.seconds, PLAIN_SECONDS), repeats=1) if step == "plain" else suite
    )
    found = capped.timed("sql", query, suite.folder(task), out)
    if finished(found):
        names = list(FIXED[task])
        found["differing"] = differing(numbers(out, names), numbers(applied(suite, task)[1], names))
    return found


def run(suite: Suite, records: Records) -> None:
    for task in suite.chosen(FIXED):
        for step in suite.chosen(["apply", "reference", "exported", "command", "plain"]):
            records.take((task, step), _step, suite, task, step)


def report(records: Records) -> str:
    def row(heading: str, cell, *steps: str) -> list[str]:
        return [heading, *(cell(*(records.get(task, step) for step in steps)) for task in FIXED)]

    rows = [
        row("`apply`", usage, "apply"),
        row("Its `features.sql`, run by DuckDB alone", usage, "exported"),
        row("Reference SQL", usage, "reference"),
        row("The plain form", usage, "plain"),
        row("The whole `sqlfeat apply` command, with Python's start", duration, "command"),
        row("**`apply` over the reference SQL**", ratio, "apply", "reference"),
        row("**The plain form over `apply`**", ratio, "plain", "apply"),
        row("The values of `apply` and of the reference SQL", agreement, "reference"),
    ]
    return table(["", *(f"`{task}`, {len(features)} features" for task, features in FIXED.items())], rows)
