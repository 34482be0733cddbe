"""Many values that each say a little, counted together: the words of complaint in a text."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from sqlfeat.features.feature import Aggregate, Arithmetic, Body, Condition, Feature, Ref, aggregates
from sqlfeat.features.graph import Graph
from sqlfeat.features.templates import COUNT
from sqlfeat.models.fitting import Floats
from sqlfeat.schema.model import Constant
from sqlfeat.searching.strategies.auto.screening import Binned, Screen

# A pool is judged on the rows that chose it, so its values must be mostly true finds. By chance alone, so
# many pass less than once in ten thousand tries.
_FALSE_SHARE, _FEWEST_FOUND = 0.1, 8
_LEAST_REPLICATED = 0.7  # or the model would trust the pool far more than new rows bear out
_FEWEST_VALUES = 3  # in a pool

Family = tuple[Body, Ref]  # a join, and the column whose values are tested one by one


def pools(
    graph: Graph,
    columns: Mapping[Feature, Binned],
    plan: Sequence[Feature],
    screen_beside: Callable[[Sequence[Feature]], Screen],
) -> Iterator[Feature | None]:
    """For each column with many values that tell more than the plan: its pools, and tests of its others."""
    families = defaultdict[Family, dict[Constant, Binned]](dict)
    for feature, binned in columns.items():
        if test := _test(feature):
            families[test[0]][test[1]] = binned
    for (body, column), members in families.items():
        if len(members) < _FEWEST_FOUND:
            continue
        screen = screen_beside([feature for feature in plan if not _tests(feature, (body, column))])
        for halves in screen.z_scores([*members.values()]):
            found = _discoveries((scores := halves.sum(axis=0)) ** 2)
            if len(found) >= _FEWEST_FOUND and _replicated(halves, len(found)) >= _LEAST_REPLICATED:
                values = list(members)
                sides = [tuple(values[at] for at in found if side * scores[at] > 0) for side in (1, -1)]
                yield from _counts(graph, body, column, sides)
                untried = (t for each in graph.kinds(body) for t in each if t.value not in members)
                bodies = (replace(body, conditions=(test,)) for test in untried if test.column == column)
                yield from (graph.aggregate("exists", each) for each in bodies)


def _test(feature: Feature) -> tuple[Family, Constant] | None:
    if isinstance(feature, Aggregate) and not (feature.value or feature.window or feature.lag):
        match feature.body.conditions:
            case [Condition(column, "=", value)] if not isinstance(value, tuple):
                return (feature.body.joins, column), value
    return None


def _tests(feature: Feature, family: Family) -> bool:
    bodies = (part.body for part in aggregates(feature))
    return any((body.joins, test.column) == family for body in bodies for test in body.conditions)


def _counts(graph: Graph, body: Body, column: Ref, sides: list[tuple[Constant, ...]]) -> list[Feature]:
    """Of the values that go with a higher target, of those that go with a lower, and the balance."""
    tests = (Condition(column, "in", values) for values in sides if len(values) >= _FEWEST_VALUES)
    counts = [count for test in tests if (count := graph.aggregate(COUNT, replace(body, conditions=(test,))))]
    return [*counts, *([Arithmetic("-", counts[0], counts[1])] if len(counts) == 2 else ())]


def _replicated(halves: Floats, count: int) -> float:
    """What share of their effect the strongest of one half of the rows have in the other."""
    best = np.argsort(-np.abs(halves), axis=1)[:, :count]
    own, other = (np.take_along_axis(each, best, axis=1) for each in (halves, halves[::-1]))
    return float((np.sign(own) * other).sum() / np.abs(own).sum())


def _discoveries(statistics: Floats) -> list[int]:
    """The places of those that Benjamini and Hochberg's procedure accepts, the strongest first."""
    order = np.argsort(-statistics, kind="stable")
    needed = chdtri(1, _FALSE_SHARE * np.arange(1, len(order) + 1) / len(order))
    return [int(place) for place in order[: np.flatnonzero(statistics[order] > needed).max(initial=-1) + 1]]
