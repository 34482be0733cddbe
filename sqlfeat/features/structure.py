"""Questions about the shape of a body's join graph."""

from collections.abc import Collection, Iterable

from sqlfeat.features.model import LABEL, Body, Ref
from sqlfeat.schema.model import Schema


def bound_columns(body: Body, instance: int, others: Iterable[int]) -> set[str]:
    """The instance's columns that are joined to any of the others."""
    given = set(others)
    return {
        ref.column
        for equal in body.equalities
        if any(ref.instance in given for ref in equal)
        for ref in equal
        if ref.instance == instance
    }


def determined(schema: Schema, body: Body, start: Iterable[int], without: Collection[int] = ()) -> list[int]:
    """`start`, then each instance that has at most one row once those before it are fixed."""
    fixed = list(start)
    while found := [
        instance
        for instance, table in enumerate(body.tables)
        if instance not in fixed
        and instance not in without
        and any(set(key) <= bound_columns(body, instance, fixed) for key in schema.unique_keys(table))
    ]:
        fixed += found
    return fixed


def is_lookup(schema: Schema, body: Body) -> bool:
    """Whether the body has at most one row for each label row."""
    return len(determined(schema, body, [LABEL])) > len(body.tables)


def reading_order(body: Body) -> list[int]:
    """The instances, outwards from the label row."""
    order = [LABEL]
    while rest := [instance for instance in range(len(body.tables)) if instance not in order]:
        order.append(next((each for each in rest if bound_columns(body, each, order)), rest[0]))
    return order[1:]


def follows_link(schema: Schema, body: Body, *refs: Ref) -> bool:
    """Whether the columns are all keys or foreign keys, and not values that rows happen to share."""
    ends = {
        (table, column)
        for link in schema.links
        for table, columns in ((link.child, link.child_columns), (link.parent, link.parent_columns))
        for column in columns
    }
    return all((body.table(schema, ref.instance).name, ref.column) in ends for ref in refs)
