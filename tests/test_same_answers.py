"""On random schemas, data and features: each form of the SQL equals brute force, and none sees the future.

`pytest tests/test_same_answers.py --seeds 0:500` tries more problems than a normal run does.
"""

from collections.abc import Iterable, Mapping
from random import Random

import pytest

from sqlfeat.features.model import Feature
from sqlfeat.features.templates import builtin_templates
from tests.support.forms import FORMS, PREFERRED, Columns, by_sql
from tests.support.oracle import FUNCTIONS, Oracle, close_to
from tests.support.random_databases import TIME_TYPES, RandomDatabase, draw_database
from tests.support.random_features import draw_features
from tests.support.random_futures import with_another_future
from tests.support.stores import Store


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    seeds = metafunc.config.getoption("seeds")
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", seeds)
    if "timed_seed" in metafunc.fixturenames:
        metafunc.parametrize("timed_seed", [seed for seed in seeds if TIME_TYPES[seed % len(TIME_TYPES)]])


def problem(seed: int) -> tuple[RandomDatabase, dict[str, Feature]]:
    database = draw_database(seed)
    return database, draw_features(seed, database.schema, bodies=5, per_body=7)


def by_oracle(database: RandomDatabase, features: Mapping[str, Feature]) -> Columns:
    oracle = Oracle(database.schema, database.data)
    return {name: [oracle.value(f, label) for label in database.labels] for name, f in features.items()}


def assert_same(found: Columns, expected: Columns, features: Mapping[str, Feature], form: str) -> None:
    for name, feature in features.items():
        assert found[name] == close_to(expected[name]), f"{form} {name}: {feature}"


def assert_equal_to_the_oracle(
    store: Store, database: RandomDatabase, features: Mapping[str, Feature], forms: Iterable[str]
) -> None:
    expected = by_oracle(database, features)
    for form, found in by_sql(store, database.schema, features, forms):
        assert_same(found, expected, features, form)


def test_every_form_equals_the_oracle(store: Store, seed: int) -> None:
    database, features = problem(seed)
    database.load(store)
    assert_equal_to_the_oracle(store, database, features, FORMS)


@pytest.mark.xdist_group("spark")
def test_spark_equals_the_oracle(spark_store: Store, seed: int) -> None:
    # Spark takes seconds to plan a statement, so each problem gets one shape.
    shape = list(PREFERRED)[seed % len(PREFERRED)]
    database, features = problem(seed)
    database.load(spark_store)
    assert_equal_to_the_oracle(spark_store, database, dict(list(features.items())[::3]), [shape])
    # Its time to plan the plain form doubles with each feature.
    assert_equal_to_the_oracle(spark_store, database, dict(list(features.items())[1::18]), ["plain"])


def test_another_future_changes_nothing(store: Store, timed_seed: int) -> None:
    database, features = problem(timed_seed)
    edited, past_labels = with_another_future(Random(timed_seed), database)
    form = list(FORMS)[timed_seed % len(FORMS)]
    results = []
    for version in (database, edited):
        version.load(store)
        [(_, columns)] = by_sql(store, version.schema, features, [form])
        results.append({name: [values[n] for n in past_labels] for name, values in columns.items()})
        for table in version.data:
            store.drop(table)
    assert_same(*results, features, form)


def test_the_problems_exercise_every_aggregate(pytestconfig: pytest.Config) -> None:
    """Agreement on empty values would prove little."""
    varying = set()
    for database, features in map(problem, pytestconfig.getoption("seeds")):
        new = {n: f for n, f in features.items() if f.kind == "aggregate" and f.function not in varying}
        varying |= {new[name].function for name, v in by_oracle(database, new).items() if len(set(v)) > 1}
    assert varying == set(FUNCTIONS) == set(builtin_templates())


def test_the_edits_would_show_to_a_later_cutoff() -> None:
    database, features = problem(0)
    edited, past_labels = with_another_future(Random(0), database)
    assert past_labels
    assert by_oracle(database, features) != by_oracle(edited, features)
