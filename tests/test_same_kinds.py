"""What a search asks of each kind of feature equals brute force, in each form of its SQL."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from random import Random

import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat.compiler.dialects import named
from sqlfeat.execution.definitions import definitions_sql
from sqlfeat.features.feature import LabelColumn, aggregates, leaves
from sqlfeat.kinds import KINDS
from sqlfeat.kinds.lags import lags
from sqlfeat.searching.strategies.auto.comparisons import distances
from sqlfeat.searching.strategies.auto.proposals import Proposals
from sqlfeat.wording.english import describe
from sqlfeat.wording.naming import feature_names
from tests.cases.harness import links
from tests.strategies.worlds import World
from tests.support.forms import by_sql
from tests.support.kinds_oracle import KindsOracle
from tests.support.oracle import close_to

START = datetime(2021, 1, 4)
WORDS = ["Visa", "visa?", "O'Brien", "naïve", "a\\bc", "${x}yz", "50%", "tea\ncup", "I", "ÉCOLE", "go—on"]
COLUMNS = {
    "labels": "n INT, pupil INT, cutoff TIMESTAMP, subject TEXT, lat DOUBLE, lon DOUBLE, y INT, club INT",
    "pupils": "id INTEGER, joined TIMESTAMP, club INTEGER, motto TEXT, profile TEXT, lat DOUBLE, lon DOUBLE",
    "clubs": "id INTEGER, town INTEGER",
    "towns": "id INTEGER, size INTEGER",
    "roads": "one INTEGER, other INTEGER",
    "tasks": "id INTEGER, club INTEGER, due DATE, weight DOUBLE",
    "marks": "pupil INTEGER, task INTEGER, marked TIMESTAMP, score DOUBLE, grade TEXT",
    "notes": "pupil INTEGER, written DATE, body TEXT",
    "readings": "club INTEGER, taken TIMESTAMP, heat DOUBLE",
    "games": "white INTEGER, black INTEGER, played DATE, white_points DOUBLE, black_points DOUBLE",
    "loans": "pupil INTEGER, lent TIMESTAMP, returned DATE, pages INTEGER, pages_read INTEGER, genre TEXT",
}
TASK = sqlfeat.Task(
    table="labels",
    target="y",
    time="cutoff",
    label_delay="2 days",
    tables={
        "labels": {"roles": {"n": "unused"}},
        "pupils": {"key": "id", "time": "joined", "fixed": ["club", "motto", "profile", "lat", "lon"]},
        "clubs": {"key": "id", "fixed": True},
        "towns": {"key": "id", "fixed": True, "roles": {"size": "number"}},
        "roads": {"fixed": True},
        "tasks": {"key": "id", "fixed": True},
        "marks": {"time": "marked"},
        "notes": {"time": "written"},
        "readings": {"time": "taken"},
        "games": {"time": "played"},
        "loans": {"time": "lent", "known_at": {"returned": "returned"}, "fixed": True},
    },
    links=links(
        *("labels.pupil -> pupils.id", "marks.pupil -> pupils.id", "notes.pupil -> pupils.id"),
        *("pupils.club -> clubs.id", "tasks.club -> clubs.id", "readings.club -> clubs.id"),
        *("labels.club -> clubs.id", "marks.task -> tasks.id"),
        *("games.white -> pupils.id", "games.black -> pupils.id", "loans.pupil -> pupils.id"),
        *("clubs.town -> towns.id", "roads.one -> towns.id", "roads.other -> towns.id"),
    ),
)
TESTED_APART = ("rollup", "clusters", "matches", "precedents")
GROUPS = [*(name for name in KINDS if name not in TESTED_APART), "lags", "columns", "distances"]


@cache
def school():
    random = Random(0)

    def moment(first=0, last=90):
        return START + timedelta(hours=random.randrange(24 * first, 24 * last))

    def sometimes(value):
        return None if random.random() < 0.1 else value

    def text():
        return sometimes(" ".join(random.choices(WORDS, k=random.randint(2, 6))))

    def place():
        return sometimes(round(random.uniform(-90, 90), 3)), round(random.uniform(-180, 180), 3)

    def profile():
        home = {"rooms": sometimes(random.randint(1, 9)), "kind": random.choice(["flat", "o'house"])}
        return json.dumps({"a home": home, "tags": sometimes(random.sample(["x", "y z", "é", "7"], 2))})

    pupils = [(n, moment(0, 40), sometimes(n % 2), text(), profile(), *place()) for n in range(36)]
    tasks = [(n, n % 2, sometimes(moment(5).date()), random.randint(1, 5)) for n in range(8)]
    rows = {
        "labels": [
            (n, n % 37, moment(30, 95), text(), *place(), random.randrange(2), n % 2) for n in range(200)
        ],
        "pupils": pupils,
        "clubs": [(0, 0), (1, 1)],
        "towns": [(0, None), (1, 20), (2, 7), (3, None), (4, 90)],
        # One is given both ways, one twice, one is its own, and one is unknown.
        "roads": [(0, 2), (2, 0), (2, 3), (2, 3), (3, 4), (1, 3), (4, 4), (1, 9), (None, 1)],
        "tasks": tasks,
        "marks": [
            (pupil[0], task[0], moment(40), sometimes(random.randint(0, 100)), random.choice("AB"))
            for pupil in pupils
            for task in tasks
            if pupil[2] == task[1] and random.random() < 0.7
        ],
        "notes": [(sometimes(random.randrange(36)), moment(40).date(), text()) for _ in range(60)],
        "readings": [
            (club, START + timedelta(days=day, hours=13), random.randint(1, 30))
            for club in (0, 1)
            for day in range(90)
        ],
        # Pupils 0 to 3 play on more than 30 days, and several times on one.
        "games": [
            (
                random.randrange(4),
                sometimes(random.randrange(12)),
                moment(40).date(),
                *(sometimes(random.randint(0, 60) / 2) for _ in range(2)),
            )
            for _ in range(220)
        ],
        # Some are lent at one instant, and some come back on the day of a cutoff, or before they were lent.
        "loans": [
            (
                sometimes(random.randrange(12)),
                lent := moment(40).replace(hour=9),
                sometimes(lent.date() + timedelta(random.randint(-1, 30))),
                *(sometimes(random.randint(0, most)) for most in (90, 80)),
                random.choice(["verse", "o'prose"]),
            )
            for _ in range(200)
        ],
    }
    names = {table: [column.split()[0] for column in COLUMNS[table].split(", ")] for table in rows}
    return {table: [dict(zip(names[table], row, strict=True)) for row in rows[table]] for table in rows}


def loaded(store):
    for table, rows in school().items():
        store.create(table, COLUMNS[table], [tuple(row.values()) for row in rows])
    return store


def proposed(source):
    """The graph, and all that the default search could ask for in each group."""
    graph = World(source, TASK).prepared().graph
    proposals = Proposals(graph, lambda *_: 0)
    found = defaultdict(list)
    for body, kind in graph.proposed.items():
        found[kind] += proposals.first_look(body)
    stored = [body for body in next(graph.levels()) if not graph.schema[body.tables[0]].derivation]
    near = [*graph.own_features(), *graph.row_features()]
    near += [feature for body in stored for feature in graph.aggregates(body)]
    found["lags"] = [lag for f in near for part in aggregates(f) for lag in lags(graph, part)]
    found["columns"] = [feature for feature in near if is_computed(graph.schema, next(leaves(feature)))]
    found["distances"] = list(distances(near))
    return graph, found


def is_computed(schema, leaf):
    if isinstance(leaf, LabelColumn):
        return bool(schema.label_table[leaf.column].source)
    return bool(getattr(leaf, "value", None) and leaf.body.column(schema, leaf.value).source)


@cache
def in_memory():
    return proposed({table: pa.Table.from_pylist(rows) for table, rows in school().items()})


@pytest.mark.parametrize("group", GROUPS)
def test_each_form_equals_the_oracle(any_store, group):
    graph, found = in_memory()
    # Spark's time to plan the plain form doubles with each subquery, and a distance has six.
    labels, most = 12, (1 if group == "distances" else 3) if any_store.dialect == "spark" else 16
    oracle, varying = KindsOracle(graph.schema, school()), {}
    for feature in Random(0).sample(found[group], len(found[group])):
        if "profile" in repr(feature) and not named(any_store.dialect).reads_json:
            continue
        values = [oracle.value(feature, label) for label in school()["labels"][:labels]]
        if len(set(values) - {None}) > 1:  # agreement on empty values would prove little
            varying[feature] = values
        if len(varying) == most:
            break
    assert varying
    features = {f"f{number}": feature for number, feature in enumerate(varying)}
    plan = sqlfeat.Plan.build(graph.schema, graph.templates, features)
    for form, columns in by_sql(loaded(any_store), plan.schema, features, ["plain", "tuned", "lookups"]):
        for name, feature in features.items():
            assert columns[name][:labels] == close_to(varying[feature]), f"{form} {feature}"


def test_each_calculation_equals_the_oracle(store):
    graph, found = in_memory()
    means = (each for each in found["calculations"] if each.function == "mean" and not each.window)
    features = {each.value.column: each for each in means if each.body.tables[0].startswith("loans")}
    assert {"pages_less_pages_read", "pages_read_per_pages", "step_in_pages"} < features.keys()
    assert "time_from_lent_to_returned" in features
    plan, oracle = (
        sqlfeat.Plan.build(graph.schema, graph.templates, features),
        KindsOracle(graph.schema, school()),
    )
    for form, columns in by_sql(loaded(store), plan.schema, features, ["tuned", "lookups"]):
        for name, feature in features.items():
            expected = [oracle.value(feature, label) for label in school()["labels"][:50]]
            assert columns[name][:50] == close_to(expected), f"{form} {name}"


def test_one_rows_net_values_need_only_its_own_groups(postgres_store):
    graph, found = in_memory()
    net = next(each for each in found["net"] if each.body.tables == ("marks_net_of_task",))
    plan = sqlfeat.Plan.build(graph.schema, graph.templates, {"net": net})

    def windows(node):
        own = [node["Actual Rows"]] if node["Node Type"] == "WindowAgg" else []
        return own + [rows for child in node.get("Plans", ()) for rows in windows(child)]

    with loaded(postgres_store).connection() as connection:
        connection.execute(f"PREPARE one AS {plan.sql('postgres', parameters=True)}")
        [[[explained]]] = connection.execute("EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE one(4, '2021-06-01')")
    tasks = {mark["task"] for mark in school()["marks"] if mark["pupil"] == 4}
    in_those = sum(mark["task"] in tasks for mark in school()["marks"])
    assert 0 < in_those < len(school()["marks"])
    assert windows(explained["Plan"]) == [in_those]


@pytest.mark.needs("reads_json")
def test_each_engine_finds_the_same_in_the_texts(any_store):
    assert proposed(loaded(any_store).source)[1] == in_memory()[1]


@pytest.mark.needs("reads_json")
def test_a_saved_plan_gives_the_same_values_at_another_cutoff(store, tmp_path):
    graph, found = in_memory()
    features = {f"{group}_{n}": f for group in GROUPS for n, f in enumerate(found[group][-2:])}
    sqlfeat.Plan.build(graph.schema, graph.templates, features).save(tmp_path / "plan.json")
    cutoff, oracle = START + timedelta(days=80, hours=5), KindsOracle(graph.schema, school())
    table = sqlfeat.Plan.load(tmp_path).transform(loaded(store).source, as_of=cutoff).sort_by("n")
    for name, feature in features.items():
        expected = [oracle.value(feature, label | {"cutoff": cutoff}) for label in school()["labels"][:8]]
        assert table[name].to_pylist()[:8] == close_to(expected), feature


@pytest.mark.needs("has_temporary_views")
def test_the_definition_of_each_kind_is_short_and_gives_its_values(store):
    graph, found = in_memory()
    features = {group: next(f for f in found[group] if len([*aggregates(f)]) == 1) for group in GROUPS[:-3]}
    text = definitions_sql(sqlfeat.Plan.build(graph.schema, graph.templates, features), named(store.dialect))
    *statements, _ = text.replace("LIMIT 100", "ORDER BY n LIMIT 8").split(";\n")
    oracle, labels = KindsOracle(graph.schema, school()), school()["labels"][:8]
    with loaded(store).connection() as connection:
        for view in statements[: -len(features)]:
            connection.execute(view)
        for statement, feature in zip(statements[-len(features) :], features.values(), strict=True):
            assert statement.count("\n") <= 40
            given = sorted((row[-1] for row in connection.execute(statement).fetchall()), key=missing_first)
            assert given == close_to(
                sorted((oracle.value(feature, row) for row in labels), key=missing_first)
            )


def missing_first(value):
    return value is not None, value or 0


def test_no_two_have_one_name_or_one_sentence():
    graph, found = in_memory()
    features = {feature for group in found.values() for feature in group}
    assert len({describe(graph.schema, graph.templates, feature) for feature in features}) == len(features)
    names = feature_names(graph.schema, graph.templates, [group[0] for group in found.values()])
    assert all(len(name) <= 56 and not name.endswith("_2") for name in names)
