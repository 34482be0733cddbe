"""The command line, as a user meets it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import typer

import sqlfeat
from sqlfeat import cli
from sqlfeat.compiler import dialects
from sqlfeat.execution.definitions import definitions_sql
from sqlfeat.models.fitting import Truth
from sqlfeat.models.metrics import auc
from tests.product import market, shop
from tests.product.clients import assert_same_rows, through_client

LABELS = ("--table", "labels", "--target", "churned", "--time", "cutoff")
FILES = {
    "plan.json",
    "features.sql",
    "features.parquet",
    "result.json",
    "report.html",
    "definitions.sql",
    "model.json",
    "tested_model.json",
    "task.toml",
    "profile.json",
    "fitted.parquet",
}


def test_search_writes_a_run_whose_sql_returns_its_features(store, sqlfeat_cli):
    shop.fill_at_random(store)
    shop.TASK.save("task.toml")
    searched = sqlfeat_cli(
        "search", store.source, "--task", "task.toml", "--out", "run", "--max-candidates", 40
    )
    assert searched.code == 0, searched.err
    assert {path.name for path in Path("run").iterdir()} == FILES

    plan, facts = sqlfeat.Plan.load("run"), json.loads(Path("run/result.json").read_text())
    assert facts["features"] == len(plan.features) > 0
    assert facts["test"] > 0.85 > facts["baseline"]
    assert facts["profile"]["database"] > 0 and "SELECT" in facts["profile"]["slowest_statements"][0]["sql"]
    assert (
        f"{facts['test']:.3f}" in searched.out
        and plan.describe(next(iter(facts["importance"]))) in searched.out
    )

    features = pq.read_table("run/features.parquet")
    assert features.column_names == ["customer", "cutoff", "age", "churned", *plan.features]
    assert_same_rows(through_client(store, Path("run/features.sql"), features.schema), features)
    assert sqlfeat_cli("apply", "run/plan.json", store.source, "--out", "again.parquet").code == 0
    assert_same_rows(pq.read_table("again.parquet"), features)
    assert sqlfeat_cli("sql", "run", "--dialect", store.dialect).out == Path("run/features.sql").read_text()


@pytest.mark.needs("has_temporary_views")
def test_each_definition_runs_and_gives_its_feature(shop_store, tmp_path):
    shop_store.sql("ALTER TABLE orders RENAME TO label")  # which the view of label rows must not hide
    plan = shop.plan()
    plan.save(path := tmp_path / "plan.json")
    path.write_text(path.read_text().replace('"orders"', '"label"'))
    text = definitions_sql(sqlfeat.Plan.load(path), dialects.named(shop_store.dialect))
    view, *statements, _ = text.split(";\n")
    assert len(statements) == len(plan.features) and max(each.count("\n") for each in statements) < 30
    with shop_store.connection() as connection:
        connection.execute(view)
        for place, statement in enumerate(statements):
            found = {row[:2]: row[2] for row in connection.execute(statement).fetchall()}
            assert found == {row: values[place] for row, values in shop.EXPECTED.items()}


@pytest.mark.parametrize("delay", [None, "1 day"])
def test_the_summary_offers_past_labels_until_they_have_a_delay(delay):
    tables = market.until(market.tables(), 70)
    result = sqlfeat.search(tables, market.TASK.model_copy(update={"label_delay": delay}), strategy="none")
    assert ("No feature reads earlier values of labels.churned" in repr(result)) == (delay is None)


def test_the_summary_says_when_nothing_was_found(shop_folder, sqlfeat_cli):
    searched = sqlfeat_cli("search", shop_folder, *LABELS, "--strategy", "none", "--out", "run")
    assert searched.out.startswith("Nothing was found")
    assert "Nothing was found" in Path("run/report.html").read_text()
    assert sqlfeat_cli("predict", "run", shop_folder, "--out", "scores.parquet").code == 0


def test_the_tested_models_predictions_are_those_that_were_scored(result, shop_folder, sqlfeat_cli):
    result.save("run")
    Path("run/tested_model.json").replace("run/model.json")
    assert sqlfeat_cli("predict", "run", shop_folder, "--out", "scores.parquet").code == 0
    scores = pq.read_table("scores.parquet")
    assert scores.column_names[3:] == ["churned", "prediction", "probability", "sqlfeat_run_id"]
    assert scores["prediction"].to_pylist() == [each >= 0.5 for each in scores["probability"].to_pylist()]
    test = scores.sort_by([("cutoff", "descending")]).slice(0, result._run.verdict.outcome.rows.test)
    assert auc(Truth.unweighted(test["churned"].to_numpy()), test["probability"].to_numpy()) == pytest.approx(
        result.test
    )


@pytest.mark.parametrize("kind", ["number", "multiclass"])
def test_numbers_and_classes_are_predicted(kind, tmp_path):
    frames = shop.random_tables(300)
    truth = [
        age * 10.5 if kind == "number" else "abc"[age // 30] for age in frames["labels"]["age"].to_pylist()
    ]
    frames["labels"] = frames["labels"].set_column(3, "churned", [truth])
    sqlfeat.search(frames, shop.TASK, strategy="none").save(tmp_path)
    frames["nobody"] = frames["labels"].slice(0, 0)
    predicted = sqlfeat.predict(tmp_path, frames)
    assert predicted["prediction"].to_pylist() == (
        pytest.approx(truth, rel=0.1) if kind == "number" else truth
    )
    assert sqlfeat.predict(tmp_path, frames, "nobody").schema == predicted.schema


def test_an_edited_plan_is_scored_again(saved_run, shop_folder, sqlfeat_cli):
    shutil.copytree(saved_run, "run")
    first, *_ = sqlfeat.Plan.load("run").features
    assert "--out run/edited.json" in sqlfeat_cli("drop", "run", first).err
    mine = "SELECT AVG(amount) FROM orders WHERE customer = label.customer AND placed < label.cutoff"
    for edit in (
        ("keep", "run", first, "--out", "run/edited.json"),
        ("add", "run/edited.json", "mine", mine),
        ("drop", "run/edited.json", first),
        ("rename", "run/edited.json", "mine", "Usual order"),
    ):
        assert sqlfeat_cli(*edit).code == 0
    assert sqlfeat_cli("list", "run/edited.json").out.startswith("Usual order\n")
    assert "sqlfeat score" in sqlfeat_cli("predict", "run/edited.json", shop_folder, "--out", "x.parquet").err

    assert sqlfeat_cli("score", "run/edited.json", shop_folder, "--out", "edited").code == 0
    facts = json.loads(Path("edited/result.json").read_text())
    assert list(facts["importance"]) == ["Usual order"] and facts["test"] > 0.9
    assert sqlfeat_cli("predict", "edited", shop_folder, "--out", "scores.parquet").code == 0

    Path("run/task.toml").write_text(commented := "# mine\n" + Path("run/task.toml").read_text())
    more = ("--task", "run/task.toml", "--start", "edited", "--max-candidates", 20, "--out", "run")
    assert sqlfeat_cli("search", shop_folder, *more).code == 0
    assert "Usual order" in sqlfeat.Plan.load("run").features
    assert Path("run/task.toml").read_text() == commented


def test_a_dry_run_prints_queries_and_writes_nothing(shop_folder, sqlfeat_cli):
    shown = sqlfeat_cli("search", shop_folder, *LABELS, "--dry-run", "--out", "run")
    assert "label.customer = orders.customer" in shown.out and "Estimated source rows" in shown.out
    assert (shown.code, list(Path().iterdir())) == (0, [])


def test_explain_prints_the_value_and_its_rows(duckdb_store, sqlfeat_cli):
    shop.fill(duckdb_store)
    shop.plan().save("plan.json")
    shown = sqlfeat_cli(
        "explain", "plan.json", duckdb_store.source, "spent", "--where", "customer=1", "--limit", 1
    )
    assert shown.out.startswith("spent = 130\n")
    assert "Rows behind it: 3" in shown.out and "2024-02-25" in shown.out and "2024-01-20" not in shown.out


MISTAKES = {
    "search DB --table lables --target churned --out run": "lables",
    "search DB --table labels --target churn --out run": "churn",
    "search DB --table labels --target churned --time when --out run": "when",
    "search DB --table labels --out run": "--target",
    "search DB --table labels --target churned": "--out",
    "search DB --table constant --target churned --out run": "churned",
    "search DB --table empty --target churned --out run": "empty",
    "search DB --task missing.toml --out run": "missing.toml",
    "search DB --table labels --target churned --out plan.json/run": "plan.json/run",
    "search DB --table labels --target churned --out run --strategy best": "best",
    "search DB --table labels --target churned --out run --budget -1": "budget",
    "search DB --table labels --target churned --out run --seed x": "--seed",
    "search DB --table labels --target churned --out run --sed 1": "--sed",
    "search missing.duckdb --table labels --target churned --out run": "missing.duckdb",
    "search plan.json --table labels --target churned --out run": "plan.json",
    "search oracle://me:secret@/shop --table labels --target churned --out run": "postgresql://",
    "search mysql://me:secret@/shop --table labels --target churned --out run": "mysql://",
    "apply missing.json DB --out run/features.parquet": "missing.json",
    "apply postgresql://me:secret@/shop plan.json --out features.parquet": "me:***@",
    "apply plan.json missing.duckdb --into features": "missing.duckdb",
    "apply plan.json DB": "--out",
    "apply plan.json DB --out features.csv": "features.csv",
    "apply plan.json DB --out features.parquet --replace": "--replace",
    "apply plan.json DB --out run/features.parquet --table nobody": "nobody",
    "apply plan.json DB --out features.parquet --as-of 01/02/2024": "01/02/2024",
    "apply plan.json DB --out features.parquet --as-of 0001-01-01T00:00+05:00": "0001-01-01",
    "apply plan.json DB --out features.parquet --schema nowhere": "nowhere",
    "apply plan.json DB --into nowhere.features": "nowhere",
    "sql plan.json --dialect oracle": "oracle",
    "dbt plan.json --dialect duckdb --name orders --out models": "orders",
    "drop plan.json spend": "Did you mean spent",
    "rename plan.json spent cutoff": "cutoff",
    "predict plan.json DB --out scores.parquet": "model.json",
    "score plan.json DB --out run": "--task",
}


def test_a_mistake_gets_one_message_and_creates_nothing(duckdb_store, sqlfeat_cli):
    shop.fill(duckdb_store)
    duckdb_store.sql(
        "CREATE TABLE empty AS FROM labels LIMIT 0; CREATE TABLE constant AS FROM labels, range(50)"
    )
    shop.plan().save("plan.json")
    for command, named in MISTAKES.items():
        failed = sqlfeat_cli(*(duckdb_store.source if word == "DB" else word for word in command.split()))
        assert (failed.code, failed.out, failed.err.count("error: ")) == (2, "", 1), (command, failed)
        assert named in failed.err and "secret" not in failed.err, (command, failed)
        assert list(Path().iterdir()) == [Path("plan.json")], command


def test_a_wrong_postgres_database_is_named_without_its_password(postgres_store, sqlfeat_cli):
    url = postgres_store.url_for("postgres:secret") + "_missing"
    failed = sqlfeat_cli("search", url, *LABELS, "--out", "run")
    assert failed.code == 2 and "_missing" in failed.err and "secret" not in failed.err
    assert not Path("run").exists()


def test_sql_is_printed_as_utf_8_in_any_locale(tmp_path):
    shop.plan().rename("spent", "dépensé").save(tmp_path / "plan.json")
    command = [sys.executable, "-m", "sqlfeat", "sql", tmp_path, "--dialect", "duckdb"]
    assert "dépensé".encode() in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )


def test_whatever_can_tune_a_server_can_keep_to_one_connection():
    for name, command in typer.main.get_group(cli.app).commands.items():
        options = {option for parameter in command.params for option in parameter.opts}
        assert ("--connections" in options) == ("--work-mem" in options), name


def test_help_loads_no_heavy_library():
    script = (
        "import sys, sqlfeat.cli as c; c.run(['search', '-h']); c.run(['--version']); print(*sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "--max-features" in printed and f"sqlfeat {sqlfeat.__version__}" in printed
    assert not {"numpy", "pyarrow", "duckdb", "sqlglot", "psycopg", "rich"} & set(printed.split())
