"""A failure is never taken for an empty value, and an empty result is no failure."""

import json

import numpy as np
import pytest

import sqlfeat
from tests.strategies.worlds import small

# Only the test rows' events cannot be read, so the search chooses a feature that then fails.
BROKEN = """
CREATE TABLE users AS SELECT i AS id, i % 2 AS y, CASE WHEN i % 5 < 4 THEN 'train' ELSE 'test' END AS part
FROM generate_series(1, 600) AS numbers(i);
CREATE TABLE calls AS SELECT id AS user_id, y + (id * 7 % 11) / 6.0 AS minutes FROM users;
CREATE TABLE orders AS
SELECT id AS user_id, CASE WHEN part = 'test' THEN 1e12 ELSE y + (id * 5 % 13) / 7.0 END AS amount
FROM users"""
IN_CENTS = "-- says: Most cents of {value} over {rows}\n-- takes: number\nMAX(CAST(value * 100 AS INT))"


@pytest.mark.failing_sql
@pytest.mark.only_on("duckdb", "postgres")
def test_a_feature_that_fails_on_the_test_rows_is_dropped_and_listed(store, tmp_path):
    store.sql(BROKEN)
    (tmp_path / "cents.sql").write_text(IN_CENTS)
    task = sqlfeat.Task(table="users", target="y", split="part", aggregates=tmp_path)
    result = sqlfeat.search(store.source, task, strategy="all")
    assert [name for name in result.plan.features if "cents" in name] == ["calls_cents_minutes"]
    assert any("leave out the feature orders_cents_amount" in warning for warning in result.warnings)


def test_a_transformer_that_keeps_nothing_gives_no_columns():
    world = small(signal=0)
    rows = world.source["users"].to_pandas()
    transformer = sqlfeat.FeatureTransformer(world.source, world.task)
    assert transformer.fit_transform(rows.drop(columns="y"), rows["y"]).shape == (len(rows), 0)


def test_numpy_integers_are_settings_like_any_others(tmp_path):
    small().search("auto", seed=np.int64(1), max_features=np.int32(2)).save(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["seed"] == 1
