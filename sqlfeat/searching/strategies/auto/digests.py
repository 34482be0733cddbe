"""What is worth asking of each kind of digest, and of a helpful feature's past."""

from collections.abc import Iterator
from dataclasses import replace

from sqlfeat.features.glosses import season
from sqlfeat.features.graph import Graph
from sqlfeat.features.model import Aggregate, Arithmetic, Body, Feature, Recent, Ref, Span
from sqlfeat.features.templates import COUNT
from sqlfeat.features.windows import spread
from sqlfeat.schema.spans import DAY, YEAR, is_calendar
from sqlfeat.searching.strategies.auto.constants import WINDOWS
from sqlfeat.searching.strategies.auto.proposals import Proposals

_WEEK, _YEAR = 7 * DAY, 364 * DAY  # whole weeks, so that weekdays meet


class DigestProposals:
    def __init__(self, graph: Graph, proposals: Proposals) -> None:
        self._graph, self._proposals = graph, proposals

    def survey(self, body: Body) -> list[Feature]:
        ask = {
            "items": self._items,
            "records": self._records,
            "season": self._season,
            "level": self._level,
            "net": self._net,
            "overdue": self._proposals.survey,
            "activity": self._activity,
        }[self._graph.digests[body]]
        return [feature for feature in ask(body) if feature]

    def lags(self, feature: Aggregate) -> Iterator[Feature]:
        """As it was one window ago. And the stretch to come as it was a cycle ago, with the growth since."""
        graph, window = self._graph, feature.window
        if feature.lag or feature.codes or feature.clock is None or graph.staleness.gap(feature):
            return
        table = feature.body.table(graph.schema, feature.clock)
        if graph.templates[feature.function].rows == "latest" and (step := self._step(feature)):
            length, backs = step, [step * count for count in range(1, WINDOWS)]
        elif isinstance(window, Span) and 3 * window.length < table.lifespan:
            length, backs = window.length, [window.length]
        else:
            return
        for earlier in (replace(feature, lag=back) for back in backs):
            yield from (earlier, Arithmetic("-", feature, earlier))
        cycles = (YEAR,) if is_calendar(length) else (DAY, _WEEK, _YEAR)
        for cycle in cycles if graph.schema.is_temporal else ():
            if 4 * length <= cycle <= min(table.lifespan / 2, 400 * length):
                then, following = replace(feature, lag=cycle), replace(feature, lag=cycle - length)
                yield from (following, *_baselines(following, feature, then))

    def _items(self, body: Body) -> Iterator[Feature | None]:
        graph = self._graph
        yield graph.aggregate(COUNT, body)
        for tests in graph.kinds(body):
            yield from (graph.aggregate("exists", replace(body, conditions=(test,))) for test in tests)

    def _records(self, body: Body) -> Iterator[Feature | None]:
        has_many = len(self._graph.join_tree(body).many) > 1
        for name, value in self._graph.measures(body):
            template = self._graph.templates[name]
            if template.takes == ("number",) and template.merged and template.rows == "all":
                is_mean = (template.tried, template.unit) == ("first", "value")
                yield self._graph.aggregate(name, body, value) if has_many or is_mean else None

    def _season(self, body: Body) -> Iterator[Feature | None]:
        graph = self._graph
        spans, _ = graph.ladders(body, 0)
        plain, _, time = season(graph.schema, body) or (body, "", "")
        yield from (graph.aggregate(COUNT, body, None, window, 0) for window in (None, *spans[-1:]))
        for place, value in enumerate(self._numbers(body)):
            usual = [
                graph.aggregate(name, body, value, window, 0)
                for name, window in (
                    ("median", Recent(8)),
                    ("mean", Recent(3)),
                    ("mean", None),
                    ("last", None),
                )
            ]
            yield from usual
            latest = graph.aggregate("last", plain, value)
            if (
                not place
                and latest
                and (step := self._step(latest))
                and time == graph.schema.label_table.time
            ):
                yield latest
                for level in filter(None, usual[:3]):
                    yield from _baselines(level, latest, replace(level, lag=step))

    def _level(self, body: Body) -> Iterator[Feature | None]:
        """Counts and means, and the rows for each row of a parent: the votes that a post now gets."""
        graph = self._graph
        parents = [Body((link.parent,), ()) for link in graph.schema.links_from(body.tables[0])]
        for window in spread(graph.ladders(body, 0)[0], WINDOWS):
            yield (count := graph.aggregate(COUNT, body, None, window, 0))
            yield from (graph.aggregate("mean", body, value, window, 0) for value in self._numbers(body))
            for parent in (parent for parent in parents if parent in graph.digests and parent != body):
                whole = graph.aggregate(COUNT, parent, None, window, 0)
                yield count and whole and Arithmetic("/", count, whole)

    def _net(self, body: Body) -> Iterator[Feature | None]:
        for feature in self._proposals.survey(body):
            if isinstance(feature, Aggregate) and feature.value:
                yield feature

    def _activity(self, body: Body) -> Iterator[Feature | None]:
        graph = self._graph
        yield from self._proposals.survey(body)
        periods = [ref for ref in graph.values(body, "item") if body.column(graph.schema, ref).source]
        for window in (None, *spread(graph.ladders(body, 0)[0][WINDOWS:], WINDOWS // 2)):
            yield from (graph.aggregate("count_distinct", body, ref, window, 0) for ref in periods)

    def _numbers(self, body: Body) -> list[Ref]:
        return self._proposals.numbers(body)[:WINDOWS]

    def _step(self, feature: Aggregate) -> float | None:
        """The time between a key's rows, where that is regular enough to be a rung of the ladder of spans."""
        graph, clock = self._graph, feature.clock or 0
        size = graph.key_size(feature.body.joins, clock)
        if size is None or size.times < 2 or len(feature.body.tables) > 1:
            return None
        gap = size.lifespan / (size.times - 1)
        spans = (
            span.length for span in graph.ladders(feature.body.joins, clock)[0] if isinstance(span, Span)
        )
        return next((length for length in spans if 0.99 * length <= gap <= 1.25 * length), None)


def _baselines(usual: Feature, now: Feature, usual_now: Feature) -> Iterator[Feature]:
    """The usual value to come, corrected by how the present differs from what is usual for it."""
    step, growth = Arithmetic("-", now, usual_now), Arithmetic("/", now, usual_now)
    yield from (step, growth, Arithmetic("+", usual, step), Arithmetic("*", usual, growth))
