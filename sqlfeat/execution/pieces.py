"""A plan as several statements that run at once.

One statement's planning and last joins keep only one core busy, and grow faster than its width.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import slicing, sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.engines import Database
from sqlfeat.errors import QueryError
from sqlfeat.execution.job import Job
from sqlfeat.features.feature import Body, Feature, aggregates

# Fewer do not repay the extra statements. More would not stay in memory, where the pieces are put together.
_FEWEST_VALUES, _MOST_VALUES = 100_000, 100_000_000
_MOST_SLICES = 4  # of one piece, since each scans the same tables
_ADDRESS = "sqlfeat_address"


def is_worth_cutting(job: Job, label_rows: int) -> bool:
    values = label_rows * (len(job.plan.features) + len(job.label_table.columns))
    return bool(job.plan.features) and _FEWEST_VALUES <= values <= _MOST_VALUES and not job.reads_the_clock


def fetch_in_pieces(job: Job, db: Database, own: Sequence[exp.Expr]) -> pa.Table:
    """What the job's one statement would give, if the database `lines_up` its label rows."""
    columns: dict[str, pa.ChunkedArray] = {}
    for piece in _whole_pieces(db.fetch_many(_queries(job, db, own))):
        in_order = piece.sort_by(_ADDRESS).drop_columns(_ADDRESS) if db.dialect.row_address else piece
        columns |= zip(in_order.column_names, in_order.columns, strict=True)
    return pa.table(
        {name: columns[name] for name in [*(column.alias_or_name for column in own), *job.plan.features]}
    )


def fetch_beside(job: Job, db: Database, own: Sequence[exp.Expr]) -> pa.Table:
    """The same for the job's frame, in the order of the first of `own`, which numbers its rows."""
    queries = (
        piece.query(db.dialect, rows=some, own=own)
        for _, piece in _pieces(job)
        for some in slicing.within_most_work(
            job.context, piece.plan.features.values(), db.dialect, piece.label_rows(db.dialect)
        )
    )
    columns: dict[str, pa.ChunkedArray] = {}
    for piece in _whole_pieces(db.fetch_many(queries, job.frame)):
        columns |= zip(piece.column_names, piece.sort_by(own[0].name).columns, strict=True)
    return pa.table(columns)


def _whole_pieces(results: Iterable[pa.Table | QueryError]) -> Iterator[pa.Table]:
    """The slices of a piece are those with its columns."""
    slices: dict[tuple[str, ...], list[pa.Table]] = defaultdict(list)
    for result in results:
        if isinstance(result, QueryError):
            raise result
        slices[tuple(result.column_names)].append(result)
    return map(pa.concat_tables, slices.values())


def _pieces(job: Job) -> Iterator[tuple[frozenset[Body], Job]]:
    """The largest come first, so that none runs alone at the end."""
    plan, groups = job.plan, _by_shared_joins(job.plan.features)
    rows = {joins: sum(plan.schema[name].rows for body in joins for name in body.tables) for joins in groups}
    for joins in sorted(groups, key=lambda group: -rows[group] * len(groups[group])):
        yield joins, replace(job, plan=replace(plan, features=groups[joins]))


def _queries(job: Job, db: Database, own: Sequence[exp.Expr]) -> Iterator[exp.Select]:
    for place, (joins, piece) in enumerate(_pieces(job)):
        labels = job.label_rows(db.dialect)
        kept = [] if place else list(own)  # the label's own columns come with the first piece
        if address := db.dialect.row_address:
            keys = [name for name in job.needed_columns if any(name in body.label_columns for body in joins)]
            count = min(db.connections, _MOST_SLICES)  # each statement gets one core
            for some in slicing.by_keys(labels.adding(sql.column(address), _ADDRESS), keys, count):
                yield piece.query(db.dialect, rows=some, own=[*kept, sql.column(_ADDRESS, LABEL_ALIAS)])
        else:
            yield piece.query(db.dialect, rows=labels, own=kept)


def _by_shared_joins(features: Mapping[str, Feature]) -> dict[frozenset[Body], dict[str, Feature]]:
    """Groups of features, such that no two groups make the same joins."""
    groups: dict[frozenset[Body], dict[str, Feature]] = {}
    for name, feature in features.items():
        joins, members = frozenset(aggregate.body.joins for aggregate in aggregates(feature)), {name: feature}
        for other in [group for group in groups if group & joins or group == joins]:
            joins, members = joins | other, groups.pop(other) | members
        groups[joins] = members
    return groups
