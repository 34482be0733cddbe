"""Which tables a task reads."""

from collections import defaultdict
from collections.abc import Collection

from sqlfeat.errors import InputError, QueryError
from sqlfeat.inspection.doubts import SUBJECTS, listed
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.guards import sign_of_labels
from sqlfeat.inspection.stated import SPREADSHEET_DATES
from sqlfeat.inspection.times import unreadable_time
from sqlfeat.schema import limits
from sqlfeat.schema.model import Column

SECONDS_FOR_SAMPLE = 30


def add_all_tables(draft: Draft, ignore: Collection[str]) -> None:
    """Every table that the role can read, under its shortest name."""
    catalog = draft.catalog
    skipped = set(map(catalog.full_name, [*ignore, *draft.tables]))
    if len(catalog.tables) - len(skipped) > limits.TABLES_TO_INFER:
        raise InputError(
            f"the database has {len(catalog.tables):,} tables, and links are sought among at most "
            f"{limits.TABLES_TO_INFER:,}. List those to use under [tables] in a task file."
        )
    if name := min(catalog.damaged.keys() - skipped, default=None):
        raise InputError(f"table {catalog.short_name(name)}: {catalog.damaged[name]}")
    for table in catalog.tables:
        if table.name not in skipped:
            draft.add(catalog.table(catalog.short_name(table.name)))
    by_reason = defaultdict[str, list[str]](list)
    for name in sorted(catalog.forbidden.keys() - skipped):
        by_reason[catalog.forbidden[name]].append(catalog.short_name(name))
    for reason, names in by_reason.items():
        draft.warn(f"Skipped {listed(names)}: {reason}")


def drop_unfit_tables(draft: Draft, needed: Collection[str], for_task: bool = True) -> None:
    """Leave out what cannot be sampled, such as a broken or slow view, and what would leak into a task."""
    unfit = set()
    for table in draft.tables.values():
        if table.name in needed:
            continue
        if for_task and draft.catalog.full_name(table.name) in draft.catalog.summaries:
            unfit.add(table.name)
            draft.warn(
                f"Left out {SUBJECTS}: a view that adds up other tables' rows holds the later ones too. "
                "To use one, list it under [tables].",
                subject=table.name,
            )
            continue
        try:
            with draft.probes.limited_to(SECONDS_FOR_SAMPLE):
                draft.probes.try_reading(table, [column.name for column in draft.usable(table)])
            if for_task and (sign := sign_of_labels(draft, table)):
                unfit.add(table.name)
                draft.warn(
                    f"Left out {table.name}, which looks like the labels of another task: {sign}. "
                    "To use it, list it under [tables]."
                )
        except QueryError as error:
            unfit.add(table.name)
            draft.warn(f"Skipped {table.name}, which could not be read: {error}.")
    draft.keep(draft.tables.keys() - unfit)


def drop_tables_with_unreadable_times(draft: Draft, cutoff: Column, stated: Collection[str]) -> None:
    """Events whose time cannot be read would all be visible. A parent stays, since others link through it."""
    parents = {link.parent for link in draft.all_links}
    for table in list(draft.tables.values()):
        if table.time or table.name in stated or not (column := unreadable_time(table, cutoff)):
            continue
        doubt = (
            f"{table.name}.{column.name} seems to be its time, but is of type {column.type}, and the cutoff "
            f"{cutoff.name} is of type {cutoff.type}. Convert it in a view or a query."
        )
        if column.type.is_number or cutoff.type.is_number:
            doubt += f" {SPREADSHEET_DATES}"
        if table.name in parents:
            draft.doubt(table.name, doubt)
        else:
            draft.warn(f"Left out {table.name}: {doubt}")
            draft.keep(draft.tables.keys() - {table.name})


def keep_linked_tables(draft: Draft, label: str, stated: Collection[str]) -> None:
    neighbours = defaultdict[str, set[str]](set)
    for link in draft.all_links:
        neighbours[link.child].add(link.parent)
        neighbours[link.parent].add(link.child)
    rings = [{label, *(name for name, table in draft.tables.items() if table.universal)}]
    reached = set(rings[0])
    while ring := {other for name in rings[-1] for other in neighbours[name]} - reached:
        rings.append(ring)
        reached |= ring
    kept = set[str]().union(*rings[: limits.DEPTH + 1])
    # However far it is, a parent decides when its untimed rows are visible.
    while (
        more := {k.parent for k in draft.links if k.child in kept and not draft.tables[k.child].time} - kept
    ):
        kept |= more

    if name := min((reached - kept).intersection(stated), default=None):
        raise InputError(
            f"tables.{name}: it is more than {limits.DEPTH} links from {label}, which is the limit. "
            "Remove it, or join it to a nearer table in a view."
        )
    if len(kept) > limits.TABLES_IN_TASK:
        raise InputError(
            f"{len(kept):,} tables are linked to {label}, and the limit is {limits.TABLES_IN_TASK}. "
            "List those to use under [tables] in a task file."
        )
    if far := sorted(reached - kept):
        draft.warn(f"Left out {listed(far)}: more than {limits.DEPTH} links from {label}.")
    if unlinked := [name for name in draft.tables if name not in reached]:
        draft.warn(
            f"Left out {listed(unlinked)}: no link leads there from {label}. "
            "Add [[links]] to a task file, or set universal = true for a table that holds for every row."
        )
    draft.keep(kept)
