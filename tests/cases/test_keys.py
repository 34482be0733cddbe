"""Which rows belong to a label row."""

from itertools import islice

import pytest

import sqlfeat
from sqlfeat.wording.naming import feature_names
from tests.cases.harness import OWN_EVENTS, Case, day, links, over

COUNT, SUM = over(OWN_EVENTS, "count"), over(OWN_EVENTS, "sum", "events.amount")


def test_label_rows_that_are_alike_all_come_back(case):
    case.users([(1, day("Jan 2"))] * 2)
    case.events([(1, day("Jan 1"), 10)])
    case.check({SUM: [10, 10]})


def test_the_parts_of_a_key_are_kept_apart(case):
    keys, columns = [(1, 23), (12, 3), (1, 3)], "a INTEGER, b INTEGER"
    case.labels(columns, keys)
    case.table("parents", columns, keys, key=["a", "b"])
    case.table("children", f"{columns}, amount INTEGER", [(1, 23, 5), (12, 3, 7), (1, 3, 9)])
    case.options["links"] = [
        {"from": [f"{table}.a", f"{table}.b"], "to": ["parents.a", "parents.b"]}
        for table in ("labels", "children")
    ]
    case.check({over("label.a = children.a, label.b = children.b", "sum", "children.amount"): [5, 7, 9]})


def test_two_links_between_two_tables_give_two_features(case):
    case.labels("team TEXT", ["A"])
    case.table("teams", "id TEXT", "ABC", "labels.team -> teams.id", key="id")
    linked = "games.home -> teams.id", "games.away -> teams.id"
    case.table("games", "home TEXT, away TEXT", ["AB", "AC", "BA"], *linked)
    home, away = (over(f"label.team = games.{side}", "count") for side in ("home", "away"))
    case.check({home: [2], away: [1]})

    graph = case.graph()
    assert {home, away} <= set(islice(graph.breadth_first(), 100))
    names = feature_names(graph.schema, graph.templates, [home, away])
    assert [("home" in name, "away" in name) for name in names] == [(True, False), (False, True)]


def employees(case, rows):
    case.labels("employee INTEGER", [row[:1] for row in rows])
    linked = "labels.employee -> staff.id", "staff.manager -> staff.id"
    case.table("staff", "id INTEGER, manager INTEGER, pay DOUBLE", rows, *linked, key="id")


def test_a_table_that_links_to_itself(case):
    employees(case, [(1, None, 100), (2, 1, 50), (3, 1, 70)])
    pay_of_reports = over("label.employee = staff.manager", "mean", "staff.pay")
    case.check({pay_of_reports: [60, None, None]})
    assert pay_of_reports in islice(case.graph().breadth_first(), 100)


@pytest.mark.parametrize("strategy", ["auto", "streams"])
def test_a_search_ends_on_a_cycle(local_case, strategy):
    employees(local_case, [(1, 2, 100), *((n, n // 2, 50 + n % 7) for n in range(2, 80))])
    assert local_case.search(strategy=strategy, budget=60)._run.verdict.outcome.stopped == "finished"


def test_a_null_key_matches_nothing(case):
    case.users([(1, day("Jan 2")), (None, day("Jan 2"))])
    case.events([(user, day("Jan 1"), 1) for user in (1, None, 99)])
    case.check({COUNT: [1, 0]})


@pytest.mark.only_on("duckdb", "postgres", "spark", "clickhouse")
def test_two_large_branches_never_meet(local_case):
    case, rows = local_case, 100_000
    case.labels("parent INTEGER", [(1,)])
    case.table("parents", "id INTEGER", [(1,)], "labels.parent -> parents.id", key="id")
    for name in ("calls", "visits"):
        case.table(name, "parent INTEGER", [], f"{name}.parent -> parents.id")
        case.store.sql(f"INSERT INTO {name} SELECT 1 FROM generate_series(1, {rows})")
    plan = case.plan(*(over(f"label.parent = {name}.parent", "count") for name in ("calls", "visits")))
    assert case.within_a_minute(plan) == {"f0": [rows], "f1": [rows]}


def undeclared(case, users, orders, key="INTEGER"):
    case.labels("user_id INTEGER", [(1,), (2,)])
    case.create("users", "id INTEGER", [(n,) for n in users])
    case.create("orders", f"user_id {key}", [(n,) for n in orders])
    case.options |= {"tables": None, "links": None}


def test_an_undeclared_link_is_proposed_with_its_match_rate(case):
    undeclared(case, range(1, 20), [*range(1, 20), 99])
    resolved = case.resolved()
    assert "orders.user_id -> users.id" in map(str, resolved.schema.links)
    assert "95%" in resolved.task_text()


def test_a_link_to_a_repeated_key_is_refused(case):
    undeclared(case, [1, *range(1, 20)], range(1, 20))
    assert "users" not in [link.parent for link in case.resolved().schema.links]
    case.options["links"] = links("orders.user_id -> users.id")
    with pytest.raises(sqlfeat.InputError, match=r"users\.id is not unique \(1 appears 2 times\)"):
        case.resolved()


def test_integer_keys_of_two_widths_join(case):
    undeclared(case, [1, 2], [1, 1, 2**40], "BIGINT")
    case.options["links"] = links("labels.user_id -> users.id", "orders.user_id -> users.id")
    case.check({over("label.user_id = orders.user_id", "count"): [2, 0]})


def test_a_text_key_does_not_join_an_integer(case):
    undeclared(case, [7], ["007"], "TEXT")
    case.options["links"] = links("orders.user_id -> users.id")
    with pytest.raises(sqlfeat.InputError, match=r"orders\.user_id is of type text .*users\.id .*integer"):
        case.resolved()


def test_a_table_is_read_from_the_schema_that_the_task_names(store):
    case = Case(store)
    store.sql("CREATE SCHEMA ml; CREATE SCHEMA sales")
    case.labels("user_id INTEGER", [(1,)], table="ml.labels")
    case.table("sales.users", "id INTEGER", [(1,)], "ml.labels.user_id -> sales.users.id", key="id")
    columns = "user_id INTEGER, amount DOUBLE"
    case.table("sales.orders", columns, [(1, 10)], "sales.orders.user_id -> sales.users.id")
    case.create("orders", columns, [(1, 99)])
    case.create("ml.orders", columns, [(1, 99)])
    plan = case.check({over("label.user_id = sales.orders.user_id", "sum", "sales.orders.amount"): [10]})
    if store.dialect not in ("duckdb", "postgres"):  # which alone have a search path
        return
    with store.connection() as connection:
        connection.execute("SET search_path = 'ml'")
        assert plan.transform(connection)["f0"].to_pylist() == [10]
        assert connection.execute(plan.sql(store.dialect)).fetchall()[0][-1] == 10
