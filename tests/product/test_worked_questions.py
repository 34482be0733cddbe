"""Each question of docs/questions.md is read back as the page says, and can be searched and scored."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import rentals
from tests.support.stores import DuckDBStore

SECTIONS = (Path(__file__).parents[2] / "docs" / "questions.md").read_text().split("\n## ")[1:]


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    store = DuckDBStore(tmp_path_factory.mktemp("questions") / "chain.duckdb")
    rentals.fill(store, count=900, customers=120, films=20, skew=3)
    return store.source


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_a_worked_question(section, chain, sqlfeat_cli):
    shutil.copy(chain, "chain.duckdb")
    Path("task.toml").write_text(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    assert (
        re.search("^> (.*)", section, re.MULTILINE)[1]
        in sqlfeat_cli("inspect", "chain.duckdb", "--task", "task.toml").out
    )
    scored = "--eligible --as-of 2024-05-01" if "every" in section else "--table rentals"
    assert sqlfeat_cli("search", "chain.duckdb", "--task", "task.toml", "--out", "run").code == 0
    assert "Wrote" in sqlfeat_cli("predict", "run", "chain.duckdb", *scored.split(), "--out", "s.parquet").out


def test_a_run_that_found_nothing_says_why_it_cannot_predict(duckdb_store, sqlfeat_cli):
    rentals.fill(duckdb_store, count=900, customers=120)
    rentals.task(entity="customers", every="1 month", horizon="1 month", aggregate="none").save("task.toml")
    sqlfeat_cli("search", duckdb_store.source, "--task", "task.toml", "--strategy", "none", "--out", "run")
    refused = sqlfeat_cli("predict", "run", duckdb_store.source, "--out", "scores.parquet")
    assert refused.code == 2 and "its search found no feature" in refused.err
