"""Relations that the database does not store. `compiler.derived` writes the query behind each."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Query:
    """The rows of a SELECT."""

    sql: str
    dialect: str
    kind: Literal["query"] = "query"

    @property
    def sources(self) -> tuple[str, ...]:
        """The schema's tables that the relation is built from."""
        return ()


@dataclass(frozen=True)
class Measure:
    """A column of a rollup: its rows' count, a column's sum, or the time since the group before."""

    name: str
    function: Literal["count", "sum", "gap"]
    column: str | None = None


@dataclass(frozen=True)
class Rollup:
    """One row for each group of a table's rows: baskets, made of purchases.

    `by` holds everything that decides when a row is visible, so a group is visible whole or not at all.
    """

    source: str
    by: tuple[str, ...]
    measures: tuple[Measure, ...]
    kind: Literal["rollup"] = "rollup"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Outcomes:
    """A recipe's labels: for each entity and cutoff, an aggregate of its events in the horizon that follows.

    The table's columns are the entity's key, the cutoff and the outcome. Cutoffs go on as the events do.
    """

    events: str
    via: tuple[str, ...]  # the columns of the events that name the entity
    entity: str
    first: str | float  # the first cutoff: an ISO timestamp, or a number
    every: float
    horizon: float
    aggregate: Literal["none", "any", "count", "sum", "mean", "min", "max"]
    column: str | None = None
    where: Query | None = None  # a condition on the events
    active_within: float | None = None
    kind: Literal["outcomes"] = "outcomes"

    @property
    def sources(self) -> tuple[str, ...]:
        return self.events, self.entity


Derivation = Query | Rollup | Outcomes
