from itertools import islice

import numpy as np
import pytest
from scipy import stats

from sqlfeat.models.regression import Regression
from sqlfeat.searching.strategies.streams import Streams, streams
from tests.strategies.worlds import SIGNAL, most_tried, planted, small, tables_read


def drawn(features, rule, added=lambda _: False):
    order = []
    for stream, feature in Streams(features, rule):
        stream.record(added(feature))
        order.append(feature)
    return order


def test_the_next_stream_has_the_highest_ratio_and_a_dry_one_drops_out():
    features = ["a1", "a2", "a3", "b1", "b2", "b3", "b4"]
    # After a1 the ratios are 1/2 and 1. After b1 and b2, b has 3/3; then 3/4, which still beats 1/2.
    order = drawn(features, lambda each: each[0], lambda each: each in ("b1", "b2"))
    assert order == ["a1", "b1", "b2", "b3", "b4", "a2", "a3"]


def test_streams_that_pay_nothing_take_turns():
    assert drawn(["a1", "a2", "b1", "b2"], lambda each: each[0]) == ["a1", "b1", "a2", "b2"]


def test_a_feature_in_two_streams_is_tried_once():
    assert sorted(drawn(["ab", "a", "b", "ba"], list)) == ["a", "ab", "b", "ba"]


def test_static_keeps_the_order_of_the_graph():
    search = planted().prepared()
    features = list(islice(search.graph.breadth_first(), 50))
    assert drawn(features, lambda _: "one", lambda _: True) == features


def test_streams_by_relation_try_the_table_with_the_signal_most():
    search = planted(columns=6).prepared(max_candidates=120)
    assert tables_read(streams(search, by="relation")) == {SIGNAL}
    assert most_tried({name: arm.tried for name, arm in search.arms.items()}) == SIGNAL


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("aggregate", {"exists and count", "other aggregates"}),
        (lambda feature: {"sum": "sums"}.get(feature.function, "rest"), {"sums", "rest"}),
    ],
)
def test_a_rule_names_the_streams(by, names):
    search = small().prepared()
    streams(search, by=by)
    assert set(search.arms) == names


def test_streams_by_cost_part_a_large_table_from_a_small_one():
    world = small()
    world.source["calls"] = world.source["calls"].take(np.arange(1_500_000) % 900)
    search = world.prepared()
    assert tables_read(streams(search, by="cost")) == {SIGNAL}
    assert len(search.arms) == 2


def test_almost_nothing_is_admitted_from_pure_noise():
    searches = [planted(columns=8, users=300, signal=0, seed=seed).prepared() for seed in range(2)]
    assert sum(len(streams(search)) for search in searches) <= 1
    assert sum(search.candidates for search in searches) > 700


@pytest.mark.parametrize("kind", ["binary", "number"])
def test_the_score_test_is_chi_squared_for_a_column_that_adds_nothing(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2_000)
    level = x + rng.logistic(size=len(x))
    model = Regression(level if kind == "number" else (level > 0) * 1.0, kind)
    assert model.test(x) > 100
    model.add(x)
    assert model.test(3 * x) == model.test(np.ones(len(x))) == 0
    assert stats.kstest([model.test(rng.normal(size=len(x))) for _ in range(300)], "chi2", [1]).pvalue > 0.01


def test_rows_of_one_entity_are_not_independent_evidence():
    rng, entities = np.random.default_rng(0), np.arange(50).repeat(40)
    y, columns = rng.normal(size=50)[entities], rng.normal(size=(100, 50))[:, entities]
    assert np.mean([Regression(y, "number").test(column) for column in columns]) > 20
    assert np.mean([Regression(y, "number", entities).test(column) for column in columns]) < 2
