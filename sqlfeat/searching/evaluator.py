"""Features in, columns out. Each is computed once, in the database, with others of its body."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from time import monotonic, perf_counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlglot import exp

from sqlfeat.compiler.context import Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.planner import estimated_work
from sqlfeat.compiler.statement import sample_query
from sqlfeat.engines.base import Database
from sqlfeat.errors import QueryError, TimedOutError
from sqlfeat.features.english import join_path
from sqlfeat.features.model import Aggregate, Arithmetic, Body, Feature, Leaf, aggregates, leaves
from sqlfeat.features.names import Names
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Column, Schema, Type

Values = NDArray[np.float32]

# Wider statements cost DuckDB memory, and Postgres allows 1,664 columns in any step.
COLUMNS_PER_STATEMENT = 150
# A statement may do this much work, or `_WORK_PER_ROW` for each row that it has to read, if that is more.
_MAX_WORK, _WORK_PER_ROW = 1e9, 200
_STATEMENT_SECONDS = 300


@dataclass(frozen=True)
class Skipped:
    what: str
    reason: str


@dataclass(frozen=True)
class Statement:
    what: str
    query: exp.Query
    dialect: Dialect
    seconds: float
    work: float  # as estimated beforehand


class Evaluator:
    def __init__(
        self,
        db: Database,
        schema: Schema,
        templates: Templates,
        rows: pa.Table,
        deadline: float | None = None,
    ) -> None:
        self.deadline = deadline  # by `time.monotonic`: after it, only cached columns are given
        self.skipped: list[Skipped] = []
        self.failures: list[Skipped] = []  # those of them that the database refused
        self.statements: list[Statement] = []
        self._db, self._schema, self._templates = db, schema, templates
        self._position = Names(rows.column_names).claim("position")
        self._rows = rows.append_column(self._position, pa.array(np.arange(len(rows))))
        self._context = Context(schema, templates)
        self._cache: dict[Leaf, Values] = {}
        self._failed: set[Leaf] = set()
        self._seen: set[Feature] = set()

    @property
    def evaluated(self) -> int:
        return len(self._seen)

    def on(self, positions: NDArray[np.intp]) -> "Evaluator":
        """An evaluator for some of the rows, whose work is booked here."""
        rows = self._rows.drop_columns(self._position).take(positions)
        part = Evaluator(self._db, self._schema, self._templates, rows, self.deadline)
        part.skipped, part.statements, part._seen = self.skipped, self.statements, self._seen
        part.failures = self.failures
        return part

    def columns(self, features: Iterable[Feature]) -> dict[Feature, Values]:
        """Each feature's values, with NaN for NULL. One that was skipped is left out."""
        wanted = list(dict.fromkeys(features))
        needed = dict.fromkeys(leaf for feature in wanted for leaf in leaves(feature))
        self._compute([leaf for leaf in needed if leaf not in self._cache and leaf not in self._failed])
        found = {
            feature: self._values(feature)
            for feature in wanted
            if all(leaf in self._cache for leaf in leaves(feature))
        }
        self._seen.update(found)
        return found

    def cost(self, features: Iterable[Feature], cached: bool = True) -> float:
        """The estimated work, in rows, of computing the features, less those that are `cached`."""
        wanted = [aggregate for feature in features for aggregate in aggregates(feature)]
        missing = [feature for feature in wanted if not (cached and feature in self._cache)]
        return estimated_work(self._schema, self._templates, missing, len(self._rows))

    def put_off(self, features: Sequence[Feature], cost: float) -> None:
        """Note that the features were left out for their cost."""
        parts = [
            aggregate
            for feature in features
            for aggregate in aggregates(feature)
            if aggregate not in self._cache
        ]
        self._skip([*parts], f"it would join about {cost:.0e} rows")

    def forget(self, features: Iterable[Feature]) -> None:
        """Free the memory of columns that will not be asked for again."""
        for feature in features:
            if not isinstance(feature, Arithmetic):
                self._cache.pop(feature, None)

    def _values(self, feature: Feature) -> Values:
        if not isinstance(feature, Arithmetic):
            return self._cache[feature]
        left, right = self._values(feature.left), self._values(feature.right)
        with np.errstate(all="ignore"):
            return _finite(left - right if feature.operator == "-" else left / right)

    def _compute(self, missing: Sequence[Leaf]) -> None:
        batches = list(self._batches(missing))
        while batches:
            batches = [part for batch, error in self._run(batches) for part in self._second_try(batch, error)]

    def _second_try(self, batch: list[Leaf], error: QueryError) -> list[list[Leaf]]:
        """One value that overflows fails a whole statement, so its aggregates are tried in smaller sets."""
        for tell_apart in (attrgetter("value"), attrgetter("function")):
            parts = defaultdict(list)
            for leaf in batch:
                parts[tell_apart(leaf) if isinstance(leaf, Aggregate) else leaf].append(leaf)
            if len(parts) > 1 and not (error.is_transient or isinstance(error, TimedOutError)):
                return list(parts.values())
        self._skip(batch, str(error))
        self.failures.append(Skipped(self._title(batch), str(error)))
        return []

    def _run(self, batches: Sequence[list[Leaf]]) -> Iterator[tuple[list[Leaf], QueryError]]:
        """Store the batches' columns, and give those that failed."""
        needed = needed_label_columns(self._schema, [leaf for batch in batches for leaf in batch])
        columns = (*(self._schema.label_table[name] for name in needed), Column(self._position, Type.INTEGER))
        table = replace(self._schema.label_table, columns=columns, rows=len(self._rows))
        rows = self._rows.select(list(table.stored))
        queries: list[exp.Select] = []

        def in_time() -> Iterator[exp.Select]:
            for batch in batches:
                if self._seconds_left() > 0:
                    labels = LabelRows.sent(self._context, table, batch)
                    queries.append(
                        sample_query(self._context, batch, self._db.dialect, labels, self._position)
                    )
                    yield queries[-1]

        started = perf_counter()
        with self._db.expecting(len(rows)):
            for place, result in enumerate(self._db.fetch_many(in_time(), rows, self._seconds_left())):
                batch, seconds, started = batches[place], perf_counter() - started, perf_counter()
                self.statements.append(
                    Statement(self._title(batch), queries[place], self._db.dialect, seconds, self.cost(batch))
                )
                if not isinstance(result, QueryError):
                    self._store(batch, result)
                elif self._seconds_left() > 0:
                    yield batch, result

    def _batches(self, missing: Sequence[Leaf]) -> Iterator[list[Leaf]]:
        by_body: dict[Body | Leaf | None, list[Leaf]] = defaultdict(list)
        for leaf in missing:
            by_body[
                leaf.body.joins if isinstance(leaf, Aggregate) else leaf if leaf.kind == "custom" else None
            ].append(leaf)
        for members in by_body.values():
            for start in range(0, len(members), COLUMNS_PER_STATEMENT):
                yield from self._affordable(members[start : start + COLUMNS_PER_STATEMENT])

    def _affordable(self, batch: list[Leaf]) -> Iterator[list[Leaf]]:
        """The batch, less the aggregates that would make it explode."""
        tables = {
            table for leaf in batch for aggregate in aggregates(leaf) for table in aggregate.body.tables
        }
        limit = max(_MAX_WORK, _WORK_PER_ROW * sum(self._schema[table].rows for table in tables))
        if self.cost(batch) > limit:
            costs = {leaf: self.cost([leaf]) for leaf in batch}
            # Shapes are shared, so what is cheap alone is seldom costly in company.
            if dear := [leaf for leaf in batch if costs[leaf] > limit / 8]:
                self.put_off(dear, max(costs.values()))
                batch = [leaf for leaf in batch if leaf not in self._failed]
        if batch:
            yield batch

    def _store(self, batch: list[Leaf], result: pa.Table) -> None:
        positions = result.column(0).to_numpy()
        for leaf, column in zip(batch, result.columns[1:], strict=True):
            values = np.empty(len(self._rows), np.float32)
            with np.errstate(over="ignore"):
                values[positions] = column.to_numpy()
            self._cache[leaf] = _finite(values)

    def _skip(self, batch: list[Leaf], reason: str) -> None:
        self._failed.update(batch)
        if (skipped := Skipped(self._title(batch), reason)) not in self.skipped:
            self.skipped.append(skipped)

    def _title(self, batch: list[Leaf]) -> str:
        first = batch[0]
        return join_path(self._schema, first.body) if isinstance(first, Aggregate) else "the label row"

    def _seconds_left(self) -> float:
        return (
            _STATEMENT_SECONDS
            if self.deadline is None
            else min(self.deadline - monotonic(), _STATEMENT_SECONDS)
        )


def _finite(values: Values) -> Values:
    values[np.isinf(values)] = np.nan
    return values
