"""What is particular to Spark. The cases and the oracle test run on it too."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

import sqlfeat
from sqlfeat import cli
from sqlfeat.compiler import sql
from sqlfeat.errors import QueryError
from sqlfeat.schema.model import Type
from tests.cases.harness import OWN_EVENTS, Case, day, over
from tests.cases.test_searches import shop
from tests.conftest import unavailable
from tests.product.handmade import save_echo
from tests.product.shop import by_row, fill
from tests.product.shop import plan as shop_plan
from tests.product.test_serving import EACH_ITS_OWN, answers_from_threads, predicted
from tests.support.oracle import close_to
from tests.support.postgres_server import free_port
from tests.support.stores import rows_of

pytestmark = pytest.mark.xdist_group("spark")
PLAN = shop_plan()


@pytest.fixture
def namespace(spark_store):
    name = f"test_{uuid4().hex}"
    spark_store.sql(f"CREATE SCHEMA {name}")
    spark_store.sql(f"USE {name}")
    yield name
    spark_store.sql(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def case(spark_store):
    case = Case(spark_store)
    case.users([(1, "2023-01-05 00:00:00+00:00"), (2, "2023-01-05 00:00:00+00:00")], "TIMESTAMPTZ")
    case.events([(1, day("Jan 4"), 10), (1, day("Jan 5"), 100)])
    return case


def features_of(table, plan):
    return table.sort_by("n").select(list(plan.features)).to_pydict()


def search_and_compare(spark_store, duckdb_store):
    """Search catalog tables and a view, and check the plan's values on another engine."""
    case = Case(spark_store)
    for each in (case, Case(duckdb_store)):
        shop(each, ignore="users.gender")
    for table, stored in (("labels", "labels"), ("users", "users"), ("events", "log")):
        spark_store.source.table(table).write.saveAsTable(stored)
        spark_store.drop(table)
    spark_store.sql("CREATE VIEW events AS SELECT * FROM log")
    before = spark_store.sql("SHOW TABLES")

    result = case.search(max_candidates=40)
    assert result.valid > 0.8
    expected = features_of(result.plan.transform(duckdb_store.source), result.plan)
    assert features_of(result.table, result.plan) == {name: close_to(v) for name, v in expected.items()}
    assert spark_store.sql("SHOW TABLES") == before


def test_a_search(spark_store, duckdb_store, namespace):
    search_and_compare(spark_store, duckdb_store)


@pytest.mark.skipif("not config.getoption('spark_cluster')", reason="slow, so it needs --spark-cluster")
def test_a_search_on_two_executors(spark_store, duckdb_store, namespace):
    search_and_compare(spark_store, duckdb_store)
    driver_and_executors = spark_store.source.sparkContext._jsc.statusTracker().getExecutorInfos()
    assert len(driver_and_executors) == 3


def test_every_way_to_apply_a_plan_gives_the_same_rows(case, namespace, tmp_path, capsys):
    spark, plan = case.store.source, case.plan(over(OWN_EVENTS, "sum", "events.amount", days=7))
    cutoff = datetime(2023, 1, 5, tzinfo=UTC)
    expected = [(0, 0, 1, cutoff, 10), (1, 1, 2, cutoff, 0)]

    assert plan.to_parquet(spark, tmp_path / "features.parquet") == 2
    assert sorted(rows_of(pq.read_table(tmp_path / "features.parquet"))) == expected
    plan.save(tmp_path / "plan.json")
    assert cli.run(["sql", str(tmp_path / "plan.json"), "--dialect", "spark"]) == 0
    assert sorted(case.store.sql(capsys.readouterr().out)) == expected
    assert plan.to_table(spark, "features") == 2
    assert plan.to_table(spark, "features", if_exists="replace") == 2
    assert sorted(case.store.sql("SELECT * FROM features")) == expected
    assert plan.to_table(spark, "features", if_exists="append", as_of="2023-01-06") == 2
    assert case.store.sql("SELECT f0 FROM features WHERE n = 0 ORDER BY cutoff") == [(10,), (110,)]


@pytest.mark.failing_sql
def test_appends_at_once_add_each_row_once(spark_store, namespace, monkeypatch):
    """From two sessions. Without the lock that threads share, they meet as two processes would."""
    fill_tables(spark_store)
    sessions = [spark_store.source.newSession() for _ in range(2)]

    def append(session, **options):
        try:
            return PLAN.to_table(
                session, f"{namespace}.history", if_exists="append", schema=namespace, **options
            )
        except sqlfeat.SqlfeatError as error:
            assert "another run is appending" in str(error)
            return 0

    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(partial(append, where={"customer": 1}), sessions)) == [0, 2]
        monkeypatch.setattr("sqlfeat.engines.markers._APPENDING", nullcontext())
        assert sorted(threads.map(append, sessions)) == [0, 1]
    assert by_row(spark_store.sql("SELECT * FROM history")) == by_row(PLAN.transform(spark_store.source))
    assert not [name for _, name, _ in spark_store.sql("SHOW TABLES") if name.startswith("sqlfeat")]


def fill_tables(spark_store):
    """The small shop, in the catalog."""
    fill(spark_store)
    for table in ("labels", "orders"):
        spark_store.source.table(table).write.saveAsTable(table)
        spark_store.drop(table)


def test_two_scorers_on_one_session_see_what_another_writes(spark_store, namespace, tmp_path):
    fill_tables(spark_store)
    spark = spark_store.source
    runs = [save_echo(PLAN.keep(name), name, tmp_path / name) for name in ("spent", "recent")]
    spent, recent = (sqlfeat.Scorer(run, spark) for run in runs)
    assert answers_from_threads(spent, recent, calls=4) == EACH_ITS_OWN
    assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    spark.newSession().sql(f"INSERT INTO {namespace}.orders VALUES (1, TIMESTAMP_NTZ '2024-01-21 00:00', 5)")
    assert predicted(spent) == 35


@pytest.mark.failing_sql
def test_a_platform_that_hides_most_settings(spark_store, monkeypatch):
    """Databricks serverless answers so for all but a few."""
    from pyspark.errors import AnalysisException

    def get(conf, name):
        asked.append(name)
        if name != "spark.sql.session.timeZone":
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {name} is not available.")
        return usual(conf, name)

    kind, asked = type(spark_store.source.conf), []
    usual = kind.get
    monkeypatch.setattr(kind, "get", get)
    with sqlfeat.connect(spark_store.source) as db:
        assert rows_of(db.fetch(sql.select([sql.text("${x}")]))) == [("${x}",)]
        assert set(asked) == {"spark.sql.session.timeZone"}
        assert [rows_of(db.fetch(sql.select([sql.text("a\\b")]))) for _ in range(2)] == [[("a\\b",)]] * 2
        assert asked.count("spark.sql.parser.escapedStringLiterals") == 1
        with pytest.raises(QueryError, match="Spark would replace"):
            db.fetch(sql.select([sql.literal("${x}")]))


def test_the_catalog(spark_store, namespace):
    columns = {
        "TINYINT": Type.INTEGER,
        "FLOAT": Type.FLOAT,
        "VARCHAR(3)": Type.TEXT,
        "MAP<INT, INT>": Type.OTHER,
    }
    spark_store.sql(f"CREATE TABLE kinds ({', '.join(f'c{n} {kind}' for n, kind in enumerate(columns))})")
    spark_store.sql("CREATE TABLE hidden (stored INT)")
    spark_store.sql("CREATE TABLE gone (x INT)")
    spark_store.sql("CREATE VIEW broken AS SELECT x FROM gone")
    spark_store.sql("DROP TABLE gone")
    spark_store.create("hidden", "temporary INTEGER")
    with sqlfeat.connect(spark_store.source) as db:
        catalog = db.catalog()
    assert [column.type for column in catalog.table("kinds").columns] == list(columns.values())
    assert list(catalog.table("hidden").by_name) == ["temporary"]
    assert list(catalog.table(f"{namespace}.hidden").by_name) == ["stored"]
    in_capitals = catalog.table(f"{namespace.upper()}.KINDS")
    assert (in_capitals.namespace, in_capitals.relation) == (namespace.upper(), "KINDS")
    with pytest.raises(sqlfeat.InputError, match="Spark cannot read it"):
        catalog.table(f"{namespace}.broken")


@pytest.mark.failing_sql
def test_a_failure_or_a_timeout_leaves_the_session_as_it_was(spark_store):
    spark, rows = spark_store.source, pa.table({"x": [1]})
    endless = sqlglot.parse_one("SELECT MAX(HASH(id)) FROM RANGE(10000000000)", "spark")
    with sqlfeat.connect(spark) as db:
        with pytest.raises(QueryError, match="stopped after"):
            db.fetch(endless, rows, timeout=1)
        with pytest.raises(QueryError, match="missing"):
            db.fetch(sqlglot.parse_one("SELECT missing"), rows)
        assert rows_of(db.fetch(sqlglot.parse_one("SELECT x FROM sqlfeat_rows"), rows)) == [(1,)]
    assert spark.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    assert spark_store.sql("SHOW TABLES") == []


def test_a_data_frame_is_not_a_database(spark):
    with pytest.raises(sqlfeat.InputError, match=r"DataFrame\. Give a SparkSession"):
        sqlfeat.connect(spark.range(1))


@pytest.mark.failing_sql
def test_a_failed_replacement_leaves_the_old_table(case, namespace):
    spark, plan = case.store.source, case.plan(over(OWN_EVENTS, "count"))
    plan.to_table(spark, "features")
    failing = plan.add("fails", "SELECT MAX(1 / (f0 - 1)) FROM copied", "spark", fixed="copied")
    case.store.sql("CREATE TABLE copied AS SELECT * FROM features")
    before = case.store.sql("SHOW TABLES")
    with pytest.raises(sqlfeat.SqlfeatError, match="nothing was written"):
        failing.to_table(spark, "features", if_exists="replace")
    assert case.store.sql("SELECT f0 FROM features ORDER BY n") == [(1,), (0,)]
    assert case.store.sql("SHOW TABLES") == before


@pytest.fixture
def connect_url(spark):
    return f"sc://127.0.0.1:{spark.sparkContext.getConf().get('spark.connect.grpc.binding.port')}"


def test_spark_connect_from_python_and_from_the_command_line(
    spark_store, duckdb_store, namespace, connect_url, tmp_path
):
    from pyspark.sql.connect.session import SparkSession

    case = Case(spark_store)
    for filled in (case, Case(duckdb_store)):
        shop(filled, ignore="users.gender")
    for table in ("labels", "users", "events"):
        spark_store.source.table(table).write.saveAsTable(table)
    remote = SparkSession(connect_url)
    remote.sql(f"USE {namespace}")
    result = sqlfeat.search(remote, case.task, max_candidates=20)
    result.save(tmp_path)
    expected = features_of(result.plan.transform(duckdb_store.source), result.plan)
    assert result.valid > 0.8
    with sqlfeat.connect(remote) as db, pytest.raises(QueryError, match="stopped after"):
        db.fetch(sqlglot.parse_one("SELECT MAX(HASH(id)) FROM RANGE(10000000000)", "spark"), timeout=1)
    assert result.plan.to_table(remote, "features") == len(result.table)
    remote.stop()

    applied = tmp_path / "applied.parquet"
    assert cli.run(["apply", str(tmp_path), connect_url, "--schema", namespace, "--out", str(applied)]) == 0
    for table in (result.table, pq.read_table(applied)):
        assert features_of(table, result.plan) == {name: close_to(v) for name, v in expected.items()}


@pytest.mark.parametrize("is_remote", [False, True], ids=["classic", "connect"])
def test_the_hour_that_the_clocks_repeat(spark, connect_url, monkeypatch, request, is_remote):
    request.addfinalizer(time.tzset)
    times = [datetime(2023, 11, 5, hour, 30, tzinfo=UTC) for hour in (5, 6)]
    given = ", ".join(f"(TIMESTAMP '{each}')" for each in times)
    query = sqlglot.parse_one(f"SELECT t, ARRAY(STRUCT(t)) AS `a.b` FROM VALUES {given} AS given(t)", "spark")
    with monkeypatch.context() as patch, sqlfeat.connect(connect_url if is_remote else spark) as db:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        with db.stream(query) as batches:
            assert rows_of(batches.read_all()) == [(each, [{"t": each}]) for each in times]


def test_the_connect_client_alone_and_a_database_that_is_left_open(
    spark_store, namespace, connect_url, tmp_path
):
    if not (client := Path(sys.prefix, "client")).exists():
        unavailable("pyspark-client is not installed. `make test-all` installs it.")
    fill_tables(spark_store)
    script = f"""
import sys
sys.modules["py4j"] = None
import sqlfeat
from tests.product import shop
db = sqlfeat.connect("{connect_url}")
assert shop.by_row(shop.plan().transform(db, schema="{namespace}")) == shop.EXPECTED
"""
    root = Path(__file__).parents[1]
    path = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [client, root]))}
    (file := tmp_path / "job.py").write_text(script)
    subprocess.run([sys.executable, file], env=path, check=True, timeout=300)


def test_a_connect_server_that_is_not_there(spark, monkeypatch, capsys):
    monkeypatch.setattr("sqlfeat.engines.spark.session._SECONDS_TO_CONNECT", 0.5)
    for url, cause in (
        (f"sc://127.0.0.1:{free_port()}/;token=hunter2", "no server"),
        ("sc://127.0.0.1/x;token=hunter2", "not valid"),
    ):
        assert cli.run(["inspect", url]) == 2
        error = capsys.readouterr().err
        assert cause in error and "hunter2" not in error
