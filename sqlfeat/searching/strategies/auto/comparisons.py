"""Ratios, differences and distances of columns that are at hand. They need no query."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from heapq import nsmallest
from itertools import combinations, islice, starmap

from sqlfeat.features.feature import (
    Aggregate,
    Arithmetic,
    Distance,
    Feature,
    LabelColumn,
    Ref,
    Span,
    complexity,
)
from sqlfeat.features.graph import Graph
from sqlfeat.schema.words import vocabulary, words
from sqlfeat.searching.strategies.auto.tuning import TUNING

_LATITUDE, _LONGITUDE = vocabulary("lat latitude"), vocabulary("lon lng long longitude")


def comparisons(graph: Graph, leaders: Sequence[Feature], partners: Sequence[Feature]) -> Iterator[Feature]:
    """Each leader against the first partners that are in its unit, and like it in all but one respect."""
    units = {feature: _unit(graph, feature) for feature in (*leaders, *partners)}
    for leader in (feature for feature in leaders if units[feature] is not None):
        alike = (
            other for other in partners if units[other] == units[leader] and _are_kin(graph, leader, other)
        )
        for partner in islice(alike, TUNING.partners):
            first, second = sorted((leader, partner), key=_narrowness)
            yield Arithmetic("/", first, second)
            if units[leader] != "count":
                yield Arithmetic("-", first, second)


def distances(features: Sequence[Feature]) -> list[Feature]:
    """The simplest, between points in the label row, in its parents and in their latest rows."""
    points: dict[Hashable, dict[bool, Feature]] = defaultdict(dict)
    for feature in features:
        if isinstance(feature, LabelColumn):
            column, row = feature.column, None
        elif isinstance(feature, Aggregate) and feature.value and feature.function in ("lookup", "last"):
            column, row = feature.value.column, replace(feature, value=Ref(feature.value.instance, ""))
        else:
            continue
        if len(axes := [word for word in words(column) if word in _LATITUDE | _LONGITUDE]) == 1:
            points[row, *(word for word in words(column) if word not in axes)][axes[0] in _LATITUDE] = feature
    whole = [(point[True], point[False]) for point in points.values() if len(point) == 2]
    pairs = starmap(Distance, combinations(whole, 2))
    return nsmallest(TUNING.partners, pairs, key=complexity)


def _unit(graph: Graph, feature: Feature) -> Hashable:
    if not isinstance(feature, LabelColumn | Aggregate) or feature.codes:
        return None
    if isinstance(feature, LabelColumn):
        return "value", feature.column
    unit = graph.templates[feature.function].unit
    if feature.value and unit in ("value", "total"):
        return "time" if graph.is_gap(feature.body, feature.value) else (unit, feature.value.column)
    return None if unit == "none" else unit


def _are_kin(graph: Graph, first: Feature, second: Feature) -> bool:
    """Whether a reader would see why the two are compared: they differ, but in one respect."""
    if not (isinstance(first, Aggregate) and isinstance(second, Aggregate)):
        return first != second
    if first.body.joins != second.body.joins:
        alike = first.function == second.function and not (first.body.conditions or second.body.conditions)
        return alike and first.window == second.window and _are_nested(graph, first, second)
    measures = [(part.function, part.value) for part in (first, second)]
    differences = [first.body != second.body, first.window != second.window, measures[0] != measures[1]]
    # The latest value against the usual one is the exception.
    is_latest = [graph.templates[part.function].rows == "latest" for part in (first, second)]
    return sum(differences) == 1 or (first.body == second.body and is_latest == [True, False])


def _are_nested(graph: Graph, *features: Aggregate) -> bool:
    """Whether one reads only tables of the other. A count is compared only with that of a wider set."""
    part, whole = sorted(features, key=_narrowness)
    is_wider = set(whole.body.label_columns) <= set(part.body.label_columns)
    is_count = graph.templates[part.function].unit == "count"
    return Counter(whole.body.tables) <= Counter(part.body.tables) and (is_wider or not is_count)


def _narrowness(feature: Feature) -> tuple[float, ...]:
    """The part comes before the whole, and the short window before the long."""
    if not isinstance(feature, Aggregate):
        return (float("-inf"),)
    body, window = feature.body, feature.window
    length = (
        window.length
        if isinstance(window, Span)
        else 0
        if window or feature.clock is not None
        else float("inf")
    )
    return -len(body.label_columns), -len(body.conditions), length, -len(body.tables), -len(feature.function)
