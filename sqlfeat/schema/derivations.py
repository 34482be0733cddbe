"""Relations that the database does not store. `compiler.relations` gives the query behind each."""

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


@dataclass(frozen=True)
class Clusters:
    """Entities, each in the cluster for which its items weigh most: documents, by their words.

    The table's columns are the entity, its cluster and, if the source's rows have times, when that was known.
    """

    source: str  # a many-to-many table
    entity: str
    item: str
    # For each cluster, from 1: its items and their weights. Whole numbers add up the same on every engine.
    centres: tuple[tuple[tuple[int | str, int], ...], ...]
    # Only the rows at an entity's first so many times count, so that a later row never changes its cluster.
    moments: int = 1
    kind: Literal["clusters"] = "clusters"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Matches:
    """The child's rows and, as a last column, the parent's value that each matches.

    The operator compares the last of the columns, and the others must be equal. With no `child`, the rows are
    the distinct values of whichever label rows are getting features.
    """

    child: str | None
    child_columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    operator: Literal["normalised", "fuzzy", "earlier"]
    kind: Literal["matches"] = "matches"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.child, self.parent) if self.child else (self.parent,)


Derivation = Query | Rollup | Outcomes | Clusters | Matches
