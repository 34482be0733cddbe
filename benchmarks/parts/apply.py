"""`apply` against reference SQL that was tuned for the same features, and against the plain form."""

from dataclasses import replace
from functools import cache
from operator import itemgetter
from pathlib import Path

import sqlfeat
from benchmarks.plans import FIXED, differing, graph_of, numbers, save_plan
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, agreement, ratio, table, usage
from benchmarks.suite import Suite

REFERENCES = Path(__file__).parent.parent / "reference"
PLAIN_SECONDS = 45
COMPARED, TURNS = ("apply", "reference", "exported"), 5


@cache
def fixed_plan(suite: Suite, task: str) -> Path:
    graph = graph_of(suite.folder(task), sqlfeat.Task.load(suite.task_file(task)))
    return save_plan(graph, FIXED[task], suite.new_folder())


@cache
def output(suite: Suite, task: str, step: str) -> Path:
    return suite.new_folder() / "features.parquet"


def _timed(suite: Suite, task: str, step: str) -> Measured:
    plan, out = fixed_plan(suite, task), output(suite, task, step)
    if step == "apply":
        return suite.timed("apply", plan, suite.folder(task), out)
    query = REFERENCES / f"{Path(task).name}.sql"
    if step != "reference":
        query = out.with_suffix(".sql")
        query.write_text(sqlfeat.Plan.load(plan).sql("duckdb", plain=step == "plain"))
    capped = (
        replace(suite, seconds=min(suite.seconds, PLAIN_SECONDS), repeats=1) if step == "plain" else suite
    )
    return capped.timed("sql", query, suite.folder(task), out)


@cache
def _in_turns(suite: Suite, task: str) -> dict[str, Measured]:
    """The steps that are compared take turns, since a machine's speed drifts. Each gives its median turn."""
    turns = [{step: _timed(suite, task, step) for step in COMPARED} for _ in range(TURNS)]
    by_time = itemgetter("seconds")
    return {step: sorted((turn[step] for turn in turns), key=by_time)[TURNS // 2] for step in COMPARED}


def applied(suite: Suite, task: str) -> Path:
    """The file that `apply` writes on DuckDB."""
    if not (out := output(suite, task, "apply")).exists():
        sqlfeat.Plan.load(fixed_plan(suite, task)).to_parquet(suite.folder(task), out)
    return out


def _step(suite: Suite, task: str, step: str) -> Measured:
    out, names = output(suite, task, step), list(FIXED[task])
    found = _in_turns(suite, task)[step] if step in COMPARED else _timed(suite, task, step)
    if finished(found) and step != "apply":
        found["differing"] = differing(numbers(out, names), numbers(applied(suite, task), names))
    return found


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(FIXED):
        for step in suite.chosen([*COMPARED, "plain"]):
            records.take((task, step), _step, suite, task, step)


def report(records: Records) -> str:
    def row(heading: str, cell, *steps: str) -> list[str]:
        return [heading, *(cell(*(records.get(task, step) for step in steps)) for task in FIXED)]

    rows = [
        row("`apply`", usage, "apply"),
        row("Its time over the reference's", ratio, "apply", "reference"),
        row("`features.sql` alone, over the reference's", ratio, "exported", "reference"),
        row("The plain form, over `apply`", ratio, "plain", "apply"),
        row("Its values and the reference's", agreement, "reference"),
    ]
    return table(["", *(f"`{task}`, {len(features)} features" for task, features in FIXED.items())], rows)
