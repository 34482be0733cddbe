"""Label rows as a model takes them: the baseline's columns, then the features."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlfeat.engines import Database
from sqlfeat.features.feature import Feature
from sqlfeat.models.fitting import Floats, Indices, Truth, side_by_side
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.preparation import Prepared


@dataclass(frozen=True)
class Examples:
    x: Floats
    truth: Truth
    entities: Indices

    def __getitem__(self, rows: Indices) -> Examples:
        return Examples(self.x[rows], self.truth[rows], self.entities[rows])


class ExampleSource:
    """Any label rows' examples, taken from the table of all features where there is one."""

    def __init__(
        self, db: Database, prepared: Prepared, features: Mapping[str, Feature], table: pa.Table | None = None
    ) -> None:
        self._db, self._graph, self._labels = db, prepared.search.graph, prepared.labels
        self._staleness = prepared.search.evaluator.staleness
        self._wanted = [*prepared.own, *features.values()]
        self.held: dict[Feature, Floats] = {}
        if table is not None and (positions := self._labels.positions_in(table)) is not None:
            self.held = {feature: _single(table[name])[positions] for name, feature in features.items()}

    def of(self, rows: Indices, as_stale: bool = False) -> Examples:
        graph, labels = self._graph, self._labels
        staleness = self._staleness if as_stale else None
        columns = {} if staleness else {feature: values[rows] for feature, values in self.held.items()}
        evaluator = Evaluator(self._db, graph.schema, graph.templates, labels.rows.take(rows), staleness)
        missing = [feature for feature in self._wanted if feature not in columns]
        columns |= zip(missing, evaluator.all_columns(missing), strict=True)
        x = side_by_side(len(rows), (columns[feature] for feature in self._wanted))
        return Examples(x, labels.truth(rows), labels.splitter.entities[rows])


def _single(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float32(), safe=False).to_numpy())
