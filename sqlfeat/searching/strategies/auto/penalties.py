"""What counts against a feature: how hard it is to read, and what it will cost to apply."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlfeat.compiler import shapes
from sqlfeat.compiler.planner import plan_scans
from sqlfeat.features.feature import Aggregate, Feature, aggregates, complexity, leaves
from sqlfeat.features.graph import Graph
from sqlfeat.features.staleness import Staleness
from sqlfeat.models.fitting import Floats
from sqlfeat.schema.model import KeySize, Role, Schema, Table
from sqlfeat.searching.strategies.auto.tuning import TUNING

_PLAIN = 3
_GROWTH = 10  # costs are those of a larger database, where a join that grows with the square shows


def choice_penalty(feature: Feature) -> float:
    """Each choice multiplies the candidates, and so the best one's chance gain. A plain mean pays none."""
    windows = sum(bool(part.window) + bool(part.lag) for part in aggregates(feature))
    return TUNING.choice_penalty * max(
        complexity(feature) + windows + 2 * (len(list(leaves(feature))) - 1) - _PLAIN, 0
    )


class Costs:
    """For cost-sensitive selection: of two features that gain alike, the simpler and cheaper wins."""

    def __init__(self, graph: Graph) -> None:
        self._templates, self._grown = graph.templates, _grown(graph.schema)
        self._staleness = Staleness.total(graph.schema, graph.templates)

    def of(self, features: Sequence[Feature]) -> Floats:
        """What to divide each one's gain by. They share the work of the scans that they share."""
        shares = self._shares([part for feature in features for part in aggregates(feature)])
        works = np.array([sum(shares[part] for part in aggregates(feature)) for feature in features])
        relative = 1 + works / (np.median(works) or 1) if len(works) else works
        burdens = np.array([self._burden(feature) for feature in features])
        return np.asarray((1 + TUNING.reading_cost * burdens) * relative**TUNING.cost_elasticity)

    def _burden(self, feature: Feature) -> int:
        """A need for fresh rows counts too: the last ten orders outlast a stopped load, unlike 90 days."""
        is_fragile = not self._staleness.spares(feature)
        return complexity(feature) + 2 * (len(list(leaves(feature))) - 1 + is_fragile)

    def _shares(self, parts: Sequence[Aggregate]) -> dict[Aggregate, float]:
        shares: dict[Aggregate, float] = {}
        for scan in plan_scans(self._grown, self._templates, parts, self._grown.label_table.rows):
            reading = (scan.work - shapes.cost(scan.spec, scan.passes)) / len(scan.aggregates)
            for one in scan.passes:
                shares |= dict.fromkeys(
                    one.aggregates, reading + shapes.cost(scan.spec, [one]) / len(one.aggregates)
                )
        return shares


def _grown(schema: Schema) -> Schema:
    """With more entities, each with as many rows as now.

    A category keeps its values, and each gets more rows.
    """

    def size(table: Table, key: KeySize) -> KeySize:
        if any(table[name].role is Role.IDENTIFIER for name in key.columns) or table.derivation:
            return replace(key, distinct=key.distinct * _GROWTH)
        return replace(key, fanout=key.fanout * _GROWTH)

    return schema.with_tables(
        replace(
            table, rows=table.rows * _GROWTH, key_sizes=tuple(size(table, key) for key in table.key_sizes)
        )
        for table in schema.tables
    )
