"""`monitor` on real data from after a run: as it is, and broken in twelve ways whose times are known."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import duckdb
import numpy as np

import sqlfeat
from benchmarks.parts.predictions import searched
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import Suite
from sqlfeat.features.feature import LabelColumn
from sqlfeat.schema.model import Column, Role, Type

HEALTHY, BROKEN = 20, 4
DAY, LABELS_LAG = timedelta(1), timedelta(14)


@dataclass(frozen=True)
class Feed:
    """A task's table of events, and what to break in it."""

    events: str
    time: str
    key: str
    number: str
    made: datetime  # when the run is made
    end: datetime  # of the data
    today: str = "FROM {labels} WHERE cutoff <= $moment AND cutoff > $moment - INTERVAL 1 DAY"
    category: str | None = None  # of the events, if the plan reads one
    value: str | None = None


TASKS = {
    "flights/late": Feed(
        *("departures", "departed_at", "tailnum", "dep_delay"),
        category="carrier",
        value="MQ",
        made=datetime(2013, 8, 1),
        end=datetime(2013, 12, 31),
    ),
    "retail/churn": Feed(
        *("transactions", "bought_at", "household_id", "sales_value"),
        made=datetime(2017, 8, 22),
        end=datetime(2017, 12, 31),
        today="""SELECT * REPLACE ($moment AS cutoff) FROM {labels}
        WHERE cutoff = (SELECT MAX(cutoff) FROM {labels} WHERE cutoff <= $moment)""",
    ),
    "bikes/departures": Feed(
        *("trips", "started_at", "start_station_id", "seconds"),
        made=datetime(2014, 8, 15),
        end=datetime(2014, 12, 31),
    ),
}


class Fault(NamedTuple):
    """A statement, in which `{during}` picks the rows of `{table}` that it breaks."""

    statement: str
    column: str  # to blame
    days_ago: int  # that it began
    days: int | None = None  # that it lasted, if it is over
    database: str = "as it is"
    table: str = "events"


SCALED = "UPDATE {events} SET {number} = {number} * 60 WHERE {during}"
STOPPED = "DELETE FROM {events} WHERE {during}"
FAULTS = {
    "A key is NULL for 3 days": Fault("UPDATE {events} SET {key} = NULL WHERE {during}", "key", 3),
    "A load stops for 3 days": Fault(STOPPED, "time", 3),
    "Rows are doubled for 3 days": Fault("INSERT INTO {events} FROM {events} WHERE {during}", "time", 3),
    "A category is renamed for 3 days": Fault(
        "UPDATE {events} SET {category} = 'new name' WHERE {category} = '{value}' AND {during}", "category", 3
    ),
    "A unit is wrong for 3 days": Fault(SCALED, "number", 3),
    "The same, and repaired 5 days ago": Fault(SCALED, "number", 8, days=3),
    "A number is NULL for 10 days": Fault("UPDATE {events} SET {number} = NULL WHERE {during}", "number", 10),
    "A number is always 33 for 14 days": Fault(
        "UPDATE {events} SET {number} = 33 WHERE {during}", "number", 14
    ),
    "A weekday feed is empty from Tuesday to Thursday": Fault(STOPPED, "time", 3, 3, database="on weekdays"),
    "A feed with 5 rows from 30 years ago stops for 90 days": Fault(STOPPED, "time", 90, database="awkward"),
    "The label row's JSON field is renamed for 10 days": Fault(
        "UPDATE {labels} SET details = REPLACE(details, 'band', 'group') WHERE {during}",
        *("json", 10),
        database="awkward",
        table="labels",
    ),
    "Labels are spelt differently for 28 days": Fault(
        "UPDATE {labels} SET {target} = 'was ' || {target} WHERE {during}",
        *("target", 28),
        database="awkward",
        table="labels",
    ),
}
# What is done to a database before its run is made.
DATABASES = {
    "as it is": "",
    "on weekdays": "DELETE FROM {events} WHERE ISODOW({time}) > 5",
    "awkward": """
        UPDATE {events} SET {time} = {time} - INTERVAL 30 YEAR WHERE rowid < 5;
        CREATE OR REPLACE TABLE {labels} AS
        SELECT * REPLACE (CAST({target} AS TEXT) AS {target}),
            CAST(JSON_OBJECT('row', rowid, 'band', 1 + HASH(rowid) % 9) AS TEXT) AS details
        FROM {labels}""",
}


class Watched:
    """A database, with the searched plan fitted and profiled on it as it stood when the run is made."""

    def __init__(self, suite: Suite, task: str, database: str) -> None:
        self.feed, self.db, self.run = TASKS[task], duckdb.connect(), suite.new_folder()
        options = sqlfeat.Task.load(suite.task_file(task))
        self.names = vars(self.feed) | {"labels": options.table, "target": options.target, "json": "details"}
        for path in suite.folder(task).glob("*.parquet"):
            self.db.read_parquet(str(path)).create(path.stem)
        self.db.execute(DATABASES[database].format(**self.names))
        self.db.begin()
        times = {name: each.time for name, each in options.tables.items() if each.time}
        for name, time in (times | {options.table: options.time}).items():
            self.db.execute(f"DELETE FROM {name} WHERE {time} >= ?", [self.feed.made])
        settings = options.model_dump(exclude_unset=True, by_alias=True)
        by_time = sqlfeat.Task(**settings | {"split": None, "ignore": [f"{options.table}.split"]})
        plan = sqlfeat.Plan.load(searched(suite, task))
        sqlfeat.score(self.db, by_time, _with_json_field(plan) if database == "awkward" else plan).save(
            self.run
        )
        self.db.rollback()

    def moments(self, count: int, after: int = 0) -> list[datetime]:
        """At random hours of different days, from so many days after the run."""
        rng = np.random.default_rng(0)
        days = after + rng.choice((self.feed.end - self.feed.made).days - after, count, replace=False)
        return [self.feed.made + timedelta(int(day), hours=int(rng.integers(24))) for day in days]

    def alarms(self, moment: datetime, statement: str = "") -> tuple[Any, ...]:
        """The database has no later label rows, and the labels of the last two weeks are not known yet."""
        labels, target = self.names["labels"], self.names["target"]
        self.db.begin()
        self.db.execute(f"DELETE FROM {labels} WHERE cutoff > '{moment}'; {statement}")
        today = self.db.sql(self.feed.today.format(labels=labels), params={"moment": moment}).to_arrow_table()
        self.db.execute(f"UPDATE {labels} SET {target} = NULL WHERE cutoff > ?", [moment - LABELS_LAG])
        found = sqlfeat.monitor(self.run, self.db, today.drop_columns(target)).alarms
        self.db.rollback()
        return found

    def trial(self, fault: Fault, moment: datetime) -> tuple[bool, bool, list[str]]:
        """Whether the column is named, whether its times are right to a day, and any other alarms."""
        since = moment - fault.days_ago * DAY
        if fault.database == "on weekdays":  # it is checked on the Friday
            moment -= (moment.weekday() - 4) % 7 * DAY
            since = datetime.combine(moment.date(), datetime.min.time()) - fault.days_ago * DAY
        until = moment if fault.days is None else since + fault.days * DAY
        name, time = self.names[fault.table], self.feed.time if fault.table == "events" else "cutoff"
        during = f"{time} >= '{since}' AND {time} {'<' if fault.table == 'events' else '<='} '{until}'"
        [(first, last)] = self.db.sql(
            f"SELECT MIN({time}), MAX({time}) FROM {name} WHERE {during}"
        ).fetchall()
        alarms = self.alarms(moment, fault.statement.format(during=during, **self.names))
        own = [alarm for alarm in alarms if alarm.column == f"{name}.{self.names[fault.column]}"]
        is_timely = len(own) == 1 and own[0].since is not None and abs(own[0].since - first) <= DAY
        if is_timely and own[0].is_over:
            is_timely = fault.days is not None and abs(own[0].until - last) <= DAY
        elif is_timely:
            is_timely = moment - until < DAY
        return (
            bool(own),
            is_timely,
            [f"{moment}: {alarm}" for alarm in alarms if not (is_timely and alarm in own)],
        )


def _with_json_field(plan: sqlfeat.Plan) -> sqlfeat.Plan:
    """No search would keep this field, which is noise."""
    details = Column("details", Type.TEXT, role=Role.TEXT)
    band = details.beside("details_band", Role.NUMBER, "json", Type.TEXT, "band").through(
        "number", Type.FLOAT
    )
    schema = plan.schema.with_tables([plan.schema.label_table.with_columns([details, band])])
    return sqlfeat.Plan.build(schema, plan.templates, {**plan.features, "band": LabelColumn(band.name)})


def _watch(suite: Suite, task: str) -> Measured:
    found: Measured = {"named": {}, "timely": {}, "other_alarms": []}
    for database in DATABASES:
        watched = Watched(suite, task, database)
        if database == "as it is":
            healthy = {moment: watched.alarms(moment) for moment in watched.moments(HEALTHY)}
            found["false_alarms"] = [f"{moment}: {alarms[0]}" for moment, alarms in healthy.items() if alarms]
        for name, fault in FAULTS.items():
            if fault.database == database and watched.names[fault.column]:
                moments = watched.moments(BROKEN, after=fault.days_ago + 7)
                named, timely, others = zip(
                    *(watched.trial(fault, moment) for moment in moments), strict=True
                )
                found["named"][name], found["timely"][name] = sum(named), sum(timely)
                found["other_alarms"] += [f"{name}, {alarm}" for alarms in others for alarm in alarms]
    return found


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        records.take((task,), _watch, suite, task)


def report(records: Records) -> str:
    def row(task: str, found: Measured) -> list[object]:
        trials = BROKEN * len(found["named"])
        hits = (f"{sum(found[name].values())} of {trials}" for name in ("named", "timely"))
        return [f"`{task}`", f"{len(found['false_alarms'])} of {HEALTHY}", *hits, len(found["other_alarms"])]

    header = ["Task", "Healthy days with an alarm", "Breaks named", "Dated to within a day", "Other alarms"]
    return table(header, [row(task, found) for task in TASKS if (found := records.finished(task))])
