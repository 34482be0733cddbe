"""Where the next queries should go. An arm is a body and a kind of refinement."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from math import log1p
from typing import Literal

from sqlfeat.features.graph import Graph
from sqlfeat.features.joining import ROOT
from sqlfeat.features.model import LABEL, Aggregate, Body, Feature, Ref, aggregates
from sqlfeat.schema.derivations import Rollup
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.strategies.auto.proposals import Proposals

Kind = Literal["survey", "others", "conditions", "variations"]

# Bodies are listed this far ahead of any gain: a path may tell nothing until it closes on the label row.
_BODIES_IN_VIEW = 600
_ARMS_PRICED = 200
_STATEMENT_WORK = 2e6
_VARIED_AT_ONCE = 4
_NOISE = 6  # a gain that chance alone gives now and then


@dataclass(frozen=True)
class Arm:
    body: Body
    kind: Kind


class Arms:
    def __init__(self, graph: Graph, evaluator: Evaluator) -> None:
        self._graph, self._evaluator = graph, evaluator
        self.proposals = Proposals(graph, lambda body, ref: self._column_merit[_column(body, ref)])
        self._parents: dict[Body, list[Body]] = {}
        self._expanded: set[Body] = set()
        self._pulled: set[Arm] = set()
        self._varied: set[Aggregate] = set()
        self._leaders: dict[Body, dict[Aggregate, float]] = {}
        self._column_merit: dict[tuple[str, str], float] = defaultdict(float)
        self._table_merit: dict[str, float] = defaultdict(float)
        self._scan_work = cache(self._estimate_scan)
        self._shape = cache(self._shape_prior)
        waiting = [ROOT]
        for body in waiting:
            if len(self._parents) < _BODIES_IN_VIEW:
                waiting += self._expand(body)

    def learn(self, gains: Mapping[Feature, float]) -> None:
        """Take in what each feature is now worth to the model."""
        self._leaders = defaultdict(dict)
        self._column_merit.clear()
        self._table_merit.clear()
        for feature, gain in sorted(gains.items(), key=lambda each: -each[1]):
            for part in aggregates(feature) if gain > _NOISE else ():
                merit, body = log1p(gain / _NOISE), part.body.joins
                self._leaders[body].setdefault(part, merit)
                for ref in filter(None, [part.value, *(each.column for each in part.body.conditions)]):
                    column = _column(body, ref)
                    self._column_merit[column] = max(self._column_merit[column], merit)
                table = self._far_table(body)
                self._table_merit[table] = max(self._table_merit[table], merit)
        self._leaders = dict(self._leaders)
        for body in self._leaders:
            self._expand(body)

    def best_first(self) -> list[Arm]:
        promises = {arm: promise for arm, promise in self._promises() if arm not in self._pulled}
        nearest = sorted(promises, key=lambda arm: -promises[arm])[:_ARMS_PRICED]
        rates = {arm: promises[arm] / self._scan_work(arm.body) ** 0.5 for arm in nearest}
        # Bodies over the same tables are much alike, so each that was in vain counts against the rest.
        rivals = Counter(
            a.body.tables for a in self._pulled if a.kind == "survey" and not self._merit(a.body)
        )
        for arm in sorted(nearest, key=lambda arm: -rates[arm]):
            if arm.kind == "survey" and len(arm.body.tables) > 1:
                rates[arm] /= 1 + rivals[arm.body.tables]
                rivals[arm.body.tables] += 1
        return sorted(nearest, key=lambda arm: -rates[arm])

    def is_first_look(self, arm: Arm) -> bool:
        """Whether it is the survey of a table that is next to the label row."""
        return (
            arm.kind == "survey"
            and arm.body.tables == (self._far_table(arm.body),)
            and (ROOT in self._parents[arm.body])
        )

    def pull(self, arm: Arm) -> list[Feature]:
        body, leaders = arm.body, self._leaders.get(arm.body, {})
        if arm.kind == "variations":
            chosen = [each for each in leaders if each not in self._varied][:_VARIED_AT_ONCE]
            self._varied.update(chosen)
            wider = [each for each in self._parents.get(body, ()) if self._is_wider(each, body)]
            return [found for each in chosen for found in self.proposals.variations(each, wider)]
        self._pulled.add(arm)
        if arm.kind == "survey":
            found = self.proposals.survey(body)
            return [*found, *self.proposals.contrasts(found)] if self.is_first_look(arm) else found
        model = next((each for each in leaders if each.window), None)
        return (self.proposals.others if arm.kind == "others" else self.proposals.conditions)(body, model)

    def _promises(self) -> Iterator[tuple[Arm, float]]:
        for body, parents in self._parents.items():
            inherited = max(map(self._merit, parents)) + self._table_merit[self._far_table(body)]
            promise = self._shape(body) * (1 + inherited / 2)
            arm = Arm(body, "survey")
            yield arm, promise * (30 if self.is_first_look(arm) else 2 if ROOT in parents else 1)
        for body, leaders in self._leaders.items():
            if self._graph.join_tree(body).many:
                yield Arm(body, "others"), 0.6 * self._merit(body)
                yield Arm(body, "conditions"), 0.6 * self._merit(body)
                if fresh := [merit for each, merit in leaders.items() if each not in self._varied]:
                    yield Arm(body, "variations"), fresh[0]

    def _merit(self, body: Body) -> float:
        return next(iter(self._leaders.get(body, {}).values()), 0)

    def _shape_prior(self, body: Body) -> float:
        """Short paths first, and those that tie the label row's keys together."""
        parts = self._graph.join_tree(body)
        bound = [equal for equal in body.equalities if equal[0].instance == LABEL]
        closes = any(ref.instance in parts.tip for equal in bound for ref in equal) and not parts.dead_ends
        ties = closes and len(bound) > 1
        others = len(body.tables) - len(parts.many)
        return float(0.3 ** max(len(parts.many) - 1, 0) * 0.6**others * (6 if ties else 1) * 0.5)

    def _estimate_scan(self, body: Body) -> float:
        return _STATEMENT_WORK + self._evaluator.cost([Aggregate("count", body)], cached=False)

    def _expand(self, body: Body) -> list[Body]:
        """Note the body's children, and give those that are new."""
        if body in self._expanded:
            return []
        self._expanded.add(body)
        children = self._graph.children(body)
        new = [child for child in children if child not in self._parents]
        for child in children:
            self._parents.setdefault(child, []).append(body)
        return new

    def _far_table(self, body: Body) -> str:
        """A rollup counts as the table that it groups."""
        table = body.table(self._graph.schema, self._graph.join_tree(body).tip[0])
        return table.derivation.source if isinstance(table.derivation, Rollup) else table.name

    def _is_wider(self, parent: Body, body: Body) -> bool:
        return parent != ROOT and len(parent.label_columns) < len(body.label_columns)


def _column(body: Body, ref: Ref) -> tuple[str, str]:
    return body.tables[ref.instance], ref.column
