"""What a shape is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import VALUE, Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import CUTOFF, PROBE, Scan
from sqlfeat.features.model import Aggregate, Recent, Span

# How the states of two sets of rows make the state of both.
MERGE = {"COUNT": "SUM", "SUM": "SUM", "MIN": "MIN", "MAX": "MAX"}


class Shape(ABC):
    """One way to bring a scan's probes and rows together."""

    title: str  # of the step that holds its outputs
    streams = False  # on DuckDB, and so on one thread

    @abstractmethod
    def applies(self, layout: Layout, aggregate: Aggregate) -> bool: ...

    def variant(self, layout: Layout, aggregate: Aggregate) -> Hashable:
        """Aggregates of one variant share a pass."""
        return None

    @abstractmethod
    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        """The work of one pass, in units of one pair of rows joined and counted."""

    @abstractmethod
    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        """One pass: a row for each probe that has a value, with the scan's keys and the named outputs."""


def span_of(aggregate: Aggregate) -> float:
    """The window's length; 0 if it is not a span of time."""
    return aggregate.window.length if isinstance(aggregate.window, Span) else 0


def functions(layout: Layout, aggregate: Aggregate) -> set[str]:
    """The functions in the aggregate's merged form, if far rows alone decide its value."""
    parts = formulas.parts(layout.template(aggregate))
    return {part.function for part in parts} if layout.reads_far_only(aggregate) else set()


def is_additive(layout: Layout, aggregate: Aggregate) -> bool:
    """Whether the aggregate's parts can be subtracted without losing digits."""
    return bool(functions(layout, aggregate)) and all(
        part.function == "COUNT"
        or (part.function == "SUM" and part.argument == VALUE and not layout.is_extreme(aggregate))
        for part in formulas.parts(layout.template(aggregate))
    )


def is_ranked(layout: Layout, aggregate: Aggregate) -> bool:
    """Whether it takes the latest rows, whenever those were."""
    return layout.template(aggregate).rows == "latest" or isinstance(aggregate.window, Recent)


def count_parts(layout: Layout, aggregates: Sequence[Aggregate], by_window: bool = False) -> int:
    states: dict[Hashable, int] = {}
    for each in aggregates:
        for part in formulas.parts(layout.template(each)):
            # A distinct count has two states of its own for each window: see `streaks`.
            has_streaks = part.function == "DISTINCT" and each.window is not None
            window = each.window if by_window or has_streaks else None
            states[part, part.argument and each.value, each.body.conditions, window] = 1 + has_streaks
    return sum(states.values())


def key_columns(scan: Scan) -> list[exp.Expr]:
    return [sql.column(key, PROBE) for key in scan.keys]


def constants(scan: Scan, aggregate: Aggregate) -> dict[str, exp.Expr]:
    return formulas.constants(scan.context, aggregate, sql.column(CUTOFF, PROBE))


def from_parts(
    scan: Scan, outputs: Mapping[Aggregate, str], total: Callable[[Aggregate, Part], exp.Expr]
) -> list[exp.Expr]:
    """The scan's keys, then each output from the totals of its parts."""

    def value(aggregate: Aggregate) -> exp.Expr:
        def total_of(part: Part) -> exp.Expr:
            found = total(aggregate, part)
            return sql.coalesce(found, sql.literal(0)) if part.function in ("COUNT", "DISTINCT") else found

        return formulas.merge(scan.layout.template(aggregate), constants(scan, aggregate), total_of)

    return [
        *key_columns(scan),
        *(sql.alias(formulas.as_double(value(each)), outputs[each]) for each in outputs),
    ]
