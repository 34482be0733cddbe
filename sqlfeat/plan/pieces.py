"""A plan as several statements that run at once.

One statement's planning and last joins keep only one core busy, and grow faster than its width.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from sqlfeat.engines import Database
from sqlfeat.errors import QueryError
from sqlfeat.features.model import Body, Feature, aggregates
from sqlfeat.plan.job import Job

# Fewer do not repay the extra statements. More would not stay in memory, where the pieces are put together.
_FEWEST_VALUES, _MOST_VALUES = 100_000, 30_000_000


def is_worth_cutting(job: Job, label_rows: int) -> bool:
    values = label_rows * (len(job.plan.features) + len((job.labels or job.plan.schema.label_table).columns))
    return bool(job.plan.features) and _FEWEST_VALUES <= values <= _MOST_VALUES and not job.reads_the_clock


def fetch_in_pieces(job: Job, db: Database) -> pa.Table:
    """What the job's one statement would give, if the database keeps the order of its label rows."""
    columns: dict[str, pa.ChunkedArray] = {}
    for result in db.fetch_many(_queries(job, db)):
        if isinstance(result, QueryError):
            raise result
        columns |= zip(result.column_names, result.columns, strict=True)
    own = [name for name in columns if name not in job.plan.features]
    return pa.table({name: columns[name] for name in [*own, *job.plan.features]})


def _queries(job: Job, db: Database) -> Iterator[exp.Select]:
    """Those that read the most come first, so that none runs alone at the end."""
    plan, groups = job.plan, _by_shared_joins(job.plan.features)
    sizes = {joins: sum(plan.schema[name].rows for body in joins for name in body.tables) for joins in groups}
    for place, joins in enumerate(sorted(groups, key=lambda each: -sizes[each])):
        query = replace(job, plan=replace(plan, features=groups[joins])).query(db.dialect)
        if place:
            query.selects[0].pop()  # the label's own columns come with the first piece
        yield query


def _by_shared_joins(features: Mapping[str, Feature]) -> dict[frozenset[Body], dict[str, Feature]]:
    """Groups of features, such that no two groups make the same joins."""
    groups: dict[frozenset[Body], dict[str, Feature]] = {}
    for name, feature in features.items():
        joins, members = frozenset(each.body.joins for each in aggregates(feature)), {name: feature}
        for other in [each for each in groups if each & joins or each == joins]:
            joins, members = joins | other, groups.pop(other) | members
        groups[joins] = members
    return groups
