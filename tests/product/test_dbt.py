"""The exported dbt model, built by dbt itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlglot
import yaml

import sqlfeat
from tests.conftest import unavailable
from tests.product import shop
from tests.product.clients import assert_same_rows

JINJA = "{{ 1 }} {% if %} {# #}"


@pytest.fixture
def dbt():
    if not (program := shutil.which("dbt", path=f"{sys.prefix}/dbt/bin{os.pathsep}{os.environ['PATH']}")):
        unavailable("dbt is not installed. `make test-all` installs it.")
    return program


def write_project(store) -> None:
    Path("dbt_project.yml").write_text(
        "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}"
    )
    output = {"type": "duckdb", "path": store.source}
    if store.dialect == "postgres":
        url = urlsplit(store.source)
        output = {"type": "postgres", "host": url.hostname, "port": url.port, "dbname": url.path[1:]}
        output |= {"user": url.username, "password": url.password, "schema": "public"}
    Path("profiles.yml").write_text(yaml.safe_dump({"shop": {"target": "dev", "outputs": {"dev": output}}}))


@pytest.mark.thorough
@pytest.mark.only_on("duckdb", "postgres")
def test_dbt_builds_the_predictions(dbt, store, saved_run, sqlfeat_cli):
    for name, table in shop.random_tables().items():
        store.load(name, table)
    options = ("--dialect", store.dialect, "--out", "models", "--predict", "--keys-only")
    assert "--select predictions" in sqlfeat_cli("dbt", saved_run, *options).out
    write_project(store)
    built = subprocess.run([dbt, "run"], capture_output=True, text=True)
    assert built.returncode == 0, built.stdout
    with sqlfeat.connect(store.source) as db:
        found = db.fetch(sqlglot.parse_one("SELECT * FROM predictions"))
        assert_same_rows(found.drop_columns("sqlfeat_run_id"), sqlfeat.predict(saved_run, db, keys_only=True))
    assert set(found["sqlfeat_run_id"].to_pylist()) == {sqlfeat.Predictor.load(saved_run).run_id}
    assert "The probability that churned is True." in Path("models/predictions.yml").read_text()


@pytest.mark.thorough
@pytest.mark.only_on("duckdb", "postgres")
def test_dbt_builds_the_rows_that_apply_gives(dbt, store, sqlfeat_cli):
    shop.fill(store)
    store.sql("""CREATE SCHEMA "Raw"; CREATE TABLE "Raw"."Gift cards" AS SELECT 1 AS customer""")
    odd = f"LENGTH('{JINJA}') + STRPOS('a\r\nb', 'b')"
    cards = f"""SELECT COUNT(*) + {odd} FROM "Raw"."Gift cards" WHERE customer = label.customer"""
    plan = shop.plan().add(JINJA, cards, fixed="Raw.Gift cards")
    plan.save("plan.json")
    assert not sqlfeat_cli(
        "dbt", "plan.json", "--dialect", store.dialect, "--out", "models", "--name", "churn"
    ).code
    write_project(store)

    for options in (["--empty"], []):
        built = subprocess.run([dbt, "run", "--select", "churn", *options], capture_output=True, text=True)
        assert built.returncode == 0, built.stdout
    with sqlfeat.connect(store.source) as db:
        assert_same_rows(db.fetch(sqlglot.parse_one("SELECT * FROM churn")), plan.transform(db))

    model = json.loads(Path("target/manifest.json").read_text())["nodes"]["model.shop.churn"]
    assert len(model["depends_on"]["nodes"]) == 3
    described = {name: column["description"] for name, column in model["columns"].items()}
    assert described == {name: plan.describe(name) for name in plan.features}


@pytest.mark.thorough
@pytest.mark.only_on("duckdb", "postgres")
def test_one_dbt_run_builds_the_label_table_and_then_its_features(dbt, store, sqlfeat_cli):
    shop.fill(store)
    store.sql("ALTER TABLE labels RENAME TO raw_labels; CREATE TABLE labels AS SELECT * FROM raw_labels")
    store.sql("INSERT INTO raw_labels SELECT * FROM raw_labels LIMIT 1")
    shop.plan().save("plan.json")
    options = ("--dialect", store.dialect, "--out", "models", "--ref", "labels=the_labels")
    assert not sqlfeat_cli("dbt", "plan.json", *options).code
    # Its name comes after that of the features, so only ref() has dbt build it first.
    Path("models/the_labels.sql").write_text(
        "{{ config(materialized='table', alias='labels') }} SELECT * FROM raw_labels"
    )
    write_project(store)
    built = subprocess.run([dbt, "run"], capture_output=True, text=True)
    assert built.returncode == 0, built.stdout
    assert store.sql("SELECT COUNT(*) FROM features") == [(4,)]


def test_a_table_that_is_read_through_ref_is_no_source(tmp_path):
    plan = shop.plan()
    plan.to_dbt(tmp_path, "duckdb", ref="main.Labels")
    assert "{{ ref('labels') }}" in (tmp_path / "features.sql").read_text()
    [source] = yaml.safe_load((tmp_path / "features.yml").read_text())["sources"]
    assert [table["name"] for table in source["tables"]] == ["orders"]
    for refs, message in {
        ("lables",): "Did you mean labels",
        ("labels=a'b",): "no dbt model can have that name",
        ("orders", "labels=features"): "would read itself",
    }.items():
        with pytest.raises(sqlfeat.InputError, match=message):
            plan.to_dbt(tmp_path, "duckdb", ref=refs)


def test_a_postgres_model_sets_the_planner_for_its_transaction(postgres_store, tmp_path):
    shop.plan().to_dbt(tmp_path, "postgres")
    [model] = yaml.safe_load((tmp_path / "features.yml").read_text())["models"]
    with postgres_store.connection() as connection:
        with connection.transaction():
            for hook in model["config"]["pre_hook"]:
                connection.execute(hook)
            assert connection.execute("SHOW enable_mergejoin").fetchone() == ("off",)
        assert connection.execute("SHOW enable_mergejoin").fetchone() == ("on",)
