"""On random schemas, data and features: each form of the SQL equals brute force, and none sees the future.

`pytest tests/test_same_answers.py --seeds 0:500` tries more problems than a normal run does.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from random import Random
from typing import get_args

import numpy as np
import pytest
from sqlglot import exp

import sqlfeat
from sqlfeat.compiler import dialects
from sqlfeat.features.feature import Arithmetic, Feature
from sqlfeat.features.templates import builtin_templates
from sqlfeat.schema.model import Function, Schema
from sqlfeat.searching.evaluator import Evaluator
from tests.support.encodings import without_json
from tests.support.forms import FORMS, PREFERRED, Columns, by_sql, computed_by
from tests.support.oracle import FUNCTIONS, Oracle, close_to
from tests.support.random_databases import TIME_TYPES, RandomDatabase, draw_database
from tests.support.random_features import draw_features, for_each_category
from tests.support.random_futures import with_another_future
from tests.support.stores import Store

AGGREGATES_FOR_EACH_SHAPE = 12
QUICK_SEEDS = range(10)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    seeds = metafunc.config.getoption("seeds")
    timed = [seed for seed in seeds if TIME_TYPES[seed % len(TIME_TYPES)]]
    for name, values in (("seed", seeds), ("timed_seed", timed)):
        if name in metafunc.fixturenames:
            marks = {seed: () if seed in QUICK_SEEDS else pytest.mark.exhaustive for seed in values}
            metafunc.parametrize(name, [pytest.param(seed, marks=marks[seed]) for seed in values])


def problem(seed: int, store: Store | None = None) -> tuple[RandomDatabase, dict[str, Feature]]:
    database = draw_database(seed)
    if store and not dialects.named(store.dialect).reads_json:
        database = replace(database, schema=without_json(database.schema))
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
    database, features = problem(seed, store)
    database.load(store)
    assert_equal_to_the_oracle(store, database, features, FORMS)


@pytest.mark.parametrize("form", PREFERRED)
def test_each_shape_really_runs_and_equals_the_oracle(any_store: Store, form: str) -> None:
    """A preferred shape leaves to others what it cannot compute, so here it gets only what it can."""
    if form == "sliding" and not dialects.named(any_store.dialect).slides_quantiles:
        pytest.skip("The engine has no such window function.")
    checked = 0
    for seed in range(200):
        database, features = problem(seed, any_store)
        own = computed_by(form, any_store.dialect, database.schema, features)
        varying = [name for name, values in by_oracle(database, own).items() if len(set(values) - {None}) > 1]
        if len(varying) < 2:
            continue
        database.load(any_store)
        assert_equal_to_the_oracle(any_store, database, {name: own[name] for name in varying[:6]}, [form])
        for table in database.data:
            any_store.drop(table)
        if (checked := checked + len(varying[:6])) >= AGGREGATES_FOR_EACH_SHAPE:
            return
    pytest.fail(f"only {checked} aggregates took this shape")


@pytest.mark.parametrize("form", [form for form in PREFERRED if form != "sliding"])
def test_each_shape_takes_categories_in_one_pass(any_store: Store, form: str) -> None:
    checked = 0
    for seed in range(200):
        database, features = problem(seed, any_store)
        features = for_each_category(seed, database.schema, features)
        own = computed_by(form, any_store.dialect, database.schema, features, by_category=True)
        if (
            varying := sum(len(set(values) - {None}) > 1 for values in by_oracle(database, own).values())
        ) < 2:
            continue
        database.load(any_store)
        assert_equal_to_the_oracle(any_store, database, own, [form])
        for table in database.data:
            any_store.drop(table)
        if (checked := checked + varying) >= AGGREGATES_FOR_EACH_SHAPE:
            return
    pytest.fail(f"only {checked} aggregates shared a pass")


@pytest.mark.xdist_group("spark")
def test_spark_equals_the_oracle(spark_store: Store, seed: int) -> None:
    database, features = problem(seed)
    database.load(spark_store)
    assert_equal_to_the_oracle(spark_store, database, dict(list(features.items())[::3]), ["tuned"])
    # Its time to plan the plain form doubles with each feature.
    assert_equal_to_the_oracle(spark_store, database, dict(list(features.items())[1::12]), ["plain"])


@pytest.mark.parametrize("number", range(7))
def test_the_query_of_a_search_equals_the_oracle(any_store: Store, number: int) -> None:
    """Its label rows go to Python and back, and it trusts the sizes that were just measured."""
    database, features = problem(number, any_store)
    features = dict(list(features.items())[:: 4 if any_store.dialect == "spark" else 1])
    database.load(any_store)
    with sqlfeat.connect(any_store.source) as db:
        rows = db.fetch(exp.select("*").from_("labels").order_by("n"))
        schema = wary(database.schema)
        evaluator = Evaluator(db, schema, builtin_templates(), rows)
        columns = evaluator.columns(features.values())
    assert not evaluator.log.skipped
    for name, expected in by_oracle(database, features).items():
        with np.errstate(over="ignore"):
            single = np.array(expected, float).astype(np.float32)
        single[np.isinf(single)] = np.nan
        if not isinstance(features[name], Arithmetic):  # those are made of rounded parts
            np.testing.assert_allclose(
                columns[features[name]], single, 1e-5, 1e-6, err_msg=str(features[name])
            )


def wary(schema: Schema) -> Schema:
    """As measuring would leave it."""
    return schema.with_tables(
        table.with_columns(
            replace(column, extreme=True) for column in table.columns if column.name in ("surge", "total")
        )
        for table in schema.tables
    )


def test_another_future_changes_nothing(store: Store, timed_seed: int) -> None:
    database, features = problem(timed_seed, store)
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


def test_the_problems_exercise_every_aggregate() -> None:
    """Agreement on empty values would prove little."""
    varying = set()
    for database, features in map(problem, QUICK_SEEDS):
        new = {n: f for n, f in features.items() if f.kind == "aggregate" and f.function not in varying}
        varying |= {new[name].function for name, v in by_oracle(database, new).items() if len(set(v)) > 1}
    assert varying == set(FUNCTIONS) == set(builtin_templates())


def test_the_problems_exercise_every_function_of_a_column() -> None:
    used = set()
    for database, _ in map(problem, QUICK_SEEDS):
        for column in (column for table in database.schema.tables for column in table.columns):
            while column.expression:
                used.add(column.expression.function)
                column = column.expression.input
    in_cases_of_keys, in_kinds = (
        {"lower", "ascii_lower"},
        {"json_length", "period", "phase", "like_days", "month"},
    )
    in_formats = {"any_epoch", "days", "pattern", "written_number"}
    assert used | in_cases_of_keys | in_kinds | in_formats == set(get_args(Function))


def test_the_edits_would_show_to_a_later_cutoff() -> None:
    database, features = problem(0)
    edited, past_labels = with_another_future(Random(0), database)
    assert past_labels
    assert by_oracle(database, features) != by_oracle(edited, features)
