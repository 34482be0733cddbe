"""An empty database on each engine.

A run starts its own Postgres server, unless SQLFEAT_TEST_POSTGRES holds a scratch server's superuser URL.
"""

import gc
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from typing import Any

import pytest

from sqlfeat.compiler.dialects import DIALECTS
from sqlfeat.errors import InputError, QueryError, SqlfeatError, TimedOutError
from tests.support import mysql_servers
from tests.support.postgres_server import HOW_TO_INSTALL, find_programs, running_server
from tests.support.stores import MORE_ENGINES, DuckDBStore, PostgresStore, Store, new_postgres_database

SERVER = "SQLFEAT_TEST_POSTGRES"
ON_SPARK = pytest.mark.xdist_group("spark")  # one worker runs them all, so that one JVM starts
ON_SPARK_IN_CI = (
    "test_same_answers.py",
    "test_same_readings.py",
    "test_same_sql.py",
    "test_same_tables.py",
    "test_spark.py",
    "test_model_as_sql.py",
)
PROBLEMS_ON_SPARK_IN_CI = 4
# The conformance suite is every test of `store` or `any_store`. `make test-all` runs it on each engine.
CORE = {
    *("test_same_answers.py", "test_same_readings.py", "test_same_formats.py", "test_same_tables.py"),
    *("test_time.py", "test_keys.py", "test_values.py", "test_engines.py", "test_traps.py"),
    *("test_apply.py", "test_append.py", "test_model_as_sql.py", "test_eligible.py", "test_lives.py"),
}
IN_CI = {
    "mysql": {*CORE, "test_same_kinds.py", "test_same_sql.py"},
    "mariadb": CORE,
    "clickhouse": {*CORE, "test_same_kinds.py"},
}
PROBLEMS_ON_OTHERS_IN_CI = 3
SHAPES_ON_SPARK_IN_CI = {
    "test_each_shape_really_runs_and_equals_the_oracle": (
        "running",
        "blocks on periods",
        "aged",
        "last_rows",
        "pairs",
    ),
    "test_each_shape_takes_categories_in_one_pass": ("latest",),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--seeds",
        type=lambda text: range(*map(int, text.split(":"))),
        default=range(21),
        help="the random problems to try, as START:STOP",
    )
    parser.addoption("--spark-cluster", action="store_true", help="run Spark with two executors")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Spark takes seconds for each statement, so `make test` leaves it out, and CI runs its core."""
    items[:] = filter(_suits_its_engine, items)
    for item in items:
        if (engine := _engine_of(item)) in IN_CI and not _is_core(item, engine):
            item.add_marker(pytest.mark.exhaustive)
        if any(mark.args == ("spark",) for mark in item.iter_markers("xdist_group")):
            item.add_marker(pytest.mark.thorough)
            params = item.callspec.params if hasattr(item, "callspec") else {}
            is_other_shape = item.originalname.startswith("test_each_shape") and (
                params.get("form") not in SHAPES_ON_SPARK_IN_CI.get(item.originalname, ())
            )
            is_other_problem = params.get("seed", params.get("number", 0)) >= PROBLEMS_ON_SPARK_IN_CI
            if item.path.name not in ON_SPARK_IN_CI or is_other_shape or is_other_problem:
                item.add_marker(pytest.mark.exhaustive)


def _is_core(item: pytest.Item, engine: str) -> bool:
    params = item.callspec.params
    number = next((params[name] for name in ("seed", "timed_seed", "number") if name in params), 0)
    is_listed = item.path.name in IN_CI[engine] and not item.name.startswith("test_each_shape_takes")
    return is_listed and number < PROBLEMS_ON_OTHERS_IN_CI


def _suits_its_engine(item: pytest.Item) -> bool:
    engine = _engine_of(item)
    abilities = (name for mark in item.iter_markers("needs") for name in mark.args)
    return all(engine in mark.args for mark in item.iter_markers("only_on")) and all(
        getattr(DIALECTS[engine], name) for name in abilities
    )


def _engine_of(item: pytest.Item) -> str | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    words = (word for value in values if isinstance(value, str) for word in value.split("-"))
    return next((word for word in words if word in DIALECTS), None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "needs(*abilities): left out on a dialect that lacks one of these.")
    config.addinivalue_line(
        "markers", "only_on(*engines): left out on any other, as it is written in their SQL."
    )
    config.addinivalue_line(
        "markers", "failing_sql: the test makes the database refuse a statement on purpose."
    )
    gc.set_threshold(100_000)  # as the command does, since statements are made of many small objects
    # A shell starts background jobs with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def start_postgres(config: pytest.Config) -> None:
    if SERVER not in os.environ and (programs := find_programs()):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[SERVER] = stack.enter_context(running_server(programs))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    """Start the server before the workers, which inherit its URL."""
    start_postgres(config)


@pytest.fixture(scope="session")
def unreported_errors() -> Iterator[list[QueryError]]:
    """The statements that a database refused, less those that a user was told of by an error."""
    found: list[QueryError] = []

    def note(error: SqlfeatError, *arguments: object) -> None:
        Exception.__init__(error, *arguments)
        if isinstance(error, QueryError) and not isinstance(error, TimedOutError):
            found.append(error)
        elif isinstance(error, InputError):
            found.clear()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SqlfeatError, "__init__", note)
        yield found


@pytest.fixture(autouse=True)
def sql_that_fails_is_a_bug(
    request: pytest.FixtureRequest, unreported_errors: list[QueryError]
) -> Iterator[None]:
    """A search goes on when a statement fails, which would hide our own mistakes from the tests."""
    yield
    errors = [error for error in unreported_errors if not error.is_transient]
    unreported_errors.clear()
    if errors and not request.node.get_closest_marker("failing_sql"):
        pytest.fail(f"{errors[0]}\n{errors[0].sql[:5000]}", pytrace=False)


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


@pytest.fixture(scope="session")
def spark(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    if not find_spec("pyspark"):
        unavailable("PySpark is not installed. `make test-all` installs it; it needs Java 17 or later.")
    from tests.support.spark_store import start_spark

    master = "local-cluster[2,1,1024]" if pytestconfig.getoption("spark_cluster") else "local[1]"
    with start_spark(master, tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.fixture
def spark_store(spark: Any) -> Store:
    from tests.support.spark_store import SparkStore

    return SparkStore(spark)


@pytest.fixture(scope="session")
def mysql_server() -> Iterator[Callable[[str], str]]:
    """Gives the URL of a MySQL or a MariaDB server, which starts when it is first needed."""
    with ExitStack() as running:

        @cache
        def url(name: str) -> str:
            if not (find_spec("pymysql") and mysql_servers.PROGRAMS[name].exists()):
                unavailable(f"{name} was not found. {mysql_servers.HOW_TO_INSTALL}")
            return os.environ.get(f"SQLFEAT_TEST_{name.upper()}") or running.enter_context(
                mysql_servers.running_server(name)
            )

        yield url


def _store_on(name: str) -> Any:
    @pytest.fixture(name=f"{name}_store")
    def new_store(mysql_server: Callable[[str], str]) -> Iterator[Store]:
        url = mysql_server(name)
        from tests.support.mysql_store import new_mysql_database

        with new_mysql_database(name, url) as store:
            yield store

    return new_store


mysql_store, mariadb_store = _store_on("mysql"), _store_on("mariadb")


@pytest.fixture
def clickhouse_store() -> Iterator[Store]:
    if not find_spec("chdb"):
        unavailable("chdb is not installed. `make test-all` installs it.")
    from tests.support.clickhouse_store import new_clickhouse_database

    with new_clickhouse_database() as store:
        yield store


@pytest.fixture(params=["duckdb", "postgres", *MORE_ENGINES])
def store(request: pytest.FixtureRequest) -> Store:
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture(params=["duckdb", "postgres", *MORE_ENGINES, pytest.param("spark", marks=ON_SPARK)])
def any_store(request: pytest.FixtureRequest) -> Store:
    return request.getfixturevalue(f"{request.param}_store")
