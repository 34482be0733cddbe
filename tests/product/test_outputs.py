"""A run's files are all of one run, whatever goes wrong while they are written."""

import resource
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sqlfeat import Result, SqlfeatError
from tests.product.clients import assert_same_rows


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(saved_run, tmp_path) -> Path:
    folder = tmp_path / "run"
    folder.mkdir()
    for name in [*contents(saved_run), "notes.txt"]:
        (folder / name).write_text("earlier")
    (folder / "result.json").write_text('{"sqlfeat_version": "0.1.0"}')
    return folder


@contextmanager
def no_room_beyond(size: int):
    """Writes fail part of the way through, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def changed(result: Result, **outcome) -> Result:
    findings = result._run.verdict
    return Result(
        replace(result._run, verdict=replace(findings, outcome=replace(findings.outcome, **outcome)))
    )


def test_a_full_disk_leaves_the_earlier_files(result, saved_run, earlier, shop_folder):
    before = contents(earlier)
    largest = max(map(len, contents(saved_run).values()))
    for folder in (earlier, earlier / "new"):
        with pytest.raises(SqlfeatError, match=r"could not write .*run"), no_room_beyond(largest - 1):
            result.save(folder)
    with pytest.raises(SqlfeatError, match=r"could not write .*features\.parquet"), no_room_beyond(2000):
        result.plan.to_parquet(shop_folder, earlier / "features.parquet")
    assert contents(earlier) == before


def test_ctrl_c_while_writing_leaves_the_earlier_files(result, earlier, monkeypatch):
    before = contents(earlier)
    monkeypatch.setattr(pq, "write_table", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        result.save(earlier)
    assert contents(earlier) == before


def test_ctrl_c_while_files_are_moved_in_waits_for_the_last(result, saved_run, earlier, monkeypatch):
    move = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (move(*paths), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        result.save(earlier)
    assert contents(earlier) == contents(saved_run) | {"notes.txt": b"earlier"}


def test_a_run_that_lost_its_database_keeps_no_earlier_features(result, earlier):
    changed(result, table=None, stopped="connection lost").save(earlier)
    assert not (earlier / "features.parquet").exists()
    assert "connection was lost" in (earlier / "report.html").read_text()


def test_label_rows_that_were_too_many_to_hold_are_streamed(result, tmp_path):
    changed(result, table=None).save(tmp_path)
    assert_same_rows(pq.read_table(tmp_path / "features.parquet"), result.table)


def test_the_plan_outlives_a_failure_to_stream_the_features(result, shop_folder, tmp_path):
    shutil.copytree(shop_folder, tmp_path / "shop", ignore=shutil.ignore_patterns("orders.*"))
    with pytest.raises(SqlfeatError, match=r"features\.parquet.*orders"):
        Result(replace(changed(result, table=None)._run, source=tmp_path / "shop")).save(tmp_path / "run")
    assert {"plan.json", "report.html"} <= contents(tmp_path / "run").keys()
    assert not (tmp_path / "run" / "features.parquet").exists()


def test_the_users_own_files_are_kept_under_another_name(result, tmp_path):
    for name in ("features.sql", "features.sql.bak", "model.json"):
        (tmp_path / name).write_text(f"my {name}")
    with pytest.warns(UserWarning) as caught:
        result.save(tmp_path)
    assert [str(warning.message).split()[-1] for warning in caught] == [
        "features.sql.bak1.",
        "model.json.bak.",
    ]
    assert (tmp_path / "features.sql.bak1").read_text() == "my features.sql"

    (tmp_path / "task.toml").write_text("edited")
    with pytest.warns(UserWarning, match=r"task\.toml\.bak") as caught:
        result.save(tmp_path)
    assert (len(caught), (tmp_path / "task.toml.bak").read_text()) == (1, "edited")


def test_inspect_and_dbt_keep_the_users_files(sqlfeat_cli, shop_folder, saved_run):
    for name in ("task.toml", "features.sql"):
        Path(name).write_text("mine")
    for _ in range(2):
        sqlfeat_cli("inspect", shop_folder, "--out", "task.toml")
        sqlfeat_cli("dbt", saved_run, "--dialect", "duckdb", "--out", ".")
    assert {path.name: path.read_text() for path in Path().glob("*.bak*")} == dict.fromkeys(
        ["task.toml.bak", "features.sql.bak"], "mine"
    )
    Path("features.yml").write_text(edited := Path("features.yml").read_text() + "    tests: []\n")
    sqlfeat_cli("dbt", saved_run, "--dialect", "postgres", "--out", ".")
    assert Path("features.yml.bak").read_text() == edited
    assert not Path("features.sql.bak1").exists()
