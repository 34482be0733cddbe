"""Which scans compute some aggregates, and their work. It steers the search, so it never uses a clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlfeat.compiler import shapes
from sqlfeat.compiler.layout import Layout, layouts
from sqlfeat.compiler.periods import FEW_CUTOFFS, Periods
from sqlfeat.compiler.shapes.base import functions, is_ranked, span_of
from sqlfeat.compiler.sql import Dialect
from sqlfeat.features.model import Aggregate
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema

# The work of reading a row and each of its columns, and of finding its period; and of listing the periods.
_READ_COST, _COLUMN_COST, _PERIOD_COST, _PERIODS_COST = 0.5, 0.3, 1, 300_000
# Periods are not even priced if they would leave more than this share of the merged rows.
_MOST_LEFT = 0.8
# An engine that goes row by row pays more for a range join, as against a sort.
_PAIR_COSTS = {"postgres": 3}


class Preference(NamedTuple):
    """For tests: a shape that computes all that it can, whatever the cost, and whether on periods."""

    shape: str
    on_periods: bool = False


class Reading(NamedTuple):
    """One scan, with the passes over it."""

    layout: Layout
    aggregates: Sequence[Aggregate]
    passes: Sequence[shapes.Pass]
    work: float


def estimated_work(
    schema: Schema, templates: Templates, wanted: Iterable[Aggregate], label_rows: int
) -> float:
    """The rows that computing the aggregates together would handle, weighted by what is done to each.

    It is the same on every engine, so that a search is too.
    """
    return sum(each.work for each in readings(schema, templates, wanted, label_rows))


def readings(
    schema: Schema,
    templates: Templates,
    wanted: Iterable[Aggregate],
    label_rows: int,
    dialect: Dialect = "duckdb",
    prefer: Preference | None = None,
) -> Iterator[Reading]:
    """For each body, one scan of its rows as they are, or one of rounded times and one for the rest."""

    def reading(layout: Layout, members: Sequence[Aggregate]) -> Reading:
        passes = shapes.choose(layout, members, prefer.shape if prefer else None)
        work = _reading_work(schema, layout, members) + shapes.cost(layout, passes)
        return Reading(layout, members, passes, work)

    cutoffs = min(schema.cutoff.distinct, label_rows) if schema.cutoff else 0
    if prefer:
        cutoffs = int(prefer.on_periods)
    for general, members in layouts(schema, templates, wanted, label_rows):
        layout = replace(general, pair_cost=_PAIR_COSTS.get(dialect, 1))
        options = [[reading(layout, members)]]
        coarse = [each for each in members if 0 < cutoffs < FEW_CUTOFFS and _suits_periods(layout, each)]
        if coarse:
            periods = Periods.of(schema.label_table, cutoffs, set(map(span_of, coarse)))
            rounded = replace(layout, periods=periods)
            if prefer or rounded.instants < _MOST_LEFT * layout.instants:
                rest = [each for each in members if not _suits_periods(layout, each)]
                options.append([reading(rounded, coarse), *([reading(layout, rest)] if rest else [])])
        yield from options[-1] if prefer else min(options, key=lambda scans: sum(s.work for s in scans))


def _suits_periods(layout: Layout, aggregate: Aggregate) -> bool:
    """Whether its rows merge, and their order within a period is of no account."""
    merges = bool(functions(layout, aggregate)) and not is_ranked(layout, aggregate)
    return merges and layout.follows_clock and not layout.expires


def _reading_work(schema: Schema, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
    read = [layout.intervals[instance].table for instance in layout.route.far]
    sources = [schema[name] for table in read if table.derivation for name in table.derivation.sources]
    width = len({ref for each in aggregates for ref in each.refs}) + len(read)
    work = (_READ_COST + _COLUMN_COST * width) * sum(table.rows for table in read + sources * 3)
    work += _COLUMN_COST * width * layout.rows
    return work + (_PERIODS_COST + _PERIOD_COST * layout.rows if layout.periods else 0)
