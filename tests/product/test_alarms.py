"""An alarm says since when, and whether it is over, whatever a feed's rhythm, size and type of time."""

import json
from datetime import datetime, timedelta
from functools import cache

import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat import BrokenSourceError, Task
from sqlfeat.features.feature import LABEL, Aggregate, Body, Calendar, LabelColumn, Ref
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import resolve
from sqlfeat.schema.model import Role, Type
from sqlfeat.schema.spans import DAY
from sqlfeat.searching.statistics import measure
from tests.product import market
from tests.product.market import changed, day, fill

pytestmark = pytest.mark.xdist_group("market")
TUESDAY, FRIDAY = 148, 151
AS_NUMBER = "ALTER TABLE {0} ALTER {1} TYPE INTEGER USING DATE_DIFF('day', TIMESTAMP '2024-01-01', {1})"
WEEKDAYS = "DELETE FROM orders WHERE ISODOW(placed) > 5"
FEEDS = {
    "daily": [],
    "daily, with a half day": ["DELETE FROM orders WHERE ISODOW(placed) = 6 AND HOUR(placed) > 11"],
    "weekdays": [WEEKDAYS],
    "weekdays, with holidays": [WEEKDAYS, "DELETE FROM orders WHERE DAYOFYEAR(placed) IN (15, 50, 89, 110)"],
    "weekdays, a few rows": [WEEKDAYS, "DELETE FROM orders WHERE HASH(placed) % 8 > 0"],
    "weekdays, as dates": [WEEKDAYS, "ALTER TABLE orders ALTER placed TYPE DATE"],
    "weekdays, as numbers": [
        WEEKDAYS,
        AS_NUMBER.format("orders", "placed"),
        AS_NUMBER.format("labels", "cutoff"),
    ],
    "after an outage": [f"DELETE FROM orders WHERE placed BETWEEN '{day(40)}' AND '{day(55)}'"],
    "with rows from long ago": [
        "UPDATE orders SET placed = placed - INTERVAL (rowid * rowid + 1) YEAR WHERE rowid < 8"
    ],
}


class Feed:
    """The market with other orders, and its run on the first weeks. Times are given as numbers of days."""

    def __init__(self, name, folder):
        self.is_numbered, self.run = "numbers" in name, folder / name
        self.frames = changed(market.tables(), *FEEDS[name])
        then = changed(market.until(market.tables(), market.SEARCHED_DAYS), *FEEDS[name])
        plan = market.plan(then, 28 if self.is_numbered else 28 * DAY)
        sqlfeat.score(then, market.TASK, plan).save(self.run)

    def time(self, number):
        return number if self.is_numbered else day(number)

    def during(self, start, end):
        return f"placed >= '{self.time(start)}' AND placed < '{self.time(end)}'"

    def check(self, today, *statements):
        return sqlfeat.monitor(self.run, changed(self.frames, *statements), as_of=self.time(today))


@pytest.fixture(scope="module")
def feeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feeds")
    return cache(lambda name: Feed(name, folder))


@pytest.mark.parametrize("name", FEEDS)
def test_three_empty_days_are_missed_and_a_weekend_is_not(name, feeds):
    feed = feeds(name)
    assert not feed.check(TUESDAY - 1).alarms
    lost = f"DELETE FROM orders WHERE {feed.during(TUESDAY, FRIDAY)}"
    for today, until in ((FRIDAY, None), (FRIDAY + 4, feed.time(FRIDAY))):
        [alarm] = feed.check(today, lost).alarms
        assert (alarm.column, alarm.since, alarm.until) == ("orders.placed", feed.time(TUESDAY), until)
        assert "stopped" in alarm.evidence and "usual_amount" in alarm.features


def test_a_stop_of_months_is_dated(feeds):
    [alarm] = feeds("with rows from long ago").check(market.DAYS + 90).alarms
    assert (alarm.column, alarm.since, alarm.is_over) == ("orders.placed", day(market.DAYS), False)
    assert "its last row is from 2024-06-08" in alarm.evidence


@pytest.mark.parametrize("name", ["daily", "weekdays, a few rows"])
@pytest.mark.parametrize(
    ("value", "start", "end", "words"),
    [
        ("amount * 100", FRIDAY - 3, None, "its unit may have changed"),
        ("NULL", FRIDAY - 10, None, "is empty in 100%"),
        ("33.0", FRIDAY - 14, None, "is stuck at 33,"),
        ("amount * 100", FRIDAY - 10, FRIDAY - 7, "from 2024-05-21 to 2024-05-23, and is over"),
        ("amount / 100", 100, None, "began on 2024-04-10, and goes on"),
    ],
)
def test_an_alarm_says_from_when_and_until_when(name, value, start, end, words, feeds):
    feed = feeds(name)
    statement = f"UPDATE orders SET amount = {value} WHERE {feed.during(start, end or 999)}"
    [alarm] = feed.check(FRIDAY + 0.6, statement).alarms
    assert (alarm.column, alarm.features) == ("orders.amount", ("usual_amount",)) and words in alarm.evidence
    assert (alarm.since, alarm.until) == (day(start), end and day(end))


def test_a_break_that_no_feature_reads_any_more_is_only_noted(feeds):
    feed = feeds("daily")
    health = feed.check(159, f"UPDATE orders SET amount = NULL WHERE {feed.during(128, 131)}")
    assert not health.alarms and "Not an alarm: orders.amount: it was empty in 100%" in repr(health)


@pytest.mark.parametrize("name", ["daily", "daily, with a half day"])
def test_the_first_missed_load_raises_an_alarm(name, feeds):
    feed = feeds(name)
    missed = f"DELETE FROM orders WHERE {feed.during(FRIDAY - 1, 999)}"
    [alarm] = feed.check(FRIDAY, missed).alarms
    assert (alarm.column, alarm.since) == ("orders.placed", day(FRIDAY - 1))
    assert not feed.check(FRIDAY - 0.2, missed).alarms


def test_a_holiday_that_has_passed_and_slow_growth_raise_nothing(feeds):
    feed = feeds("daily")
    inflation = f"POW(1.02, GREATEST(DATE_DIFF('day', TIMESTAMP '{day(120)}', placed), 0))"
    frames = changed(
        feed.frames,
        f"DELETE FROM orders WHERE {feed.during(152, 153)}",
        f"UPDATE orders SET amount = amount * {inflation}",
    )
    assert len(sqlfeat.predict(feed.run, frames, as_of=day(159)))
    with pytest.raises(BrokenSourceError, match="its unit may have changed"):
        doubled = changed(frames, f"UPDATE orders SET amount = amount * 3 WHERE {feed.during(156, 159)}")
        sqlfeat.predict(feed.run, doubled, as_of=day(159))


ODD = "line\nbreak's %s"
QUOTED = f'"{ODD}"'


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A seasonal feature, JSON fields, a late column, an odd name and labels that are text."""
    frames = changed(
        market.tables(),
        f"""CREATE OR REPLACE TABLE labels AS SELECT customer, cutoff + INTERVAL (customer % 7) DAY AS cutoff,
            CASE WHEN churned THEN 'left' ELSE 'stayed' END AS churned, age AS {QUOTED},
            CAST(JSON_OBJECT('n', rowid, 'plan', JSON_OBJECT('seats', 1 + customer % 9)) AS TEXT) AS details
            FROM labels""",
        f"""CREATE OR REPLACE TABLE orders AS SELECT * EXCLUDE (amount), amount AS {QUOTED},
            placed + INTERVAL 1 HOUR AS shipped, CAST(1.5 + product AS DOUBLE) AS postage,
            CAST(JSON_OBJECT('device', ['pc', 'tv'][1 + product % 2]) AS TEXT) AS context FROM orders""",
    )
    options = market.TASK.model_dump(exclude_unset=True, by_alias=True)
    options["tables"]["orders"]["known_at"] = {"postage": "shipped"}
    task, then = Task(**options), market.until(frames, market.SEARCHED_DAYS)
    with sqlfeat.connect(then) as db:
        schema = measure(db, resolve(db, task).schema, None).schema
    orders, labels = schema["orders"], schema["labels"]

    def weekday(time):
        return time.beside("weekday", Role.UNUSED, "phase", Type.INTEGER, DAY, 7)

    device = orders["context"].beside("device", Role.CATEGORY, "json", Type.TEXT, "device")
    seats = labels["details"].beside("seats", Role.NUMBER, "json", Type.TEXT, "plan", "seats")
    schema = schema.with_tables(
        [
            orders.with_columns([weekday(orders["placed"]), device]),
            labels.with_columns([weekday(labels["cutoff"]), seats.through("number", Type.FLOAT)]),
        ]
    )
    own, same_day = (Ref(LABEL, "customer"), Ref(0, "customer")), (Ref(LABEL, "weekday"), Ref(0, "weekday"))
    features = {
        "on_this_weekday": Aggregate("mean", Body(("orders",), (own, same_day)), Ref(0, ODD)),
        "seats_booked": LabelColumn("seats"),
        "weekday_asked": Calendar("weekday"),
        "devices": Aggregate("count_distinct", Body(("orders",), (own,)), Ref(0, "device")),
        "usual_postage": Aggregate("mean", Body(("orders",), (own,)), Ref(0, "postage")),
    }
    folder = tmp_path_factory.mktemp("awkward")
    sqlfeat.score(then, task, sqlfeat.Plan.build(schema, builtin_templates(), features)).save(folder)
    upcoming = f"SELECT * EXCLUDE (churned) FROM labels WHERE cutoff BETWEEN '{day(157)}' AND '{day(158)}'"
    frames["upcoming"] = pa.table({"none": [0]})
    return folder, changed(frames, f"CREATE OR REPLACE TABLE upcoming AS {upcoming}")


def test_awkward_features_are_watched_on_each_engine(any_store, awkward):
    run, frames = awkward
    lately = f">= '{day(150)}'"
    renamed = "SET details = REPLACE(details, 'seats', 'users')"
    broken = changed(
        frames,
        f"UPDATE orders SET {QUOTED} = -1, postage = NULL WHERE placed {lately}",
        f"UPDATE orders SET context = REPLACE(context, 'device', 'screen') WHERE placed {lately}",
        f"UPDATE labels {renamed}, churned = REPLACE(churned, 'left', 'gone') WHERE cutoff {lately}",
        f"UPDATE upcoming {renamed}",
    )
    fill(any_store, broken)
    alarms = {alarm.column: alarm for alarm in sqlfeat.monitor(run, any_store.source, "upcoming").alarms}
    assert {alarm.since for alarm in alarms.values()} == {day(150)}
    assert {column: alarm.features for column, alarm in alarms.items()} == {
        f"orders.{ODD}": ("on_this_weekday",),
        "orders.postage": ("usual_postage",),
        "orders.context": ("devices",),
        "upcoming.details": ("seats_booked",),
        "labels.churned": (),
    }
    assert "its field plan.seats is empty in 100%" in alarms["upcoming.details"].evidence
    assert (
        "does not know" in alarms["labels.churned"].evidence and "'gone'" in alarms["labels.churned"].evidence
    )


def test_awkward_features_raise_nothing_by_themselves(awkward, tmp_path):
    run, frames = awkward
    health = sqlfeat.monitor(run, frames, "upcoming")
    assert not health.alarms and "Checked 2 tables" in repr(health) and "no profile" not in repr(health)

    assert not sqlfeat.monitor(run, frames, "upcoming", as_of=day(154)).alarms  # all on one weekday

    never_shipped = changed(frames, f"UPDATE orders SET shipped = NULL WHERE placed >= '{day(150)}'")
    sqlfeat.monitor(run, never_shipped, "upcoming").save(tmp_path)
    [alarm] = json.loads((tmp_path / "monitor.json").read_text())["alarms"]
    assert (alarm["column"], alarm["until"], alarm["is_over"]) == ("orders.shipped", None, False)
    assert abs(datetime.fromisoformat(alarm["since"]) - day(150)) < timedelta(1)
