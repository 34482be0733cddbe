"""What is worth asking of a body, or of a feature that has helped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from sqlfeat.features.canonical import canonical
from sqlfeat.features.feature import LABEL, Aggregate, Arithmetic, Body, Condition, Feature, Ref, Span, Window
from sqlfeat.features.graph import Graph
from sqlfeat.features.templates import COUNT, Template
from sqlfeat.features.windows import spread
from sqlfeat.kinds import KINDS
from sqlfeat.kinds.kind import Offer
from sqlfeat.searching.strategies.auto.tuning import TUNING

_Made = Iterable[Aggregate | None]
Usefulness = Callable[[Body, Ref], float]  # how much a column has helped, in any body


class Proposals:
    def __init__(self, graph: Graph, usefulness: Usefulness) -> None:
        self._graph, self._usefulness = graph, usefulness

    def first_look(self, body: Body) -> list[Feature]:
        """The aggregates whose files say that they are to be tried first."""
        if kind := self._graph.proposed.get(body):
            offer = Offer(self._graph, self._usual, self.numbers)
            return list(
                filter(self._graph.staleness.spares, filter(None, KINDS[kind].candidates(offer, body)))
            )
        return self._usual(body)

    def _usual(self, body: Body) -> list[Feature]:
        graph, is_near = self._graph, len(body.tables) == 1
        if not (clocks := graph.clocks(body)):
            return [*graph.aggregates(body), *self.conditions(body, None), *self._classes(body)]
        width = TUNING.width if is_near else TUNING.width // 4
        has_dead_end = bool(graph.join_tree(body).dead_ends)
        first = [
            (template, value)
            for template, value in self._measures(body, None if is_near else width // TUNING.windows)
            if template.tried == "first"
            and (is_near or (template.unit != "total" and (template.rows != "latest" or has_dead_end)))
        ]
        made = [graph.aggregate(template.name, body, value) for template, value in first]
        counted = [template.name for template, value in first if value is None]
        valued = [(t.name, value) for t, value in first if value and t.rows == "all" and t.unit != "time"]
        # In a wide table, more windows wait until a column has shown its worth.
        windows = min(max((width - len(made)) // (len(valued) + 1), 1), TUNING.windows if is_near else 1)
        for clock in clocks:
            spans, recents = graph.ladders(body, clock)
            few = [*spread(spans, max(windows - 1, 1)), *spread(recents, is_near)]
            many = spread(spans, TUNING.windows * 3 // 2 if is_near else TUNING.windows // 2)
            made += [graph.aggregate(name, body, None, window, clock) for name in counted for window in many]
            made += [
                graph.aggregate(name, body, v, window, clock) for name, v in valued[:width] for window in few
            ]
        return [*self._needed(made), *(self.conditions(body, None) if has_dead_end else ())]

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
            and not (
                each.codes or each.body.conditions or self._graph.templates[each.function].unit == "none"
            )
        ]
        for one, other in combinations(links, 2):
            if one.has_parent_of(other):
                own = (part for part in plain if part.body.label_columns == [*one.child_columns])
                yield from (Arithmetic("-", each, _rebound(each, *other.child_columns)) for each in own)

    def others(self, body: Body, model: Aggregate | None) -> list[Feature]:
        """The aggregates that a first look leaves out, in the window of the body's best feature."""
        graph = self._graph
        window, clock = (model.window, model.clock) if model else (None, None)
        measures = self._measures(body, TUNING.width // len(graph.templates))
        found = self._needed(graph.aggregate(t.name, body, value, window, clock) for t, value in measures)
        count = graph.aggregate(COUNT, body, None, window, clock)
        items = [part for part in found if "item" in graph.templates[part.function].takes]
        return [*found, *(Arithmetic("/", count, part) for part in items if count)]

    def conditions(self, body: Body, model: Aggregate | None) -> list[Feature]:
        """How many of the rows pass each test, and what share of them."""
        graph = self._graph
        window, clock = (
            (model.window, model.clock) if model and isinstance(model.window, Span) else (None, None)
        )
        tests = sorted(graph.conditions(body), key=lambda each: -self._usefulness(body, each.column))
        made = [graph.aggregate(COUNT, replace(body, conditions=(t,)), None, window, clock) for t in tests]
        counts = self._needed(made)[: TUNING.width // 2]
        return [*counts, *(share for each in counts for share in self._shares(each, ()))]

    def is_long(self, body: Body) -> bool:
        """Whether its rows may each hold one measurement, whose meaning a category gives."""
        return len(self._graph.values(body, "number")) == 1 and bool(self._graph.kinds(body))

    def kinds(self, body: Body) -> list[Feature]:
        """The best number, for each kind of row apart: the last blood pressure, and the mean pulse."""
        graph = self._graph
        measures = [
            (template.name, value)
            for template, value in self._measures(body, 1)
            if (template.tried, template.unit) == ("first", "value") and value in graph.values(body, "number")
        ]
        in_order = sorted(graph.kinds(body), key=lambda tests: -self._usefulness(body, tests[0].column))
        bodies = [replace(body, conditions=(test,)) for tests in in_order for test in tests]
        made = (
            graph.aggregate(name, each, value) for each in bodies[: TUNING.width] for name, value in measures
        )
        return [*self._needed(made)]

    def variations(self, feature: Aggregate, parents: Sequence[Body]) -> list[Feature]:
        """The feature's neighbours: in another window, by another function, as a share of a wider body."""
        graph, body = self._graph, feature.body
        made = [
            graph.aggregate(feature.function, body, feature.value, window, clock)
            for clock in graph.clocks(body.joins)
            if feature.clock in (None, clock)
            for window in self._windows_near(feature, clock)
        ]
        if graph.templates[feature.function].rows == "latest" and not feature.codes:
            made += [  # the same value, over a few more of the latest rows
                graph.aggregate(template.name, body, value, window, feature.clock)
                for template, value in self._measures(body.joins, None)
                if value == feature.value and (template.tried, template.unit) == ("first", "value")
                for window in graph.ladders(body.joins, feature.clock or 0)[1][: TUNING.windows]
            ]
        made += [
            graph.aggregate(function, body, value, feature.window, feature.clock)
            for function, value in graph.measures(body.joins)
            if value == feature.value or (body.conditions and graph.templates[function].tried == "first")
        ]
        tested = [
            graph.aggregate(COUNT, replace(body, conditions=(each,)), None, feature.window, feature.clock)
            for each in graph.conditions(body.joins)
            if each.column == feature.value and isinstance(feature.window, Span | None)
        ]
        found = self._needed(made + tested)
        shares = [share for each in found if each.body.conditions for share in self._shares(each, ())]
        return [*found, *shares, *self._shares(feature, parents)]

    def numbers(self, body: Body) -> list[Ref]:
        """Those that have helped most come first."""
        return sorted(self._graph.values(body, "number"), key=lambda ref: -self._usefulness(body, ref))

    def _classes(self, body: Body) -> list[Aggregate]:
        """Whether a parent is of one class. Trees are slow to find that among codes in no useful order."""
        graph = self._graph
        if graph.join_tree(body).many or len(body.tables) > 1:
            return []
        coded = (part for part in graph.aggregates(body) if part.value and len(part.codes) > 2)
        tests = (
            Condition(part.value, "=", code)
            for part in coded
            if part.value
            for code in part.codes[: TUNING.windows]
        )
        return self._needed(graph.aggregate("exists", replace(body, conditions=(test,))) for test in tests)

    def _shares(self, part: Aggregate, parents: Sequence[Body]) -> Iterator[Feature]:
        template = self._graph.templates[part.function]
        if (
            template.unit not in ("count", "total")
            or "item" in template.takes
            or not isinstance(part.window, Span | None)
        ):
            return
        wholes = [part.body.joins] if part.body.conditions else parents if part.value is None else ()
        for whole in wholes:
            clock = part.clock if whole == part.body.joins else None
            total = self._graph.aggregate(part.function, whole, part.value, part.window, clock)
            if total and self._graph.staleness.spares(total):
                yield Arithmetic("/", part, total)

    def _windows_near(self, feature: Aggregate, clock: int) -> list[Window | None]:
        near: list[Window | None] = [None]
        for ladder in self._graph.ladders(feature.body.joins, clock):
            if feature.window in ladder:
                place = ladder.index(feature.window)
                near += ladder[max(place - TUNING.windows // 2, 0) : place + TUNING.windows // 2 + 1]
            elif feature.value or (ladder[:1] and isinstance(ladder[0], Span)):
                near += spread(ladder, TUNING.windows - 1)
        return near

    def _measures(self, body: Body, numbers: int | None) -> list[tuple[Template, Ref | None]]:
        """With no more than so many of its numbers, which come in the order of their usefulness."""
        graph = self._graph
        places: dict[Ref | None, int] = {ref: place for place, ref in enumerate(self.numbers(body))}
        measures = sorted(graph.measures(body), key=lambda measure: places.get(measure[1], -1))
        return [
            (graph.templates[name], v)
            for name, v in measures
            if numbers is None or places.get(v, -1) < numbers
        ]

    def _needed(self, made: _Made) -> list[Aggregate]:
        return [each for each in dict.fromkeys(made) if each and self._graph.is_needed(each)]


def _rebound(feature: Aggregate, column: str) -> Aggregate:
    """The feature of another of the label row's columns."""
    equalities = tuple(
        tuple(Ref(LABEL, column) if ref.instance == LABEL else ref for ref in equal)
        for equal in feature.body.equalities
    )
    return canonical(replace(feature, body=replace(feature.body, equalities=equalities)))
