"""Months, gaps, entities beyond a link and a label for each event, against plain loops."""

from datetime import date, datetime, timedelta
from itertools import islice

import pytest
from dateutil.relativedelta import relativedelta

import sqlfeat
from sqlfeat import InputError, Plan
from sqlfeat.cli import run
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import resolve
from sqlfeat.kinds import refinement_graph
from sqlfeat.schema.spans import MONTH as MONTH_LENGTH
from tests.support import rentals as chain

MONTH, WEEK, NONE = relativedelta(months=1), relativedelta(days=7), relativedelta()
MONTHLY = {"entity": "customers", "every": "1 month", "horizon": "1 month", "aggregate": "count"}
WEEKLY = {"every": "1 week", "horizon": "7 days", "aggregate": "count"}
RETURNED = {"at": "rentals", "events": "rentals.returned", "horizon": "7 days", "aggregate": "any"}
AGAIN = {"at": "rentals.returned", "entity": "customers", "horizon": "1 month", "aggregate": "count"}
# A recipe; and its first cutoff, step, gap, horizon, activity and key.
STEPS = {
    "months": (
        MONTHLY | {"active_within": "1mo"},
        (datetime(2023, 12, 1), MONTH, NONE, MONTH, MONTH, ["customer"]),
    ),
    "month ends": (
        MONTHLY | {"start": date(2023, 12, 31), "gap": "1 month"},
        (datetime(2023, 12, 31), MONTH, MONTH, 2 * MONTH, None, ["customer"]),
    ),
    "quarters": (
        MONTHLY | {"every": "1 quarter", "gap": "1 week"},
        (datetime(2024, 1, 1), 3 * MONTH, WEEK, [WEEK, MONTH], None, ["customer"]),
    ),
    "stores": (
        WEEKLY | {"entity": "stores", "via": "copies", "horizon": "1 month", "active_within": "1 week"},
        (datetime(2023, 11, 27), WEEK, NONE, MONTH, WEEK, ["store"]),
    ),
    "pairs": (
        WEEKLY | {"entity": ["stores", "films"], "via": "copy_id", "gap": "2 weeks"},
        (datetime(2023, 11, 27), WEEK, 2 * WEEK, 3 * WEEK, None, ["store", "film"]),
    ),
}


def expected_at_steps(rentals, end, first, every, gap, until, active, key):
    rows = []
    for cutoff in (first + step * every for step in range(40)):
        closes = sum(until if isinstance(until, list) else [until], start=cutoff)
        since = cutoff - active if active else datetime.min
        of = {rental: tuple(getattr(rental, name) for name in key) for rental in rentals}
        for entity in {of[r] for r in rentals if since <= r.rented < cutoff and closes <= end}:
            rows.append(
                (*entity, cutoff, sum(of[r] == entity and cutoff + gap <= r.rented < closes for r in rentals))
            )
    return sorted(rows)


@pytest.mark.parametrize("case", STEPS)
def test_labels_at_steps_equal_a_plain_loop(any_store, case):
    recipe, loop = STEPS[case]
    is_daily = case in ("month ends", "stores")
    rentals = chain.fill(any_store, kind="DATE" if is_daily else "TIMESTAMP")
    expected = expected_at_steps(rentals, max(r.rented for r in rentals) + timedelta(is_daily), *loop)
    with sqlfeat.connect(any_store.source) as db:
        found, rows = chain.labels_of(db, **recipe)
        assert sorted(tuple(row.values()) for row in rows) == expected != []
        cutoff = max(row[-2] for row in expected)
        listed = Plan.build(found.schema, builtin_templates(), {}).transform(
            db, as_of=cutoff, eligible=True, keys_only=True
        )
    assert sorted(tuple(row.values()) for row in listed.to_pylist()) == [
        row[:-1] for row in expected if row[-2] == cutoff
    ]


def test_a_condition_chooses_the_entities_of_each_cutoff(any_store):
    rentals = chain.fill(any_store)
    everyone = expected_at_steps(rentals, max(r.rented for r in rentals), *STEPS["months"][1])
    expected = [row for row in everyone if row[0] % 2 and (chain.closed(row[0]) or datetime.max) > row[1]]
    assert {row[0] for row in expected} == {1, 3, 5, 7} and len(expected) < sum(
        row[0] % 2 for row in everyone
    )
    recipe = STEPS["months"][0] | {"entity_where": "plan = 'b' AND (closed IS NULL OR closed > cutoff)"}
    with sqlfeat.connect(any_store.source) as db:
        found, rows = chain.labels_of(db, **recipe)
        assert sorted(tuple(row.values()) for row in rows) == expected
        plan = Plan.build(found.schema, builtin_templates(), {})
        listed = plan.transform(db, as_of="2024-03-01", eligible=True, keys_only=True)
    assert (
        sorted(listed["customer_id"].to_pylist())
        == [row[0] for row in expected if row[1] == datetime(2024, 3, 1)]
        != []
    )
    assert not any("entity_where" in warning for warning in found.warnings)


def test_a_condition_on_todays_values_is_named(duckdb_store):
    chain.fill(duckdb_store)
    with sqlfeat.connect(duckdb_store.source) as db:
        found, _ = chain.labels_of(db, **MONTHLY, entity_where="store_id = 1")
    assert any(
        "entity_where reads customers.store_id as it is today" in warning for warning in found.warnings
    )


def test_each_rental_is_asked_whether_it_comes_back(any_store):
    rentals = chain.fill(any_store)
    end = max(r.returned or r.rented for r in rentals)
    with sqlfeat.connect(any_store.source) as db:
        _, rows = chain.labels_of(db, **RETURNED | {"horizon": "2 weeks", "where": "fee > 3"})
    expected = {
        r.id: None if r.rented + timedelta(14) > end else int(bool(r.returned) and r.fee > 3) for r in rentals
    }
    assert {row["id"]: row["y"] for row in rows} == expected and set(expected.values()) == {0, 1, None}
    assert list(rows[0]) == ["id", "customer_id", "copy_id", "rented", "y"]


@pytest.mark.parametrize(("entity", "key"), [("customers", "customer"), ("films", "film")])
def test_each_return_is_asked_how_many_other_rentals_follow(any_store, entity, key):
    rentals = chain.fill(any_store)
    with sqlfeat.connect(any_store.source) as db:
        _, rows = chain.labels_of(db, **AGAIN | {"entity": entity})

    def label(own):
        others = [r for r in rentals if r != own and getattr(r, key) == getattr(own, key)]
        is_over = own.returned + MONTH <= max(r.rented for r in rentals)
        return sum(own.returned <= r.rented < own.returned + MONTH for r in others) if is_over else None

    assert {row["id"]: row["y"] for row in rows} == {r.id: label(r) for r in rentals if r.returned}
    assert "fee" in rows[0]  # it is known by the return


@pytest.mark.parametrize(
    "recipe",
    [STEPS["month ends"][0], STEPS["pairs"][0], RETURNED, AGAIN],
    ids=["months", "pairs", "own", "again"],
)
def test_each_kind_passes_the_audit_with_its_past_labels(any_store, recipe, tmp_path):
    chain.fill(any_store, count=300, days=330)
    with sqlfeat.connect(any_store.source) as db:
        found, _ = chain.labels_of(db, **recipe)
        graph = refinement_graph(found.schema, {}, builtin_templates(), windows=[MONTH_LENGTH])
        features = [f for f in islice(graph.breadth_first(), 400) if f.function in ("mean", "count")]
        past = [f for f in features if f.body.tables == ("labels",) and f.value and f.value.column == "y"]
        assert past
        chosen = (
            [*past[:1], *[f for f in features if f.window][:1]]
            if any_store.dialect == "spark"
            else [*past, *features[::4]]
        )
        plan = Plan.build(
            graph.schema, graph.templates, {f"f{n}": f for n, f in enumerate(dict.fromkeys(chosen))}
        )
        plan.save(tmp_path / "plan.json")
        found.task.save(tmp_path / "task.toml")
        assert Plan.load(tmp_path) == plan
        assert len(set(plan.transform(db)["f0"].to_pylist())) > 2
        assert sqlfeat.audit(tmp_path, db).leaks == ()


def test_inspect_says_the_question_and_counts_its_labels(duckdb_store, tmp_path, capsys):
    rentals = chain.fill(duckdb_store)
    churn = MONTHLY | {"aggregate": "none", "active_within": "1 month"}
    questions = {
        "Every month from 2023-12-01, for each customer with rentals in the last month: will it have no "
        "rentals in the next month?": churn,
        "Every 7 days from 2023-11-27, for each store (through copies) and film (through copies): how many "
        "rentals will it have in the 7 days after a gap of 14 days?": STEPS["pairs"][0],
        "At the rented of each rental: will it have a returned in the next 7 days?": RETURNED,
        "At the returned of each rental: how many other rentals will the customer have in the next "
        "month?": AGAIN,
    }
    shown = []
    for question, recipe in questions.items():
        chain.task(**recipe).save(tmp_path / "task.toml")
        assert run(["inspect", duckdb_store.source, "--task", str(tmp_path / "task.toml")]) == 0
        shown.append(capsys.readouterr().out.splitlines())
        assert question in shown[-1]
    labels = expected_at_steps(rentals, max(r.rented for r in rentals), *STEPS["months"][1])
    march = [count == 0 for _, cutoff, count in labels if cutoff == datetime(2024, 3, 1)]
    line = ["2024-03-01", str(len(march)), str(len(march)), f"{sum(march) / len(march):.1%}"]
    assert line in [text.split() for text in shown[0]]
    chain.task(**STEPS["pairs"][0]).save(tmp_path / "task.toml")
    assert run(["inspect", duckdb_store.source, "--task", str(tmp_path / "task.toml"), "--all"]) == 0
    lines = [text.split() for text in capsys.readouterr().out.splitlines()]
    hidden = [float(cells[3]) for cells in lines if len(cells) == 4 and cells[0][:3] == "202"][3:-3]
    assert f"  and {len(hidden)} more, from {min(hidden):g} to {max(hidden):g}" in shown[1]


def test_a_recipe_reads_no_summary_view_and_no_other_tasks_labels(store):
    chain.fill(store)
    store.sql("""
        CREATE VIEW spending AS SELECT customer_id, SUM(fee) AS fees FROM rentals GROUP BY customer_id;
        CREATE TABLE idle AS SELECT customer_id, rented AS cutoff, fee > 4 AS gone FROM rentals""")
    with sqlfeat.connect(store.source) as db:
        found = resolve(db, sqlfeat.Task(table="labels", target="y", recipe=MONTHLY | {"events": "rentals"}))
    assert not {"spending", "idle"} & found.schema.by_name.keys()
    assert all(
        any(f"Left out {name}" in warning for warning in found.warnings) for name in ("spending", "idle")
    )


def test_mistakes(duckdb_store):
    chain.fill(duckdb_store)
    mistakes = [
        (WEEKLY | {"entity": "stores"}, "several ways to stores. Set via to .*copy_id"),
        (WEEKLY | {"entity": "films", "via": "copys"}, "through copys.*Did you mean copies"),
        (WEEKLY | {"entity": ["films", "films"]}, "a link of its own"),
        (WEEKLY | {"entity": 5}, "recipe.entity: found 5"),
        (WEEKLY, "entity is missing"),
        (MONTHLY | {"at": "rentals"}, "either every"),
        (MONTHLY | {"horizon": "2 years"}, "no cutoff is followed by 2 years"),
        (MONTHLY | {"entity_where": "nope"}, "recipe.entity_where: .*nope"),
        (MONTHLY | {"events": "rentals.fee"}, "cannot be compared"),
        (MONTHLY | {"item": "films"}, "Remove aggregate"),
        (MONTHLY | {"top": 5}, "Add item"),
        (MONTHLY | {"item": "films", "aggregate": "any", "horizon": "3 months"}, "need 3 horizons"),
        (RETURNED | {"events": "rentals"}, "its own event"),
        (RETURNED | {"at": "films"}, "no time is known for films"),
    ]
    with sqlfeat.connect(duckdb_store.source) as db:
        for recipe, message in mistakes:
            with pytest.raises(InputError, match=message):
                chain.labels_of(db, **recipe)
