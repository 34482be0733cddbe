"""Scoring lists the entities that the recipe would."""

from dataclasses import replace
from datetime import datetime, timedelta
from random import Random

import pandas as pd
import pytest

import sqlfeat
from sqlfeat import InputError, Plan, Task
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import resolve
from tests.product import shop

RECIPE = {"entity": "users", "events": "orders", "every": "7 days", "horizon": "3 days", "aggregate": "any"}
CASES = {
    "active": ({"active_within": "5 days"}, {}),
    "seen": ({}, {}),
    "current": ({}, {"time": "joined", "valid_until": "left_on"}),
}


@pytest.mark.parametrize("case", CASES)
def test_eligible_entities_are_the_recipes_own(any_store, case):
    random, (options, times) = Random(0), CASES[case]

    def moment():
        return datetime(2024, 1, 1) + timedelta(random.randrange(28))

    users = [
        (user, (joined := moment()), random.choice([None, joined + timedelta(9)]), "x") for user in range(40)
    ]
    any_store.create("users", "id INTEGER, joined TIMESTAMP, left_on TIMESTAMP, ssn TEXT", users)
    any_store.create(
        "orders", "user_id INTEGER, placed TIMESTAMP", [(random.randrange(40), moment()) for _ in range(90)]
    )
    task = Task(
        table="labels",
        target="y",
        recipe=RECIPE | options,
        tables={"users": {"key": ["id"], **times}, "orders": {"time": "placed"}},
        links=[{"from": "orders.user_id", "to": "users.id"}],
    )
    with sqlfeat.connect(any_store.source) as db:
        plan = Plan.build(resolve(db, task).schema, builtin_templates(), {})
        labels = plan.transform(db, keys_only=True).to_pylist()
        cutoff = sorted({row["cutoff"] for row in labels})[1]
        expected = sorted(tuple(row.values()) for row in labels if row["cutoff"] == cutoff)
        assert 5 < len(expected) < 35
        for table in (None, pd.DataFrame({"user_id": range(40)})):
            found = plan.transform(db, table, cutoff, eligible=True, keys_only=True)
            assert sorted(tuple(row.values()) for row in found.to_pylist()) == expected
    assert (
        sorted(any_store.sql(plan.sql(any_store.dialect, as_of=cutoff, eligible=True, keys_only=True)))
        == expected
    )


def test_what_cannot_be_chosen_is_refused():
    plan = shop.plan()
    with pytest.raises(InputError, match="no recipe"):
        plan.sql("duckdb", eligible=True)
    with pytest.raises(InputError, match="no key of labels is known"):
        replace(plan, features={}, schema=replace(plan.schema, links=())).sql("duckdb", keys_only=True)
