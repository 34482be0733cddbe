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
        assert_same_rows(found, sqlfeat.predict(saved_run, db, keys_only=True))
    assert "The probability that churned is True." in Path("models/predictions.yml").read_text()


@pytest.mark.thorough
def test_dbt_builds_the_rows_that_apply_gives(dbt, store, sqlfeat_cli):
    shop.fill(store)
    store.sql("""CREATE SCHEMA "Raw"; CREATE TABLE "Raw"."Gift cards" AS SELECT 1 AS customer""")
    odd = f"LENGTH('{JINJA}') + STRPOS('a\r\nb', 'b')"
    cards = f"""SELECT COUNT(*) + {odd} FROM "Raw"."Gift cards" WHERE customer = label.customer"""
    plan = shop.plan().add(JINJA, cards)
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


def test_a_postgres_model_sets_the_planner_for_its_transaction(postgres_store, tmp_path):
    shop.plan().to_dbt(tmp_path, "postgres")
    [model] = yaml.safe_load((tmp_path / "features.yml").read_text())["models"]
    with postgres_store.connection() as connection:
        with connection.transaction():
            for hook in model["config"]["pre_hook"]:
                connection.execute(hook)
            assert connection.execute("SHOW enable_mergejoin").fetchone() == ("off",)
        assert connection.execute("SHOW enable_mergejoin").fetchone() == ("on",)
