"""The ways to compute a scan's aggregates, and the choice among them by estimated cost."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.shapes.base import Shape
from sqlfeat.compiler.shapes.blocks import Blocks
from sqlfeat.compiler.shapes.distinct import Distinct
from sqlfeat.compiler.shapes.latest import Latest
from sqlfeat.compiler.shapes.ledger import Ledger
from sqlfeat.compiler.shapes.pairs import MergedPairs, Pairs
from sqlfeat.compiler.shapes.running import Running
from sqlfeat.features.model import Aggregate

# From the most special to the most general.
SHAPES: dict[str, Shape] = {
    "running": Running(),
    "ledger": Ledger(),
    "distinct": Distinct(),
    "latest": Latest(),
    "blocks": Blocks(),
    "merged_pairs": MergedPairs(),
    "pairs": Pairs(),
}
_GENERAL = (SHAPES["merged_pairs"], SHAPES["pairs"])


class Pass(NamedTuple):
    shape: Shape
    aggregates: list[Aggregate]


def choose(layout: Layout, aggregates: Sequence[Aggregate], prefer: str | None = None) -> list[Pass]:
    """The cheapest passes. Tests can `prefer` a shape, which then computes all that it can."""
    order = [*([SHAPES[prefer]] if prefer else []), *SHAPES.values()]
    families: dict[tuple[Shape, tuple[Shape, ...]], list[Aggregate]] = defaultdict(list)
    for aggregate in aggregates:
        special = next(shape for shape in order if shape.applies(layout, aggregate))
        families[special, tuple(shape for shape in _GENERAL if shape.applies(layout, aggregate))].append(
            aggregate
        )

    chosen: dict[Shape, list[Aggregate]] = defaultdict(list)
    for (special, general), family in families.items():
        options = [special] if prefer else [special, *general]
        chosen[min(options, key=lambda shape: cost(layout, _passes(layout, shape, family)))] += family
    return [each for shape, members in chosen.items() for each in _passes(layout, shape, members)]


def cost(layout: Layout, passes: Sequence[Pass]) -> float:
    return sum(each.shape.cost(layout, each.aggregates) for each in passes)


def _passes(layout: Layout, shape: Shape, aggregates: Sequence[Aggregate]) -> list[Pass]:
    variants: dict[Hashable, list[Aggregate]] = defaultdict(list)
    for aggregate in aggregates:
        variants[shape.variant(layout, aggregate)].append(aggregate)
    return [Pass(shape, members) for members in variants.values()]
