"""Small databases in which the signal is planted, so that a test knows what a search should find."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import exp

import sqlfeat
from sqlfeat.features.model import aggregates
from sqlfeat.inspection import resolve
from sqlfeat.searching.preparation import prepare
from sqlfeat.searching.settings import Settings
from tests.cases.harness import links
from tests.support.stores import rows_of

SIGNAL = "loans"
TABLES = ("calls", "emails", "fees", SIGNAL, "orders", "visits")
_SQL_TYPES = {pa.int64(): "BIGINT", pa.float64(): "DOUBLE", pa.string(): "TEXT"}


@dataclass(frozen=True)
class World:
    source: object
    task: sqlfeat.Task

    def search(self, strategy, **settings):
        return sqlfeat.search(self.source, self.task, strategy=strategy, **settings)

    def prepared(self, **settings):
        db = sqlfeat.connect(self.source)
        return prepare(db, resolve(db, self.task), Settings(**settings)).search

    def copied_to(self, store):
        for name, table in self.source.items():
            store.create(name, ", ".join(f"{each.name} {_SQL_TYPES[each.type]}" for each in table.schema))
            store.sql(exp.insert(exp.values(rows_of(table)), name).sql(store.dialect, copy=False))
        return replace(self, source=store.source)


def planted(tables=TABLES, columns=2, users=900, kind="binary", signal=1.0, seed=0):
    """Each table holds three rows of random numbers for each user. The target follows the sums in `loans`."""
    rng, ids = np.random.default_rng(seed), np.arange(users)
    numbers = {name: rng.normal(size=(columns, users, 3)).round(2) for name in tables}
    level = signal * numbers[SIGNAL].sum(axis=(0, 2)) + rng.normal(0, 0.5, users)
    y = {
        "binary": (level > 0) * 1,
        "number": 1000 * level,
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(level, [-1, 1])].tolist(),
    }[kind]
    source = {
        "users": pa.table({"id": ids, "y": y, "part": _parts(users)}),
        **{
            name: pa.table({"user_id": ids.repeat(3)} | {f"x{n}": x.ravel() for n, x in enumerate(own)})
            for name, own in numbers.items()
        },
    }
    task = sqlfeat.Task(
        table="users",
        target="y",
        split="part",
        tables={"users": {"key": "id"}} | {name: {} for name in tables},
        links=links(*(f"{name}.user_id -> users.id" for name in tables)),
    )
    return World(source, task)


def small(**shape):
    return planted(("calls", SIGNAL), columns=1, users=300, **shape)


def _parts(rows):
    return [("train", "train", "train", "valid", "test")[row % 5] for row in range(rows)]


def available(strategy):
    """The strategy's name. The test is skipped if it needs PyTorch and there is none."""
    if "dqn" in strategy:
        pytest.importorskip("torch")
    return strategy


def tables_read(features):
    return {table for feature in features for each in aggregates(feature) for table in each.body.tables}


def outcome(result):
    return result._verdict.outcome


def most_tried(arms):
    """The arm that was tried more than any other, or None if there is a tie."""
    first, second, *_ = sorted(arms, key=arms.get, reverse=True)
    return first if arms[first] > arms[second] else None
