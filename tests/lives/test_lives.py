"""Each run is applied, explained, audited, served, monitored, edited, compared and exported."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice, product
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import sqlfeat
from sqlfeat.compiler import dialects
from sqlfeat.features.feature import Arithmetic, Calendar, Distance, Feature, LabelColumn, complexity
from sqlfeat.inspection import resolve
from sqlfeat.schema.model import Derivation
from sqlfeat.schema.spans import DAY
from sqlfeat.searching.preparation import prepare
from sqlfeat.searching.settings import Settings
from tests.lives import club, kinds
from tests.product.conftest import sqlfeat_cli  # noqa: F401
from tests.support.oracle import close_to

# The signals of a group are planted together.
GROUPS = [
    ("aggregate", "items", "net"),
    ("json", "overdue", "calendar"),
    ("distance", "matches", "level"),
    ("arithmetic", "season", "records"),
]
# Between them, these have every pair of a kind of task and a kind of feature. They use both engines, and
# each kind of target.
QUICK = {
    ("table of three classes", 0, "duckdb"),
    ("query of numbers", 1, "duckdb"),
    ("each day, how much", 3, "postgres"),
    ("each row, its own", 2, "duckdb"),
    ("recommendation", 0, "duckdb"),
}
ENGINES = ["duckdb", "postgres", "mysql", "mariadb", "clickhouse"]
IN_CI = QUICK | {
    ("table of three classes", 0, "mysql"),
    ("each row, its own", 2, "mariadb"),
    ("query of numbers", 1, "clickhouse"),
}
CROSS = [
    pytest.param(*life, marks=[] if life in IN_CI else pytest.mark.exhaustive)
    for life in product(kinds.TASKS, range(len(GROUPS)), ENGINES)
]
# A sample of candidates at six cutoffs has no history, seasons or levels.
NOT_FOR_RECOMMENDATIONS = {"past labels", "level"}
CUTOFF = club.START + timedelta(club.DAYS - 9)
OWN_SQL = """SELECT COUNT(*) FROM duties WHERE who = label.who AND "set" < label."{cutoff}" """


def test_every_kind_is_in_the_cross():
    assert {*get_args(Feature), *Derivation.storable} == kinds.TYPES.keys()
    assert {*chain(*GROUPS)} == club.Club(0).signals.keys()


@pytest.mark.parametrize(("name", "group", "engine"), CROSS)
def test_a_whole_life(name, group, engine, request, sqlfeat_cli):  # noqa: F811
    store, task = request.getfixturevalue(f"{engine}_store"), kinds.task(name, engine)
    task.save("task.toml")

    def run(*words, codes=(0,)):
        finished = sqlfeat_cli(*words)
        assert finished.code in codes, finished
        return finished.out

    searched = store
    if not request.node.get_closest_marker("exhaustive"):  # a search on Postgres takes minutes
        searched = request.getfixturevalue("duckdb_store")
    club.Club(seed=group).fill(searched, GROUPS[group])
    if store is not searched:  # only the search needs so many rows
        club.Club(seed=group, regulars=5, visitors=120).fill(store, GROUPS[group])
    if engine in ("postgres", "mysql"):  # which run OWN_SQL once for each label row
        store.sql("CREATE INDEX duties_who ON duties (who)")
    run("search", searched.source, "--task", "task.toml", "--out", "found")
    found = sqlfeat.Result.load("found")
    if name != "recommendation":
        is_read = dialects.named(searched.dialect).reads_json
        assert {kind for kind in GROUPS[group] if kind != "json" or is_read} <= kinds_in(found.plan), found
    plan, dialect = with_every_kind(store, found), dialects.named(engine)
    lacking = NOT_FOR_RECOMMENDATIONS if name == "recommendation" else set()
    lacking = lacking if task.recipe and task.recipe.where else lacking | {"precedents"}
    lacking = lacking | {*["json"] * (not dialect.reads_json), *["own SQL"] * (not dialect.has_lateral_joins)}
    assert kinds_in(plan) >= kinds.FEATURES - lacking
    plan.save("found/every.json")
    run("score", "found/every.json", store.source, "--out", "run")

    features = the_ways_to_features_agree(store, sqlfeat.Result.load("run"))
    the_ways_to_predictions_agree(store)
    for feature, values in features.items():
        explained = plan.explain(store.source, feature, table="upcoming", where={"n": 0})
        assert [explained.value] == close_to(values[:1]), feature
    assert not sqlfeat.audit("run", store.source).leaks
    run("monitor", "run", store.source, "--table", "upcoming", "--out", "health")
    if name != "recommendation":
        assert "With them" in run("backtest", "found", searched.source, "--periods", 2)
    run("decide", "run", store.source, "--reject", f"{next(iter(plan.features))}=no", "--out", "decided")
    assert "1 lost" in run("compare", "run", "decided", store.source)
    if name == "recommendation":
        run("recommend", "run", store.source, "--as-of", CUTOFF, "--top", 3, "--out", "top.parquet")
        assert set(pq.read_table("top.parquet")["rank"].to_pylist()) == {1, 2, 3}

    club.forget_the_future(store, CUTOFF)
    assert columns(plan.transform(store.source, "upcoming"), features) == close(features)


def kinds_in(plan):
    return {kind for feature in plan.features.values() for kind in kinds.kinds_of(plan.schema, feature)}


def with_every_kind(store, found):
    """One feature of each kind: from the plan that was found if that has one, or else from the graph."""
    dialect, start = dialects.named(store.dialect), found.plan
    if not dialect.reads_json:
        start = start.drop(
            *(n for n, f in start.features.items() if "json" in kinds.kinds_of(start.schema, f))
        )
    with sqlfeat.connect(store.source) as db:
        graph = prepare(db, resolve(db, found.task), Settings(options={"clusters": 3}), start).search.graph
    bodies = [*graph.proposed, *islice(graph.bodies(), 120)]
    offered = [
        f for body in bodies for f in graph.aggregates(body) if f.function in ("mean", "lookup", "count")
    ]
    offered.sort(key=lambda feature: feature.value is None)
    one, other = [f for f in offered if f.body.tables == ("pings",) and f.body.equalities][:2]
    offered += [replace(one, lag=DAY), Arithmetic("/", one, other), Distance((one, other), (other, one))]
    offered += [Calendar("weekday"), LabelColumn(graph.schema.cutoff.name)]
    features, held = {}, set()
    for feature in (*sorted(start.features.values(), key=complexity), *offered):
        if new := kinds.kinds_of(graph.schema, feature) - held:
            features[f"Kind: {min(new)}"], held = feature, held | new
    plan = sqlfeat.Plan.build(graph.schema, graph.templates, features)
    return (
        plan.add("Own SQL", OWN_SQL.format(cutoff=graph.schema.cutoff.name))
        if dialect.has_lateral_joins
        else plan
    )


def the_ways_to_features_agree(store, result):
    """Gives the features of `upcoming`, a new table of some label rows at one cutoff."""
    plan, schema = result.plan, result.plan.schema
    order = [
        (name, "ascending") for name in dict.fromkeys(["who", schema.cutoff.name, *schema.label_table.key])
    ]
    saved = result.table.sort_by(order)
    assert columns(plan.transform(store.source).sort_by(order), plan.features) == close(
        columns(saved, plan.features)
    )
    text = Path("run/features.sql").read_text()
    asked = re.findall(r"SET \w+ = \w+;", text.partition("WITH")[0].replace("\n--", ""))
    asked += ["SET big_tables = 1;"] * (store.dialect == "mysql")  # as docs/mysql.md advises for such a plan
    store.sql(f"{' '.join(asked)} CREATE TABLE whole AS {text}")
    assert store.sql("SELECT COUNT(*) FROM whole") == [(len(saved),)]
    store.drop("whole")

    days = saved[schema.cutoff.name].cast(pa.date32()).to_numpy()
    rows = saved.filter(days == np.datetime64(max(CUTOFF.date(), days.min()))).slice(0, 40)
    upcoming = rows.drop_columns([schema.label.target, *plan.features])
    upcoming = upcoming.drop_columns(schema.cutoff.name).append_column(
        schema.cutoff.name, [[CUTOFF] * len(rows)]
    )
    store.load("upcoming", upcoming.add_column(0, "n", [range(len(rows))]))

    features = columns(plan.transform(store.source, "upcoming"), plan.features)
    if rows[schema.cutoff.name][0].as_py() == CUTOFF:
        assert features == close(columns(rows, plan.features))
    plan.to_dbt("models", store.dialect, table="upcoming")
    forms = [plan.sql(store.dialect, table="upcoming", plain=plain) for plain in (False, True)]
    for text in [*forms, as_dbt_runs_it(Path("models"))]:
        store.sql(f"CREATE TABLE exported AS {text}")
        assert stored(store, "exported", features) == close(features)
    return features


def the_ways_to_predictions_agree(store):
    predicted = sqlfeat.predict("run", store.source, "upcoming").sort_by("n")
    outputs = [name for name in ("prediction", "probability") if name in predicted.column_names]
    number = outputs[-1]
    sqlfeat.Predictor.load("run").to_table(store.source, "predicted", table="upcoming")
    assert stored(store, "predicted", [number]) == close(columns(predicted, [number]))
    with sqlfeat.Scorer("run", store.source) as scorer:
        served = scorer.predict(predicted.drop_columns(outputs))
    assert columns(served, [number]) == close(columns(predicted, [number]))


def as_dbt_runs_it(folder):
    [source] = yaml.safe_load((folder / "features.yml").read_text())["sources"]
    tables = {table["name"]: f'"{table["identifier"]}"' for table in source["tables"]}
    call = r"\{\{ source\('\w+', '(\w+)'\)(\.render\(\))? \}\}"
    return re.sub(call, lambda found: tables[found[1]], (folder / "features.sql").read_text())


def stored(store, table, names):
    """Its columns. The table is dropped."""
    rows = store.sql(f"""SELECT "{'", "'.join(names)}" FROM {table} ORDER BY n""")
    store.drop(table)
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def columns(table, names):
    return (table.sort_by("n") if "n" in table.column_names else table).select(list(names)).to_pydict()


def close(expected):
    return {name: close_to(values) for name, values in expected.items()}
