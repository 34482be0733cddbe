"""The model that is scored, the one that ships, and what is said of them."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import sqlfeat
from sqlfeat import InputError, Task
from sqlfeat.models.diagnostics import TopRows, diagnose
from sqlfeat.models.fitting import Truth
from sqlfeat.models.objective import Objective

ROWS, DAYS, START = 6_000, 100, datetime(2024, 1, 1)
DAY = np.arange(ROWS) * DAYS // ROWS
X = np.random.default_rng(0).normal(size=ROWS).round(2)
NOISE = np.random.default_rng(1).normal(size=ROWS)


def scored(folder, y, x=X, **options):
    """A run on one number of the label row. The last 20 days are its test rows."""
    cutoffs = [START + timedelta(int(day)) for day in DAY]
    tables = {"labels": pa.table({"cutoff": cutoffs, "x": x, "y": y})}
    task = Task(table="labels", target="y", time="cutoff", **options)
    result = sqlfeat.search(tables, task, strategy="none")
    result.save(folder)
    return result, tables


def with_a_new_kind(first_day):
    """From that day on some rows have an x of 9, and unlike other rows with a large x they are negative."""
    is_new = (first_day <= DAY) & (np.arange(ROWS) % 3 == 0)
    return np.where(is_new, False, X + NOISE / 2 > 0), np.where(is_new, 9, X)


def test_the_saved_model_has_learnt_from_the_test_rows_and_their_score_has_not(tmp_path):
    result, tables = scored(tmp_path, *with_a_new_kind(80))
    rows = sqlfeat.predict(tmp_path, tables).to_pandas()[DAY >= 80]
    assert rows.probability[rows.x == 9].max() < 0.4
    assert result.test < 0.7 < 0.9 < roc_auc_score(rows.y, rows.probability)
    assert "then fitted on all labelled rows" in repr(result)


def test_the_test_score_is_of_a_model_that_has_learnt_from_the_validation_rows(tmp_path):
    result, _ = scored(tmp_path, *with_a_new_kind(60))
    assert result.valid < 0.7 < 0.9 < result.test


def test_no_row_is_judged_by_a_model_that_has_seen_it(tmp_path):
    result, tables = scored(tmp_path, *with_a_new_kind(80))
    assert sqlfeat.compare(tmp_path, tmp_path, tables).scores == pytest.approx([result.test] * 2)
    assert sqlfeat.monitor(tmp_path, tables).score == pytest.approx(result.test)

    later = tables["labels"].filter(DAY >= 80).to_pandas()
    later["cutoff"] += timedelta(20)
    grown = {"labels": pa.concat_tables([tables["labels"], pa.table(later, tables["labels"].schema)])}
    assert sqlfeat.compare(tmp_path, tmp_path, grown).rows == 2 * len(later)
    (tmp_path / "tested_model.json").unlink()
    only_later = sqlfeat.compare(tmp_path, tmp_path, grown)
    assert only_later.rows == len(later) and only_later.scores[0] > 0.9


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_means_add_up_to_the_total_and_medians_do_not(unit, tmp_path):
    y = unit * np.exp(X + NOISE) * (np.arange(ROWS) % 3 > 0)
    totals = {}
    for estimate in ("median", "mean"):
        result, tables = scored(tmp_path / estimate, y, estimate=estimate)
        assert result.metric == {"median": "mae", "mean": "rmse"}[estimate]
        assert ("is a median" in repr(result)) == (estimate == "median")
        totals[estimate] = sqlfeat.predict(tmp_path / estimate, tables)["prediction"].to_numpy().sum()
    assert totals["mean"] == pytest.approx(y.sum(), rel=0.15) and totals["median"] < 0.6 * y.sum()
    with pytest.raises(InputError, match='estimate is "median" in the first and "mean"'):
        sqlfeat.compare(tmp_path / "median", tmp_path / "mean", tables)


def test_a_mean_may_turn_negative_after_the_training_rows(tmp_path):
    _, tables = scored(tmp_path, np.where((DAY >= 80) & (X < -1), -50, np.exp(X)), estimate="mean")
    assert sqlfeat.predict(tmp_path, tables)["prediction"].to_numpy().min() < 0


def test_classes_have_no_mean(tmp_path):
    with pytest.raises(InputError, match="has classes"):
        scored(tmp_path, X > 0, estimate="mean")


def test_the_top_rows_by_hand():
    """The top 5% take half of the 80 rows at 0.6, and so half of their 20 positives."""
    predicted = np.repeat([0.9, 0.6, 0.1], [10, 80, 910])
    y = np.repeat([1, 0, 1, 0, 1, 0], [8, 2, 20, 60, 12, 898]) * 1.0
    found = diagnose(Objective.of("binary", 2), Truth.unweighted(y), predicted, None)
    assert found.class_counts == (960, 40)
    assert found.top[:2] == (TopRows(0.01, 0.9, 8 / 10, 8 / 40), TopRows(0.05, 0.6, 18 / 50, 18 / 40))


def test_the_figures_of_the_test_rows_reach_the_summary_and_the_result(tmp_path):
    y = np.where(DAY >= 90, NOISE > 0, X + NOISE / 2 > 0)
    result, _ = scored(tmp_path, y)
    found, tested = json.loads((tmp_path / "result.json").read_text())["diagnostics"], y[DAY >= 80]
    assert found["class_counts"] == [(~tested).sum(), tested.sum()]
    assert f"true in {tested.sum()}" in repr(result) and "Precision  Recall" in repr(result)
    assert sum(each["rows"] for each in found["calibration"]) == len(tested)
    assert found["periods"][0]["score"] > 0.85 > 0.65 > found["periods"][-1]["score"]
    assert f"and is {found['periods'][-1]['score']:.3f} in the latest." in repr(result)


def test_a_backtest_shows_when_the_model_stopped_working_and_when_it_caught_up(tmp_path, sqlfeat_cli):
    _, tables = scored(tmp_path / "run", *with_a_new_kind(70), label_delay="10 days")
    found = sqlfeat.backtest(tmp_path / "run", tables, periods=6)
    assert [period.first for period in found.periods] == [
        str((START + timedelta(day)).date()) for day in range(40, 100, 10)
    ]
    # A label is known 10 days after its cutoff, so the model of day 80 has seen only one day of the new kind.
    assert [period.fitted_rows for period in found.periods] == [60 * day for day in range(31, 91, 10)]
    before, first, last = (found.periods[place].score for place in (2, 3, 5))
    assert first < 0.7 and min(before, last) > 0.9
    assert [period.steered for period in found.periods] == [True] * 4 + [False] * 2

    assert "2024-03-31 to 2024-04-09" in found.save("backtest").read_text()
    assert json.loads((tmp_path / "backtest/backtest.json").read_text())["periods"][5]["score"] == last
    with pytest.raises(InputError, match="from 1 to 100"):
        sqlfeat.backtest(tmp_path / "run", tables, periods=0)


def test_a_task_with_no_cutoffs_has_no_backtest(tmp_path):
    tables = {"labels": pa.table({"x": X, "y": X > NOISE})}
    sqlfeat.search(tables, Task(table="labels", target="y"), strategy="none").save(tmp_path)
    with pytest.raises(InputError, match="do not have several cutoffs"):
        sqlfeat.backtest(tmp_path, tables)
