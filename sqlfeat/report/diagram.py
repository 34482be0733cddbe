"""The schema, laid out from the label table rightwards, with the joins that the features use."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlfeat.features.model import LABEL, Body, aggregates
from sqlfeat.features.structure import reading_order
from sqlfeat.plan.model import PlanData
from sqlfeat.schema.model import Schema

BOX_WIDTH, BOX_HEIGHT = 176, 46
_COLUMN_GAP, _ROW_GAP, _MARGIN = 120, 16, 6
_MAX_TABLES = 24

Pair = tuple[str, str]


@dataclass(frozen=True)
class Box:
    name: str
    x: float
    y: float
    note: str
    role: str  # label, used or unused


@dataclass(frozen=True)
class Line:
    ends: Pair
    path: str
    share: float | None  # of importance; None for a link that no feature follows


@dataclass(frozen=True)
class Diagram:
    width: float
    height: float
    boxes: list[Box]
    lines: list[Line]
    left_out: int


def diagram(schema: Schema, plan: PlanData, importance: Mapping[str, float]) -> Diagram:
    label = schema.label.table
    shares: dict[Pair, float] = defaultdict(float)
    for name, feature in plan.features.items():
        for pair in sorted(
            {pair for aggregate in aggregates(feature) for pair in _joins(plan.schema, aggregate.body)}
        ):
            shares[pair] += importance.get(name, 0)
    links = [pair for link in schema.links if (pair := _pair(link.child, link.parent)) not in shares]
    weights = Counter[str]()
    for pair, share in shares.items():
        weights.update(dict.fromkeys(pair, share))

    depths = _depths(label, [*shares, *links])
    shown = sorted(depths, key=lambda name: (name != label, name not in weights, depths[name], name))[
        :_MAX_TABLES
    ]
    columns = [
        sorted((name for name in shown if depths[name] == depth), key=lambda name: -weights[name])
        for depth in sorted({depths[name] for name in shown})
    ]
    tallest, step = max(map(len, columns)), BOX_HEIGHT + _ROW_GAP
    boxes = {
        name: Box(
            name,
            _MARGIN + across * (BOX_WIDTH + _COLUMN_GAP),
            _MARGIN + (down + (tallest - len(column)) / 2) * step,
            _note(plan.schema if name in plan.schema.by_name else schema, name),
            "label" if name == label else "used" if name in weights else "unused",
        )
        for across, column in enumerate(columns)
        for down, name in enumerate(column)
    }
    lines = [
        Line(pair, _path(boxes[pair[0]], boxes[pair[1]]), shares.get(pair))
        for pair in [*dict.fromkeys(links), *shares]
        if set(pair) <= boxes.keys()
    ]
    width = len(columns) * (BOX_WIDTH + _COLUMN_GAP)
    left_out = len(schema.by_name.keys() - boxes.keys())
    return Diagram(width, tallest * step - _ROW_GAP + 2 * _MARGIN, list(boxes.values()), lines, left_out)


def _pair(one: str, other: str) -> Pair:
    return min(one, other), max(one, other)


def _joins(schema: Schema, body: Body) -> Iterator[Pair]:
    """Each table, with the first before it that it is joined to. A derived table stands for its source."""

    def stored(instance: int) -> str:
        table = body.table(schema, instance)
        return table.derivation.sources[0] if table.derivation and table.derivation.sources else table.name

    order = [LABEL, *reading_order(body)]
    for position, instance in enumerate(order[1:], start=1):
        joined = {ref.instance for equal in body.equalities if instance in dict(equal) for ref in equal}
        yield _pair(
            stored(instance),
            stored(next((instance for instance in order[:position] if instance in joined), LABEL)),
        )


def _depths(label: str, pairs: list[Pair]) -> dict[str, int]:
    neighbours = defaultdict[str, list[str]](list)
    for one, other in pairs:
        neighbours[one].append(other)
        neighbours[other].append(one)
    depths, queue = {label: 0}, [label]
    for name in queue:
        for other in neighbours[name]:
            if other not in depths:
                depths[other] = depths[name] + 1
                queue.append(other)
    return depths


def _note(schema: Schema, name: str) -> str:
    table = schema[name]
    if name == schema.label.table:
        return f"label: {schema.label.target}"
    return f"time: {table.time}" if table.time else "no time"


def _path(one: Box, other: Box) -> str:
    """An SVG curve between two columns, or a loop to the right of one."""
    left, right = sorted((one, other), key=lambda box: (box.x, box.y))
    x, y, end_y = left.x + BOX_WIDTH, left.y + BOX_HEIGHT / 2, right.y + BOX_HEIGHT / 2
    if left.x != right.x:
        middle = (x + right.x) / 2
        return f"M{x:g} {y:g}C{middle:g} {y:g} {middle:g} {end_y:g} {right.x:g} {end_y:g}"
    y, end_y = y - 8 * (left is right), end_y + 8 * (left is right)
    bulge = x + min(24 + (end_y - y) / 4, _COLUMN_GAP - 10)
    return f"M{x:g} {y:g}C{bulge:g} {y:g} {bulge:g} {end_y:g} {x:g} {end_y:g}"
