from dataclasses import replace
from itertools import islice

import pytest

from sqlfeat.features.english import describe
from sqlfeat.features.model import Arithmetic, Condition, Ref
from sqlfeat.features.names import MAX_BYTES, Names, feature_names
from tests.cases.harness import over
from tests.search.shop import OF_CUSTOMER, OF_PAIR

ON_THE_WEB = [Condition(Ref(0, "channel"), "=", "web")]


@pytest.mark.parametrize(
    ("feature", "name", "sentence"),
    [
        (
            over(OF_PAIR, "sum", "orders.amount", days=28),
            "customer_product_orders_sum_amount_28d",
            "Sum of amount over orders with this customer_id and product_id, "
            "in the 28 days before the cutoff.",
        ),
        (
            over("label.customer_id = customers.id", "lookup", "customers.age"),
            "customers_age",
            "The age of the customers row whose id is this customer_id (unproven: "
            "customers.age as stored today).",
        ),
        (
            Arithmetic(
                "/", over(OF_CUSTOMER, "count", days=7, where=ON_THE_WEB), over(OF_CUSTOMER, "count", days=7)
            ),
            "customer_orders_share_channel_web_7d",
            "Of orders with this customer_id, in the 7 days before the cutoff, "
            "the share whose channel is 'web'.",
        ),
        (
            Arithmetic("/", over(OF_CUSTOMER, "count", days=7), over(OF_CUSTOMER, "count", days=90)),
            "customer_orders_count_7d_per_90d",
            "Number of orders with this customer_id, in the 7 days before the cutoff, "
            "divided by the number of such rows in the 90 days before the cutoff.",
        ),
        (
            Arithmetic("/", over(OF_PAIR, "count"), over(OF_CUSTOMER, "count")),
            "customer_product_orders_count_per_customer",
            "Number of orders with this customer_id and product_id, before the cutoff, "
            "divided by the number of orders with this customer_id, before the cutoff.",
        ),
    ],
)
def test_names_and_sentences(graph, feature, name, sentence):
    assert list(feature_names(graph.schema, graph.templates, [feature])) == [name]
    assert describe(graph.schema, graph.templates, feature) == sentence


def test_rows_like_the_label_rows_are_said_briefly(graph):
    counts = [replace(over(OF_CUSTOMER, "count"), body=body) for body in islice(graph.bodies(), 100)]
    feature = feature_names(graph.schema, graph.templates, counts)["customer_orders_same_brand_count"]
    assert describe(graph.schema, graph.templates, feature) == (
        "Number of orders with this customer_id whose product_id has the same brand as this product_id, "
        "before the cutoff (unproven: products.brand as stored today)."
    )


def test_different_features_read_differently(graph):
    features = list(islice(graph.breadth_first(), 3_000))
    assert len({describe(graph.schema, graph.templates, each) for each in features}) == len(features)


def test_long_names_stay_distinct_on_postgres():
    names = Names(["Total"])
    claimed = [names.claim("größe_" * 20) for _ in range(12)]
    assert len(set(claimed)) == 12
    assert max(len(name.encode()) for name in claimed) <= MAX_BYTES
    assert names.claim("total") == "total_2"
