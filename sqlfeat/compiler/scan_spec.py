"""What a scan will look like: enough to choose shapes and estimate costs, before any SQL is built."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1

from sqlfeat.compiler.periods import Periods
from sqlfeat.compiler.route import Route, route
from sqlfeat.compiler.visibility import Interval, intervals_of, late_refs
from sqlfeat.features.feature import Aggregate, Body
from sqlfeat.features.templates import Template, Templates
from sqlfeat.schema.model import Schema, Table

CROWDED = 100  # label rows of one key. With fewer, a range join makes no more than so many pairs of a row.


@dataclass(frozen=True)
class ScanSpec:
    templates: Templates
    body: Body
    intervals: tuple[Interval, ...]
    clock: int | None
    route: Route
    label_rows: int
    lag: float
    periods: Periods | None = None  # to which the times of far rows are rounded
    # As the dialect says. `estimated_work` takes these defaults for most engines.
    range_join_cost: float = 1
    slides_quantiles: bool = False
    rescans_frames: bool = False
    has_covariance: bool = True

    def template(self, aggregate: Aggregate) -> Template:
        return self.templates[aggregate.function]

    @cached_property
    def is_timed(self) -> bool:
        return any(interval.is_timed for interval in self.intervals)

    @cached_property
    def far_is_timed(self) -> bool:
        return any(self.intervals[instance].is_timed for instance in self.route.far)

    @cached_property
    def expires(self) -> bool:
        return any(
            interval.end
            for instance in self.route.far
            for interval in self.intervals[instance].with_ancestors()
        )

    @cached_property
    def follows_clock(self) -> bool:
        """Whether a far row becomes known just when it happens."""
        if self.clock is None or self.clock not in self.route.far:
            return False
        far = [self.intervals[instance] for instance in self.route.far]
        starts = [start for own in far for interval in own.with_ancestors() for start in interval.starts]
        return starts == [self.intervals[self.clock].clock]

    def reads_far_only(self, aggregate: Aggregate) -> bool:
        return aggregate.instances_read.issubset(self.route.far)

    def is_extreme(self, aggregate: Aggregate) -> bool:
        ref = aggregate.value
        return ref is not None and self.intervals[ref.instance].table[ref.column].extreme

    def for_keys_of(self, labels: Table) -> "ScanSpec":
        """The estimates where these label rows crowd on a few keys, which may not have been so at the search.

        Such a key is taken to have the same share of the far rows as it has of the label rows.
        """
        size = labels.size_of(self.body.label_columns)
        if not (size and size.fanout > CROWDED and self.route.is_single):
            return self
        far_rows = max(self.route.far_rows, self.route.scanned * size.fanout / max(labels.rows, size.fanout))
        return replace(self, route=replace(self.route, far_rows=far_rows))

    @property
    def probes(self) -> float:
        return self.label_rows * self.route.near_rows

    @property
    def rows(self) -> float:
        """The far rows that some probe asks for."""
        return min(self.route.scanned, self.probes * self.route.far_rows)

    @property
    def instants(self) -> float:
        """The share of far rows that is left when those of one key and time are merged."""
        if not self.periods:
            return self.route.instants
        per_period = max(self.route.far_rows * self.route.instants, 1) / self.periods.count
        return self.route.instants * -expm1(-per_period) / per_period


def scan_specs(
    schema: Schema, templates: Templates, aggregates: Iterable[Aggregate], label_rows: int
) -> list[tuple[ScanSpec, list[Aggregate]]]:
    """The aggregates, grouped by the scan that computes them."""
    groups: dict[Hashable, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(aggregates):
        body = aggregate.body
        columns = [(ref.instance, body.column(schema, ref)) for ref in late_refs(schema, aggregate)]
        late = frozenset((instance, column.known_at, column.delay) for instance, column in columns)
        groups[body.joins, _clock(schema, aggregate), late, aggregate.lag].append(aggregate)

    def spec(first: Aggregate) -> ScanSpec:
        body = first.body.joins
        intervals = intervals_of(schema, first)
        clock = _clock(schema, first)
        return ScanSpec(templates, body, intervals, clock, route(schema, body), label_rows, first.lag)

    return [(spec(members[0]), members) for members in groups.values()]


def _clock(schema: Schema, aggregate: Aggregate) -> int | None:
    """An aggregate that needs no clock takes the obvious one, to share a scan with those that do."""
    timed = [instance for instance, table in enumerate(aggregate.body.tables) if schema[table].time]
    return timed[0] if aggregate.clock is None and len(timed) == 1 and schema.cutoff else aggregate.clock
