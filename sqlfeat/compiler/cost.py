"""Estimates of work, from the sizes in the schema. They steer the search, so they never use a clock."""

from collections.abc import Iterable

from sqlfeat.compiler import shapes
from sqlfeat.compiler.layout import layouts
from sqlfeat.features.model import Aggregate
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema

# The work of reading a row and each of its columns, and of planning and starting one pass.
_READ_COST, _COLUMN_COST, _PASS_COST = 0.5, 0.3, 300_000


def estimated_work(
    schema: Schema, templates: Templates, wanted: Iterable[Aggregate], label_rows: int
) -> float:
    """The rows that computing the aggregates together would handle, weighted by what is done to each."""
    work = 0.0
    for layout, members in layouts(schema, templates, wanted, label_rows):
        passes = shapes.choose(layout, members)
        read = [layout.intervals[instance].table for instance in layout.route.far]
        sources = [schema[name] for table in read if table.derivation for name in table.derivation.sources]
        width = len({ref for each in members for ref in each.refs}) + len(read)
        work += (_READ_COST + _COLUMN_COST * width) * sum(table.rows for table in read + sources * 3)
        work += _COLUMN_COST * width * layout.rows
        work += shapes.cost(layout, passes) + len(passes) * (_PASS_COST + 3 * label_rows)
    return work
