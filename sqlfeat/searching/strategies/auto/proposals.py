"""What is worth asking of a body, or of a feature that has helped."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from sqlfeat.features.canonical import canonical
from sqlfeat.features.graph import Graph
from sqlfeat.features.model import LABEL, Aggregate, Arithmetic, Body, Feature, LabelColumn, Ref, Span, Window
from sqlfeat.features.windows import spread

_Made = Iterable[Aggregate | None]
Merit = Callable[[Body, Ref], float]  # how much a column has helped, in any body

_VALUES_AT_FIRST, _VALUES_FURTHER_OUT, _FEW_VALUES, _CONDITIONS = 30, 6, 7, 60


class Proposals:
    def __init__(self, graph: Graph, merit: Merit) -> None:
        self._graph, self._merit = graph, merit

    def survey(self, body: Body) -> list[Feature]:
        """A first look, by what is cheap once a body is scanned: counts, means and latest values."""
        graph = self._graph
        if not (clocks := graph.clocks(body)):
            return [*graph.aggregates(body), *self.conditions(body, None)]
        numbers, is_near = self._best_numbers(body), len(body.tables) == 1
        # In a wide table, more windows wait until a column has shown its worth.
        is_thorough = is_near and len(numbers) <= _FEW_VALUES
        made = [
            graph.aggregate(function, body, value)
            for function, value in graph.measures(body)
            if function in ("count", "since_last", "since_first")
            or (function == "mean" and value in numbers)
            or (function == "last" and (is_near or graph.join_tree(body).dead_ends))
        ]
        for clock in clocks:
            spans, recents = graph.ladders(body, clock)
            few = [*spread(spans, 3 if is_thorough else 1), *spread(recents, is_near)]
            counted = spread(spans, 5 if is_near else 2)
            made += [graph.aggregate("count", body, None, each, clock) for each in counted]
            made += [graph.aggregate("mean", body, v, each, clock) for v in numbers for each in few]
            if is_thorough:
                made += [graph.aggregate("sum", body, v, each, clock) for v in numbers for each in few[:2]]
        if graph.join_tree(body).dead_ends:
            return [*self._needed(made), *self.conditions(body, None)]
        return [*self._needed(made)]

    def contrasts(self, features: Sequence[Feature]) -> Iterator[Feature]:
        """Each feature less the same one by the label row's other link to that table: home less away.

        Neither side need tell anything by itself, so this cannot wait for one of them to help.
        """
        schema = self._graph.schema
        links = [each for each in schema.links_from(schema.label.table) if len(each.child_columns) == 1]
        plain = [
            each
            for each in features
            if isinstance(each, Aggregate)
            and not (each.codes or each.body.conditions or each.function == "exists")
        ]
        for one, other in combinations(links, 2):
            if one.has_parent_of(other):
                own = (each for each in plain if each.body.label_columns == [*one.child_columns])
                yield from (Arithmetic("-", each, _rebound(each, *other.child_columns)) for each in own)

    def others(self, body: Body, model: Aggregate | None) -> list[Feature]:
        """The aggregates that a survey leaves out, in the window of the body's best feature."""
        graph, numbers = self._graph, self._best_numbers(body)[:_VALUES_FURTHER_OUT]
        window, clock = (model.window, model.clock) if model else (None, None)
        made = [
            graph.aggregate(function, body, value, window, clock)
            for function, value in graph.measures(body)
            if value in numbers or "number" not in graph.templates[function].takes
        ]
        found = self._needed(made)
        count = graph.aggregate("count", body, None, window, clock)
        distinct = [each for each in found if each.function == "count_distinct"]
        return [*found, *(Arithmetic("/", count, each) for each in distinct if count)]

    def conditions(self, body: Body, model: Aggregate | None) -> list[Feature]:
        """How many of the rows pass each test, and what share of them."""
        graph = self._graph
        window, clock = (
            (model.window, model.clock) if model and isinstance(model.window, Span) else (None, None)
        )
        tests = sorted(graph.conditions(body), key=lambda each: -self._merit(body, each.column))
        made = [graph.aggregate("count", replace(body, conditions=(t,)), None, window, clock) for t in tests]
        counts = self._needed(made)[:_CONDITIONS]
        return [*counts, *(share for each in counts for share in self._shares(each, ()))]

    def variations(self, feature: Aggregate, parents: Sequence[Body]) -> list[Feature]:
        """The feature's neighbours: in another window, by another function, as a share of a wider body."""
        graph, body = self._graph, feature.body
        made = [
            graph.aggregate(feature.function, body, feature.value, window, clock)
            for clock in graph.clocks(body.joins)
            if feature.clock in (None, clock)
            for window in self._windows_near(feature, clock)
        ]
        if feature.function == "last" and not feature.codes:
            made += [
                graph.aggregate("mean", body, feature.value, window, feature.clock)
                for window in graph.ladders(body.joins, feature.clock or 0)[1][:4]
            ]
        made += [
            graph.aggregate(function, body, value, feature.window, feature.clock)
            for function, value in graph.measures(body.joins)
            if value == feature.value or (body.conditions and function in ("since_last", "sum"))
        ]
        tested = [
            graph.aggregate("count", replace(body, conditions=(each,)), None, feature.window, feature.clock)
            for each in graph.conditions(body.joins)
            if each.column == feature.value and isinstance(feature.window, Span | None)
        ]
        found = self._needed(made + tested)
        shares = [share for each in found if each.body.conditions for share in self._shares(each, ())]
        return [*found, *shares, *self._shares(feature, parents)]

    def ratios(self, leaders: Sequence[Feature], partners: Sequence[Feature]) -> Iterator[Feature]:
        """Ratios and differences of each leader with the partners that are in the same unit."""
        for leader in leaders:
            if (unit := self._unit(leader)) is not None:
                alike = [each for each in partners if self._unit(each) == unit and _are_kin(leader, each)]
                for partner in alike[:12]:
                    first, second = sorted((leader, partner), key=_narrowness)
                    yield Arithmetic("/", first, second)
                    if unit != "count":
                        yield Arithmetic("-", first, second)

    def _shares(self, part: Aggregate, parents: Sequence[Body]) -> Iterator[Feature]:
        if part.function not in ("count", "sum") or not isinstance(part.window, Span | None):
            return
        wholes = [part.body.joins] if part.body.conditions else parents if part.function == "count" else ()
        for whole in wholes:
            clock = part.clock if whole == part.body.joins else None
            if total := self._graph.aggregate(part.function, whole, part.value, part.window, clock):
                yield Arithmetic("/", part, total)

    def _windows_near(self, feature: Aggregate, clock: int) -> list[Window | None]:
        near: list[Window | None] = [None]
        for ladder in self._graph.ladders(feature.body.joins, clock):
            if feature.window in ladder:
                place = ladder.index(feature.window)
                near += ladder[max(place - 2, 0) : place + 3]
            elif feature.function != "count" or (ladder[:1] and isinstance(ladder[0], Span)):
                near += spread(ladder, 3)
        return near

    def _best_numbers(self, body: Body) -> list[Ref]:
        numbers = sorted(self._graph.values(body, "number"), key=lambda ref: -self._merit(body, ref))
        return numbers[
            : _VALUES_AT_FIRST if len(self._graph.join_tree(body).many) == 1 else _VALUES_FURTHER_OUT
        ]

    def _needed(self, made: _Made) -> list[Aggregate]:
        return [each for each in dict.fromkeys(made) if each and self._graph.is_needed(each)]

    def _unit(self, feature: Feature) -> Hashable:
        if isinstance(feature, LabelColumn | Aggregate) and feature.codes:
            return None
        if isinstance(feature, LabelColumn):
            return feature.column
        if not isinstance(feature, Aggregate) or feature.function in ("exists", "trend"):
            return None
        takes = self._graph.templates[feature.function].takes
        if feature.value is None or "item" in takes:
            return "count"
        if "time" in takes or feature.value.column == "gap":
            return "time"
        return (feature.value.column, "total") if "sum" in feature.function else feature.value.column


def _rebound(feature: Aggregate, column: str) -> Aggregate:
    """The feature of another of the label row's columns."""
    equalities = tuple(
        tuple(Ref(LABEL, column) if ref.instance == LABEL else ref for ref in equal)
        for equal in feature.body.equalities
    )
    return canonical(replace(feature, body=replace(feature.body, equalities=equalities)))


def _are_kin(first: Feature, second: Feature) -> bool:
    """Whether a reader would see why the two are compared: they differ, but in one respect."""
    if not (isinstance(first, Aggregate) and isinstance(second, Aggregate)):
        return first != second
    if first.body.joins != second.body.joins:
        alike = first.function == second.function and not (first.body.conditions or second.body.conditions)
        return alike and first.window == second.window and _are_nested(first, second)
    measures = [(each.function, each.value) for each in (first, second)]
    differences = [first.body != second.body, first.window != second.window, measures[0] != measures[1]]
    # The latest value against the usual one is the exception.
    return sum(differences) == 1 or (
        first.body == second.body and first.function == "last" != second.function
    )


def _are_nested(*features: Aggregate) -> bool:
    """Whether one reads only tables of the other. A count is compared only with that of a wider set."""
    part, whole = sorted(features, key=_narrowness)
    is_wider = set(whole.body.label_columns) <= set(part.body.label_columns)
    is_count = part.function.startswith("count")
    return Counter(whole.body.tables) <= Counter(part.body.tables) and (is_wider or not is_count)


def _narrowness(feature: Feature) -> tuple[float, ...]:
    """The part comes before the whole, and the short window before the long."""
    if not isinstance(feature, Aggregate):
        return (-9,)
    body, window = feature.body, feature.window
    length = window.length if isinstance(window, Span) else 0 if window or feature.clock is not None else 1e30
    return -len(body.label_columns), -len(body.conditions), length, -len(body.tables), -len(feature.function)
