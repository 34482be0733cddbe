"""Times, numbers and JSON kept as text: one reading on every engine, and NULL for a bad row alone."""

import json
from datetime import date, datetime
from decimal import Decimal
from random import Random

import duckdb
import pytest

import sqlfeat
from sqlfeat.compiler import dialects, sql
from sqlfeat.compiler.computed import computed, nested, stored_bound
from sqlfeat.features.feature import Condition, Ref
from sqlfeat.schema.model import Column, Role, Type
from tests.cases.harness import OWN_EVENTS, Case, day, over
from tests.support.forms import by_sql

TEXT = Column("j", Type.TEXT)  # as the dialects call their own variables
FIELD = TEXT.through("json", Type.TEXT, "a")
HALF_PAST_NINE = datetime(2023, 1, 15, 9, 30)


def stored(store, values, kind="TEXT"):
    store.create("j", f"n INTEGER, j {kind}", list(enumerate(values)))


def read(store, *values):
    """Each row's number and values, by the SQL that is exported."""
    query = sql.select([sql.column("n"), *sql.numbered(values)], sql.table("j"))
    return sorted(store.sql(dialects.named(store.dialect).render(query, pretty=True)), key=lambda row: row[0])


def check(store, column, answers, kind="TEXT"):
    stored(store, answers, kind)
    found = [value for _, value in read(store, computed(column, "j"))]
    assert dict(zip(answers, found, strict=True)) == answers


def test_times(any_store):
    same = ["T09:30Z", " 09:30", "T11:30+02:00", "T04:00-0530", "T10:30+01", "T09:30:00Z", "T09:30:00.0"]
    bad = ["2023-02-30", "2023-04-31 09:30", "2023-02-29T09:30Z", "1900-02-29", "2023-01-15T09:30+19:00", ""]
    last = datetime(2023, 1, 15, 23, 59, 59, 999_999)
    answers = {f"2023-01-15{time}": HALF_PAST_NINE for time in same} | dict.fromkeys(bad)
    answers |= {f"2023-01-15T23:59:59.999999999{zone}": last for zone in ("", "Z", "+00:00")}
    answers |= {"2024-02-29": datetime(2024, 2, 29), "2000-02-29T00:00Z": datetime(2000, 2, 29)}
    check(any_store, TEXT.through("iso_timestamp", Type.TIMESTAMP), answers)


def test_every_last_day_of_a_month_and_the_day_after(any_store):
    def valid(*parts):
        try:
            return date(*parts)
        except ValueError:
            return None

    days = [(2023, month, day) for month in range(14) for day in (0, 28, 29, 30, 31, 32, 99)]
    days += [(year, 2, 29) for year in (*range(1990, 2030), 1900, 2100, 2400)]
    any_store.create(
        "j",
        "n INTEGER, j TEXT, digits INTEGER, real DOUBLE",
        [
            (n, f"{y}-{m:02}-{d:02}", f"{y}{m:02}{d:02}", f"{y}{m:02}{d:02}.75")
            for n, (y, m, d) in enumerate(days)
        ],
    )
    columns = [Column("digits", Type.INTEGER), Column("real", Type.FLOAT)]
    columns = [TEXT.through("iso_date", Type.DATE), *(c.through("yyyymmdd", Type.DATE) for c in columns)]
    found = read(any_store, *(computed(column, "j") for column in columns))
    assert [row[1:] for row in found] == [(valid(*parts),) * 3 for parts in days]


@pytest.mark.needs("reads_json")
def test_numbers_in_json(any_store):
    texts = ["4.50", "1e35", "-1E-35", "1e300", "0.10000000000000001", "12345678901234567890123", '"2.5"']
    answers = {f'{{"a": {text}}}': float(text.strip('"')) for text in texts}
    answers |= {f'{{"a": {text}}}': None for text in ('"n/a"', "true", "null", "[1]", '"1,5"')}
    check(any_store, FIELD.through("number", Type.FLOAT), answers | {f'{{"a": "0.{"0" * 400}1"}}': 0})


SPELLINGS = {
    "4.50": "4.5",
    "4.0": "4",
    "100": "100",
    "1e2": "100",
    "-0.0": "0",
    "25e-8": "0.00000025",
    "0.10000000000000001": "0.1",
    "1e35": "1" + "0" * 35,
    "9007199254740993": "9007199254740993",
    "123456789012345678901234567890": "123456789012345678901234567890",
    "1e300": None,
    '"4.50"': "4.50",
    '"\\u00e9\\ud83d\\ude00 \\\\u0000"': "é😀 \\u0000",
    '"NaN, ]"': "NaN, ]",
    "true": "true",
    "null": None,
}


def spellings_on(store):
    """MySQL holds a whole number beyond 64 bits as a DOUBLE."""
    return {
        text: spelt
        for text, spelt in SPELLINGS.items()
        if store.dialect != "mysql" or not text.startswith("123456")
    }


@pytest.mark.needs("reads_json")
def test_a_value_of_json_has_one_spelling(any_store):
    spellings = spellings_on(any_store) | {'{"b": 1, "aa": 2}': "{}", "[1, 2]": "[]"}
    check(any_store, FIELD, {f'{{"a": {text}}}': spelt for text, spelt in spellings.items()})


@pytest.mark.needs("reads_json")
def test_members_are_spelt_like_fields(any_store):
    spellings = spellings_on(any_store)
    stored(any_store, [f'{{"a": [{", ".join(spellings)}, {{"b": 1}}, [1]]}}', '{"a": 1}', "['a']", "prose"])
    members = read(any_store, sql.native("json_members", nested(TEXT, "j", ["a"])))
    assert sorted(members, key=str) == sorted([(0, m) for m in (*spellings.values(), None, None)], key=str)
    lengths = (computed(TEXT.through("json_length", Type.INTEGER, *path), "j") for path in (["a"], []))
    assert [row[1:] for row in read(any_store, *lengths)] == [(len(spellings) + 2, None), *[(None, None)] * 3]


@pytest.mark.needs("reads_json")
def test_the_last_of_repeated_keys_counts(any_store):
    answers = {
        '{"é": {"c": 1, "c": 2}}': "2",
        '{"é": {"c": 1}, "é": {"c": 3}}': "3",
        '{"\\u00e9": {"c": 1}, "\\u00e9": {"c": 4}}': "4",
        '{"é": {"c": 1}, "é": {}}': None,
        '{"x": 1, "x": {"y": 1, "y": 2}, "é": {"c": 5}}': "5",
        '{"é": "{\\"c\\": 6}"}': None,
    }
    check(any_store, TEXT.through("json", Type.TEXT, "é", "c"), answers)


NOT_JSON = ["", " ", "null", "see the notes", '{"a": 1', '{"a": 1} x', '{"a": 1}]', "{'a': 1}", '{"a": 1,}']
NOT_JSON += ['{"a": 1, "b": NaN}', '{"a": 01}', '{"a": "\t"}', '{"a": 1, "b": [1}]', '{"a": 1}{"a": 2}']
NO_CHARACTERS = ['{"a": 1, "b": "\\u0000"}', '{"a": 1, "b": "\\ud83d"}', '{"a": 1, "b": "\\\\ud83d\\ude00"}']


@pytest.mark.needs("reads_json")
def test_a_text_that_is_not_json(any_store):
    deep = '{"a": 2, "b": ' + '[{"c": ' * 20 + "[]" + "}]" * 20 + "}"
    answers = {' {"a" :\n1 } ': "1", deep: "2"} | dict.fromkeys(NOT_JSON + NO_CHARACTERS)
    check(any_store, FIELD, answers)


@pytest.mark.only_on("duckdb", "postgres")
def test_a_column_of_type_json_that_holds_a_nul(store):
    field = Column("j", Type.OTHER).through("json", Type.TEXT, "a")
    check(store, field, {'{"a": 1, "a": 4.50}': "4.5", NO_CHARACTERS[0]: None, "null": None}, "JSON")


def by_python(text):
    def refuse(constant):
        raise ValueError(constant)

    try:
        document = json.loads(text, parse_float=Decimal, parse_constant=refuse)
    except ValueError:
        return None
    return "found" if isinstance(document, dict) and document.get("a") == "found" else None


@pytest.mark.needs("reads_json")
def test_damaged_documents_are_read_as_python_reads_them(any_store):
    random, texts = Random(0), set()
    others = [1.5, -20, "x", 'a "b" [{,:', None, True, [], {}, [1, [2, {"c": "d"}]], {"e": [], "f": {"g": 0}}]
    while len(texts) < 600:
        text = json.dumps({"b": random.choice(others), "c": random.choice(others)})
        for _ in range(random.randrange(3)):
            at = random.randrange(1, len(text))
            text = text[:at] + random.choice(["", *'{}[],:"\\ \n0-.e']) + text[at + random.randrange(2) :]
        texts.add('{"a": "found", ' + text[1:])
    answers = {text: by_python(text) for text in sorted(texts)}
    assert 100 < sum(map(bool, answers.values())) < 500
    check(any_store, FIELD, answers)


@pytest.mark.needs("reads_json")
def test_a_field_in_every_form_of_a_feature(any_store):
    case = Case(any_store)
    case.users([(1, day("Jan 9")), (2, day("Jan 9"))])
    texts = ['{"a": 4.50}', '{"a": 0, "a": 4.5}', '{"a": 1}', "prose", NO_CHARACTERS[0]]
    case.events([(1, day("Jan 5"), 0, text) for text in texts], more="j TEXT")
    schema = case.resolved().schema
    kind, size = (TEXT.beside(name, Role.NUMBER, "json", Type.TEXT, "a") for name in ("kind", "size"))
    events = schema["events"].with_columns([kind, size.through("number", Type.FLOAT)])
    features = {
        "alike": over(OWN_EVENTS, "count", where=[Condition(Ref(0, "kind"), "=", "4.5")]),
        "kinds": over(OWN_EVENTS, "count_distinct", "events.kind", days=7),
        "total": over(OWN_EVENTS, "sum", "events.size", days=7),
    }
    for form, found in by_sql(
        any_store, schema.with_tables([events]), features, ["plain", "tuned", "lookups"]
    ):
        assert found == {"alike": [2, 0], "kinds": [2, 0], "total": [10, 0]}, form


def test_a_bound_on_a_time_in_text_does_not_follow_the_style_of_dates(postgres_store):
    stored(postgres_store, ["2023-01-15 09:30"])
    column, cutoff = TEXT.through("iso_timestamp", Type.TIMESTAMP), sql.moment(datetime(2023, 1, 16))
    [bound] = stored_bound(column, "j", cutoff, is_upper=True)
    with postgres_store.connection() as connection:
        connection.execute("SET DateStyle = 'German'")
        found = connection.execute(f"SELECT {dialects.named('postgres').render(bound)} FROM j").fetchall()
    assert found == [(True,)]


@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "TEXT"])
def test_duckdb_with_the_calendar_of_a_thai_locale(duckdb_store, kind):
    case = Case(duckdb_store)
    case.users([(1, day("Jan 16")), (1, day("Jan 15"))])
    case.events([(1, "2023-01-15T09:30:00Z", 10), (1, "2022-01-15T09:30:00Z", 5)], kind)
    plan = case.plan(over(OWN_EVENTS, "sum", "events.amount", days=7))
    plan = plan.add("year", "YEAR(CAST(label.cutoff AS TIMESTAMPTZ))")
    with duckdb.connect(duckdb_store.source) as connection, sqlfeat.connect(connection) as db:
        connection.execute("SET Calendar = 'buddhist'")
        assert plan.transform(db).select(["f0", "year"]).to_pydict() == {"f0": [10, 0], "year": [2023, 2023]}
        assert [row[-1] for row in connection.sql(plan.keep("f0").sql("duckdb")).fetchall()] == [10, 0]
