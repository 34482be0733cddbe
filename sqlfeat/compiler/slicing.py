"""Label rows in slices of whole keys, so that each statement reads only its own keys' history."""

from collections.abc import Iterable, Sequence
from math import ceil

from sqlfeat.compiler import shapes, sql, values
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.planner import plan_scans
from sqlfeat.features.feature import Feature, aggregates

_MOST_SLICES = 16  # each scans the same tables


def by_keys(labels: LabelRows, keys: Sequence[str], count: int) -> list[LabelRows]:
    if not keys or count < 2:
        return [labels]
    columns = [sql.column(labels.table[key].stored.name) for key in keys]
    return [labels.where([values.one_in(count, columns, turn)]) for turn in range(count)]


def within_most_work(
    context: Context, features: Iterable[Feature], dialect: Dialect, labels: LabelRows
) -> list[LabelRows]:
    """Slices of the costliest scan's keys, as many as the engine needs to keep their steps in memory."""
    wanted = [part for feature in features for part in aggregates(feature)]
    if not (dialect.most_work and wanted):
        return [labels]
    scans = plan_scans(context.schema, context.templates, wanted, labels.table.rows, dialect)
    works = [(shapes.cost(scan.spec, scan.passes), scan.spec.body.label_columns) for scan in scans]
    count = ceil(sum(work for work, _ in works) / dialect.most_work)
    keys = [key for key in max(works)[1] if key in labels.table.by_name]
    return by_keys(labels, keys, min(count, _MOST_SLICES))
