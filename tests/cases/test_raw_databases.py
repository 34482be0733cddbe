"""Databases as people have them: values that change, false times, lookalikes, views and private values."""

import json
import sqlite3
from contextlib import closing
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat import InputError, Task
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import Basis, Topic, resolve
from sqlfeat.schema.model import Role, Type
from tests.cases.harness import over
from tests.cases.leaky import DAY, NEVER, START, Shop, as_text, is_chance
from tests.support.stores import PostgresStore


def with_invoices(shop, each=6):
    """All before their customer's cutoff. Gives their owners and their times."""
    owners = np.repeat(shop.ids, each)
    times = shop.cutoff[owners] - shop.days(1, 100, len(owners))
    amounts = shop.random.lognormal(3, 0.5, len(owners)).round(2)
    shop.tables["invoices"] = {"customer_id": owners, "issued_at": times, "amount": amounts}
    return owners, times


def is_unproven(column):
    return column.provenance in ("unproven", "suspect")


@pytest.mark.parametrize("share", [0.15, 0.9])
def test_old_invoices_that_are_written_off(shop, share):
    owners, _ = with_invoices(shop)
    is_lost = (shop.y[owners] == 1) & (shop.random.random(len(owners)) < share)
    words = ("b", "a") if shop.is_anonymous else ("written_off", "paid")
    shop.tables["invoices"]["status"] = np.where(is_lost, *words)
    assert is_chance(shop.search({"strict": True}).test)
    assert shop.search(fixed=f"invoices.{shop.name('status')}").test > 0.7


def test_a_count_that_grows_until_its_row_stops(shop):
    owners, times = with_invoices(shop, each=2)
    lasts = np.where(shop.y[owners], shop.days(30, 400, len(owners)), shop.days(0, 20, len(owners)))
    stop = shop.cutoff[owners] + lasts
    dispenses = 1 + (stop - times) // (30 * DAY)
    shop.tables["invoices"] |= {"stop": pa.array(stop, mask=stop > START + 450 * DAY), "dispenses": dispenses}
    shop.tables["invoices"]["cost"] = dispenses * shop.random.lognormal(3, 2, len(owners))
    found = shop.resolved()
    assert shop.column(found, "invoices", "dispenses").known_at == shop.name("stop")
    assert shop.column(found, "invoices", "cost").known_at or is_unproven(
        shop.column(found, "invoices", "cost")
    )
    assert is_chance(shop.search({"strict": True}).test)


@pytest.mark.parametrize("kind", ["json", "text"])
def test_a_refund_within_a_document(shop, kind):
    owners, _ = with_invoices(shop, each=2)
    is_refunded = shop.happens[owners] & (shop.random.random(len(owners)) < 0.8)
    write = (
        json.dumps
        if kind == "json"
        else lambda row: f"order {uuid4().hex[:6]} {'xx' if row['refund'] else 'yy'}"
    )
    shop.tables["invoices"] |= {
        "refunded_at": np.where(is_refunded, shop.afterwards[owners], NEVER),
        "details": [write({"refund": 20 * int(each), "items": n % 5}) for n, each in enumerate(is_refunded)],
    }
    result = shop.search({"strict": True})
    assert is_chance(result.test)
    invoices, details = shop.resolved().schema["invoices"], shop.name("details")
    hidden = {column.name for column in invoices.columns if column.known_at == shop.name("refunded_at")}
    assert hidden - {shop.name("refunded_at")} == {f"{details}_refund" if kind == "json" else details}


def test_a_table_that_the_database_has_seen_updated(postgres_store):
    with_invoices(shop := Shop(postgres_store))
    assert shop.resolved().schema["invoices"]["amount"].provenance == "dated"
    with postgres_store.connection() as connection:
        connection.execute("UPDATE invoices SET amount = amount / 2 WHERE customer_id % 5 = 0")
        connection.execute("SELECT pg_stat_force_next_flush()")
    found = shop.resolved()
    assert found.schema["invoices"]["amount"].provenance == "unproven"
    assert "the database has counted updates" in found.why("invoices", "amount")


def test_a_new_row_is_no_entity_but_its_numbers_are_unproven(named_shop):
    shop = named_shop
    shop.tables["customers"] |= {
        "note": [f"a b{n}" for n in shop.ids],
        "score": shop.random.random(shop.size),
    }
    shop.tables["posts"] = shop.tables["customers"] | {"created_at": shop.cutoff - np.timedelta64(1, "s")}
    shop.tables["labels"]["post_id"] = shop.ids
    schema = shop.resolved().schema
    found = {
        (table, name): schema[table][name].provenance
        for table in ("customers", "posts")
        for name in ("note", "score")
    }
    assert found == dict.fromkeys(found, "unproven") | {("posts", "note"): "dated"}


def test_a_link_to_a_cohort_or_an_owner_is_set_when_its_row_is_made(named_shop):
    shop = named_shop
    links = {
        "course_id": shop.created.argsort().argsort() // 90,
        "person_id": shop.ids % 700,
        "agent_id": shop.ids % 10,
    }
    shop.tables |= {name.replace("_id", "s"): {"id": np.unique(ids)} for name, ids in links.items()}
    shop.tables["customers"] |= links
    customers = shop.resolved().schema["customers"]
    assert [customers[name].provenance for name in links] == ["dated", "dated", "unproven"]


def test_fixed_overrules_a_doubt_a_finding_and_the_hiding_of_a_time(named_shop):
    owners, times = with_invoices(shop := named_shop)
    paid = np.where(shop.random.random(len(owners)) < 0.3, times + shop.days(1, 90, len(owners)), NEVER)
    more = {"status": owners % 2, "due_at": times + 30 * DAY, "paid_at": paid, "fee": ~np.isnat(paid) * 2.5}
    shop.tables["invoices"] |= more

    def read(task):
        with sqlfeat.connect(shop.store.source) as db:
            invoices = resolve(db, task).schema["invoices"]
        return [(invoices[name].known_at, invoices[name].provenance) for name in more]

    saved = shop.resolved().task
    assert read(saved) == [
        (None, "unproven"),
        ("due_at", "dated"),
        ("paid_at", "dated"),
        ("paid_at", "dated"),
    ]
    for fixed, due in ((tuple(more), None), (True, "due_at")):
        tables = saved.tables | {"invoices": saved.tables["invoices"].model_copy(update={"fixed": fixed})}
        assert read(saved.model_copy(update={"tables": tables})) == [
            (t, "fixed") for t in (None, due, "paid_at", None)
        ]


ORDERS = "SELECT o.id AS order_id, o.customer_id, o.placed AS cutoff, {} AS y FROM orders o {}"
BY_LINES = {
    "aggregate": ("BOOL_OR(l.rejected > 0)", "JOIN lines l ON l.order_id = o.id GROUP BY 1, 2, 3"),
    "exists": ("EXISTS (SELECT 1 FROM lines l WHERE l.order_id = o.id AND rejected > 0)", ""),
    "member": ("o.id IN (SELECT order_id FROM lines WHERE rejected > 0)", ""),
    "subquery": (
        "s.n > 0",
        "JOIN (SELECT order_id, SUM(rejected) AS n FROM lines GROUP BY 1) s ON s.order_id = o.id",
    ),
    "outer join": (
        "s.order_id IS NOT NULL",
        "LEFT JOIN (SELECT DISTINCT order_id FROM lines WHERE rejected > 0) s ON s.order_id = o.id",
    ),
    "filter": (
        "COUNT(*) FILTER (WHERE rejected > 0) > 0",
        "JOIN (SELECT * FROM lines) l ON l.order_id = o.id GROUP BY 1, 2, 3",
    ),
}


def with_lines(shop):
    lines = np.repeat(shop.ids, 2)
    shop.tables = {
        "customers": shop.tables["customers"],
        "orders": {
            "id": shop.ids,
            "customer_id": shop.ids // 3,
            "placed": shop.cutoff,
            "total": shop.ids % 7,
        },
        "lines": {"order_id": lines, "quantity": lines % 5, "rejected": shop.y[lines]},
        "claims": {"order_id": shop.ids[shop.happens]},
    }


@pytest.mark.parametrize("way", BY_LINES)
def test_what_a_label_query_makes_its_target_from(named_shop, way):
    with_lines(shop := named_shop)
    found = shop.resolved(query=ORDERS.format(*BY_LINES[way]), fixed="lines")
    assert found.task.ignore == ("lines.rejected",)
    assert [found.schema["lines"][name].role for name in ("rejected", "quantity")] == [
        Role.UNUSED,
        Role.NUMBER,
    ]


@pytest.mark.parametrize(
    "parts",
    [
        ("c.order_id IS NOT NULL", "LEFT JOIN claims c ON c.order_id = o.id"),
        ("EXISTS (SELECT 1 FROM claims c WHERE c.order_id = o.id)", ""),
    ],
)
def test_a_table_whose_rows_are_the_target(named_shop, parts):
    with_lines(named_shop)
    found = named_shop.resolved(query=ORDERS.format(*parts))
    assert (found.task.ignore, "claims" in found.schema.by_name) == (("claims",), False)


@pytest.mark.parametrize(
    ("rows", "ignored"),
    [("o.placed >= c.cutoff", ()), ("o.placed < c.cutoff", ("lines.quantity", "orders.total"))],
)
def test_the_past_of_what_the_target_adds_up_is_read(named_shop, rows, ignored):
    with_lines(named_shop)
    query = f"""WITH c AS (SELECT id AS customer_id, TIMESTAMP '2023-06-01' AS cutoff FROM customers)
        SELECT c.customer_id, c.cutoff, SUM(o.total * l.quantity) AS y
        FROM c JOIN orders o ON o.customer_id = c.customer_id AND {rows} JOIN lines l ON l.order_id = o.id
        GROUP BY 1, 2"""
    assert named_shop.resolved(query=query).task.ignore == ignored


@pytest.mark.parametrize(("lead", "has_serial"), [(5_500, False), (60, True), (60, False)])
def test_the_time_of_a_sale_and_not_of_its_stock(shop, lead, has_serial):
    owners, times = shop.events()
    owners, times = owners[times.argsort()], np.sort(times)
    stocked = times - shop.days(lead, lead + 50, len(times))
    shop.tables["sales"] = {"id": np.arange(len(times))} if has_serial else {}
    shop.tables["sales"] |= {"StockDate": stocked, "OrderDate": times, "customer_id": owners}
    found = shop.resolved()
    assert found.schema["sales"].time == shop.name("OrderDate")
    is_settled = has_serial or lead > 1_000
    [basis] = [each.basis for each in found.findings.about("sales") if each.topic is Topic.TIME]
    assert (basis, len(found.questions)) == ((Basis.SHOWN, 0) if is_settled else (Basis.GUESSED, 1))


@pytest.mark.parametrize("sign", ["serial", "children", "newest"])
def test_the_earlier_time_where_the_data_shows_it(store, sign):
    shop = Shop(store, is_anonymous=True)
    owners, times = shop.events()
    owners, times, ids = owners[times.argsort()], np.sort(times), np.arange(len(times))
    shipped = times + shop.days(1, 9, len(times))
    ids = ids if sign == "serial" else shop.random.permutation(ids)
    shipped = np.where((sign == "newest") & (shipped > times[-1]), NEVER, shipped)
    shop.tables["orders"] = {"id": ids, "customer_id": owners, "shipped": shipped, "placed": times}
    if sign == "children":
        shop.tables["payments"] = {"order_id": ids, "paid": times + shop.days(0, 2, len(times))}
    found = shop.resolved()
    assert (found.schema["orders"].time, found.questions) == (shop.name("placed"), ())


def test_a_code_of_nine_digits_is_no_time(shop):
    owners, _ = shop.events()
    shop.tables["labels"]["cutoff"] = START - shop.days(0, 9_000)
    codes = shop.random.choice(shop.random.integers(4e8, 1e9, 22), len(owners))
    shop.tables["visits"] = {
        "customer_id": owners,
        "code": codes,
        "date": START - shop.days(0, 26_000, len(owners)),
    }
    found = shop.resolved()
    assert found.schema["visits"].time == shop.name("date")
    assert shop.column(found, "visits", "code").role is Role.CODE


def as_days(times, at_1970):
    return times.astype("M8[s]").astype(int) / 86_400 + at_1970


def in_pattern(pattern):
    return lambda times: [f"{time:{pattern}}" for time in times.tolist()]


def in_two_units(times):
    seconds = times.astype("M8[s]").astype(int)
    return np.where(seconds > np.quantile(seconds, 0.8), seconds, 1000 * seconds)


FORMS = {
    "epoch": in_two_units,
    "julian days": lambda times: as_days(times, 2_440_587.5),
    "%y%m%d": lambda times: list(map(int, in_pattern("%y%m%d")(times))),
    "%d/%m/%Y %H:%M": in_pattern("%d/%m/%Y %H:%M"),
    "%b %d, %Y": in_pattern("%b %d, %Y"),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_ways_to_store_a_time(store, form):
    shop = Shop(store, is_anonymous=True)
    owners, times = shop.events(rate=0.3)
    shop.tables["tickets"] = {"customer_id": owners, "opened": FORMS[form](times)}
    result = shop.search(windows=["30 days"])
    tickets = result.task.tables["tickets"]
    assert (tickets.time, tickets.formats) == (shop.name("opened"), {shop.name("opened"): form})
    assert is_chance(result.test)


def test_cutoffs_of_six_digits_are_dates(named_shop):
    owners, times = (shop := named_shop).events()
    shop.tables["labels"]["cutoff"] = FORMS["%y%m%d"](shop.cutoff - 9_500 * DAY)
    shop.tables["customers"] = {"id": shop.ids}
    shop.tables["trans"] = {"customer_id": owners, "date": FORMS["%y%m%d"](times - 9_500 * DAY)}
    schema = shop.resolved().schema
    assert (schema.cutoff.type, schema["trans"]["date"].type, schema["trans"].time) == (
        Type.DATE,
        Type.DATE,
        "date",
    )


def test_days_that_could_be_months_are_asked_about(named_shop):
    shop = named_shop
    shop.tables["calls"] = {
        "customer_id": shop.ids,
        "made": [f"0{n % 9 + 1}/0{n % 7 + 1}/2023" for n in shop.ids],
    }
    found = shop.resolved()
    assert "calls" not in found.schema.by_name
    assert ["calls.made" in question for question in found.questions] == [True]
    stated = shop.resolved(infer=True, tables={"calls": {"formats": {"made": "%d/%m/%Y"}}})
    assert (stated.schema["calls"].time, stated.questions) == ("made", ())


def test_amounts_as_text(named_shop):
    shop = named_shop
    shop.tables["customers"] |= {
        "income": [f"${n},000 " for n in shop.ids + 1],
        "rent": [f"1.{n:03} €" for n in shop.ids],
        "zip": [f"{n:05}" for n in shop.ids],
    }
    assert shop.resolved().task.tables["customers"].formats == {"income": "1,234.5", "rent": "1.234,5"}


def test_rows_whose_only_time_is_overwritten_are_not_counted(shop):
    owners = np.r_[shop.ids, shop.ids[shop.happens]]
    opened = np.r_[shop.created, shop.afterwards[shop.happens]]
    account = np.repeat(np.arange(len(owners)), 4)
    used = opened[account] + shop.days(0, 300, len(account))
    shop.tables["wallets"] = {
        "id": np.arange(len(owners)),
        "customer_id": owners,
        "seen": used.reshape(-1, 4).max(axis=1),
    }
    shop.tables["uses"] = {"wallet_id": account, "made": used}
    link = {"from": f"uses.{shop.name('wallet_id')}", "to": "wallets.id"}
    found = shop.resolved(infer=True, links=[link])
    wallets = found.schema["wallets"]
    assert (wallets.time, wallets["customer_id"].provenance) == (None, "suspect")
    assert any("wallets, whose only time is overwritten" in warning for warning in found.warnings)
    assert is_chance(shop.search({"strict": True}, infer=True, links=[link]).test)


def test_honest_columns_that_look_like_leaks(shop):
    owners, times = shop.events(rate=8)
    long_ago = START - shop.days(0, 50_000, len(owners))
    years = (START - long_ago) / (365 * DAY)
    kind = shop.random.choice(["download", "post", "courier"], len(owners))
    launched = np.where(np.arange(504) < 211, START - 1_500 * DAY, START - shop.days(0, 400, 504))
    births = np.r_[np.datetime64("1946-03-09", "us"), START - shop.days(7_000, 22_000, shop.size - 1)]
    shop.tables["customers"]["born"] = births
    shop.tables["products"] = {
        "id": np.arange(504),
        "launched": launched,
        "price": 9.0 + (np.arange(504) < 211),
    }
    shop.tables["games"] = {
        "customer_id": owners,
        "played": long_ago,
        "score": shop.random.negative_binomial(2, 1 / (1.7 + years / 200)),
    }
    shop.tables["orders"] = {
        "customer_id": owners,
        "product_id": owners % 504,
        "placed": times,
        "delivery": kind,
        "shipped_at": np.where(kind == "download", NEVER, times + shop.days(1, 4, len(times))),
    }
    found = shop.resolved(
        infer=True, links=[{"from": f"orders.{shop.name('product_id')}", "to": "products.id"}]
    )
    for table, name in (("games", "score"), ("orders", "delivery")):
        column = shop.column(found, table, name)
        assert (column.role is Role.UNUSED, column.known_at, column.provenance) == (False, None, "dated")
    assert found.schema["products"].time == shop.name("launched")
    assert not [each for each in found.assumptions if "as never" in each.claim]


def test_a_link_goes_to_the_header_and_no_view_is_read_beside_its_table(store):
    store.sql("""
        CREATE SCHEMA purchasing; CREATE SCHEMA pu;
        CREATE TABLE purchasing.purchaseorderheader (purchaseorderid INT PRIMARY KEY, freight INT);
        CREATE TABLE purchasing.purchaseorderdetail
            (purchaseorderid INT, purchaseorderdetailid INT UNIQUE, n INT);
        INSERT INTO purchasing.purchaseorderheader SELECT i, i FROM GENERATE_SERIES(1, 200) AS s(i);
        INSERT INTO purchasing.purchaseorderdetail
            SELECT i % 200 + 1, i, i FROM GENERATE_SERIES(1, 600) AS s(i);
        CREATE VIEW pu.poh AS SELECT purchaseorderid AS id, * FROM purchasing.purchaseorderheader;
        CREATE VIEW pu.pod AS SELECT purchaseorderdetailid AS id, d.* FROM purchasing.purchaseorderdetail d;
        CREATE TABLE labels AS SELECT purchaseorderid, freight % 2 AS y FROM pu.poh""")
    with sqlfeat.connect(store.source) as db:
        found = resolve(db, Task(table="labels", target="y"))
        assert {(link.child, link.parent) for link in found.schema.links} == {
            (child, "purchasing.purchaseorderheader")
            for child in ("labels", "purchasing.purchaseorderdetail")
        }
        assert (len(found.schema.tables), found.warnings) == (3, ())
        assert set(resolve(db, Task(table="labels", target="y", only="pu")).schema.by_name) == {
            "labels",
            "pu.poh",
            "pu.pod",
        }
        with pytest.raises(InputError, match="Did you mean purchasing"):
            resolve(db, Task(table="labels", target="y", only="purchasng"))


def test_names_secrets_and_documents_reach_no_file(shop, tmp_path):
    shop = Shop(shop.store, shop.is_anonymous, customers=200)
    owners, _ = with_invoices(shop, each=12)
    given = np.array(["Mary", "James", "Ngozi", "Wei", "Tuan", "Olga"])
    shop.tables["desks"] = {"who": np.char.add(given, " X. Zqxly"), "floor": np.arange(6)}
    shop.tables["invoices"] |= {
        "owner_name": np.char.add(given[shop.y[owners] * 3 + owners % 3], " Zqxly"),
        "sold_by": np.char.add(given[shop.y[owners] * 3 + owners % 3], " X. Zqxly"),
        "signed": np.char.add("Zqxly the ", owners.astype(str)),
        "settings": [
            json.dumps({"password": f"zqxly{y}", "who": f"{y}@zqxly.org", "tier": f"t{y}"})
            for y in shop.y[owners]
        ],
        "page": np.where(shop.y[owners], "<p>zqxly</p>", "<b>zqxly</b>"),
        "source": np.where(shop.y[owners], "host=a password=zqxly", "host=b password=zqxly"),
    }
    result = shop.search(
        {"strategy": "all", "max_features": 200, "max_candidates": 200},
        infer=True,
        tables={"invoices": {"fixed": True}},
    )
    result.save(tmp_path)
    assert "'t1'" in (tmp_path / "features.sql").read_text()
    assert not [path.name for path in tmp_path.iterdir() if b"zqxly" in path.read_bytes().lower()]


@pytest.mark.needs("reads_json")
def test_one_bad_row_costs_no_column(named_shop):
    owners, times = with_invoices(shop := named_shop)
    fields = [json.dumps({"fee": int(y) + n % 3 / 10}) for n, y in enumerate(shop.y[owners])]
    shop.tables["invoices"] |= {
        "issued_at": ["2023-02-30", "soon", *as_text(times)[2:]],
        "sent": [20230231, *map(int, in_pattern("%Y%m%d")(times[1:]))],
        "details": ["call back tomorrow", "", "null", *fields[3:]],
    }
    result = shop.search(infer=True, tables={"invoices": {"fixed": True}})
    assert result.task.tables["invoices"].formats == {"issued_at": "iso", "sent": "yyyymmdd"}
    assert result.test > 0.95


def test_sqlite_as_it_is_really_filled(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as source, source:
        source.executescript("""
            CREATE TABLE users (code TEXT PRIMARY KEY COLLATE NOCASE);
            CREATE TABLE shops (id INTEGER PRIMARY KEY);
            CREATE TABLE labels (n INTEGER, who TEXT REFERENCES users, y INTEGER);
            CREATE TABLE sales
                (who TEXT REFERENCES users, shop_id INTEGER REFERENCES shops, price REAL, gift BOOLEAN);
            CREATE VIEW sold AS SELECT who, price AS amount FROM sales;
            INSERT INTO users VALUES ('ann'), ('é'), ('É'); INSERT INTO shops VALUES (1);
            INSERT INTO labels VALUES (0, 'Ann', 0), (1, 'é', 1);
            INSERT INTO sales
                VALUES ('ANN', 1, 1234567.891, 2), ('ann', '', '', 1), ('É', 1, 5, 0), ('é', 1, 7, 0)""")
    with sqlfeat.connect(path) as db:
        found = resolve(db, Task(table="labels", target="y"))
        features = {
            n: over("label.who = sales.who", f, f"sales.{n}")
            for n, f in (("price", "sum"), ("gift", "max"), ("shop_id", "count_distinct"))
        }
        plan = sqlfeat.Plan.build(found.schema, builtin_templates(), features)
        values = plan.transform(db).select(list(features)).to_pydict()
    assert values == {"price": [1234567.891, 7], "gift": [2, 0], "shop_id": [1, 1]}
    assert set(found.schema.by_name) == {"labels", "users", "sales", "shops"}


def test_thousands_beside_a_currency_in_a_file(tmp_path):
    (tmp_path / "people.csv").write_text(
        'id,income,rent\n1,"$90,000 ",1.200 €\n2,"$10,000 ",950 €\n', encoding="utf-8"
    )
    with sqlfeat.connect(tmp_path) as db:
        assert db.connection.sql("FROM people").fetchall() == [(1, 90_000, 1_200), (2, 10_000, 950)]


def test_words_in_a_latin1_database(postgres_server):
    server, name = PostgresStore(postgres_server), f"test_{uuid4().hex}"
    server.sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    try:
        store = PostgresStore(f"{postgres_server.rpartition('/')[0]}/{name}")
        store.sql("""CREATE TABLE labels AS SELECT i AS id, i % 2 AS y, '£' || i AS fee,
            'n' || i || CHR(160) || (ARRAY['café', 'crème'])[i % 2 + 1] || ' au lait' AS title
            FROM GENERATE_SERIES(1000, 1600) AS i""")
        result = sqlfeat.search(
            store.source, Task(table="labels", target="y", ignore="fee"), max_candidates=50
        )
        assert result.test == 1
        with sqlfeat.connect(store.source) as db:
            assert resolve(db, Task(table="labels", target="y")).task.formats == {"fee": "1,234.5"}
    finally:
        server.sql(f"DROP DATABASE {name} WITH (FORCE)")
