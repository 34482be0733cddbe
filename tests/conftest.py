"""An empty database on each engine.

A run starts its own Postgres server, unless SQLFEAT_TEST_POSTGRES holds a scratch server's superuser URL.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from tests.support.postgres_server import HOW_TO_INSTALL, find_programs, running_server
from tests.support.stores import DuckDBStore, PostgresStore, Store, new_postgres_database

SERVER = "SQLFEAT_TEST_POSTGRES"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--seeds",
        type=lambda text: range(*map(int, text.split(":"))),
        default=range(14),
        help="the random problems to try, as START:STOP",
    )
    parser.addoption("--spark-cluster", action="store_true", help="also test on two Spark executors")


def start_postgres(config: pytest.Config) -> None:
    if SERVER not in os.environ and (programs := find_programs()):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[SERVER] = stack.enter_context(running_server(programs))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    """Start the server before the workers, which inherit its URL."""
    start_postgres(config)


def unavailable(reason: str) -> None:
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgres_server(pytestconfig: pytest.Config) -> str:
    start_postgres(pytestconfig)
    if SERVER not in os.environ:
        unavailable(HOW_TO_INSTALL)
    return os.environ[SERVER]


@pytest.fixture
def postgres_store(postgres_server: str) -> Iterator[PostgresStore]:
    with new_postgres_database(postgres_server) as store:
        yield store


@pytest.fixture
def duckdb_store(tmp_path_factory: pytest.TempPathFactory) -> DuckDBStore:
    return DuckDBStore(tmp_path_factory.mktemp("duckdb") / "test.duckdb")


@pytest.fixture(params=["duckdb", "postgres"])
def store(request: pytest.FixtureRequest) -> Store:
    return request.getfixturevalue(f"{request.param}_store")
