"""`monitor` on real data from after a run: as it is, and with its last days broken in five ways."""

from datetime import datetime, timedelta
from pathlib import Path
from time import perf_counter

import duckdb
import numpy as np

import sqlfeat
from benchmarks.parts.predictions import searched
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import Suite

HEALTHY, BROKEN, BROKEN_DAYS = 20, 4, 3
FAULTS = ("A column emptied", "A unit changed", "A load stopped", "Rows doubled", "A category renamed")
# The events and their time; when the run is made, and when the data ends; and the rows to score at a moment.
TASKS = {
    "flights/late": (
        ("departures", "departed_at"),
        (datetime(2013, 8, 1), datetime(2013, 12, 31)),
        "FROM task_late WHERE cutoff <= $moment AND cutoff > $moment - INTERVAL 1 DAY",
    ),
    "retail/churn": (
        ("transactions", "bought_at"),
        (datetime(2017, 8, 22), datetime(2017, 12, 31)),
        """SELECT DISTINCT household_id, $moment AS cutoff FROM transactions
        WHERE bought_at < $moment AND bought_at > $moment - INTERVAL 90 DAY""",
    ),
}
# The columns to empty and to multiply, and the category to rename with its table and value.
COLUMNS = {
    "flights/late": ("tailnum", "dep_delay * 60", ("departures", "carrier", "MQ")),
    "retail/churn": ("household_id", "sales_value * 100", ("households", "home_ownership", "Homeowner")),
}


def _faults(task: str, moment: datetime) -> list[tuple[str, str]]:
    """Each as a statement, and the column to blame."""
    (events, time), _, _ = TASKS[task]
    emptied, scaled, (owner, category, value) = COLUMNS[task]
    lately, number = f"{time} >= '{moment - timedelta(BROKEN_DAYS)}'", scaled.split()[0]
    renamed = f"{category} = '{value}'" + f" AND {lately}" * (owner == events)
    return [
        (f"UPDATE {events} SET {emptied} = NULL WHERE {lately}", f"{events}.{emptied}"),
        (f"UPDATE {events} SET {number} = {scaled} WHERE {lately}", f"{events}.{number}"),
        (f"DELETE FROM {events} WHERE {lately}", f"{events}.{time}"),
        (f"INSERT INTO {events} FROM {events} WHERE {lately}", f"{events}.{time}"),
        (f"UPDATE {owner} SET {category} = 'new name' WHERE {renamed}", f"{owner}.{category}"),
    ]


def _early_run(suite: Suite, task: str, db: duckdb.DuckDBPyConnection) -> Path:
    """The searched plan, fitted and profiled on the database as it stood when the run is made."""
    options, run = sqlfeat.Task.load(suite.task_file(task)), suite.new_folder()
    _, (made, _), _ = TASKS[task]
    db.begin()
    for name, time in (
        (options.table, options.time),
        *((n, t.time) for n, t in options.tables.items() if t.time),
    ):
        db.execute(f"DELETE FROM {name} WHERE {time} >= ?", [made])
    by_time = sqlfeat.Task(
        **options.model_dump(exclude_unset=True, by_alias=True)
        | {"split": None, "ignore": [f"{options.table}.split"]}
    )
    sqlfeat.score(db, by_time, sqlfeat.Plan.load(searched(suite, task))).save(run)
    db.rollback()
    return run


def _watch(suite: Suite, task: str) -> Measured:
    db, (_, (made, end), today) = duckdb.connect(), TASKS[task]
    for path in suite.folder(task).glob("*.parquet"):
        db.read_parquet(str(path)).create(path.stem)
    run, times = _early_run(suite, task, db), []

    def alarms(moment: datetime, statement: str = "") -> list[str]:
        rows = db.sql(today, params={"moment": moment}).to_arrow_table()
        db.begin()
        unknown = f"DELETE FROM task_{task.partition('/')[2]} WHERE cutoff > '{moment - timedelta(14)}'"
        db.execute(f"{unknown}; {statement}")
        began = perf_counter()
        found = sqlfeat.monitor(run, db, rows).alarms
        times.append(perf_counter() - began)
        db.rollback()
        return list(map(str, found))

    hours = np.random.default_rng(0).choice((end - made) // timedelta(hours=1), HEALTHY, replace=False)
    moments = [made + timedelta(hours=hour) for hour in hours.tolist()]
    healthy = [alarms(moment) for moment in moments]
    named, others = np.zeros(len(FAULTS), int), 0
    for moment in moments[:BROKEN]:
        for number, (statement, column) in enumerate(_faults(task, moment)):
            blamed = [alarm.partition(":")[0] for alarm in alarms(moment, statement)]
            named[number] += column in blamed
            others += len(set(blamed) - {column})
    return {
        "quiet": healthy.count([]),
        "false_alarms": [
            f"{moment}: {found[0]}" for moment, found in zip(moments, healthy, strict=True) if found
        ],
        "named": named.tolist(),
        "others_blamed": others,
        "profile_kb": (run / "profile.json").stat().st_size / 1000,
        "median_seconds": float(np.median(times)),
    }


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        records.take((task,), _watch, suite, task)


def report(records: Records) -> str:
    found = {task: each for task in TASKS if (each := records.finished(task))}
    rows = [
        ["Healthy: no alarm", *(f"{each['quiet']} of {HEALTHY}" for each in found.values())],
        *(
            [
                f"{fault}: its column is named",
                *(f"{each['named'][at]} of {BROKEN}" for each in found.values()),
            ]
            for at, fault in enumerate(FAULTS)
        ),
        [
            "Alarms for other columns, in all broken samples",
            *(each["others_blamed"] for each in found.values()),
        ],
        ["`profile.json`", *(f"{each['profile_kb']:.0f} kB" for each in found.values())],
    ]
    return table(["", *(f"`{task}`" for task in found)], rows)
