"""Keys, links, times and roles, worked out from a database that declares none."""

import tomllib
from datetime import date, timedelta
from itertools import pairwise

import pandas as pd
import pytest

import sqlfeat
from sqlfeat import InputError, Task
from sqlfeat.cli import run
from sqlfeat.inspection import inspect_database, resolve
from sqlfeat.schema import limits
from sqlfeat.schema.words import is_id_like, names_table

LOANS = Task(table="loans", target="defaulted", time="granted_at")


def day(number):
    return date(2024, 1, 1) + timedelta(number)


def resolved(source, task=LOANS):
    with sqlfeat.connect(source) as db:
        return resolve(db, task)


def frames(**tables):
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def links(found):
    return sorted(map(str, found.schema.links))


def warning(found, text):
    [only] = [each for each in found.warnings if text in each]
    return only


@pytest.fixture
def bank(store):
    store.create(
        "customers",
        "id INTEGER, email TEXT, segment TEXT, birth_date DATE, manager_id INTEGER, home TEXT, "
        "last_login DATE",
        [
            (i, f"c{i}@example.com", "ab"[i % 2], day(-9000), i // 2 or None, f"C{i % 3}X", day(i))
            for i in range(1, 41)
        ],
    )
    store.create("cities", "abbreviation TEXT, size INTEGER", [(f"C{i}X", i) for i in range(5)])
    store.create("shelves", "id INTEGER, height INTEGER", [(i, i) for i in range(1, 41)])
    store.create(
        "loans",
        "loan_id INTEGER, customer_id BIGINT, granted_at DATE, closed_at DATE, defaulted BOOLEAN",
        [(i, i % 40 + 1, day(50 + i), day(200 + i), i % 3 == 0) for i in range(60)],
    )
    store.create(
        "payments",
        "cust_id INTEGER, refunded_at DATE, paid_at DATE, loaded_at DATE, quantity INTEGER, "
        "status_code INTEGER, "
        "basket_id INTEGER",
        [
            (i % 40 + 1, day(i + 9) if i % 9 == 0 else None, day(i), day(i + 1), i % 5 + 1, i % 3, i // 2)
            for i in range(100)
        ],
    )
    store.create(
        "churn", "customer_id INTEGER, asked DATE, split TEXT", [(1, day(1), "train"), (2, day(1), "test")]
    )
    return store


@pytest.mark.parametrize(("days", "is_read"), [((), False), ((99, 400), False), ((3, 400), True)])
def test_the_rows_to_score_are_no_history(days, is_read, store):
    store.create("customers", "id INTEGER PRIMARY KEY", [(number,) for number in range(10)])
    loans = [(number % 10, day(number), number % 2) for number in range(100)]
    store.create("loans", "customer_id INTEGER, granted_at DATE, defaulted INTEGER", loans)
    rows = [(customer, day(number)) for number in days for customer in range(10)]
    store.create("requests", "customer_id INTEGER, granted_at DATE", rows)
    assert ("requests" in resolved(store.source).schema.by_name) == is_read


def test_a_bare_database_is_worked_out_and_its_task_file_gives_the_same(bank, tmp_path):
    found = resolved(bank.source)
    assert links(found) == [
        "customers.home -> cities.abbreviation",
        "customers.manager_id -> customers.id",
        "loans.customer_id -> customers.id",
        "payments.cust_id -> customers.id",
    ]
    schema = found.schema
    assert {table.name: (table.key, table.time) for table in schema.tables} == {
        "loans": (("loan_id",), "granted_at"),
        "customers": (("id",), None),
        "cities": (("abbreviation",), None),
        "payments": ((), "paid_at"),
    }
    payments = schema["payments"]
    assert (payments.loaded_at, payments["refunded_at"].known_at) == ("loaded_at", "refunded_at")
    assert [c.role for c in payments.columns] == [
        "identifier",
        "time",
        "time",
        "time",
        "number",
        "code",
        "identifier",
    ]
    assert [schema["customers"][name].role for name in ("email", "segment", "last_login")] == [
        "unused",
        "category",
        "unused",
    ]
    assert [schema["loans"][name].role for name in ("closed_at", "defaulted")] == ["unused", "unused"]

    assert "another task" in warning(found, "Left out churn")
    assert "no link" in warning(found, "Left out shelves")  # its ids overlap with every small integer
    assert found.why("cities", "size") == "cities has no time, so it is read as it is today"
    assert found.leaks == {("customers", "last_login"): "it is named so"}
    assert "later than the cutoff" in warning(found, "loans.closed_at")
    assert "known_at" in warning(found, "payments.refunded_at")

    (tmp_path / "task.toml").write_text(found.task_text())
    assert "# named for the table; 100% of sampled rows match" in found.task_text()
    again = resolved(bank.source, Task.load(tmp_path / "task.toml"))
    assert again.schema == schema
    assert warning(again, "payments.refunded_at")


def test_inspect_prints_its_evidence_and_writes_a_file_to_fill_in(bank, tmp_path, capsys):
    assert run(["inspect", bank.source, "--out", str(tmp_path / "task.toml")]) == 0
    assert "link loans.customer_id -> customers.id: named for the table; 100%" in capsys.readouterr().out
    text = (tmp_path / "task.toml").read_text()
    assert tomllib.loads(text)["tables"]["payments"]["time"] == "paid_at"
    with pytest.raises(InputError, match=r"task\.table: this option is missing"):
        Task.load(tmp_path / "task.toml")
    assert run(["inspect", bank.source, "--out", str(tmp_path / "shop.duckdb")]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["task.toml"]


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "playerID": True,
        "customerid": True,
        "SK_ID_CURR": True,
        "Order No": True,
        "paid": False,
        "grid": False,
        "no": False,
    }.items(),
)
def test_names_of_identifiers(name, expected):
    assert is_id_like(name) is expected


@pytest.mark.parametrize(
    ("column", "table"),
    [
        ("movie_id", "movies"),
        ("CategoryID", "dim_categories"),
        ("o_custkey", "customer"),
        ("address_id", "addresses"),
    ],
)
def test_a_column_names_its_table(column, table):
    assert names_table(column, table)
    assert not names_table(column, "orders")


def test_links_in_the_naming_styles_of_frameworks():
    ids, repeated = {"id": [1, 2, 3]}, [1, 1, 2]
    review = {"created_by": repeated, "order_item_id": repeated, "shelf_id": repeated, "shelf": repeated}
    tables = frames(auth_user=ids, shop_orderitem=ids, shelf=ids, review=review | {"stars": repeated})
    with sqlfeat.connect(tables) as db:
        found = inspect_database(db)
    assert list(map(str, found.links)) == [
        "review.created_by -> auth_user.id",
        "review.order_item_id -> shop_orderitem.id",
        "review.shelf_id -> shelf.id",
    ]
    assert "named for a person" in warning(found, "review.created_by")


def test_a_listed_table_that_may_leak_draws_a_warning_and_order_has_no_say():
    tables = frames(
        loans={"user_id": [1, 2], "granted_at": [day(5)] * 2, "defaulted": [0, 1]},
        users={"id": [1, 2]},
        visits={"user_id": [1, 1], "seen_on": [day(1), day(9)]},
        churn={"user_id": [1, 1], "split": ["train", "test"]},
    )

    def listing(names):
        return resolved(tables, Task(**LOANS.model_dump() | {"tables": {name: {} for name in names}}))

    found = listing(["users", "visits", "churn"])
    assert "it has seen_on" in warning(found, "no time for visits")
    assert "remove it from [tables]" in warning(found, "lists churn")
    assert listing(["churn", "visits", "users"]).schema == found.schema


def test_composite_keys_and_years():
    tables = frames(
        pay={"player_id": [1, 2], "year": [2001, 2002], "salary": [1.0, 2.0]},
        players={"player_id": [1, 2], "birth_year": [1980, 2001]},
        teams={"year": [2000, 2000, 2001], "team_id": ["a", "b", "a"], "wins": [1, 2, 3]},
        games={"player_id": [1, 1, 2], "team_id": ["a", "a", "b"], "year": [2000, 2001, 2000]},
    )
    found = resolved(tables, Task(table="pay", target="salary", time="year"))
    assert "games.(year, team_id) -> teams.(year, team_id)" in links(found)
    assert {t.name: t.time for t in found.schema.tables} == {
        "pay": "year",
        "players": None,
        "teams": "year",
        "games": "year",
    }


def test_one_to_one_tables_all_link_to_the_owner_of_the_key():
    ids = {"user_id": [1, 2, 3]}
    with sqlfeat.connect(frames(profiles=ids, users=ids, wallets=ids)) as db:
        assert sorted(map(str, inspect_database(db).links)) == [
            "profiles.user_id -> users.user_id",
            "wallets.user_id -> users.user_id",
        ]


def test_labels_and_events_are_linked_with_no_table_of_entities():
    tables = frames(
        loans={"customer_id": [1, 2, 3], "granted_at": [day(5)] * 3, "defaulted": [0, 1, 0]},
        visits={"CustomerID": [1, 1, 2], "visited_on": [day(1), day(2), day(3)]},
    )
    found = resolved(tables)
    assert links(found) == [
        "loans.customer_id -> customer.CustomerID",
        "visits.CustomerID -> customer.CustomerID",
    ]
    assert resolved(tables, found.task).schema == found.schema


@pytest.mark.parametrize(
    ("last", "expected"), [("JFK", ["weather.station -> airports.code"]), ("unknown", [])]
)
def test_a_table_that_is_sorted_by_its_link_is_linked_by_all_of_its_values(last, expected):
    source = frames(
        airports={"code": ["EWR", "JFK", "LGA"], "height": [5, 4, 6]},
        loans={
            "town": ["EWR", "JFK"] * 20,
            "granted_at": list(map(day, range(40))),
            "defaulted": [0, 1] * 20,
        },
        weather={"station": ["EWR"] * 600 + [last] * 600, "seen_at": list(map(day, range(600))) * 2},
    )
    assert links(resolved(source)) == ["loans.town -> airports.code", *expected]


def test_links_that_cannot_be_made_are_explained():
    loans = {"user_id": [1, 2], "shop_id": [7, 8], "granted_at": [day(5)] * 2, "defaulted": [0, 1]}
    found = resolved(frames(loans=loans, users={"id": [1, 1, 2]}, shops={"id": ["007", "008"]}))
    assert not found.schema.links
    assert "a value appears 2 times" in warning(found, "loans.user_id -> users.id")
    assert "integer and text" in warning(found, "loans.shop_id -> shops.id")


@pytest.mark.parametrize("times", [["1 Jan", "2 Jan"], [45292.5, 45293.5]])
def test_events_whose_time_cannot_be_read_are_left_out(times):
    tables = frames(
        loans={"user_id": [1, 2], "granted_at": [day(5)] * 2, "defaulted": [0, 1]},
        users={"id": [1, 2], "defaulted": [0, 1]},
        visits={"user_id": [1, 1], "visited_at": times},
    )
    found = resolved(tables)
    assert "visits" not in found.schema.by_name
    assert "visits (visited_at is of type" in warning(found, "its time cannot be read")
    assert ("spreadsheet" in warning(found, "its time cannot be read")) == isinstance(times[0], float)
    assert found.schema["users"]["defaulted"].role == "unused"


def test_roles_are_judged_before_the_last_training_cutoff():
    def role(later):
        tables = frames(
            loans={
                "user_id": [1, 1],
                "granted_at": [day(5), day(99)],
                "defaulted": [0, 1],
                "part": ["train", "test"],
            },
            users={"id": [1]},
            visits={"user_id": 1, "at": [day(1)] * 4 + [day(50)] * 90, "page": ["home"] * 4 + later},
        )
        return resolved(tables, LOANS.model_copy(update={"split": "part"})).schema["visits"]["page"].role

    assert role(["home"] * 90) == role([f"page {number}" for number in range(90)]) == "category"


def test_with_no_time_to_check_all_tables_the_smallest_are_left_out_and_named():
    names = [f"events_{one}{other}" for one in "abcdef" for other in "uvwxyz"]
    events = {name: {"user_id": [1, 2] * (3 + place)} for place, name in enumerate(names)}
    tables = frames(labels={"user_id": [1, 2], "y": [0, 1]}, users={"id": [1, 2]}, **events)
    with sqlfeat.connect(tables) as db:
        whole, hurried = (resolve(db, Task(table="labels", target="y"), ready_by) for ready_by in (None, 0))
    assert whole.schema.by_name.keys() - hurried.schema.by_name.keys() == set(names[:6])
    assert any(names[0] in text and "budget" in text for text in hurried.warnings)


def test_limits_are_refused_with_a_way_to_narrow_the_job(monkeypatch):
    chain = frames(
        **{f"t{'x' * n}": {"id": [1, 2], "up": [1, 2], "y": [0, 1]} for n in range(limits.DEPTH + 2)}
    )
    names = list(chain)
    steps = [{"from": f"{child}.up", "to": f"{parent}.id"} for parent, child in pairwise(names)]
    task = Task(table="t", target="y", links=steps)
    assert "links from t" in warning(resolved(chain, task), f"Left out {names[-1]}")
    with pytest.raises(InputError, match="more than 6 links from t"):
        resolved(chain, Task(table="t", target="y", links=steps, tables={name: {} for name in names}))
    for limit, advice in [
        ("TABLES_TO_INFER", "List those"),
        ("TABLES_IN_TASK", "List those"),
        ("COLUMNS_IN_TABLE", "view"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 2)
            with pytest.raises(InputError, match=advice):
                resolved(chain, task)
