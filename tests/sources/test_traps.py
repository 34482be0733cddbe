"""Where MySQL, MariaDB or ClickHouse would give a wrong answer with no error, and how a guest behaves."""

import os
import signal
import time
from dataclasses import replace
from datetime import UTC, date, datetime
from threading import Timer

import pyarrow as pa
import pytest
from sqlglot import parse_one

import sqlfeat
from sqlfeat import InputError
from sqlfeat.errors import QueryError, SqlfeatError, TimedOutError
from sqlfeat.features.feature import Condition, Ref
from sqlfeat.features.templates import load_templates
from tests.cases.harness import OWN_EVENTS, Case, day, over
from tests.product import shop

pytestmark = pytest.mark.thorough
on_mysql = pytest.mark.only_on("mysql", "mariadb")
on_clickhouse = pytest.mark.only_on("clickhouse")
COUNT, SUM = over(OWN_EVENTS, "count"), over(OWN_EVENTS, "sum", "events.amount")
ENDLESS = "SELECT COUNT(*) FROM many a, many b, many c, many d WHERE a.n + b.n + c.n <> d.n"


@pytest.fixture
def case(store):
    return Case(store)


def of(function, value="events.amount", **options):
    return over(OWN_EVENTS, function, value, **options)


def with_events(case, definition, values, **options):
    """The table of events, in the engine's own SQL."""
    case.store.sql(f"CREATE TABLE events {definition}; INSERT INTO events VALUES {values}")
    case.include("events", "events.user_id -> users.id", time="happened", **options)


def query(db, text):
    return parse_one(text, dialect=db.dialect.name)


def test_means_of_whole_numbers_and_deviations_of_large_ones_keep_their_digits(case):
    case.users([(1, day("Jan 9")), (2, day("Jan 9"))])
    rows = [(1, day(f"Jan {1 + n % 5}"), 1.7e9 + n % 9, int(n == 0)) for n in range(900)]
    case.events(rows, more="units INTEGER", roles={"units": "number"})
    deviation = (60 / 9 * 900 / 899) ** 0.5
    answers = {of("mean", "events.units"): 1 / 900, of("std"): deviation, of("std", days=30): deviation}
    case.check({feature: [value, None] for feature, value in answers.items()} | {COUNT: [900, 0]})


def test_a_median_of_many_rows_is_exact(case):
    case.users([(1, day("Jan 9"))])
    amounts = [float(n * n % 20_011) for n in range(20_000)]
    case.store.load(
        "events", pa.table({"user_id": [1] * 20_000, "happened": [day("Jan 1")] * 20_000, "amount": amounts})
    )
    case.include("events", "events.user_id -> users.id", time="happened")
    assert case.transformed(case.plan(of("median"))) == {"f0": [sum(sorted(amounts)[9_999:10_001]) / 2]}


def test_times_before_1970_and_their_microseconds(case):
    case.users([(1, "1950-01-02 00:00:00.000001")])
    case.events([(1, "1950-01-02", 1), (1, "1950-01-02 00:00:00.000001", 10), (1, "1949-01-01", 100)])
    case.check({SUM: [101], of("sum", days=1): [1]})


def test_a_day_has_24_hours_when_the_clocks_change(case):
    """New York's went back at 06:00 UTC, so that the first two events have one local time."""
    case.users([(1, "2023-11-05 06:00:00+00"), (1, "2023-11-06 06:00:00+00")], "TIMESTAMPTZ")
    case.events([(1, "2023-11-05 05:30:00+00", 1), (1, "2023-11-05 06:30:00+00", 10)], "TIMESTAMPTZ")
    case.check({SUM: [1, 11], of("sum", days=1): [1, 10]})


@on_mysql
@pytest.mark.parametrize("kind", ["DATE", "DATETIME", "TIMESTAMP NULL"])
def test_a_zero_date_is_no_time(case, kind):
    case.users([(1, day("Jan 9"))])
    case.store.sql(
        f"SET sql_mode = ''; CREATE TABLE events (user_id INT, happened {kind}, amount DOUBLE, ended {kind});"
        "INSERT INTO events VALUES (1, '2023-01-05', 1, 0), (1, 0, 10, 0), "
        "(1, '2023-01-01', 100, '2023-01-03')"
    )
    case.include("events", "events.user_id -> users.id", time="happened", valid_until="ended")
    plan = case.check({SUM: [1], of("max"): [1]})
    assert plan.to_table(case.store.source, "features") == 1
    with sqlfeat.connect(case.store.source) as db:
        assert db.fetch(query(db, "SELECT happened FROM events"))[0].null_count == 1


@on_mysql
@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "latin1_swedish_ci"])
def test_keys_follow_their_collation_and_categories_their_bytes(case, collation):
    text = f"VARCHAR(9) COLLATE {collation}"
    case.store.sql(f"""
        CREATE TABLE users (id {text} PRIMARY KEY); INSERT INTO users VALUES ('a'), ('b');
        CREATE TABLE labels (n INT, y INT, user_id {text}, cutoff DATETIME);
        INSERT INTO labels VALUES (0, 0, 'a', '2023-01-09'), (1, 1, 'A ', '2023-01-09'),
            (2, 0, 'b', '2023-01-09')""")
    case.options["time"] = "cutoff"
    case.include("users", "labels.user_id -> users.id", key="id")
    rows = "('a', '2023-01-01', 1, 'x'), ('A', '2023-01-02', 10, 'X'), ('á', '2023-01-03', 100, 'x ')"
    with_events(case, f"(user_id {text}, happened DATETIME, amount DOUBLE, kind {text})", rows)
    answers = {
        SUM: [111, 111, 0],
        of("count_distinct", "events.kind"): [3, 3, 0],
        of("sum", where=[Condition(Ref(0, "kind"), "=", "x")]): [1, 1, 0],
    }
    plan = case.check(answers)
    frame = pa.table({"n": [0, 1], "user_id": ["Á", "c"], "cutoff": [day("Jan 9")] * 2})
    assert case.transformed(plan, table=frame)["f0"] == [111, 0]
    assert case.evaluated([SUM])[0][SUM].tolist() == [111, 111, 0]


@pytest.mark.only_on("mysql", "mariadb", "clickhouse")
def test_unsigned_times_and_keys(case):
    case.users([(1, 2)], "INTEGER")
    definition = "(user_id BIGINT UNSIGNED, happened INT UNSIGNED, amount DOUBLE)"
    with_events(
        case, definition + " ENGINE = Memory" * (case.store.dialect == "clickhouse"), "(1, 1, 5), (1, 2, 7)"
    )
    case.check({SUM: [5], of("last"): [5], of("since_last", "events.happened"): [1]})


@on_mysql
def test_a_plan_with_more_steps_than_one_select_may_join(case):
    case.users([(1, day("Mar 30")), (None, day("Mar 30"))])
    case.events([(1, day("Mar 30", -n), n) for n in range(1, 80)])
    plan = case.plan(*(of("median", days=n) for n in range(1, 71)))
    assert "bundle" in plan.sql(case.store.dialect)
    assert list(case.transformed(plan).values()) == [[(1 + n) / 2, None] for n in range(1, 71)]


@on_mysql
def test_a_user_with_select_alone_sees_the_declared_keys_and_only_its_own_tables(store):
    store.sql("""
        CREATE TABLE shops (a INT, b INT, code VARCHAR(9) UNIQUE, PRIMARY KEY (a, b));
        CREATE TABLE sales (x INT, y INT, FOREIGN KEY (x, y) REFERENCES shops (a, b))""")
    shop.fill(store)
    reader = f"r{store.name}"
    store.server.sql(
        f"CREATE USER {reader} IDENTIFIED BY 'p@ss/word'; GRANT SELECT ON {store.name}.* TO {reader}"
    )
    url = store.source.replace(f"//{store.name}", f"//{reader}:p%40ss%2Fword")
    with sqlfeat.connect(url) as db:
        catalog = db.catalog()
        assert (
            shop.by_row(shop.plan().transform(db, db.fetch(query(db, "SELECT * FROM labels"))))
            == shop.EXPECTED
        )
    assert {table.namespace for table in catalog.tables} == {store.name}
    assert (catalog.table("shops").key, catalog.unique[f"{store.name}.shops"]) == (("a", "b"), (("code",),))
    assert list(map(str, catalog.links_among(["sales", "shops"]))) == ["sales.(x, y) -> shops.(a, b)"]
    for wrong, cause in (
        (url.replace("p%40ss", "guess"), "Access denied"),
        (url.replace("%2F", "/"), "not valid"),
    ):
        with pytest.raises(InputError, match=cause) as refusal:
            sqlfeat.connect(wrong)
        assert not any(secret in str(refusal.value) for secret in ("guess", "ss/", "p%40ss"))


@on_mysql
@pytest.mark.failing_sql
def test_a_timeout_and_ctrl_c_end_the_statement_on_the_server(store):
    store.load("many", pa.table({"n": range(1_000)}))
    with sqlfeat.connect(store.source, connections=2) as db:
        texts = ["SELECT 1", "SELECT nope", ENDLESS]
        one, failed, slow = db.fetch_many((query(db, text) for text in texts), timeout=0.3)
        assert (len(one), type(failed), type(slow)) == (1, QueryError, TimedOutError)
        with pytest.raises(KeyboardInterrupt):
            Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            list(db.fetch_many([query(db, ENDLESS)] * 9))
        assert not [row for row in store.sql("SHOW PROCESSLIST") if "many" in str(row[7])]
        assert len(db.fetch(query(db, "SELECT 1"))) == 1


@pytest.mark.only_on("mysql", "mariadb", "clickhouse")
def test_rows_go_there_and_come_back_unchanged(store):
    rows = pa.table(
        {
            "whole": [2**62, None, -1],
            "real": [0.1 + 0.2, None, 5e-324],
            "a`b": ["a\"b\\c{,}é😀 50%'", None, "x" * 70_000],
            "day": [date(1899, 12, 31), None, date(2024, 2, 29)],
            "naive": [datetime(1969, 1, 1, 0, 0, 0, 1), None, datetime(2024, 1, 1)],
        }
    )
    with sqlfeat.connect(store.source) as db:
        for some in (rows, rows[:0]):
            assert db.fetch(query(db, "SELECT * FROM sqlfeat_rows"), some).to_pydict() == some.to_pydict()


@on_mysql
def test_a_plan_in_pieces_gives_what_one_statement_does(store, monkeypatch):
    shop.fill(store)
    monkeypatch.setattr("sqlfeat.execution.pieces._FEWEST_VALUES", 1)
    with (
        sqlfeat.connect(store.source, connections=2) as several,
        sqlfeat.connect(store.source, connections=1) as one,
    ):
        assert several.shares_out(3) and not one.shares_out(3)
        for as_of in (None, "2024-02-01"):
            assert (
                shop.plan().transform(several, as_of=as_of).to_pylist()
                == shop.plan().transform(one, as_of=as_of).to_pylist()
            )


@on_mysql
def test_a_scorer_outlives_its_connection(store):
    with sqlfeat.connect(store.source) as db:
        run = db.prepare(query(db, "SELECT n + 1 FROM sqlfeat_rows"), (rows := pa.table({"n": [1]})).schema)
        [(number,)] = (row[:1] for row in store.sql("SHOW PROCESSLIST") if row[4] == "Sleep")
        store.sql(f"KILL {number}")
        time.sleep(0.1)
        assert run(rows) == [(2,)]


@on_clickhouse
def test_a_replacing_merge_tree_is_read_without_its_duplicates(case):
    case.users([(1, day("Jan 9"))])
    columns = "(user_id UInt32, happened DateTime('Asia/Tokyo'), amount Float32, kind Enum('a''b' = 1))"
    with_events(case, f"{columns} ENGINE = ReplacingMergeTree ORDER BY happened", "(1, 1672531200, 5, 1)")
    case.store.sql("SYSTEM STOP MERGES events; INSERT INTO events VALUES (1, 1672531200, 7, 1)")
    assert case.store.sql("SELECT COUNT(*) FROM events") == [(2,)]
    case.check({COUNT: [1], SUM: [7]}).to_table(case.store.source, "live", view=True)
    assert case.store.sql("SELECT f0, f1 FROM live") == [(1, 7)]
    with sqlfeat.connect(case.store.client) as db:
        found = db.fetch(query(db, "SELECT happened, kind FROM events"))
    assert found.to_pylist() == [{"happened": datetime(2023, 1, 1, tzinfo=UTC), "kind": "a'b"}]


@on_clickhouse
def test_a_user_with_readonly_1_is_told_what_to_ask_for(store):
    import clickhouse_connect

    shop.fill(store)

    def bound(settings):
        client = clickhouse_connect.get_client(interface="chdb", database=store.client.database)
        client.command(f"SET {settings}readonly = 1")
        return client

    with bound("") as client, pytest.raises(InputError, match=r"readonly = 2.*join_use_nulls = 1") as refusal:
        shop.plan().transform(client)
    with bound(str(refusal.value).partition("profile with: ")[2].rstrip(".") + ", ") as client:
        assert shop.by_row(shop.plan().transform(client)) == shop.EXPECTED


@on_clickhouse
@pytest.mark.failing_sql
@pytest.mark.parametrize("if_exists", ["replace", "append"])
def test_a_query_that_fails_midway_writes_nothing(store, if_exists):
    shop.fill(store)
    shop.plan().to_table(store.source, "features")
    store.sql(
        "RENAME TABLE orders TO raw; "
        "CREATE VIEW orders AS SELECT * REPLACE (amount + throwIf(amount > 15) AS amount) FROM raw"
    )
    store.sql("INSERT INTO labels VALUES (1, '2024-03-02', NULL)")
    before = [
        store.sql(text)
        for text in (
            "SELECT * FROM features",
            "SELECT name FROM system.tables WHERE database = currentDatabase()",
        )
    ]
    with pytest.raises(SqlfeatError, match="nothing was written"):
        shop.plan().to_table(store.source, "features", if_exists=if_exists)
    assert before == [
        store.sql(text)
        for text in (
            "SELECT * FROM features",
            "SELECT name FROM system.tables WHERE database = currentDatabase()",
        )
    ]


@pytest.mark.only_on("mysql", "mariadb", "clickhouse")
def test_an_aggregate_that_the_engine_lacks_is_refused_unless_it_has_a_formula_for_it(case, tmp_path):
    case.users([(1, day("Jan 9"))] * 2)
    case.events([(1, day("Jan 1"), 2), (1, day("Jan 2"), 8)])
    schema = case.graph().schema

    def plan(header):
        (tmp_path / "product.sql").write_text(
            f"-- says: Product of {{value}} over {{rows}}\n-- takes: number\n{header}KURTOSIS(value)"
        )
        return sqlfeat.Plan.build(
            schema, load_templates(tmp_path), {"mine": replace(SUM, function="product")}
        )

    with pytest.raises(InputError, match=f"feature mine: {case.store.dialect} has no exact KURTOSIS"):
        case.transformed(plan(""))
    assert case.transformed(plan("-- on mysql, mariadb, clickhouse: AVG(value * value)\n")) == {
        "mine": [34, 34]
    }


@pytest.mark.only_on("mysql", "mariadb", "clickhouse")
def test_an_exported_statement_takes_parameters(store):
    shop.fill(store)
    text = shop.plan().sql(store.dialect, parameters=True)
    if store.dialect == "clickhouse":
        rows = store.client.query(text, {"p1": "1", "p2": "2024-02-01 00:00:00"}).result_rows
    else:
        rows = store.sql(f"SET @p1 = 1, @p2 = '2024-02-01'; {text}")
    assert [tuple(row[2:]) for row in rows] == [shop.EXPECTED[1, datetime(2024, 2, 1)]]
