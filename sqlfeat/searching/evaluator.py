"""Features in, columns out. Each is computed once, in the database, with others of its body.

No temporary copy of a table is kept, since reading the tables is a small part of the database's time.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from itertools import filterfalse, islice
from operator import attrgetter
from time import monotonic, perf_counter
from typing import TypeVar

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler.context import Context
from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.planner import estimated_work
from sqlfeat.compiler.route import route
from sqlfeat.compiler.slicing import within_most_work
from sqlfeat.compiler.statement import sample_query
from sqlfeat.engines.base import Database
from sqlfeat.errors import QueryError, SqlfeatError, TimedOutError
from sqlfeat.features.feature import Aggregate, Feature, Formula, Leaf, aggregates, leaves
from sqlfeat.features.names import Names
from sqlfeat.features.staleness import Staleness
from sqlfeat.features.templates import Templates
from sqlfeat.models.fitting import Indices
from sqlfeat.schema.model import Column, Schema, Type
from sqlfeat.schema.spans import DAY
from sqlfeat.searching.columns import Values, combined, repeatable
from sqlfeat.searching.logbook import Logbook, Statement
from sqlfeat.wording.english import join_path

F = TypeVar("F", bound=Feature)

# Wider statements cost DuckDB memory, and Postgres allows 1,664 columns in any step.
COLUMNS_PER_STATEMENT = 150
# A join may take this much work, or so much for each value that it reads and gives if that is more.
MOST_WORK, _WORK_PER_VALUE = 1e8, 60
_STATEMENT_SECONDS = 300
_MOST_PATHS_HELD = 1_000  # for each label row: 100,000 label rows then need about 2 GB
_MOST_PROBES = 8e6  # unlike pairs, they are held in memory, once for each scan


class FeatureError(SqlfeatError):
    """Some features cannot be computed for all of the rows."""

    def __init__(self, features: Sequence[Feature], reason: str) -> None:
        super().__init__(f"a feature cannot be computed for all label rows: {reason}")
        self.features, self.reason = features, reason


class Evaluator:
    def __init__(
        self,
        db: Database,
        schema: Schema,
        templates: Templates,
        rows: pa.Table,
        staleness: Staleness | None = None,
    ) -> None:
        """With `staleness`, a stale table is read as it stood that long before each cutoff."""
        self.deadline: float | None = None  # by `time.monotonic`: after it, only cached columns are given
        self.excludes: Callable[[Feature], bool] = lambda _: False  # what it says yes to is never computed
        self.log = Logbook()
        self._db, self._schema, self._templates, self.staleness = db, schema, templates, staleness
        self._position = Names(rows.column_names).claim("position")
        self._context = Context(schema, templates)
        self._failed: set[Leaf] = set()
        self._work = lru_cache(maxsize=64)(partial(estimated_work, schema, templates, dialect=db.dialect))
        self._rows = rows
        self._cache: dict[Leaf, Values] = {}

    def on(self, positions: Indices) -> "Evaluator":
        """An evaluator for some of the rows, with the same logbook."""
        part = copy(self)
        part._rows = self._rows.take(positions)
        part._cache = {leaf: values[positions] for leaf, values in self._cache.items()}
        return part

    def columns(self, features: Iterable[Feature]) -> dict[Feature, Values]:
        """Each feature's values, with NaN for NULL. One that failed is left out."""
        wanted = list(dict.fromkeys(features))
        found = dict(self.arriving(wanted))
        return {feature: found[feature] for feature in wanted if feature in found}

    def all_columns(self, features: Sequence[Feature]) -> list[Values]:
        """Each feature's values, in order. A model must not take a failure for NULLs."""
        found = self.columns(features)
        if failed := [feature for feature in features if feature not in found]:
            raise FeatureError(failed, self.log.failures[-1].reason)
        return [found[feature] for feature in features]

    def arriving(self, features: Sequence[Feature]) -> Iterator[tuple[Feature, Values]]:
        """Yield each feature with its values as soon as its statement ends, while later ones still run."""
        features = [feature for feature in features if not self.excludes(feature)]
        needed = dict.fromkeys(leaf for feature in features for leaf in leaves(feature))
        waiting = dict.fromkeys(features)
        for batch in self._computed(
            [leaf for leaf in needed if leaf not in self._cache and leaf not in self._failed]
        ):
            for leaf in batch:
                if leaf in waiting:
                    del waiting[leaf]
                    self.log.evaluated.add(leaf)
                    yield leaf, self._cache[leaf]
        for feature in filter(self.has, waiting):
            self.log.evaluated.add(feature)
            yield feature, combined(feature, self._cache.__getitem__)

    def has(self, feature: Feature) -> bool:
        """Whether it needs no query."""
        return all(leaf in self._cache for leaf in leaves(feature))

    def cost(self, features: Iterable[Feature], cached: bool = True) -> float:
        """The estimated work, in rows, of computing the features, less those that are `cached`."""
        wanted = dict.fromkeys(aggregate for feature in features for aggregate in aggregates(feature))
        return self._work(tuple(a for a in wanted if not (cached and a in self._cache)), len(self._rows))

    def cost_on(self, rows: int, features: Iterable[Feature]) -> float:
        """The same for so many other rows."""
        return self._work(tuple(part for feature in features for part in aggregates(feature)), rows)

    def affordable(self, features: Sequence[F], work: float = MOST_WORK) -> list[F]:
        """The features, less the costliest kinds of any join that costs too much. Those count as skipped."""
        skipped: set[Feature] = set(filter(self._holds_too_many, features))
        for members in _grouped(filter(skipped.__contains__, features), lambda part: part.body.joins):
            self.log.put_off(self._title(members), members, self.cost(members))
        for members in _grouped(filterfalse(skipped.__contains__, features), lambda part: part.body.joins):
            limit = (
                0 if self._fans_out(members) else max(work, _WORK_PER_VALUE * self._values_handled(members))
            )
            if self.cost(members) > limit:
                kinds = _grouped(
                    members, lambda part: (part.function, part.window and part.window.kind, part.lag)
                )
                kinds.sort(key=self.cost)
                while kinds and (cost := self.cost(f for kind in kinds for f in kind)) > limit:
                    skipped.update(costliest := kinds.pop())
                    self.log.put_off(self._title(costliest), costliest, cost)
        return [feature for feature in features if feature not in skipped]

    def forget(self, features: Iterable[Feature]) -> None:
        """Free the memory of columns that will not be asked for again."""
        for feature in features:
            if not isinstance(feature, Formula):
                self._cache.pop(feature, None)

    def _holds_too_many(self, feature: Feature) -> bool:
        """A median over several one-to-many joins keeps a value in memory for each path of each label row."""
        ordered = (
            part
            for part in aggregates(feature)
            if self._templates[part.function].definition.find(exp.WithinGroup)
        )
        routes = (route(self._schema, part.body.joins) for part in ordered)
        return any(
            not each.is_single and each.near_rows * each.far_rows > _MOST_PATHS_HELD for each in routes
        )

    def _fans_out(self, features: Sequence[Feature]) -> bool:
        routes = (route(self._schema, part.body.joins) for part in aggregates(features[0]))
        return any(not each.is_single and each.near_rows * len(self._rows) > _MOST_PROBES for each in routes)

    def _values_handled(self, features: Sequence[Feature]) -> float:
        parts = [part for feature in features for part in aggregates(feature)]
        read = {
            (part.body.table(self._schema, ref.instance).name, ref.column)
            for part in parts
            for ref in part.refs
        }
        return len(self._rows) * len(features) + sum(self._schema[table].rows for table, _ in read)

    def _computed(self, missing: Sequence[Leaf]) -> Iterator[list[Leaf]]:
        """Each batch, once its columns are stored."""
        batches = list(self._batches(missing))
        while batches:
            again: list[list[Leaf]] = []
            for batch, result in self._run(batches):
                if not isinstance(result, QueryError):
                    self._store(batch, result)
                    yield batch
                elif self._seconds_left() > 0:
                    again += self._second_try(batch, result)
            batches = again

    def _second_try(self, batch: list[Leaf], error: QueryError) -> list[list[Leaf]]:
        """One value that overflows fails a whole statement, so its aggregates are tried in smaller sets."""
        for tell_apart in (attrgetter("value"), attrgetter("function")):
            parts = defaultdict(list)
            for leaf in batch:
                parts[tell_apart(leaf) if isinstance(leaf, Aggregate) else leaf].append(leaf)
            if len(parts) > 1 and not (error.is_transient or isinstance(error, TimedOutError)):
                return list(parts.values())
        self._failed.update(batch)
        self.log.failed(f"candidates on {self._title(batch)}", batch, str(error))
        return []

    def _run(self, batches: Sequence[list[Leaf]]) -> Iterator[tuple[list[Leaf], pa.Table | QueryError]]:
        needed = needed_label_columns(self._schema, [leaf for batch in batches for leaf in batch])
        columns = [self._schema.label_table[name] for name in needed]
        table = replace(self._schema.label_table, columns=tuple(columns), rows=len(self._rows))
        rows = self._rows.select(list(table.stored)).append_column(
            self._position, pa.array(np.arange(len(self._rows)))
        )
        table = table.with_columns([Column(self._position, Type.INTEGER)])
        sent: deque[tuple[list[Leaf], list[LabelRows]]] = deque()

        def queries() -> Iterator[exp.Select]:
            for batch in (batch for batch in batches if self._seconds_left() > 0):
                labels = LabelRows.sent(self._context, table, batch)
                sent.append((batch, within_most_work(self._context, batch, self._db.dialect, labels)))
                yield from map(partial(self._query, batch), sent[-1][1])

        started = perf_counter()
        with self._db.expecting(len(rows)):
            results = self._db.fetch_many(queries(), rows, self._seconds_left())
            for first in results:
                batch, slices = sent.popleft()
                parts = [first, *islice(results, len(slices) - 1)]
                seconds, started = perf_counter() - started, perf_counter()
                query = partial(self._query, batch, slices[0])
                self.log.statements.append(
                    Statement(self._title(batch), query, self._db.dialect, seconds, self.cost(batch))
                )
                failure = next((part for part in parts if isinstance(part, QueryError)), None)
                yield batch, failure or pa.concat_tables(parts)

    def _query(self, batch: Sequence[Leaf], labels: LabelRows) -> exp.Select:
        asked = [
            replace(leaf, lag=gap) if (gap := self._gap(leaf)) and isinstance(leaf, Aggregate) else leaf
            for leaf in batch
        ]
        return sample_query(self._context, asked, self._db.dialect, labels, self._position)

    def _gap(self, leaf: Leaf) -> float:
        """A feature that staleness would not spare came from the user's plan, and is computed as it is."""
        stale = self.staleness
        return stale.gap(leaf) if stale and isinstance(leaf, Aggregate) and stale.spares(leaf) else 0

    def _batches(self, missing: Sequence[Leaf]) -> Iterator[list[Leaf]]:
        by_body: dict[Hashable, list[Leaf]] = defaultdict(list)
        for leaf in missing:
            by_body[
                leaf.body.joins if isinstance(leaf, Aggregate) else leaf.kind == "custom" and leaf
            ].append(leaf)
        for members in by_body.values():
            for start in range(0, len(members), COLUMNS_PER_STATEMENT):
                yield members[start : start + COLUMNS_PER_STATEMENT]

    def _store(self, batch: list[Leaf], result: pa.Table) -> None:
        order = np.argsort(result[self._position].to_numpy())
        for leaf, column in zip(batch, result.drop_columns(self._position).columns, strict=True):
            values = column.to_numpy()[order]
            if isinstance(leaf, Aggregate) and self._templates[leaf.function].unit == "time":
                values += self._gap(leaf) / (DAY if self._schema.is_temporal else 1)  # time goes on
            self._cache[leaf] = repeatable(values)

    def _title(self, features: Sequence[Feature]) -> str:
        first = next(aggregates(features[0]), None)
        return join_path(self._schema, first.body) if first else "the label row"

    def _seconds_left(self) -> float:
        return min(_STATEMENT_SECONDS, (self.deadline or np.inf) - monotonic())


def _grouped(features: Iterable[F], trait: Callable[[Aggregate], Hashable]) -> list[list[F]]:
    groups = defaultdict(list)
    for feature in features:
        groups[frozenset(map(trait, aggregates(feature)))].append(feature)
    return list(groups.values())
