from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat.features.canonical import joined
from sqlfeat.features.feature import Ref, Span, aggregates
from sqlfeat.schema.spans import DAY
from sqlfeat.searching import withholding
from sqlfeat.searching.strategies.auto import auto
from sqlfeat.searching.strategies.auto.frontier import Frontier
from sqlfeat.searching.strategies.auto.screening import Binned, Screen
from sqlfeat.searching.strategies.auto.selection import Selection
from sqlfeat.searching.strategies.auto.shortlist import Shortlist
from sqlfeat.searching.strategies.auto.significance import best_interaction, bonferroni
from sqlfeat.searching.strategies.auto.tuning import TUNING
from tests.cases.harness import links, over
from tests.search.shop import TASK, shop
from tests.strategies.worlds import SIGNAL, World, planted, small

BEFORE = "FROM orders WHERE customer_id = o.customer_id AND placed_at < o.made_at"


def found(accepted, **settings):
    return sqlfeat.search(shop(accepted), TASK, max_candidates=400, **settings)


def foremost(result):
    return next(iter(result._run.verdict.outcome.importance))


def best_parts(result):
    return list(aggregates(result.plan.features[foremost(result)]))


def test_a_signal_in_the_pair_is_found():
    result = found(f"random() < 0.1 + 0.8 * EXISTS (SELECT 1 {BEFORE} AND product_id = o.product_id)::INT")
    assert best_parts(result)[0].body.label_columns == ["customer_id", "product_id"]
    assert result.test > 0.85


def test_a_signal_in_a_window_is_found_again_with_the_same_seed():
    recent = f"(SELECT COALESCE(SUM(amount), 0) {BEFORE} AND placed_at >= o.made_at - INTERVAL 14 DAY)"
    first, second = (found(f"{recent} + 5 * random()", max_features=3) for _ in range(2))
    assert foremost(first) == "customer_orders_sum_amount_14d"
    assert len(first.plan.features) <= 3
    assert first.plan.sql("duckdb") == second.plan.sql("duckdb")


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_the_right_feature_takes_the_place_of_near_misses(seed):
    """Counts of large orders come first, and leave the sum little to add."""
    recent = f"(SELECT COALESCE(SUM(amount), 0) {BEFORE} AND placed_at >= o.made_at - INTERVAL 14 DAY)"
    db = shop(f"{recent} + 5 * random()", seed)
    result = sqlfeat.search(db, TASK, max_candidates=400, max_features=3)
    assert foremost(result) == "customer_orders_sum_amount_14d"
    assert result.test < 0.15 * result.baseline


def test_a_feature_that_the_trees_pass_over_does_not_live_on_its_first_verdict():
    search = small().prepared()
    [signal] = search.evaluator.columns(small().search("auto", max_features=1).plan.features.values())
    twin = replace(signal, function="sum" if signal.function == "mean" else "mean")  # of three rows each
    assert search.evaluator.columns([twin])
    with Selection(search) as selection:
        selection.settle()
        selection.admit({signal: 200, twin: 100})
        selection.settle()
    assert search.best == [signal]


def sums(search, table):
    [body] = (body for body in next(search.graph.levels()) if body.tables == (table,))
    return [part for part in search.graph.aggregates(body) if part.function == "sum"]


def test_discarded_columns_come_back_if_they_tell_by_themselves_and_are_no_copies():
    search = planted(("calls", SIGNAL), columns=4).prepared()
    (held, *others), noise = sums(search, SIGNAL), sums(search, "calls")
    shortlist, copies = Shortlist(search), [replace(each, function="mean") for each in (held, *others)]
    shortlist.add([held, *others, *noise, *copies])
    shortlist.refit(np.zeros((len(search.sample.y), 1)), search.matrix([held]))
    shortlist.discard([*others, *noise])
    found = shortlist.relevant(10, least=bonferroni(12))
    assert sorted(each.value for each in found) == sorted(each.value for each in others)
    assert shortlist.relevant(2, least=bonferroni(12)) == found[:2]


@pytest.mark.parametrize(("table", "size"), [(SIGNAL, 4), ("calls", 1)])
def test_a_plan_is_widened_only_by_columns_that_gain_together(table, size):
    search = planted(("calls", SIGNAL), columns=4).prepared()
    search.keep(sums(search, SIGNAL)[:1])
    with Selection(search) as selection:
        selection.widen(sums(search, table)[1:])
    assert len(search.best) == size


@pytest.mark.parametrize(("days", "is_tested"), [(20, False), (400, True)])
def test_a_key_whose_values_come_and_go_is_in_no_condition_even_of_a_table_with_no_time(days, is_tested):
    rng, courses = np.random.default_rng(0), np.arange(2_000) % 10
    starts = rng.integers(days, size=len(courses)) + courses * (400 - days) // 10
    tables = {
        "courses": pa.table({"id": range(10)}),
        "lessons": pa.table({"id": range(200), "course_id": courses[:200]}),
        "pupils": pa.table({"id": range(2_000), "course_id": courses, "began": starts}),
        "visits": pa.table({"pupil_id": range(2_000), "lesson_id": np.arange(2_000) % 200}),
        "labels": pa.table({"pupil_id": range(2_000), "cutoff": [500] * 2_000, "y": rng.random(2_000)}),
    }
    keys = {"courses": {"key": "id"}, "lessons": {"key": "id"}, "pupils": {"key": "id", "time": "began"}}
    keys = {name: options | {"fixed": True} for name, options in (keys | {"visits": {}}).items()}
    linked = links(
        *(f"{name}.course_id -> courses.id" for name in ("lessons", "pupils")),
        *(f"{name}.pupil_id -> pupils.id" for name in ("visits", "labels")),
        "visits.lesson_id -> lessons.id",
    )
    task = sqlfeat.Task(table="labels", target="y", time="cutoff", tables=keys, links=linked)
    graph = World(tables, task).prepared().graph
    body = next(body for body in graph.bodies() if sorted(body.tables) == ["lessons", "visits"])
    assert any(test.column.column == "course_id" for test in graph.conditions(body)) == is_tested


def test_a_plan_for_stale_tables_keeps_its_values_when_the_cutoff_moves_on():
    recent = f"(SELECT COALESCE(SUM(amount), 0) {BEFORE} AND placed_at >= o.made_at - INTERVAL 14 DAY)"
    db = shop(f"{recent} + 5 * random()")
    plan = sqlfeat.search(db, TASK, max_candidates=150, max_features=3, options={"stale": True}).plan
    with pytest.warns(UserWarning, match="stale"):
        soon, later = (plan.transform(db, as_of=year + "-01-01") for year in ("2030", "2031"))
    assert plan.features
    for name in plan.features:
        assert len(soon[name].unique()) > 1
        assert soon[name].to_pylist() == pytest.approx(later[name].to_pylist())


def test_tables_that_end_before_the_cutoffs_to_be_scored_are_noticed():
    db = shop(f"(SELECT AVG(amount) {BEFORE}) + random()")
    db.execute(
        "INSERT INTO offers SELECT customer_id, product_id, made_at + INTERVAL 2 YEAR, NULL FROM offers"
    )
    result = sqlfeat.search(db, TASK, max_candidates=150, max_features=3)
    assert any(warning.startswith("The last rows of orders lie") for warning in result.warnings)
    assert result.test < 0.8 * result.baseline
    assert not any(name.endswith(("d", "since_last")) for name in result.plan.features if "_id" not in name)


def test_no_kind_offers_a_window_that_a_stale_table_would_leave_empty():
    db = shop()
    db.execute(
        "INSERT INTO offers SELECT customer_id, product_id, made_at + INTERVAL 2 YEAR, NULL FROM offers"
    )
    search = World(db, TASK).prepared()
    frontier, offered = Frontier(search, TUNING), []
    for _ in range(3):
        offered += (part for feature in frontier.propose() for part in aggregates(feature))
        frontier.learn({})
    graph, orders = copy(search.graph), search.graph.schema["orders"]
    orders = orders.with_columns([replace(orders["amount"], provenance="unproven")])
    tables = tuple(orders if table.name == "orders" else table for table in graph.schema.tables)
    graph.schema = replace(graph.schema, tables=tables)
    unproven = [part for feature in withholding._candidates(search, graph) for part in aggregates(feature)]
    for parts in (offered, unproven):
        assert any(part.body.tables == ("orders_steps",) for part in parts)
        assert all(part.window.length > 300 * DAY for part in parts if isinstance(part.window, Span))


def test_where_little_was_found_the_tables_that_were_not_reached_are_named():
    result = sqlfeat.search(shop(), TASK, max_candidates=5)
    assert not result.plan.features
    assert any("which may be why little was found" in warning for warning in result.warnings)


def test_a_table_whose_first_look_the_budget_cuts_off_is_named():
    search = small().prepared()
    arriving = search.evaluator.arriving

    def too_late(features):
        if any(list(aggregates(feature)) for feature in features):
            search.deadline = search.evaluator.deadline = search.began
        return arriving(features)

    search.evaluator.arriving = too_late
    assert auto(search) == []
    assert {skipped.what for skipped in search.evaluator.log.unreached} == {"calls", "loans"}


def test_label_rows_that_favour_a_best_seller_raise_the_estimated_cost():
    def rows_for_each_offer(share):
        db = shop()
        db.execute(f"""
            UPDATE orders SET product_id = CASE WHEN amount > 45 THEN 0 ELSE 30 + rowid % 3000 END;
            INSERT INTO products SELECT 30 + range, 'other' FROM range(3000);
            UPDATE offers SET product_id = CASE WHEN rowid % 100 < {share} THEN 0 ELSE 30 + rowid END""")
        [(best_sellers,)] = db.execute("SELECT COUNT(*) FROM orders WHERE product_id = 0").fetchall()
        graph = World(db, TASK).prepared().graph
        return graph.schema["orders"].size_of(["product_id"]).fanout / best_sellers

    assert rows_for_each_offer(5) < 0.1 and 0.5 < rows_for_each_offer(90) < 1


def test_a_signal_in_the_difference_between_two_links_is_found():
    """The visitors are always one rank above or below, so neither side's rank tells who wins."""
    rng = np.random.default_rng(0)
    home, step = rng.integers(1, 999, 1_000), rng.choice([-1, 1], 1_000)
    tables = {
        "teams": pa.table({"id": range(1_000), "strength": np.arange(1_000) / 7}),
        "games": pa.table({"home": home, "away": home + step, "won": step < 0}),
    }
    linked = links("games.home -> teams.id", "games.away -> teams.id")
    task = sqlfeat.Task(table="games", target="won", tables={"teams": {"key": "id"}}, links=linked)
    assert sqlfeat.search(tables, task, max_candidates=30).test > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_coin_flips_give_an_empty_plan(seed):
    assert not sqlfeat.search(shop(seed=seed), TASK, max_candidates=150).plan.features


def gains(errors, *columns, chosen=()):
    fold = np.arange(len(errors)) * 4 // len(errors)
    screen = Screen(errors[None] / errors.std(), np.ones(len(errors)), fold, [Binned.of(c) for c in chosen])
    return screen.gains([Binned.of(each) for each in columns])


def test_the_screen_sees_a_curve_but_neither_noise_nor_a_copy():
    signal, noise, luck = np.random.default_rng(0).normal(size=(3, 4_000))
    curve, nothing = gains(signal**2 - 1 + 3 * luck, signal, noise)
    assert curve > 100
    assert nothing < 10
    assert gains(signal + luck, 2 * signal + 1, chosen=[signal]) == 0


def test_the_screen_passes_over_a_column_that_tells_the_date():
    steady, luck = np.random.default_rng(0).normal(size=(2, 4_000))
    growing = np.arange(4_000.0)
    date, level = gains(growing / growing.std() + steady + luck, growing, steady)
    assert date == 0
    assert level > 100


def test_a_product_is_no_signal_because_its_few_rows_lack_the_rare_class():
    rows, rate = np.arange(8_000), 0.02
    is_positive, variance = rows % 50 == 49, rate * (1 - rate)
    flags = [((rows < 40) | (rows // 40 == own)) * 1.0 for own in (5, 10)]
    screen = Screen((is_positive - rate)[None], np.full(len(rows), variance), np.zeros_like(rows), [])
    assert best_interaction(screen, [Binned.of(flag) for flag in flags])[2] == 0


def test_a_median_over_thousands_of_paths_is_skipped_and_listed(search):
    """It is cheap on a sample, and would fill the memory on all label rows."""
    near = over("label.customer_id = orders.customer_id", "median", "orders.amount")
    same_product = joined(near.body, [(Ref(0, "product_id"), Ref(1, "product_id"))], "orders")
    far = replace(near, body=same_product, value=Ref(1, "amount"))
    mean = replace(far, function="mean")
    assert search.evaluator.affordable([far, near, mean], work=1e12) == [near, mean]
    assert [each.candidates for each in search.evaluator.log.skipped] == [1]


def test_one_useful_column_of_200_brings_no_others():
    rng, ids = np.random.default_rng(0), np.arange(2_000)
    columns = {f"c{number}": rng.normal(size=len(ids)) for number in range(200)}
    labels = {"user_id": ids, "y": columns["c7"] + rng.normal(size=len(ids)) > 0}
    source = {"users": pa.table({"id": ids} | columns), "labels": pa.table(labels)}
    task = sqlfeat.Task(
        table="labels", target="y", tables={"users": {"key": "id"}}, links=links("labels.user_id -> users.id")
    )
    assert list(sqlfeat.search(source, task).plan.features) == ["user_c7"]
