"""Which scans compute some aggregates, and their work. It steers the search, so it never uses a clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlfeat.compiler import shapes
from sqlfeat.compiler.dialects.base import Dialect
from sqlfeat.compiler.periods import FEW_CUTOFFS, Periods
from sqlfeat.compiler.scan_spec import ScanSpec, scan_specs
from sqlfeat.compiler.shapes.base import functions, is_ranked, span_of
from sqlfeat.features.model import Aggregate
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema

# The work of reading a row and each of its columns, and of finding its period; and of listing the periods.
_READ_COST, _COLUMN_COST, _PERIOD_COST, _PERIODS_COST = 0.5, 0.3, 1, 300_000
# Periods are not even priced if they would leave more than this share of the merged rows.
_MOST_LEFT = 0.8


class Preference(NamedTuple):
    """For tests: a shape that computes all that it can, whatever the cost, and whether on periods."""

    shape: str
    on_periods: bool = False


class PlannedScan(NamedTuple):
    """One scan, with the passes over it."""

    spec: ScanSpec
    aggregates: Sequence[Aggregate]
    passes: Sequence[shapes.Pass]
    work: float


def estimated_work(
    schema: Schema, templates: Templates, wanted: Iterable[Aggregate], label_rows: int
) -> float:
    """The rows that computing the aggregates together would handle, weighted by what is done to each.

    It is the same on every engine, so that a search is too.
    """
    return sum(scan.work for scan in plan_scans(schema, templates, wanted, label_rows))


def plan_scans(
    schema: Schema,
    templates: Templates,
    wanted: Iterable[Aggregate],
    label_rows: int,
    dialect: Dialect | None = None,
    prefer: Preference | None = None,
) -> Iterator[PlannedScan]:
    """For each body, one scan of its rows as they are, or one of rounded times and one for the rest."""

    def planned(spec: ScanSpec, members: Sequence[Aggregate]) -> PlannedScan:
        passes = shapes.choose(spec, members, prefer.shape if prefer else None)
        work = _reading_work(schema, spec, members) + shapes.cost(spec, passes)
        return PlannedScan(spec, members, passes, work)

    cutoffs = min(schema.cutoff.distinct, label_rows) if schema.cutoff else 0
    if prefer:
        cutoffs = int(prefer.on_periods)
    for spec, members in scan_specs(schema, templates, wanted, label_rows):
        if dialect:
            spec = replace(
                spec, range_join_cost=dialect.range_join_cost, slides_quantiles=dialect.slides_quantiles
            )
        options = [[planned(spec, members)]]
        coarse = [
            aggregate
            for aggregate in members
            if 0 < cutoffs < FEW_CUTOFFS and _suits_periods(spec, aggregate)
        ]
        if coarse:
            periods = Periods.of(schema.label_table, cutoffs, set(map(span_of, coarse)), spec.lag)
            rounded = replace(spec, periods=periods)
            if prefer or rounded.instants < _MOST_LEFT * spec.instants:
                rest = [aggregate for aggregate in members if not _suits_periods(spec, aggregate)]
                options.append([planned(rounded, coarse), *([planned(spec, rest)] if rest else [])])
        yield from options[-1] if prefer else min(options, key=lambda scans: sum(s.work for s in scans))


def _suits_periods(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Whether its rows merge, and their order within a period is of no account."""
    merges = bool(functions(spec, aggregate)) and not is_ranked(spec, aggregate)
    return merges and spec.follows_clock and not spec.expires


def _reading_work(schema: Schema, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
    read = [spec.intervals[instance].table for instance in spec.route.far]
    sources = [schema[name] for table in read if table.derivation for name in table.derivation.sources]
    width = len({ref for aggregate in aggregates for ref in aggregate.refs}) + len(read)
    work = (_READ_COST + _COLUMN_COST * width) * sum(table.rows for table in read + sources * 3)
    work += _COLUMN_COST * width * spec.rows
    return work + (_PERIODS_COST + _PERIOD_COST * spec.rows if spec.periods else 0)
