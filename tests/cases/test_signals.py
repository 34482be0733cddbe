"""Signals that a default search must find, and what it must make of them."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.random import default_rng
from sklearn.linear_model import LogisticRegression

import sqlfeat
from sqlfeat.features.feature import aggregates
from tests.support import planted

exhaustive = pytest.mark.exhaustive


def columns_of(result):
    return {
        part.value.column for each in result.plan.features.values() for part in aggregates(each) if part.value
    }


def predicted(result, tables, folder, column="prediction"):
    result.save(folder)
    return sqlfeat.predict(folder, tables).sort_by("entity")[column].to_numpy()


@pytest.mark.parametrize("events", [60_000, pytest.param(1_500_000, marks=exhaustive)])
def test_few_labels_with_many_events(events):
    result = sqlfeat.search(*planted.shifted_mean(default_rng(0), 300, events))
    assert "c17" in columns_of(result)
    assert result.test > 0.94


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=exhaustive) for seed in range(2, 10))])
def test_many_weak_signals_on_few_rows(seed):
    problem = planted.with_test_rows(planted.many_weak, default_rng(seed), 320, 2_000)
    assert sqlfeat.search(*problem).test > sqlfeat.search(*problem, strategy="all").test - 0.04


def test_two_columns_that_only_work_together():
    result = sqlfeat.search(*planted.xor(default_rng(0), 5_000))
    assert result.test > 0.99
    assert columns_of(result) >= {"c3", "c21"}


@pytest.mark.parametrize("rows", [100_000, pytest.param(400_000, marks=exhaustive)])
def test_a_rare_class_gets_its_true_probability(rows, tmp_path):
    tables, task = planted.rare(default_rng(0), rows)
    result = sqlfeat.search(tables, task)
    assert result.test > 0.68
    rate = tables["labels"]["y"].to_numpy().mean()
    assert predicted(result, tables, tmp_path, "probability").mean() == pytest.approx(rate, rel=0.15)


@pytest.mark.parametrize("amounts", [planted.lognormal, planted.mostly_zero])
def test_a_skewed_amount_is_predicted_better_than_by_its_median(amounts):
    result = sqlfeat.search(*amounts(default_rng(0), 10_000))
    assert "c2" in columns_of(result)
    assert result.test < 0.97 * result.baseline


def test_one_useful_column_among_a_thousand_gives_a_small_plan():
    result = sqlfeat.search(*planted.needle(default_rng(0), 2_000))
    assert "c666" in columns_of(result)
    assert len(result.plan.features) <= 4


@pytest.mark.parametrize("kinds", [8, 40])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=exhaustive) for seed in (1, 2))])
def test_one_kind_of_a_long_table_decides(kinds, seed):
    result = sqlfeat.search(*planted.long_table(default_rng(seed), 1_000, kinds))
    assert result.test > 0.94
    assert f"'test {kinds - 2}'" in result.plan.sql("duckdb")


def test_the_scoring_decides_between_mean_and_median(tmp_path):
    tables, task = planted.lognormal(default_rng(0), 10_000)
    y = tables["labels"]["y"].to_numpy()
    by_median = predicted(sqlfeat.search(tables, task), tables, tmp_path / "median")
    by_mean = predicted(
        sqlfeat.search(tables, task, scoring="neg_mean_squared_error"), tables, tmp_path / "mean"
    )
    assert (y > by_median).mean() == pytest.approx(0.5, abs=0.03)
    assert by_mean.mean() == pytest.approx(y.mean(), rel=0.1)


def test_weights_decide_whose_signal_counts():
    rng = default_rng(0)
    columns, matters = planted.normal_columns(rng, 4_000, 4), rng.random(4_000) < 0.3
    y = planted.flips(rng, 3 * np.where(matters, columns["c0"], columns["c1"]))
    tables, task = planted.problem(y, columns, worth=np.where(matters, 100.0, 1.0))
    weighted = sqlfeat.Task(**task.model_dump(exclude_unset=True, by_alias=True), weight="worth")
    assert columns_of(sqlfeat.search(tables, task, max_features=1)) == {"c1"}
    result = sqlfeat.search(tables, weighted, max_features=1)
    assert columns_of(result) == {"c0"}
    assert result.test > 0.85


def test_a_linear_model_sheds_what_it_cannot_use():
    rng = default_rng(0)
    columns = planted.normal_columns(rng, 4_000, 4)
    problem = planted.problem(planted.flips(rng, 2 * columns["c0"] + 2 * columns["c1"] ** 2 - 2), columns)
    assert columns_of(sqlfeat.search(*problem)) >= {"c0", "c1"}
    assert columns_of(sqlfeat.search(*problem, model=LogisticRegression())) == {"c0"}


def test_many_weak_words_add_up():
    result = sqlfeat.search(*planted.weak_words(default_rng(0), 4_000, 1))
    assert result.test > 0.85
    assert " IN (" in result.plan.sql("duckdb")


def test_words_that_say_nothing_are_not_pooled():
    assert not sqlfeat.search(*planted.weak_words(default_rng(0), 2_000, 0)).plan.features


@pytest.mark.filterwarnings("ignore:some predictions may be wrong")
def test_a_level_is_followed_beyond_the_range_that_was_seen(tmp_path):
    tables, task = planted.growing_level(default_rng(0), 2_000)
    result = sqlfeat.search(tables, task)
    assert result.test < 5
    result.save(tmp_path)
    last = pa.array([None, *tables["entities"]["last"].to_numpy()[1:] * 3])
    tables["entities"] = tables["entities"].set_column(1, "last", last)
    found = sqlfeat.predict(tmp_path, tables, force=True).sort_by("entity")["prediction"].to_numpy()
    assert found[1:] == pytest.approx(last[1:].to_numpy(), rel=0.05)
    assert found[0] == pytest.approx(np.median(tables["labels"]["y"]), rel=0.05)
    with sqlfeat.Scorer(tmp_path, tables) as scorer:
        in_sql = sqlfeat.Predictor.load(tmp_path).sql("duckdb")
        assert scorer.predict(pa.table({"entity": [5]}))["prediction"].to_pylist() == pytest.approx(
            [found[5]]
        )
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.register(name, table)
    assert connection.sql(in_sql).order("entity").fetchnumpy()["prediction"] == pytest.approx(found)
