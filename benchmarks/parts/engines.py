"""The default search and `apply` on Postgres, MySQL, MariaDB and ClickHouse, against DuckDB.

Each server is started here, and its user has SELECT alone. No table has an index. ClickHouse's engine runs
behind an HTTP front inside the timed process, whose commands are therefore calls of the API, on DuckDB too.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

import sqlfeat
from benchmarks.plans import differing, numbers
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, agreement, ratio, table
from benchmarks.suite import Suite, confirmed_task

TASKS = ("flights/late", "retail/churn", "f1live/top3", "papers/cites")
ENGINES = {"postgres": "Postgres", "clickhouse": "ClickHouse", "mysql": "MySQL", "mariadb": "MariaDB"}


@contextmanager
def loaded(engine: str, folder: Path) -> Iterator[Any]:
    """The folder's tables on the engine, as `sqlfeat.connect` takes them."""
    from tests.support import postgres_server
    from tests.support.clickhouse_store import new_clickhouse_database
    from tests.support.mysql_servers import running_server
    from tests.support.mysql_store import new_mysql_database
    from tests.support.stores import new_postgres_database

    def fill(store: Any) -> None:
        for path in folder.glob("*.parquet"):
            store.load(path.stem, pq.read_table(path))

    if engine == "duckdb":
        yield folder
    elif engine == "postgres":
        with (
            postgres_server.running_server(postgres_server.find_programs(), "shared_buffers = 2GB") as url,
            new_postgres_database(url) as store,
        ):
            fill(store)
            store.sql("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
            yield store.url_for("reader")
    elif engine == "clickhouse":
        with new_clickhouse_database() as store:
            fill(store)
            yield store.source
    else:
        with (
            running_server(engine, "--innodb-buffer-pool-size=2G") as url,
            new_mysql_database(engine, url) as store,
        ):
            fill(store)
            store.server.sql(f"CREATE USER reader; GRANT SELECT ON {store.name}.* TO reader")
            yield store.source.replace(f"//{store.name}", "//reader")


def main(engine: str, step: str, task_file: str, run: str, out: str) -> None:
    """Prints the seconds of one step, which do not count the loading."""
    task = confirmed_task(Path(task_file))
    with loaded(engine, Path(task_file).parent) as source:
        started, found = time.perf_counter(), {}
        if step == "search":
            result = sqlfeat.search(source, task)
            result.save(out)
            found = {
                "score": result.test,
                "skipped": len(json.loads(Path(out, "result.json").read_text())["skipped"]),
            }
        else:
            sqlfeat.Plan.load(run).to_parquet(source, out)
        print(json.dumps({"seconds": time.perf_counter() - started, **found}))


def run(suite: Suite, records: Records) -> None:
    suite = replace(suite, gigabytes=16)

    def timed(engine: str, step: str, task: str, found: Path, out: Path) -> Measured:
        measured = suite.measure(
            sys.executable, "-m", __name__, engine, step, suite.task_file(task), found, out
        )
        return {name: value for name, value in measured.items() if name not in ("other_cores", "output")}

    def beside(engine: str, step: str, task: str, found: Path, theirs: Measured) -> Measured:
        out = suite.new_folder() / f"{step}.parquet"
        ours = timed(engine, step, task, found, out) | {"duckdb": theirs}
        if step == "apply" and finished(ours):
            names = list(sqlfeat.Plan.load(found).features)
            labels = pq.read_table(out).drop_columns(names)
            order = [name for name in labels.column_names if not labels[name].null_count]
            ours["differing"] = differing(
                *(numbers(path, names, order) for path in (out, found / "features.parquet"))
            )
        return ours

    for task in suite.tasks(TASKS):
        found = suite.new_folder() / "run"
        on_duckdb = {"search": timed("duckdb", "search", task, found, found)}
        on_duckdb["apply"] = timed("duckdb", "apply", task, found, found.with_name("again.parquet"))
        for engine in suite.chosen(ENGINES):
            for step in suite.chosen(on_duckdb):
                records.take((task, engine, step), beside, engine, step, task, found, on_duckdb[step])


def report(records: Records) -> str:
    def row(engine: str) -> list[str]:
        return [ENGINES[engine], *(cell(task, engine) for task in TASKS)]

    def cell(task: str, engine: str) -> str:
        search, apply = (records.finished(task, engine, step) for step in ("search", "apply"))
        if not (search and apply):
            return "not run"
        times = (f"{ratio(each, each['duckdb'])}\N{MULTIPLICATION SIGN}" for each in (search, apply))
        return ", ".join([*times, f"{search['score'] - search['duckdb']['score']:+.3f}"])

    applied = [found for task in TASKS for e in ENGINES if (found := records.finished(task, e, "apply"))]
    values = agreement({"differing": sum(found["differing"] for found in applied)})
    times = table(["Search, apply, AUC", *(f"`{task}`" for task in TASKS)], map(row, ENGINES))
    return f"{times}\n\nThe values of these {len(applied)} plans, beside DuckDB's: {values}."


if __name__ == "__main__":
    main(*sys.argv[1:])
