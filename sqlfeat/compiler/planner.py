"""Which scans compute some aggregates, and their work. It steers the search, so it never uses a clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlfeat.compiler import shapes
from sqlfeat.compiler.dialects.dialect import Dialect
from sqlfeat.compiler.periods import FEW_CUTOFFS, Periods
from sqlfeat.compiler.scan_spec import ScanSpec, scan_specs
from sqlfeat.compiler.shapes import variance
from sqlfeat.compiler.shapes.shape import functions, is_ranked, span_of
from sqlfeat.features.feature import Aggregate
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema, Table

# The work of reading a row and each of its columns, and of finding its period; and of listing the periods.
_READ_COST, _COLUMN_COST, _PERIOD_COST, _PERIODS_COST = 0.5, 0.3, 1, 300_000
# Periods are not even priced if they would leave more than this share of the merged rows.
_MOST_LEFT = 0.8


class PlannedScan(NamedTuple):
    """One scan, with the passes over it."""

    spec: ScanSpec
    aggregates: Sequence[Aggregate]
    passes: Sequence[shapes.Pass]
    work: float


def estimated_work(
    schema: Schema, templates: Templates, wanted: Iterable[Aggregate], label_rows: int, dialect: Dialect
) -> float:
    """The rows that computing the aggregates together would handle, weighted by what is done to each.

    Engines get one estimate, so that they search alike. The exception is one that must sort all pairs for a
    median or a trend, which would take most of its search.
    """
    own = None if dialect.has_covariance else dialect
    return sum(scan.work for scan in plan_scans(schema, templates, wanted, label_rows, own))


def plan_scans(
    schema: Schema,
    templates: Templates,
    wanted: Iterable[Aggregate],
    label_rows: int,
    dialect: Dialect | None = None,
    labels: Table | None = None,
) -> Iterator[PlannedScan]:
    """`labels` has the sizes of the label rows' keys, where those may have changed since the search."""
    cutoffs = min(schema.cutoff.distinct, label_rows) if schema.cutoff else 0
    for spec, members in scan_specs(schema, templates, wanted, label_rows):
        if dialect:
            spec = replace(
                spec,
                range_join_cost=dialect.range_join_cost,
                slides_quantiles=dialect.slides_quantiles,
                rescans_frames=dialect.rescans_frames,
                has_covariance=dialect.has_covariance,
            )
        yield from cheapest_scans(schema, spec.for_keys_of(labels) if labels else spec, members, cutoffs)


def cheapest_scans(
    schema: Schema, spec: ScanSpec, members: Sequence[Aggregate], cutoffs: int
) -> list[PlannedScan]:
    """One scan of a body's rows as they are, or else one of rounded times and one for the rest."""
    options = [[planned(schema, spec, members)]]
    parts = on_periods(schema, spec, members, cutoffs)
    if any(rounded.instants < _MOST_LEFT * spec.instants for rounded, _ in parts[:1]):
        options.append([planned(schema, *part) for part in parts])
    return min(options, key=lambda scans: sum(scan.work for scan in scans))


def on_periods(
    schema: Schema, spec: ScanSpec, members: Sequence[Aggregate], cutoffs: int
) -> list[tuple[ScanSpec, list[Aggregate]]]:
    """The aggregates that rounded times suit, and then any others. Empty if they suit none."""
    coarse = [member for member in members if 0 < cutoffs < FEW_CUTOFFS and _suits_periods(spec, member)]
    if not coarse:
        return []
    periods = Periods.of(schema.label_table, cutoffs, set(map(span_of, coarse)), spec.lag)
    rest = [member for member in members if not _suits_periods(spec, member)]
    return [(replace(spec, periods=periods), coarse), *[(spec, rest)] * bool(rest)]


def planned(schema: Schema, spec: ScanSpec, members: Sequence[Aggregate]) -> PlannedScan:
    passes = shapes.choose(spec, members)
    return PlannedScan(
        spec, members, passes, _reading_work(schema, spec, members) + shapes.cost(spec, passes)
    )


def _suits_periods(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Whether its rows merge, and their order within a period is of no account."""
    merges = bool(functions(spec, aggregate)) and not is_ranked(spec, aggregate)
    return merges and variance.can_pool(spec, aggregate) and spec.follows_clock and not spec.expires


def _reading_work(schema: Schema, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
    read = [spec.intervals[instance].table for instance in spec.route.far]
    sources = [schema[name] for table in read for name in table.traits.sources * table.traits.passes]
    width = len({ref for aggregate in aggregates for ref in aggregate.refs}) + len(read)
    work = (_READ_COST + _COLUMN_COST * width) * sum(table.rows for table in read + sources)
    work += _COLUMN_COST * width * spec.rows
    return work + (_PERIODS_COST + _PERIOD_COST * spec.rows if spec.periods else 0)
