"""Exactly the same features in sqlfeat, fastdfs and featuretools, from the same files."""

from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

import sqlfeat
from benchmarks.parts.peers import PEERS
from benchmarks.plans import differing, graph_of, matching, numbers, over, save_plan
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, agreement, duration, ratio, table
from benchmarks.suite import Suite

PEER_SCRIPT = Path(__file__).parent.parent / "peer_features.py"
TOOLS = ("fastdfs", "featuretools")
FUNCTIONS = ("sum", "mean", "min", "max", "std")
# Each task's key, and the tables whose rows are aggregated for it.
TASKS = {
    "retail/churn": ("household_id", ["transactions"]),
    "baseball/salary": ("playerID", ["Batting", "Pitching", "Fielding"]),
}


@cache
def _simplified(suite: Suite, task: str) -> Path:
    """`entities`, and the other tables as (id, entity, moment, numbers), which all three tools can read."""
    (key, tables), folder = TASKS[task], suite.new_folder()
    spec = sqlfeat.Task.load(suite.task_file(task))
    with duckdb.connect() as db:
        for name, source in {"labels": spec.table, **{name.lower(): name for name in tables}}.items():
            rows = db.read_parquet(str(suite.folder(task) / f"{source}.parquet"))
            types = dict(zip(rows.columns, map(str, rows.types), strict=True))
            time = spec.time if name == "labels" else spec.tables[source].time
            moment = time if types[time] == "TIMESTAMP" else f"make_timestamp({time}, 1, 1, 0, 0, 0)"
            values = [
                f'"{column}"::DOUBLE AS x_{column.lower()}'
                for column, kind in types.items()
                if kind in ("DOUBLE", "BIGINT", "INTEGER") and not column.lower().endswith("id")
            ]
            kept = ["row_number() OVER () AS id", f"{key} AS entity", f"{moment} AS moment"]
            kept += [f"{spec.target} AS y"] if name == "labels" else values
            rows.select(", ".join(kept)).write_parquet(str(folder / f"{name}.parquet"))
        everyone = db.read_parquet(str(folder / "*.parquet"), union_by_name=True).select("entity").distinct()
        pq.write_table(everyone.to_arrow_table(), folder / "entities.parquet")
    return folder


@cache
def _ours(suite: Suite, task: str) -> tuple[Measured, Path, list[str]]:
    folder, names = _simplified(suite, task), [name.lower() for name in TASKS[task][1]]
    spec = sqlfeat.Task(
        table="labels",
        target="y",
        time="moment",
        tables={"entities": {"key": "entity"}, **{name: {"key": "id", "time": "moment"} for name in names}},
        links=[{"from": f"{name}.entity", "to": "entities.entity"} for name in ["labels", *names]],
    )
    graph, features, out = graph_of(folder, spec), {}, suite.new_folder() / "features.parquet"
    for name in names:
        body, columns = matching(name, "entity"), pq.read_schema(folder / f"{name}.parquet").names[3:]
        features[f"count({name})"] = over(body, "count")
        features |= {f"{f}({name}.{column})": over(body, f, column) for column in columns for f in FUNCTIONS}
    found = suite.timed("transform", save_plan(graph, features, out.parent), folder, out)
    return found | {"features": len(features)}, out, list(features)


def _theirs(suite: Suite, task: str, tool: str) -> Measured:
    (_, ours, names), out = _ours(suite, task), suite.new_folder() / "features.parquet"
    found = suite.measure(suite.peer_python.format(tool), PEER_SCRIPT, tool, _simplified(suite, task), out)
    if finished(found):
        theirs, adds = numbers(out, names), [name.startswith(("count(", "sum(")) for name in names]
        theirs[:, adds] = np.nan_to_num(theirs[:, adds])  # over no rows, some give NULL where we give 0
        found["differing"] = differing(theirs, numbers(ours, names))
    return found


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        records.take((task, "sqlfeat"), lambda task=task: _ours(suite, task)[0])
        for tool in suite.chosen(TOOLS):
            records.take((task, tool), _theirs, suite, task, tool)


def report(records: Records) -> str:
    def row(task: str, ours: Measured) -> list[object]:
        theirs = [records.get(task, tool) for tool in TOOLS]
        cells = (f"{ratio(each, ours)}\N{MULTIPLICATION SIGN} as long, {agreement(each)}" for each in theirs)
        return [f"`{task}`", ours["features"], duration(ours), *cells]

    rows = [row(task, ours) for task in TASKS if (ours := records.finished(task, "sqlfeat"))]
    return table(["Task", "Features", "sqlfeat", *(PEERS[tool] for tool in TOOLS)], rows)
