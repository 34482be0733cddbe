"""Values, keys and settings on which an engine could lose rows or give wrong ones."""

import warnings
from datetime import datetime
from decimal import Decimal
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import InputError, Plan
from sqlfeat.plan.data import with_features
from tests.cases.harness import OWN_EVENTS, Case, day, over
from tests.support.forms import FORMS, by_sql, preferring
from tests.support.oracle import close_to

COUNT, SUM = over(OWN_EVENTS, "count"), over(OWN_EVENTS, "sum", "events.amount")


def keyed(case, types, labels, users, events):
    """Keys of these types in `labels`, `users` and `events`. Each event is a (key, amount) of January."""
    for table, columns in (
        ("labels", f"n INTEGER, y INTEGER, user_id {types[0]}, cutoff TIMESTAMP"),
        ("users", f"id {types[1]}"),
        ("events", f"user_id {types[2]}, happened TIMESTAMP, amount FLOAT8"),
    ):
        case.store.sql(f"CREATE TABLE {table} ({columns})")
    rows = {
        "labels": [f"({n}, {n % 2}, '{key}', '2023-02-01')" for n, key in enumerate(labels)],
        "users": [f"('{key}')" for key in users],
        "events": [f"('{key}', '2023-01-{20 + n % 9}', {amount})" for n, (key, amount) in enumerate(events)],
    }
    for table, values in rows.items():
        case.store.sql(f"INSERT INTO {table} VALUES {', '.join(values)}")
    case.options["time"] = "cutoff"
    case.include("users", "labels.user_id -> users.id", key="id")
    case.include("events", "events.user_id -> users.id", time="happened")


def as_searched(case, *features):
    """By running totals, which sort and group the keys that were sent back."""
    with preferring("running"):
        columns, _ = case.evaluated(features)
    return [columns[feature].tolist() for feature in features]


@pytest.mark.parametrize(
    ("types", "spellings"),
    [
        (["citext"] * 3, ["ann", "Ann", "ANN"]),
        (["char(12)", "char(12)", "varchar"], ["ann", "ann ", "ann   "]),
        (["varchar", "char(12)", "varchar(20)"], ["ann", "ann ", "ann   "]),
        (["text COLLATE caseless"] * 3, ["ann", "Ann", "ANN"]),
    ],
)
def test_keys_compare_as_the_join_of_postgres_compares_them(postgres_store, types, spellings):
    postgres_store.sql("CREATE EXTENSION citext")
    postgres_store.sql(
        "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    keyed(
        case := Case(postgres_store), types, spellings[:2], ["ann"], zip(spellings, (10, 20, 40), strict=True)
    )
    recent = over(OWN_EVENTS, "sum", "events.amount", days=11)
    case.check({COUNT: [3, 3], SUM: [70, 70], recent: [60, 60]})
    assert as_searched(case, COUNT, SUM, recent) == [[3, 3], [70, 70], [60, 60]]


def test_keys_that_duckdb_compares_in_any_case(duckdb_store):
    events = [("ann", 10), ("Ann", 20), ("ANN", 40)]
    keyed(case := Case(duckdb_store), ["VARCHAR COLLATE NOCASE"] * 3, ["ann", "ANN"], ["ann"], events)
    recent = over(OWN_EVENTS, "sum", "events.amount", days=11)
    case.check({COUNT: [3, 3], recent: [60, 60]})
    assert as_searched(case, COUNT, recent) == [[3, 3], [60, 60]]


def test_text_beside_citext_keeps_its_case(postgres_store):
    postgres_store.sql("CREATE EXTENSION citext")
    keyed(
        case := Case(postgres_store), ["text", "citext", "text"], ["ann"], ["ann"], [("ann", 10), ("Ann", 20)]
    )
    assert postgres_store.sql("SELECT SUM(amount) FROM users JOIN events ON user_id = id") == [(10,)]
    case.check({SUM: [10]})


def test_a_plan_from_plain_text_follows_keys_that_are_citext_here(duckdb_store, postgres_store):
    postgres_store.sql("CREATE EXTENSION citext")
    events = [("ann", 10), ("Ann", 20)]
    keyed(elsewhere := Case(duckdb_store), ["text"] * 3, ["ann"], ["ann"], events)
    keyed(case := Case(postgres_store), ["citext"] * 3, ["ann"], ["ann"], events)
    assert case.transformed(elsewhere.plan(SUM)) == {"f0": [30]}


@pytest.mark.parametrize(("kind", "first"), [("numeric", 10**18), ("numeric(78, 0)", 10**60)])
def test_long_numeric_keys_stay_distinct_in_every_output(postgres_store, tmp_path, kind, first):
    ids = [first + n for n in range(300)]
    keyed(case := Case(postgres_store), [kind] * 3, ids, ids, [(key, n % 2) for n, key in enumerate(ids)])
    result = case.search(max_candidates=10)
    assert result.test == 1
    result.save(tmp_path)
    result.plan.to_parquet(postgres_store.source, tmp_path / "applied.parquet")
    outputs = [pq.read_table(tmp_path / name) for name in ("features.parquet", "applied.parquet")]
    for table in (*outputs, sqlfeat.predict(tmp_path, postgres_store.source)):
        assert sorted(map(Decimal, table["user_id"].to_pylist())) == ids


@pytest.mark.only_on("duckdb", "postgres", "mysql", "mariadb")
def test_a_float_key_that_is_too_long_for_its_link(local_case):
    keyed(local_case, ["BIGINT", "BIGINT", "FLOAT8"], [2**53 + 1], [2**53 + 1], [(2**53 + 1, 1)])
    with pytest.raises(
        InputError, match=r"events\.user_id is of type float and users\.id is of type integer"
    ):
        local_case.resolved()


@pytest.mark.parametrize(
    "setting",
    [
        "default_null_order = 'nulls_first'",
        "default_order = 'desc'",
        "preserve_insertion_order = false",
        "integer_division = true",
    ],
)
def test_exported_sql_does_not_depend_on_duckdbs_settings(duckdb_store, setting, monkeypatch):
    case = Case(duckdb_store)
    case.users([(1, day("Jan 9")), (2, day("Jan 9")), (1, day("Jan 3"))])
    case.events([(1, day("Jan 1"), 10), (1, day("Jan 5"), 5), (1, day("Jan 6"), 2), (2, day("Jan 7"), 7)])
    answers = {
        over(OWN_EVENTS, "sum", "events.amount", days=7): [7, 7, 10],
        over(OWN_EVENTS, "max", "events.amount", days=7): [5, 7, 10],
        over(OWN_EVENTS, "median", "events.amount"): [5, 7, 10],
        over(OWN_EVENTS, "count_distinct", "events.amount", days=7): [2, 1, 1],
        over(OWN_EVENTS, "last", "events.amount"): [2, 7, 10],
    }
    plan, run = case.plan(*answers), duckdb_store.sql
    monkeypatch.setattr(duckdb_store, "sql", lambda text: run(f"SET {setting};\n{text}"))
    for form, found in by_sql(duckdb_store, plan.schema, plan.features, FORMS):
        assert list(found.values()) == list(answers.values()), form


def test_an_outlier_that_arrives_after_the_search(local_case):
    case, recent = local_case, over(OWN_EVENTS, "sum", "events.amount", days=7)
    case.users([(1, day("Jan 9")), (1, day("Feb 9")), (2, day("Feb 9"))])
    case.events([(1, day("Jan 5"), 10), (1, day("Feb 5"), 5), (2, day("Feb 5"), 7)])
    plan = case.plan(recent, over(OWN_EVENTS, "mean", "events.amount"))
    case.store.sql("INSERT INTO events VALUES (1, '2023-01-06', 3.4e38)")
    for form, found in by_sql(case.store, plan.schema, plan.features, FORMS):
        assert found == {"f0": close_to([3.4e38, 5, 7]), "f1": close_to([1.7e38, 3.4e38 / 3, 7])}, form


def shifted_amounts(case, *more_events):
    random = Random(0)
    case.labels("user_id INTEGER, cutoff TIMESTAMP", [(n, day("Feb 1")) for n in range(300)], time="cutoff")
    case.table("users", "id INTEGER", [(n,) for n in range(300)], "labels.user_id -> users.id", key="id")
    usual = [
        (n, day("Jan 1", random.randrange(30)), random.gauss(3 * (n % 2), 1))
        for n in range(300)
        for _ in range(4)
    ]
    case.events([*usual, *more_events])


@pytest.mark.failing_sql
def test_values_that_overflow_cost_only_the_aggregates_that_fail(local_case):
    shifted_amounts(local_case, (0, day("Jan 30"), 1e200), (0, day("Jan 31"), -1e200))
    assert local_case.search(max_candidates=60).test > 0.95


@pytest.mark.only_on("duckdb", "postgres", "spark")
def test_an_event_at_minus_infinity(local_case, tmp_path):
    shifted_amounts(local_case, (0, "-infinity", 1), (1, "infinity", 1))
    local_case.search(max_candidates=40).save(tmp_path)
    assert Plan.load(tmp_path).features
    since = over(OWN_EVENTS, "since_first", "events.happened")
    plan = local_case.plan(COUNT, since)
    [(first,)] = local_case.store.sql(
        "SELECT MIN(happened) FROM events WHERE user_id = 0 AND happened > '2000-01-01'"
    )
    for form, found in by_sql(local_case.store, plan.schema, plan.features, FORMS):
        assert (found["f0"][:2], found["f1"][0]) == ([5, 4], (day("Feb 1") - first).days), form


@pytest.mark.parametrize(("failures", "is_found"), [(2, True), (10**6, False)])
def test_a_statement_that_a_standby_cancels_is_tried_again(postgres_store, monkeypatch, failures, is_found):
    """A lock counts the tries, since a read-only transaction can leave nothing else behind."""
    monkeypatch.setattr("sqlfeat.engines.postgres.database._PAUSES", (0, 0, 0))
    monkeypatch.setattr("sqlfeat.engines.postgres.database.USUAL_CONNECTIONS", 1)  # two would want one lock
    shifted_amounts(case := Case(postgres_store))
    postgres_store.sql(
        f"""ALTER TABLE events RENAME TO stored;
        CREATE FUNCTION conflict() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
        DECLARE tries int := (SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = 40);
        BEGIN
          IF current_query() LIKE '%events_rows%' AND tries < {failures} THEN
            PERFORM pg_advisory_lock(40, tries);
            RAISE 'canceling statement due to conflict with recovery' USING ERRCODE = '40001';
          END IF;
          RETURN TRUE;
        END $$;
        CREATE VIEW events AS SELECT * FROM stored WHERE conflict()"""
    )
    result = case.search(max_candidates=30)
    assert (result.test > 0.95) == is_found
    assert any("conflict with recovery" in warning for warning in result.warnings) != is_found


def small_plan(case):
    case.users([(1, day("Jan 9")), (2, day("Jan 9"))])
    case.events([(1, day("Jan 5"), 10)])
    return case.plan(SUM)


def test_a_users_open_transaction_keeps_its_settings(postgres_store):
    plan, shown = small_plan(Case(postgres_store)), "SELECT name, setting FROM pg_settings ORDER BY 1"
    with postgres_store.connection("Asia/Tokyo") as connection, connection.transaction():
        connection.execute("SET LOCAL work_mem = '7MB'")
        before = connection.execute(shown).fetchall()
        assert plan.to_table(connection, "features") == 2
        assert plan.to_table(connection, "features", if_exists="append", as_of="2023-01-10") == 2
        assert connection.execute(shown).fetchall() == before


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.failing_sql
def test_a_duckdb_file_that_the_user_has_open_keeps_its_settings(duckdb_store, is_locked):
    plan, shown = small_plan(Case(duckdb_store)), "SELECT name, value FROM duckdb_settings() ORDER BY 1 ASC"
    with duckdb.connect(duckdb_store.source) as connection:
        connection.execute("SET GLOBAL TimeZone = 'Asia/Tokyo'; SET default_null_order = 'nulls_first'")
        connection.execute(f"SET default_order = 'desc'; SET lock_configuration = {is_locked}")
        before = connection.sql(shown).fetchall()
        assert plan.to_table(duckdb_store.source, "features") == 2
        for source in (duckdb_store.source, connection):
            assert plan.transform(source).to_pydict()["f0"] == [10, 0]
        assert connection.sql(shown).fetchall() == before


def test_classes_are_predicted_as_they_are_stored(local_case, tmp_path):
    rows = [(n, ["Gold", "SILVER", "gold ", "SILVER"][n % 4 if n < 8 else n % 2], n % 2) for n in range(200)]
    local_case.create("members", "id INTEGER, tier TEXT, sign INTEGER", rows)
    sqlfeat.search(local_case.store.source, sqlfeat.Task(table="members", target="tier")).save(tmp_path)
    predicted = sqlfeat.predict(tmp_path, local_case.store.source).sort_by("id")["prediction"]
    assert predicted.to_pylist()[:2] == ["Gold", "SILVER"]


def test_a_table_too_wide_for_postgres_to_store_is_refused_first(postgres_store):
    plan = small_plan(Case(postgres_store))
    wide = with_features(plan, {f"f{n}": over(OWN_EVENTS, "count", days=n + 9) for n in range(1_100)})
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="1,100 features takes"):
        wide.to_table(postgres_store.source, "features")


def test_a_frame_gets_features_in_its_own_order(case):
    plan = small_plan(case)
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"note": [[1], [], [2]], "user_id": pandas.Categorical([2, 1, 1])})
    found = plan.transform(case.store.source, frame, as_of="2023-01-09")
    assert found.to_pydict() == {
        "note": [[1], [], [2]], "user_id": [2, 1, 1], "cutoff": [datetime(2023, 1, 9)] * 3, "f0": [0, 10, 10],
    }  # fmt: skip
