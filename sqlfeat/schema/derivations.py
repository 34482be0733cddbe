"""Relations that the database does not store. `compiler.relations` gives the query behind each."""

from dataclasses import dataclass
from typing import Literal

from sqlfeat.schema.questions import Labelling
from sqlfeat.schema.questions import Query as Query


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


@dataclass(frozen=True)
class Items:
    """The distinct words of a text, or members of an array, for each value of `holder`.

    The table's columns are the holder, the item and, if the source's rows have times, when that was known.
    With no `source`, the texts are those of whichever label rows are getting features.
    """

    source: str | None
    holder: str
    column: str
    path: tuple[str, ...] | None = None  # the keys that lead to an array. None for words.
    kind: Literal["items"] = "items"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,) if self.source else ()


@dataclass(frozen=True)
class Observed:
    """A column's values, or whether they equal one. With no column, the log of a holder's number of rows."""

    name: str
    column: str | None = None
    equals: bool | int | str | None = None


@dataclass(frozen=True)
class Records:
    """How the holders of each item have done: the posts with a word in their title, by their votes.

    A measure is the item's mean less that of all items, shrunk towards 0 where its rows are few. The table's
    columns are the item and the measures. With a `period`, an item has a row for each in which it changed,
    and the last two columns say when that row holds.
    """

    items: str
    holder: str
    item: str
    source: str
    via: str  # the source's column that names the holder
    measures: tuple[Observed, ...]
    period: float = 0
    kind: Literal["records"] = "records"

    @property
    def sources(self) -> tuple[str, ...]:
        return self.items, self.source


@dataclass(frozen=True)
class Net:
    """A table's values, each less the mean of its group's rows up to then: a mark against the class.

    The table's columns are the entity, the measures and, if the source is timed, when each was known.
    """

    source: str
    entity: str
    group: str
    measures: tuple[Observed, ...]
    kind: Literal["net"] = "net"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Overdue:
    """What was due from an entity, for as long as it had no match: a student's work that was not handed in.

    The table's columns are the entity, the measures, and then when a row fell due, was known and was matched.
    """

    source: str
    due_at: str
    entity: str  # a table
    on: tuple[str, str]  # the entity's column and the source's that are equal
    matches: str
    # The columns of the matches that name the source's row and, if that is due from many, the entity.
    via: tuple[str, ...]
    measures: tuple[Observed, ...]
    kind: Literal["overdue"] = "overdue"

    @property
    def sources(self) -> tuple[str, ...]:
        return self.source, self.entity, self.matches


@dataclass(frozen=True)
class Activity:
    """Several tables of events as one: a row for each entity, and each time that it had an event."""

    parts: tuple[tuple[str, str], ...]  # each table, with its column that names the entity
    kind: Literal["activity"] = "activity"

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(table for table, _ in self.parts))


# Each of these is joined in one way that its maker gives, and has no links.
Digest = Items | Records | Net | Overdue | Activity
Derivation = Query | Rollup | Labelling | Clusters | Matches | Digest
