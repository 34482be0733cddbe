"""A feature is an expression over aggregates of queries that are bound to the label row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple

from sqlfeat.schema.model import Column, Constant, Schema, Table

LABEL = -1
LABEL_ALIAS = "label"  # what SQL calls the label row
EARTH_DIAMETER = 12_742  # in kilometres


class Ref(NamedTuple):
    """A column of one of a body's table instances, or of the label row."""

    instance: int
    column: str


@dataclass(frozen=True)
class Condition:
    column: Ref
    operator: Literal["=", ">", "<=", "in"]
    value: Constant | tuple[Constant, ...]

    @property
    def constants(self) -> tuple[Constant, ...]:
        return self.value if isinstance(self.value, tuple) else (self.value,)


class _HashedOnce:
    """A search looks each feature up thousands of times, and a dataclass would hash all its parts anew."""

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(self.__getstate__().values()))

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, object]:
        """The fields alone, since a text has another hash in another process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Body(_HashedOnce):
    """A conjunctive query. Instance `i` reads `tables[i]`; the columns in each equality are all equal."""

    tables: tuple[str, ...]
    equalities: tuple[tuple[Ref, ...], ...]
    conditions: tuple[Condition, ...] = ()
    __hash__ = _HashedOnce.__hash__

    @cached_property
    def joins(self) -> Body:
        """The body without its conditions. One scan serves all features that share it."""
        return Body(self.tables, self.equalities) if self.conditions else self

    @property
    def label_columns(self) -> list[str]:
        return sorted({ref.column for equal in self.equalities for ref in equal if ref.instance == LABEL})

    def equal_to(self, ref: Ref) -> tuple[Ref, ...]:
        """The other columns that `ref` is joined to."""
        return tuple(other for equal in self.equalities if ref in equal for other in equal if other != ref)

    def table(self, schema: Schema, instance: int) -> Table:
        return schema.label_table if instance == LABEL else schema[self.tables[instance]]

    def column(self, schema: Schema, ref: Ref) -> Column:
        return self.table(schema, ref.instance)[ref.column]


@dataclass(frozen=True)
class Span:
    """The rows in `[cutoff - length, cutoff)`."""

    length: float
    kind: Literal["span"] = "span"


@dataclass(frozen=True)
class Recent:
    """The rows at the latest `count` distinct times before the cutoff: baskets, races, seasons."""

    count: int
    kind: Literal["recent"] = "recent"


Window = Span | Recent


@dataclass(frozen=True)
class Aggregate(_HashedOnce):
    function: str  # the name of a template
    body: Body
    value: Ref | None = None
    window: Window | None = None
    # The instance whose time the window and any order follow.
    clock: int | None = None
    # A category is read as its position in this list, from 1; any other value as NULL.
    codes: tuple[Constant, ...] = ()
    # It has the value that it had this long before the cutoff.
    lag: float = 0
    kind: Literal["aggregate"] = "aggregate"
    __hash__ = _HashedOnce.__hash__

    @property
    def refs(self) -> list[Ref]:
        """Every column that is joined, tested or aggregated."""
        joined = [ref for equal in self.body.equalities for ref in equal]
        tested = [condition.column for condition in self.body.conditions]
        return [*joined, *tested, *([self.value] if self.value else [])]

    @cached_property
    def instances_read(self) -> frozenset[int]:
        """Those whose rows it tests, aggregates or orders. The others are only joined."""
        tested = (condition.column.instance for condition in self.body.conditions)
        read = (*tested, self.value and self.value.instance, self.clock)
        return frozenset(instance for instance in read if instance is not None)


@dataclass(frozen=True)
class LabelColumn:
    """One of the label row's own values."""

    column: str
    codes: tuple[Constant, ...] = ()
    kind: Literal["label_column"] = "label_column"


@dataclass(frozen=True)
class Calendar:
    """A part of the cutoff, in UTC. Weekdays run from 1, Monday."""

    part: Literal["hour", "weekday", "day", "month"]
    kind: Literal["calendar"] = "calendar"


@dataclass(frozen=True)
class Arithmetic:
    """Anything over 0 is NULL."""

    operator: Literal["-", "/", "+", "*"]
    left: Feature
    right: Feature
    kind: Literal["arithmetic"] = "arithmetic"


@dataclass(frozen=True)
class Distance:
    """In kilometres over a sphere, between two points. Each is a latitude and a longitude, in degrees."""

    one: tuple[Feature, Feature]
    other: tuple[Feature, Feature]
    kind: Literal["distance"] = "distance"


@dataclass(frozen=True)
class Custom:
    """A user's own SQL expression, in which `label` is the label row."""

    sql: str
    dialect: str
    # Each table that it reads is replaced by the rows that were known at the cutoff. Not so in the plans
    # of formats 1 and 2, whose models were fitted on the SQL as it was written.
    is_guarded: bool = False
    # The tables, `table.column` names and functions that the user says are the same at every cutoff.
    fixed: tuple[str, ...] = ()
    kind: Literal["custom"] = "custom"


Leaf = Aggregate | LabelColumn | Calendar | Custom
Formula = Arithmetic | Distance
Feature = Leaf | Formula


def leaves(feature: Feature) -> Iterator[Leaf]:
    if isinstance(feature, Arithmetic):
        yield from leaves(feature.left)
        yield from leaves(feature.right)
    elif isinstance(feature, Distance):
        yield from (leaf for degrees in (*feature.one, *feature.other) for leaf in leaves(degrees))
    else:
        yield feature


def aggregates(feature: Feature) -> Iterator[Aggregate]:
    return (leaf for leaf in leaves(feature) if isinstance(leaf, Aggregate))


def codes_of(feature: Feature) -> tuple[Constant, ...]:
    """What its values 1, 2 and so on stand for, if it is a category."""
    return feature.codes if isinstance(feature, Aggregate | LabelColumn) else ()


def is_share(part: Feature, whole: Feature) -> bool:
    """Whether the whole is the part without its conditions."""
    return isinstance(part, Aggregate) and part != whole == replace(part, body=part.body.joins)


def complexity(feature: Feature) -> int:
    """How many things a reader has to hold in mind."""
    parts = (len(a.body.tables) + len(a.body.conditions) + bool(a.value) for a in aggregates(feature))
    return sum(parts) + len(list(leaves(feature)))
