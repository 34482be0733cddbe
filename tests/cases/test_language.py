"""Signals that no plain aggregate of a join can say. The default search must find each by itself."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from numpy.random import default_rng

import sqlfeat
from tests.cases.harness import links

START = datetime(2022, 1, 3)
PEOPLE = np.arange(1_200)


def moments(days):
    return [START + timedelta(days=float(day)) for day in days]


def best(result):
    """The sentence of the feature that matters most."""
    importance = result._run.verdict.outcome.importance
    return result.plan.describe(max(importance, key=importance.get))


def search(columns, *linked, out, **options):
    """With an audit, where there are cutoffs."""
    source = {name: pa.table(table) for name, table in columns.items()}
    result = sqlfeat.search(source, sqlfeat.Task(table="labels", target="y", links=links(*linked), **options))
    if "time" in options:
        result.save(out)
        assert not sqlfeat.audit(out, source).leaks
    return result


def test_rare_words_tell_by_how_earlier_rows_with_them_did(tmp_path):
    """No word is common enough to be tried by itself."""
    rng, posts = default_rng(0), np.arange(5_000)
    appeal, drawn = rng.normal(size=700), rng.integers(700, size=(len(posts), 3))
    days, level = np.sort(rng.uniform(0, 700, len(posts))), appeal[drawn].sum(axis=1)
    tables = {
        "labels": {
            "title": [" ".join(f"Word{word}" for word in words) + "?" for words in drawn],
            "asked": moments(days),
            "y": level + rng.normal(0, 0.5, len(posts)) > 0,
        }
    }
    result = search(tables, out=tmp_path, time="asked", label_delay="3 days")
    assert result.test > 0.8
    assert "lift in labels.y" in best(result) and "words in this row's title" in best(result)


def test_a_word_of_a_sensitive_text_is_in_no_plan(tmp_path):
    rng = default_rng(0)
    is_ill = rng.random(len(PEOPLE)) < 0.4
    notes = [f"seen on day {n} with {'gout' if ill else 'coat'}" for n, ill in enumerate(is_ill)]
    tables = {"labels": {"id": PEOPLE, "y": is_ill}, "files": {"id": PEOPLE, "note": notes}}
    options = {"out": tmp_path, "tables": {"files": {"key": "id"}}}
    told = search(tables, "labels.id -> files.id", **options)
    assert told.test == pytest.approx(1) and best(told).startswith("Whether '")
    search(tables, "labels.id -> files.id", sensitive="files.note", **options).save(tmp_path)
    assert not any(word in path.read_bytes() for word in (b"gout", b"coat") for path in tmp_path.glob("*.*"))


def test_the_usual_value_at_this_hour_of_the_week_times_the_present_level(tmp_path):
    rng, hours = default_rng(0), np.arange(24 * 7 * 20)
    level = np.exp(np.convolve(rng.normal(0, 0.06, len(hours)), 0.97 ** np.arange(99))[: len(hours)])
    load = (rng.uniform(100, 1_000, 24 * 7)[hours % (24 * 7)] * level).round(1)
    tables = {
        "labels": {"meter": hours[700:] * 0, "at": moments(hours[700:] / 24), "y": load[700:]},
        "meters": {"id": [0]},
        "loads": {"meter": hours * 0, "read": moments((hours + 0.75) / 24), "kw": load},
    }
    options = {"time": "at", "tables": {"meters": {"key": "id"}, "loads": {"time": "read"}}}
    result = search(tables, "labels.meter -> meters.id", "loads.meter -> meters.id", out=tmp_path, **options)
    assert result.test < 0.09 * load.mean()
    assert "same hour of week" in best(result) and "as of 1 hour before" in best(result)


def school(rng):
    """Classes that differ in how many tasks they are set, and in how kindly those are marked."""
    classes, tasks = PEOPLE % 200, np.arange(1_600)
    owner = rng.integers(200, size=len(tasks))
    pupil, task = np.nonzero(classes[:, None] == owner)
    tables = {
        "classes": {"id": np.arange(200)},
        "pupils": {"id": PEOPLE, "class_id": classes},
        "tasks": {"id": tasks, "class_id": owner, "due": moments(due := rng.integers(1, 90, len(tasks)))},
    }
    linked = ["labels.pupil -> pupils.id", "work.pupil -> pupils.id", "work.task -> tasks.id"]
    linked += ["pupils.class_id -> classes.id", "tasks.class_id -> classes.id"]
    keyed = {name: {"key": "id"} for name in tables} | {"work": {"time": "handed"}}
    return tables, linked, {"time": "at", "tables": keyed}, pupil, task, due[task]


def test_work_that_was_due_and_is_missing(tmp_path):
    rng = default_rng(0)
    tables, linked, options, pupil, task, due = school(rng)
    is_done, cutoffs = rng.random(len(pupil)) < 0.85, rng.uniform(40, 90, len(PEOPLE))
    missed = np.bincount(pupil, ~is_done & (due < cutoffs[pupil]), len(PEOPLE))
    tables["work"] = {"pupil": pupil[is_done], "task": task[is_done], "handed": moments(due[is_done] - 9)}
    tables["labels"] = {"pupil": PEOPLE, "at": moments(cutoffs), "y": missed > 0}
    result = search(tables, *linked, out=tmp_path, **options)
    assert result.test > 0.99
    assert "tasks due from this pupil by their due and still without work rows" in best(result)


def test_marks_against_the_class(tmp_path):
    rng = default_rng(0)
    tables, linked, options, pupil, task, due = school(rng)
    skill = rng.normal(size=len(PEOPLE))
    marks = (skill[pupil] + rng.normal(0, 20, 1_600)[task]).round(2)
    tables["work"] = {"pupil": pupil, "task": task, "handed": moments(due), "mark": marks}
    tables["labels"] = {"pupil": PEOPLE, "at": moments(rng.uniform(60, 99, len(PEOPLE))), "y": skill > 0}
    result = search(tables, *linked, out=tmp_path, **options)
    assert result.test > 0.93
    assert "mark net of task" in best(result)


def test_the_distance_between_two_parents(tmp_path):
    rng = default_rng(0)
    (north, east), (one, other) = rng.uniform(0, 1, (2, 600)), rng.integers(600, size=(2, len(PEOPLE)))
    tables = {
        "towns": {"id": np.arange(600), "latitude": north, "longitude": east},
        "labels": {
            "home": one,
            "work": other,
            "y": np.hypot(north[one] - north[other], east[one] - east[other]),
        },
    }
    options = {"out": tmp_path, "tables": {"towns": {"key": "id"}}}
    result = search(tables, "labels.home -> towns.id", "labels.work -> towns.id", **options)
    assert result.test < 0.01
    assert best(result).startswith("Kilometres from")


NESTED = {
    "duckdb": "{{'plan': {{'seats': {0}, 'token': '{1}'}}}} AS account, ['all', '{1}'] AS tags",
    "postgres": "CAST('{2}' AS JSONB) AS account, ARRAY['all', '{1}'] AS tags",
    "mysql": "CAST('{2}' AS JSON) AS account, JSON_ARRAY('all', '{1}') AS tags",
    "clickhouse": "CAST((({0}, '{1}'),) AS Tuple(plan Tuple(seats Int64, token String))) AS account, "
    "['all', '{1}'] AS tags",
    "spark": "STRUCT(STRUCT({0} AS seats, '{1}' AS token) AS plan) AS account, ARRAY('all', '{1}') AS tags",
}


@pytest.mark.needs("reads_json")
def test_the_fields_of_an_engines_own_nested_types_and_the_members_of_its_arrays(any_store):
    kinds = [(seats, tag) for seats in (1, 2, 3) for tag in ("new", "old")]
    rows = (
        f"SELECT {kind} AS kind, "
        + NESTED[any_store.dialect].format(seats, tag, json.dumps({"plan": {"seats": seats, "token": tag}}))
        for kind, (seats, tag) in enumerate(kinds)
    )
    any_store.create("ids", "id INTEGER, kind INTEGER", [(n, n % 6) for n in range(600)])
    any_store.create("labels", "id INTEGER, y INTEGER", [(n, int(n % 6 == 4)) for n in range(600)])
    view = "TEMPORARY VIEW" if any_store.dialect == "spark" else "TABLE"
    any_store.sql(
        f"CREATE {view} firms AS SELECT id, account, tags "
        f"FROM ids JOIN ({' UNION ALL '.join(rows)}) AS kinds USING (kind)"
    )
    task = sqlfeat.Task(
        table="labels", target="y", tables={"firms": {"key": "id"}}, links=links("labels.id -> firms.id")
    )
    result = sqlfeat.search(any_store.source, task, options={"effort": 0.5})
    text = result.plan.sql(any_store.dialect)
    assert result.test == pytest.approx(1)
    assert "seats" in text and "tags" in text and "token" not in text
