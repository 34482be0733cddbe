"""Alarms for broken data, none for ordinary data, and runs side by side."""

import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import InputError, Result
from tests.product import market
from tests.product.market import changed, day, fill
from tests.product.test_plan_samples import SAMPLES, tiered_users

pytestmark = pytest.mark.xdist_group("market")
TODAY = day(154)
LATELY = f"placed >= '{day(151)}'"
# Each with the column to blame, a feature that reads it, and a word of the evidence.
BREAKS = {
    f"UPDATE orders SET amount = NULL WHERE {LATELY}": ("orders.amount", "usual_amount", "empty in 100%"),
    "UPDATE orders SET product = NULL": ("orders.product", "usual_weight", "empty"),
    f"UPDATE orders SET amount = 0 WHERE {LATELY}": ("orders.amount", "usual_amount", "is 0"),
    f"UPDATE orders SET amount = amount * 100 WHERE {LATELY}": ("orders.amount", "usual_amount", "unit"),
    "UPDATE products SET weight = weight / 2.2": ("products.weight", "usual_weight", "unit"),
    f"DELETE FROM orders WHERE {LATELY}": ("orders.placed", "orders_ever", "stopped"),
    f"DELETE FROM orders WHERE {LATELY} AND customer % 10 > 0": ("orders.placed", "orders_ever", "brought"),
    f"INSERT INTO orders FROM orders WHERE {LATELY}": ("orders.placed", "orders_ever", "loaded twice"),
    "INSERT INTO products FROM products": ("products.id", "usual_weight", "loaded twice"),
    f"UPDATE orders SET channel = 'store' WHERE channel = '<b>shop' AND {LATELY}": (
        "orders.channel",
        "shop_orders",
        "'<b>shop' may have been renamed",
    ),
    f"UPDATE orders SET customer = customer + 1000 WHERE {LATELY}": (
        "orders.customer",
        "clinics",
        "no row of customers",
    ),
    f"UPDATE labels SET customer = NULL WHERE cutoff = '{TODAY}'": (
        "labels.customer",
        "usual_amount",
        "empty",
    ),
    f"UPDATE labels SET age = age * 12 WHERE cutoff = '{TODAY}'": ("labels.age", "age", "unit"),
    "UPDATE orders SET amount = amount * 100": ("orders.amount", "usual_amount", "or earlier, and goes on"),
    f"UPDATE orders SET customer = 7 WHERE {LATELY}": (
        "orders.customer",
        "orders_ever",
        "stuck at one value",
    ),
    # No measure of a source shows whose orders are whose.
    "UPDATE orders SET customer = customer % 9": ("orders.customer", "orders_ever", "likeliest"),
}


@pytest.fixture(scope="module")
def frames():
    return market.tables()


@pytest.fixture(scope="module")
def run(tmp_path_factory) -> Path:
    return market.saved_run(tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("statement", BREAKS)
def test_a_break_is_traced_to_its_column(statement, run, frames):
    column, feature, word = BREAKS[statement]
    [alarm] = sqlfeat.monitor(run, changed(frames, statement), as_of=TODAY).alarms
    assert alarm.column == column and feature in alarm.features and word in alarm.evidence


def test_ordinary_days_raise_no_alarm(run, frames):
    """Each is after the run, and has another few of the customers."""
    rows = frames["labels"].select(["customer", "age"]).slice(0, market.CUSTOMERS)
    with sqlfeat.connect(changed(frames, "DELETE FROM labels")) as db:
        raised = [
            sqlfeat.monitor(run, db, rows.slice(13 * n, 5 + 9 * n), day(121 + 2 * n)).alarms
            for n in range(20)
        ]
    assert raised == [()] * 20


def test_a_table_of_few_rows_is_watched_too(frames, tmp_path):
    few = changed(
        frames, "DELETE FROM orders WHERE customer >= 15", "DELETE FROM labels WHERE customer >= 15"
    )
    sqlfeat.score(few, market.TASK, market.plan(few)).save(tmp_path)
    assert not sqlfeat.monitor(tmp_path, few).alarms
    for statement in ("INSERT INTO orders FROM orders", f"DELETE FROM orders WHERE placed >= '{day(146)}'"):
        assert [alarm.column for alarm in sqlfeat.monitor(tmp_path, changed(few, statement)).alarms] == [
            "orders.placed"
        ]


def test_each_engine_tells_the_same(any_store, run, frames):
    statements = [
        statement for statement, (*_, word) in BREAKS.items() if "renamed" in word or word == "is 0"
    ]
    broken = changed(frames, *statements, "DELETE FROM products WHERE id > 20")
    fill(any_store, broken)
    found, expected = (sqlfeat.monitor(run, db, as_of=TODAY) for db in (any_store.source, broken))
    assert found.alarms == expected.alarms and found.score == pytest.approx(expected.score, abs=1e-3)
    assert {alarm.column for alarm in found.alarms} == {
        "orders.amount",
        "orders.channel",
        "orders.product",
        "products.id",
    }


def test_the_command_exits_with_3_and_writes_a_page(run, frames, duckdb_store, sqlfeat_cli):
    fill(duckdb_store, frames)
    healthy = sqlfeat_cli("monitor", run, duckdb_store.source, "--out", "health")
    assert (healthy.code, healthy.err) == (0, "") and healthy.out.startswith("No alarm as of 2024-06-03.")

    duckdb_store.sql("UPDATE orders SET channel = 'store' WHERE channel = '<b>shop'")
    broken = sqlfeat_cli("monitor", run, duckdb_store.source, "--out", "health")
    assert broken.code == 3 and "orders.channel" in broken.out and "It feeds shop_orders." in broken.out
    assert sorted(path.name for path in Path("health").iterdir()) == ["monitor.html", "monitor.json"]
    page = Path("health/monitor.html").read_text()
    assert "&lt;b&gt;shop" in page and "<b>" not in page and page.count("<polyline") == 3
    [alarm] = json.loads(Path("health/monitor.json").read_text())["alarms"]
    assert (alarm["column"], alarm["features"]) == ("orders.channel", ["shop_orders"])


def test_a_profile_is_small_and_holds_no_sensitive_value(run):
    text = (run / "profile.json").read_text()
    assert len(text) < 20_000 and "phone" in text and "oncology" not in text


def test_a_sensitive_number_has_no_deciles_and_is_still_watched(run, frames, tmp_path):
    def deciles(folder):
        amount, orders, *_ = json.loads((folder / "profile.json").read_text())["features"]
        return len(amount["edges"]), len(orders["edges"])

    then = market.until(frames, market.SEARCHED_DAYS)
    task = market.TASK.model_copy(update={"sensitive": ("orders.amount",)})
    sqlfeat.score(then, task, market.plan(then)).save(tmp_path / "run")
    assert (deciles(run), deciles(tmp_path / "run")) == ((9, 9), (0, 9))
    in_cents = changed(frames, f"UPDATE orders SET amount = amount * 100 WHERE {LATELY}")
    health = sqlfeat.monitor(tmp_path / "run", in_cents, as_of=TODAY)
    health.save(tmp_path / "health")
    assert [alarm.column for alarm in health.alarms] == ["orders.amount"]


def test_matured_labels_are_scored(run, frames):
    assert sqlfeat.monitor(run, frames).score == pytest.approx(Result.load(run).test, abs=0.03)
    decayed = changed(
        frames, f"UPDATE labels SET churned = hash(customer, cutoff) % 2 = 0 WHERE cutoff > '{day(140)}'"
    )
    [alarm] = sqlfeat.monitor(run, decayed).alarms
    assert alarm.column == "labels.churned" and "decayed: AUC is 0." in alarm.evidence
    assert not sqlfeat.monitor(run, decayed, as_of=day(140)).alarms
    assert re.search(r"On the latest \d+ it is 0\.[45]", repr(sqlfeat.monitor(run, decayed)))


def test_scoring_needs_neither_the_labels_nor_an_unread_parent(run, frames):
    today = frames["labels"].drop_columns("churned").slice(0, 100)
    db = {
        "orders": frames["orders"],
        "products": frames["products"],
        "today": today,
        "nobody": today.slice(0, 0),
    }
    health = sqlfeat.monitor(run, db, "today", TODAY)
    assert (health.alarms, health.score) == ((), None)
    assert [str(alarm) for alarm in sqlfeat.monitor(run, db, "nobody", TODAY).alarms] == [
        "nobody: it has no rows to score."
    ]


def test_a_run_with_no_profile_is_judged_by_history(run, frames, tmp_path):
    shutil.copytree(run, tmp_path, ignore=shutil.ignore_patterns("profile.json"), dirs_exist_ok=True)
    health = sqlfeat.monitor(tmp_path, frames)
    assert not health.alarms and "kept no profile" in repr(health)
    for rows in (LATELY, "TRUE"):  # the second is in all of history, but not in features.parquet
        [alarm] = sqlfeat.monitor(
            tmp_path, changed(frames, f"UPDATE orders SET amount = amount * 100 WHERE {rows}")
        ).alarms
        assert alarm.column == "orders.amount"


def test_a_recipe_is_watched_on_the_entities_that_it_lists(frames, tmp_path):
    recipe = {
        "entity": "customers",
        "events": "orders",
        "every": "14 days",
        "horizon": "3 days",
        "aggregate": "none",
    }
    task = sqlfeat.Task(table="idle", target="is_idle", recipe=recipe | {"active_within": "14 days"})
    frames = changed(frames, "INSERT INTO customers FROM range(1000, 3000)")
    del frames["labels"]
    sqlfeat.search(frames, task, strategy="all", max_candidates=12).save(tmp_path)
    for table in (None, "customers"):
        assert "No alarm" in repr(sqlfeat.monitor(tmp_path, frames, table, TODAY))
    assert sqlfeat.monitor(tmp_path, frames, as_of=day(200)).alarms[0].column == "orders.placed"


def test_two_runs_are_scored_on_rows_that_neither_has_seen(run, frames, duckdb_store, sqlfeat_cli):
    worse = (
        sqlfeat.Plan.load(run).drop("usual_amount").rename("clinics", "renamed").add("odd", "label.age % 2")
    )
    newer = sqlfeat.score(frames, market.TASK, worse)
    newer.save("new")
    found = sqlfeat.compare(run, "new", frames)
    assert (list(found.added), list(found.lost), found.shared) == (["odd"], ["usual_amount"], 4)
    assert found.rows == json.loads(Path("new/result.json").read_text())["rows"]["test"]
    assert found.scores[1] == pytest.approx(newer.test) and found.gain_interval[1] < -0.1

    Path("new/fitted.parquet").unlink()  # as format 1 left it
    assert sqlfeat.compare(run, "new", frames) == found

    fill(duckdb_store, market.until(frames, market.SEARCHED_DAYS))
    printed = sqlfeat_cli("compare", run, "new", duckdb_store.source)
    assert printed.code == 0 and "+ odd" in printed.out and "do not exist yet" in printed.out
    with pytest.raises(InputError, match=r"target is churned.* in the first and tier"):
        sqlfeat.compare(run, SAMPLES / "run-1", frames)


def test_rows_that_were_held_out_at_random_are_found_again(tmp_path):
    tables, old = tiered_users(), SAMPLES / "run-1"
    new = sqlfeat.score(tables, Result.load(old).task, Result.load(old).plan, seed=5)
    new.save(tmp_path)
    same = sqlfeat.compare(tmp_path, tmp_path, tables)
    assert same.scores == pytest.approx((new.test, new.test)) and same.rows == 24
    assert sqlfeat.compare(old, tmp_path, tables).rows == 0  # any of them may have fitted the old one
    assert not sqlfeat.monitor(tmp_path, tables).alarms  # its events ended two days early in the run too
    assert [alarm.column for alarm in sqlfeat.monitor(old, tables, as_of="2024-03-01").alarms] == [
        "events.happened"
    ]


def test_a_saved_result_has_the_members_of_a_new_one(result, saved_run, tmp_path):
    loaded = Result.load(saved_run)
    for name in ("plan", "metric", "baseline", "valid", "test", "warnings"):
        assert getattr(loaded, name) == getattr(result, name)
    assert (
        loaded.table.equals(pq.read_table(saved_run / "features.parquet")) and loaded.task.target == "churned"
    )
    assert f"{result.test:.3f}" in repr(loaded) and f"{result.test:.3f}" in loaded._repr_html_()
    loaded.save(tmp_path)
    assert all(path.read_bytes() == (tmp_path / path.name).read_bytes() for path in saved_run.iterdir())

    old = Result.load(SAMPLES / "run-1")
    assert isinstance(old, Result) and (old.metric, round(old.test, 3)) == ("macro_auc", 0.958)
    with pytest.raises(InputError, match=r"no features\.parquet"):
        _ = old.table
    (tmp_path / "result.json").write_text("[]")
    with pytest.raises(InputError, match=r"result\.json: it is not a result"):
        Result.load(tmp_path)
