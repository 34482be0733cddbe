"""A plan as several statements that run at once.

One statement's planning and last joins keep only one core busy, and grow faster than its width.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.engines import Database
from sqlfeat.errors import QueryError
from sqlfeat.features.model import Body, Feature, aggregates
from sqlfeat.plan.job import Job

# Fewer do not repay the extra statements. More would not stay in memory, where the pieces are put together.
_FEWEST_VALUES, _MOST_VALUES = 100_000, 30_000_000
_MOST_SLICES = 4  # of one piece, since each scans the same tables
_ADDRESS = "sqlfeat_address"


def is_worth_cutting(job: Job, label_rows: int) -> bool:
    values = label_rows * (len(job.plan.features) + len((job.labels or job.plan.schema.label_table).columns))
    return bool(job.plan.features) and _FEWEST_VALUES <= values <= _MOST_VALUES and not job.reads_the_clock


def fetch_in_pieces(job: Job, db: Database) -> pa.Table:
    """What the job's one statement would give, if the database `lines_up` its label rows."""
    slices: dict[tuple[str, ...], list[pa.Table]] = defaultdict(list)
    for result in db.fetch_many(_queries(job, db)):
        if isinstance(result, QueryError):
            raise result
        slices[tuple(result.column_names)].append(result)
    columns: dict[str, pa.ChunkedArray] = {}
    for piece in map(pa.concat_tables, slices.values()):
        in_order = piece.sort_by(_ADDRESS).drop_columns(_ADDRESS) if db.dialect == "postgres" else piece
        columns |= zip(in_order.column_names, in_order.columns, strict=True)
    own = [name for name in columns if name not in job.plan.features]
    return pa.table({name: columns[name] for name in [*own, *job.plan.features]})


def _queries(job: Job, db: Database) -> Iterator[exp.Select]:
    """The largest come first, so that none runs alone at the end."""
    plan, groups = job.plan, _by_shared_joins(job.plan.features)
    rows = {joins: sum(plan.schema[name].rows for body in joins for name in body.tables) for joins in groups}
    for place, joins in enumerate(sorted(groups, key=lambda each: -rows[each] * len(groups[each]))):
        query = replace(job, plan=replace(plan, features=groups[joins])).query(db.dialect)
        if place:
            query.selects[0].pop()  # the label's own columns come with the first piece
        if db.dialect == "postgres":
            keys = [name for name in job.needed_columns if any(name in body.label_columns for body in joins)]
            yield from _slices(query, keys, db.connections)
        else:
            yield query


def _slices(query: exp.Select, keys: Sequence[str], connections: int) -> Iterator[exp.Select]:
    """Postgres gives a statement one core, so several share out the keys. Each row comes with its address."""
    query.ctes[0].this.append("expressions", sql.alias(sql.column("ctid"), _ADDRESS))
    if not query.selects[0].is_star:
        query.append("expressions", sql.column(_ADDRESS, LABEL_ALIAS))
    if not keys:
        yield query
        return
    count = min(connections, _MOST_SLICES)
    for turn in range(count):
        part, columns = query.copy(), list(map(sql.column, keys))
        part.ctes[0].this.where(values.one_in(count, columns, "postgres", turn), copy=False)
        yield part


def _by_shared_joins(features: Mapping[str, Feature]) -> dict[frozenset[Body], dict[str, Feature]]:
    """Groups of features, such that no two groups make the same joins."""
    groups: dict[frozenset[Body], dict[str, Feature]] = {}
    for name, feature in features.items():
        joins, members = frozenset(each.body.joins for each in aggregates(feature)), {name: feature}
        for other in [each for each in groups if each & joins or each == joins]:
            joins, members = joins | other, groups.pop(other) | members
        groups[joins] = members
    return groups
