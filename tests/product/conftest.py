from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import cli
from tests.product import shop
from tests.support.stores import Store


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def sqlfeat_cli(capsys: pytest.CaptureFixture, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable:
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments: object) -> Finished:
        return Finished(cli.run(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def shop_store(store: Store) -> Store:
    shop.fill(store)
    return store


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("shop")
    for name, table in shop.random_tables().items():
        pq.write_table(table, folder / f"{name}.parquet")
    return folder


@pytest.fixture(scope="session")
def result(shop_folder: Path) -> "sqlfeat.Result":
    return sqlfeat.search(shop_folder, shop.TASK, max_candidates=60)


@pytest.fixture(scope="session")
def saved_run(result: sqlfeat.Result, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("run")
    result.save(folder)
    return folder
