"""Features by brute force: nested loops over Python rows. It shares no code with the compiler.

Rows are dicts. Timestamps are naive and in UTC.
"""

import math
import operator
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import pytest
from dateutil.relativedelta import relativedelta

from sqlfeat.features.feature import (
    LABEL,
    Aggregate,
    Arithmetic,
    Body,
    Calendar,
    Distance,
    Feature,
    LabelColumn,
    Recent,
    Ref,
)
from sqlfeat.kinds.rollup import Rollup
from sqlfeat.schema.model import Link, Schema, Table

MEAN_MONTH = 365.2425 * 86_400 // 12

Row = dict[str, Any]
Data = Mapping[str, list[Row]]
Match = dict[int, Row]  # a row for each instance of a body, and the label row
Time = date | datetime | float

COMPARISONS = {"=": operator.eq, ">": operator.gt, "<=": operator.le, "in": lambda value, some: value in some}
ARITHMETIC = {"-": operator.sub, "/": operator.truediv, "+": operator.add, "*": operator.mul}


class Point(NamedTuple):
    value: Any
    age: float | None  # in days
    weight: float | None  # halves with each eighth of the window


def _trend(points: list[Point]) -> float | None:
    if max(p.age for p in points) - min(p.age for p in points) <= 1e-5:
        return None
    return statistics.linear_regression([-p.age for p in points], [p.value for p in points]).slope


def _of_values(function: Callable[[list], float | None]) -> Callable[[list[Point]], float | None]:
    return lambda points: function([p.value for p in points])


# Each takes the points whose value is not NULL, and at least one. A time's value is its days to the cutoff.
FUNCTIONS: dict[str, Callable[[list[Point]], float | None]] = {
    "count": len,
    "count_distinct": _of_values(lambda values: len(set(values))),
    "decayed_count": lambda points: sum(p.weight for p in points),
    "decayed_mean": lambda points: statistics.fmean([p.value for p in points], [p.weight for p in points]),
    "decayed_sum": lambda points: sum(p.value * p.weight for p in points),
    "exists": lambda points: 1,
    "last": _of_values(max),
    "lookup": _of_values(max),
    "max": _of_values(max),
    "mean": _of_values(statistics.fmean),
    "median": _of_values(statistics.median),
    "min": _of_values(min),
    "mode": _of_values(lambda values: min(statistics.multimode(values))),
    "since_first": _of_values(max),
    "since_last": _of_values(min),
    "std": _of_values(lambda values: statistics.stdev(values) if len(values) > 1 else None),
    "sum": _of_values(math.fsum),
    "trend": _trend,
}
ZERO_WHEN_EMPTY = {"count", "count_distinct", "decayed_count", "decayed_sum", "exists", "sum"}


def close_to(expected: Iterable[float | None]) -> list[Any]:
    """Equal to a list of the same answers."""
    return [None if value is None else pytest.approx(value, rel=1e-5, abs=1e-6) for value in expected]


class Oracle:
    def __init__(self, schema: Schema, data: Data) -> None:
        self.schema = schema
        self.data = dict(data)
        for table in schema.tables:
            if isinstance(table.derivation, Rollup):
                self.data[table.name] = _rolled_up(table.derivation, schema, data)

    def value(self, feature: Feature, label: Row) -> float | None:
        cutoff = _moment(label[self.schema.cutoff.name]) if self.schema.cutoff else None
        match feature:
            case Aggregate():
                then = None if cutoff is None else _later(cutoff, -feature.lag)
                return self._aggregate(feature, label, then)
            case LabelColumn():
                return _read(label[feature.column], feature.codes)
            case Calendar():
                return cutoff and (
                    cutoff.isoweekday() if feature.part == "weekday" else getattr(cutoff, feature.part)
                )
            case Arithmetic():
                left, right = self.value(feature.left, label), self.value(feature.right, label)
                if left is None or right is None or (feature.operator == "/" and right == 0):
                    return None
                return ARITHMETIC[feature.operator](left, right)
            case Distance():
                degrees = [self.value(part, label) for part in feature.one + feature.other]
                return None if None in degrees else _kilometres(*map(math.radians, degrees))
        raise TypeError(feature)

    def _aggregate(self, feature: Aggregate, label: Row, cutoff: Time | None) -> float | None:
        if self.schema.cutoff and cutoff is None and self._reads_time(feature):
            return None
        matches = [{LABEL: label}]
        for instance, table in enumerate(feature.body.tables):
            longer = (match | {instance: row} for match in matches for row in self.data[table])
            matches = [
                match
                for match in longer
                if _is_consistent(feature.body, match)
                and self._is_visible(feature, instance, match[instance], cutoff)
            ]
        if feature.clock is not None:
            matches = self._in_window(feature, matches, cutoff)
        points = [self._point(feature, match, cutoff) for match in matches]
        if known := [point for point in points if point.value is not None]:
            return FUNCTIONS[feature.function](known)
        return 0 if feature.function in ZERO_WHEN_EMPTY else None

    def _in_window(self, feature: Aggregate, matches: list[Match], cutoff: Time) -> list[Match]:
        table = self.schema[feature.body.tables[feature.clock]]

        def clock(match: Match) -> Time:
            return match[feature.clock][table.time]

        def recency(match: Match) -> list[tuple]:
            key = [match[feature.clock][column] for column in table.key]
            value = self._point(feature, match, cutoff).value
            return [(part is not None, part) for part in (clock(match), *key, value)]

        if isinstance(feature.window, Recent):
            latest = sorted({clock(match) for match in matches})[-feature.window.count :]
            matches = [match for match in matches if clock(match) in latest]
        elif feature.window:
            edge = _later(cutoff, -feature.window.length)
            matches = [match for match in matches if not is_before(clock(match), edge)]
        return sorted(matches, key=recency)[-1:] if feature.function == "last" else matches

    def _point(self, feature: Aggregate, match: Match, cutoff: Time | None) -> Point:
        value = match[feature.value.instance][feature.value.column] if feature.value else 1
        if feature.function.startswith("since_"):
            value = None if value is None else _days(value, cutoff)
        elif feature.function != "count_distinct":
            value = _read(value, feature.codes)
        if feature.clock is None:
            return Point(value, None, None)
        age = _days(match[feature.clock][self.schema[feature.body.tables[feature.clock]].time], cutoff)
        if not feature.function.startswith("decayed_"):
            return Point(value, age, None)
        span = feature.window.length / (86_400 if isinstance(cutoff, date) else 1)
        return Point(value, age, 0.5 ** (8 * age / span))

    def _is_visible(self, feature: Aggregate, instance: int, row: Row, cutoff: Time | None) -> bool:
        table = self.schema[feature.body.tables[instance]]
        late = [table[ref.column] for ref in feature.refs if ref.instance == instance]
        return all(
            is_before(row[column.known_at], cutoff, column.delay) for column in late if column.known_at
        ) and self._exists(table, row, cutoff, self._links_to_check(feature.body, instance), ())

    def _exists(
        self, table: Table, row: Row, cutoff: Time, links: list[Link], path: tuple[Link, ...]
    ) -> bool:
        """Whether the row was there at the cutoff, by its own times or else by those of its parents."""
        if not all(is_before(row[stamp], cutoff) for stamp in (table.time, table.loaded_at) if stamp):
            return False
        if table.valid_until and is_before(row[table.valid_until], cutoff):
            return False
        for link in links:
            key = [row[column] for column in link.child_columns]
            if None in key or not self._leads_to_time(link, path):
                continue
            parent = self.schema[link.parent]
            if not any(
                self._exists(parent, found, cutoff, self._inherited(parent), (*path, link))
                for found in self.data[link.parent]
                if [found[column] for column in link.parent_columns] == key
            ):
                return False
        return True

    def _inherited(self, table: Table) -> list[Link]:
        return [] if table.time else [k for k in self.schema.links_from(table.name) if k.parent != table.name]

    def _links_to_check(self, body: Body, instance: int) -> list[Link]:
        """A parent that the body joins answers for itself; so a label row never hides its own details."""

        def is_joined(link: Link) -> bool:
            pairs = list(zip(link.child_columns, link.parent_columns, strict=True))
            return any(
                body.table(self.schema, other).name == link.parent
                and all(Ref(other, theirs) in body.equal_to(Ref(instance, mine)) for mine, theirs in pairs)
                for other in range(LABEL, len(body.tables))
            )

        return [k for k in self._inherited(self.schema[body.tables[instance]]) if not is_joined(k)]

    def _leads_to_time(self, link: Link, path: tuple[Link, ...] = ()) -> bool:
        parent = self.schema[link.parent]
        return link not in path and (
            _has_times(parent)
            or any(self._leads_to_time(up, (*path, link)) for up in self._inherited(parent))
        )

    def _reads_time(self, feature: Aggregate) -> bool:
        body = feature.body
        return any(
            body.column(self.schema, ref).known_at for ref in feature.refs if ref.instance != LABEL
        ) or any(
            _has_times(self.schema[table]) or any(map(self._leads_to_time, self._links_to_check(body, i)))
            for i, table in enumerate(body.tables)
        )


def _kilometres(north: float, east: float, other_north: float, other_east: float) -> float:
    """By the chord between the two points."""
    one, other = (
        (math.cos(up) * math.cos(along), math.cos(up) * math.sin(along), math.sin(up))
        for up, along in ((north, east), (other_north, other_east))
    )
    return 2 * 6371 * math.asin(math.dist(one, other) / 2)


def _has_times(table: Table) -> bool:
    return bool(table.time or table.loaded_at or table.valid_until)


def _is_consistent(body: Body, match: Match) -> bool:
    for equal in body.equalities:
        values = [match[ref.instance][ref.column] for ref in equal if ref.instance in match]
        if None in values or len(set(values)) > 1:
            return False
    for condition in body.conditions:
        if condition.column.instance in match:
            value = match[condition.column.instance][condition.column.column]
            value = value if isinstance(value, str) else _read(value)
            if value is None or not COMPARISONS[condition.operator](value, condition.value):
                return False
    return True


def _read(value: Any, codes: Sequence = ()) -> float | None:
    if codes:
        return codes.index(value) + 1 if value in codes else None
    return float(value) if value is not None and math.isfinite(value) else None


def _moment(when: Time | None) -> Time | None:
    return datetime.combine(when, time.min) if type(when) is date else when


def _later(when: Time, span: float) -> Time:
    if isinstance(when, date) and span % MEAN_MONTH == 0:
        return _moment(when) + relativedelta(months=int(span // MEAN_MONTH))
    return _moment(when) + (timedelta(seconds=span) if isinstance(when, date) else span)


def _days(earlier: Time, later: Time) -> float:
    elapsed = _moment(later) - _moment(earlier)
    return elapsed / timedelta(days=1) if isinstance(elapsed, timedelta) else elapsed


def is_before(stamp: Time | None, limit: Time, delay: float = 0) -> bool:
    """A DATE is compared with the start of the limit's day, since it may stand for any time of its own."""
    if stamp is None:
        return False
    return _later(stamp, delay) < (_moment(_moment(limit).date()) if type(stamp) is date else _moment(limit))


def _rolled_up(rollup: Rollup, schema: Schema, data: Data) -> list[Row]:
    groups = defaultdict(list)
    for row in data[rollup.source]:
        groups[tuple(row[column] for column in rollup.by)].append(row)
    clock = schema[rollup.source].time

    def measure(function: str, column: str | None, rows: list[Row]) -> float | None:
        if function == "count":
            return len(rows)
        if function == "sum":
            values = [value for row in rows if (value := _read(row[column])) is not None]
            return math.fsum(values) if values else None
        now = rows[0][clock]
        before = [
            other[clock]
            for other in data[rollup.source]
            if all(other[c] == rows[0][c] for c in rollup.by if c != clock)
            and None not in (now, other[clock])
            and other[clock] < now
        ]
        return _days(max(before), now) if before else None

    return [
        dict(zip(rollup.by, key, strict=True))
        | {m.name: measure(m.function, m.column, rows) for m in rollup.measures}
        for key, rows in groups.items()
    ]
