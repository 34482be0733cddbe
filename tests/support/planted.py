"""Databases with a signal planted in them. Each function gives the tables and the task."""

import numpy as np
import pyarrow as pa

import sqlfeat

CUTOFF = 100


def problem(y, attributes=None, events=None, **own):
    """A label row for each entity. `events` have an `entity`, and perhaps a `day` before the cutoff."""
    ids, is_timed = np.arange(len(y)), "day" in (events or {})
    labels = {"entity": ids, "y": y, **own} | ({"cutoff": np.full(len(y), CUTOFF)} if is_timed else {})
    tables = {"labels": labels, "entities": {"id": ids, **(attributes or {})}, "events": events}
    options = {"entities": {"key": "id"}} | (
        {"events": {"time": "day"} if is_timed else {}} if events else {}
    )
    links = [{"from": f"{name}.entity", "to": "entities.id"} for name in ("labels", "events") if tables[name]]
    task = sqlfeat.Task(
        table="labels", target="y", time="cutoff" if is_timed else None, tables=options, links=links
    )
    return {name: pa.table(columns) for name, columns in tables.items() if columns}, task


def with_test_rows(plant, rng, rows, test_rows):
    """So many rows to learn from, and enough others to tell two plans apart."""
    tables, task = plant(rng, rows + test_rows)
    part = pa.array(["train"] * rows + ["test"] * test_rows)
    stated = task.model_dump(exclude_unset=True, by_alias=True)
    return tables | {"labels": tables["labels"].append_column("part", part)}, sqlfeat.Task(
        **stated, split="part"
    )


def normal_columns(rng, rows, count):
    return {f"c{number}": rng.normal(size=rows) for number in range(count)}


def flips(rng, log_odds):
    return rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))


def shifted_mean(rng, rows, events, shift=3.0):
    """One of 30 columns of the events is higher for positives, by so many standard errors of its mean."""
    y, entity = rng.random(rows) < 0.5, rng.integers(rows, size=events)
    columns = normal_columns(rng, events, 30)
    columns["c17"] += y[entity] * shift / np.sqrt(events / rows)
    return problem(y, events={"entity": entity, "day": rng.integers(CUTOFF, size=events), **columns})


def many_weak(rng, rows):
    columns = normal_columns(rng, rows, 30)
    return problem(sum(list(columns.values())[:20]) + rng.normal(0, 2, rows) > 0, columns)


def xor(rng, rows):
    columns = normal_columns(rng, rows, 30)
    return problem((columns["c3"] > 0) ^ (columns["c21"] > 0), columns)


def rare(rng, rows):
    """About 0.4% are positive."""
    columns = normal_columns(rng, rows, 5)
    return problem(flips(rng, columns["c2"] - 6), columns)


def lognormal(rng, rows):
    columns = normal_columns(rng, rows, 5)
    return problem(np.exp(1 + columns["c2"] + rng.normal(0, 1.5, rows)), columns)


def mostly_zero(rng, rows):
    columns = normal_columns(rng, rows, 5)
    return problem(flips(rng, 3 * columns["c2"] - 2) * rng.lognormal(3, 1, rows), columns)


def needle(rng, rows, columns=1_000):
    columns = normal_columns(rng, rows, columns)
    return problem(flips(rng, 2 * list(columns.values())[len(columns) * 2 // 3]), columns)


def long_table(rng, rows, kinds):
    """Each entity has four results of each kind of test, each kind on its own scale. One kind decides."""
    entity, kind = np.divmod(np.arange(rows * kinds).repeat(4), kinds)
    level = rng.normal(size=(rows, kinds))
    value = (level[entity, kind] + rng.normal(0, 0.3, len(entity)) + 5) * rng.lognormal(2, 1, kinds)[kind]
    names = np.array([f"test {number}" for number in range(kinds)])
    results = {"entity": entity, "day": rng.integers(CUTOFF, size=len(entity)), "test": names[kind]}
    return problem(flips(rng, 8 * level[:, kinds - 2]), events=results | {"value": value})


def weak_words(rng, rows, effect=0.75):
    """Each text has about 40 of 400 words, and 60 of those say a little."""
    has, words = rng.random((rows, 400)) < 0.1, np.array([f"word{number}" for number in range(400)])
    log_odds = effect * has[:, :60] @ np.tile([1, -1], 30)
    return problem(flips(rng, log_odds), {"review": [" ".join(words[row]) for row in has]})


def growing_level(rng, rows):
    """Each entity's next reading is near its last, and the later entities' are higher than any before."""
    last = 100 * np.exp(np.arange(rows) / rows * 2 + rng.normal(0, 0.1, rows))
    part = np.array(["train", "valid", "test"])[np.digitize(np.arange(rows) / rows, [0.6, 0.8])]
    tables, task = problem(last + rng.normal(0, 3, rows), {"last": last}, part=part)
    return tables, sqlfeat.Task(**task.model_dump(exclude_unset=True, by_alias=True), split="part")
