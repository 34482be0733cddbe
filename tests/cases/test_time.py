"""What a label row may see."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from sqlfeat.features.feature import Aggregate, Body, Ref
from tests.cases.harness import OWN_EVENTS, day, over

COUNT, SUM = over(OWN_EVENTS, "count"), over(OWN_EVENTS, "sum", "events.amount")
LAST = over(OWN_EVENTS, "last", "events.amount")
CUTOFF = day("Jun 1")


@pytest.mark.parametrize("later", [(100, 1000), (-7, None)])
def test_rows_at_or_after_the_cutoff_are_unseen_at_any_depth(case, later):
    case.users([(1, CUTOFF)])
    times, amounts = (CUTOFF - timedelta(microseconds=1), CUTOFF, day("Jun 2")), (10, *later)
    case.events(zip([1] * 3, times, amounts, range(3), strict=True), more="id INTEGER", key="id")
    case.table("lines", "event_id INTEGER, units INTEGER", enumerate(amounts), "lines.event_id -> events.id")
    behind = over(f"{OWN_EVENTS}, events.id = lines.event_id", "sum", "lines.units")
    case.check({SUM: [10], behind: [10]})


def test_several_windows_in_one_run(case):
    case.users([(1, CUTOFF)])
    case.events([(1, day("Jun 1", -age), 1) for age in (3, 7, 20, 60)])
    case.check({over(OWN_EVENTS, "count", days=days): [n] for days, n in ((7, 2), (30, 3), (90, 4))})


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("cutoff", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_the_connections_zone_changes_nothing(case, zone, cutoff):
    case.users([(1, "2023-03-01 08:00:00" + "+00:00" * cutoff.endswith("TZ"))], cutoff)
    case.events([(1, "2023-03-01 09:00:00+02:00", 1), (1, "2023-03-01 04:00:00-05:00", 1)], "TIMESTAMPTZ")
    plan = case.plan(COUNT)
    with case.store.connection(zone) as connection:
        own = case.store.source if case.store.dialect in ("mysql", "mariadb") else connection  # only a URL
        assert plan.transform(own)["f0"].to_pylist() == [1]
    for plain in (False, True):
        assert case.store.sql(plan.sql(case.store.dialect, plain=plain), zone)[0][-1] == 1


def test_a_date_is_known_when_its_day_has_ended(case):
    case.users([(1, "2023-03-01 09:00:00"), (1, day("Mar 2"))])
    case.events([(1, "2023-03-01", 1)], "DATE")
    case.check({COUNT: [0, 1], over(OWN_EVENTS, "count", days=7): [0, 1]})


def test_a_row_is_unseen_until_it_is_loaded(case):
    case.users([(1, day("Jan 5")), (1, day("Jan 10"))])
    case.events([(1, day("Jan 2"), 1, day("Jan 9"))], more="loaded TIMESTAMP", loaded_at="loaded")
    windows = {over(OWN_EVENTS, "count", days=days): [0, n] for days, n in ((30, 1), (7, 0))}
    case.check({COUNT: [0, 1], **windows})


def refunded_order(case, **options):
    case.users([(1, day("Jan 10")), (1, day("Jan 21"))])
    case.events(
        [(1, day("Jan 1"), 1, 30, day("Jan 20"))], more="refund DOUBLE, refunded_at TIMESTAMP", **options
    )


def test_a_column_is_unseen_until_it_is_filled_in(case):
    refunded_order(case, known_at={"refund": "refunded_at"})
    case.check({COUNT: [1, 1], over(OWN_EVENTS, "max", "events.refund"): [None, 30]})
    assert not [warning for warning in case.resolved().warnings if "refunded_at" in warning]


def test_an_undeclared_later_time_is_hidden_with_a_warning(case):
    refunded_order(case)
    case.check({COUNT: [1, 1], over(OWN_EVENTS, "since_last", "events.refunded_at"): [None, 1]})
    assert [warning for warning in case.resolved().warnings if "events.refunded_at" in warning]


def test_a_row_is_seen_while_it_is_valid(case):
    case.users([(1, day(f"{month} 15")) for month in ("Jan", "Feb", "Mar")])
    ratings = [(1, day("Jan 1"), 3, day("Feb 1")), (1, day("Feb 1"), 5, day("Mar 1"))]
    case.events(ratings, more="ended TIMESTAMP", valid_until="ended")
    case.check({LAST: [3, 5, None], over(OWN_EVENTS, "mean", "events.amount"): [3, 5, None]})


def test_past_labels_are_seen_after_their_delay(case):
    # The labels are 0, 1, 0, 1, ... in the order of the rows.
    case.users([(1, day("Jan 20")), (1, day("Jan 1")), (1, day("Feb 5"))], label_delay="30 days")
    case.check({over("label.user_id = labels.user_id", "mean", "labels.y"): [None, None, 1.0]})


@pytest.mark.filterwarnings("ignore:events may be stale")
def test_missing_times(case):
    case.users([(1, day("Jan 5")), (1, None)])
    case.events([(1, day("Jan 1"), 10), (1, None, 100)])
    case.check({SUM: [10, None], over(OWN_EVENTS, "sum", "events.amount", days=7): [10, None]})
    warnings = " ".join(case.resolved().warnings)
    assert "events.happened (NULL in 1 of 2 rows)" in warnings
    assert "labels.cutoff (NULL in 1 of 2 rows)" in warnings


@pytest.mark.parametrize(("key", "last"), [("id", 10), ((), 30)])
def test_a_tie_in_time_goes_to_the_highest_key_or_else_value(case, key, last):
    case.users([(1, CUTOFF), (2, CUTOFF)])
    ties = [(1, 30, 1), (1, 10, 2), (2, 10, 4), (2, 30, 3)]
    case.events([(user, day("May 31"), amount, n) for user, amount, n in ties], more="id INTEGER", key=key)
    case.check({LAST: [last, last]})


def test_a_table_that_has_stopped_draws_a_warning(case):
    case.users([(1, day("Mar 2"))])
    case.events([(1, day("Feb 20"), 1), (1, day("Mar 1"), 1)])
    plan = case.plan(over(OWN_EVENTS, "count", days=30))
    with pytest.warns(UserWarning, match="events .*2023-03-01.*2023-04-15"):
        assert case.transformed(plan, as_of="2023-04-15") == {"f0": [0]}


LAST_RATE = Aggregate("last", Body(("rates",), ()), Ref(0, "rate"), clock=0)


def test_a_table_that_holds_for_every_row(case):
    case.users([(1, day("Jan 15")), (2, day("Feb 15"))])
    rates = [(day("Jan 1"), 3), (day("Feb 1"), 5)]
    case.table("rates", "since TIMESTAMP, rate DOUBLE", rates, time="since", universal=True)
    case.check({LAST_RATE: [3, 5]})


def test_such_a_table_is_not_joined_to_every_label_row(local_case):
    """That would make five billion pairs, and the statement would be stopped."""
    case, rows = local_case, 100_000
    n = np.arange(1, rows + 1)
    case.store.load("labels", pa.table({"n": n, "y": n % 2, "cutoff": 2 * n + 1}))
    case.store.load("rates", pa.table({"since": 2 * n, "rate": n}))
    case.options |= {"time": "cutoff", "tables": {"rates": {"time": "since", "universal": True}}}
    assert case.within_a_minute(case.plan(LAST_RATE)) == {"f0": list(range(1, rows + 1))}


def test_a_row_with_no_time_takes_its_parents_on_every_path(case):
    case.labels("track_id INTEGER, cutoff TIMESTAMP", [(1, day("Jan 15"))], time="cutoff")
    case.table("tracks", "id INTEGER", [(1,)], "labels.track_id -> tracks.id", key="id")
    invoices = [(1, day("Jan 1")), (2, day("Feb 1"))]
    case.table("invoices", "id INTEGER, billed TIMESTAMP", invoices, key="id", time="billed")
    linked = "lines.track_id -> tracks.id", "lines.invoice_id -> invoices.id"
    case.table("lines", "track_id INTEGER, invoice_id INTEGER", [(1, 1), (1, 2)], *linked)
    case.check({over("label.track_id = lines.track_id", "count"): [1]})
