"""Which tables a task reads."""

from collections.abc import Collection, Iterable

from sqlfeat.errors import InputError, QueryError, suggestion
from sqlfeat.inspection import reach
from sqlfeat.inspection.assumptions import Basis, Notice, Topic, Urgency
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.keys import could_identify
from sqlfeat.inspection.other_labels import holds_rows_to_score, sign_of_labels
from sqlfeat.inspection.sampling import Asking
from sqlfeat.schema import limits
from sqlfeat.schema.model import Table

SECONDS_FOR_SAMPLE = 30
_TABLES_ON_ANY_BUDGET = 30

_ADDS_UP = Notice(
    "Left out {}: a view that adds up other tables' rows holds the later ones too. "
    "To use one, list it under [tables].",
    Urgency.NOTE,
)
_OTHER_LABELS = Notice(
    "Left out {}, as the labels of another task. To use such a table, list it under [tables].",
    Urgency.NOTE,
    gives_evidence=True,
)
_OVER_BUDGET = Notice(
    "Left out {}: the budget is too short to check so many tables. Give a larger one, or list those to use "
    "under [tables].",
    Urgency.NOTE,
)
_UNREADABLE = Notice("Skipped {}, which could not be read.", Urgency.NOTE, gives_evidence=True)


def add_all_tables(draft: Draft, ignore: Collection[str], only: Collection[str]) -> None:
    """Every table that the role can read, under its shortest name. `only` names schemas."""
    catalog = draft.catalog
    homes = {table.name: table.namespace or "" for table in catalog.tables}
    homes |= {name: name.rpartition(".")[0] for name in (*catalog.forbidden, *catalog.damaged)}
    known = set(homes.values()) - {""}
    if name := min(set(only) - known, default=None):
        raise InputError(f"only {name}: the database has no such schema. {suggestion(name, known)}")
    skipped = set(map(catalog.full_name, [*ignore, *draft.tables]))
    wanted = {name for name, home in homes.items() if name not in skipped and (not only or home in only)}
    if len(wanted) > limits.TABLES_TO_INFER:
        raise InputError(
            f"the database has {len(wanted):,} tables, and links are sought among at most "
            f"{limits.TABLES_TO_INFER:,}. List those to use under [tables] in a task file, or give --only."
        )
    if name := min(wanted & catalog.damaged.keys(), default=None):
        raise InputError(f"table {catalog.short_name(name)}: {catalog.damaged[name]}")
    for table in catalog.tables:
        if table.name in wanted:
            draft.add(catalog.table(catalog.short_name(table.name)))
    for name in sorted(wanted & catalog.forbidden.keys()):
        reason = catalog.forbidden[name]
        notice = Notice(f"Skipped {{}}: {reason}", Urgency.NOTE)
        draft.assume(Topic.TABLE, catalog.short_name(name), "is left out", Basis.DECLARED, reason, notice)


def drop_redundant_views(draft: Draft, needed: Collection[str], ignore: Collection[str] = ()) -> None:
    """A view of an ignored table would bring that table back."""
    catalog = draft.catalog
    present = set(map(catalog.full_name, [*draft.tables, *ignore]))
    for name in [name for name in draft.tables if name not in needed]:
        sources = catalog.repeats.get(catalog.full_name(name))
        if sources and sources <= present:
            repeated = " and ".join(sorted(map(catalog.short_name, sources)))
            draft.leave_out(name, Basis.DECLARED, f"it only repeats columns of {repeated}")


def drop_summaries(draft: Draft, needed: Collection[str]) -> None:
    for name in [name for name in draft.tables if name not in needed]:
        if draft.catalog.full_name(name) in draft.catalog.summaries:
            draft.leave_out(name, Basis.DECLARED, "it adds up other tables' rows", _ADDS_UP)


def drop_rows_to_score(draft: Draft, needed: Collection[str], label: Table, time: str) -> None:
    for name in [name for name in draft.tables if name not in needed]:
        if holds_rows_to_score(draft, draft.tables[name], label, time):
            evidence = f"it holds rows to score: later ones of {label.name}, with no {draft.target}"
            draft.leave_out(name, Basis.SHOWN, evidence)


def keep_tables_in_reach(
    draft: Draft, needed: Collection[str], asking: Table, entities: Collection[str]
) -> None:
    """Measure the tables that could be linked to the needed ones, and leave out the rest unread.

    `asking` holds the labels, or a recipe's events, in which `entities` may be columns.
    """
    reached = reach.reached_by_names(draft, {*needed, *reach.sharing_a_column(draft, asking, entities)})
    if reached == {asking.name}:  # any column may be the entity
        names = [column.name for column in could_identify(draft, asking)]
        reached = reach.reached_by_names(draft, reach.sharing_a_column(draft, asking, names) | reached)
    measured: set[str] = set()
    while new := reached - measured:
        measure(draft, sorted(new), needed)
        for name in sorted(new & draft.tables.keys() - {*needed}):
            if sign := sign_of_labels(draft, draft.tables[name]):
                draft.leave_out(name, Basis.GUESSED, sign, _OTHER_LABELS)
        measured = reached & draft.tables.keys()
        reached = measured | reach.reached_by_names(draft, reach.reached_by_values(draft, measured))
    _leave_out_unlinked(draft, [name for name in draft.tables if name not in measured])


def measure(draft: Draft, names: Iterable[str], needed: Collection[str]) -> None:
    """Leave out what cannot be sampled, such as a broken or slow view."""

    def measuring(table: Table) -> Asking[None]:
        try:
            yield from draft.profiles.measuring(table, [column.name for column in draft.usable(table)])
        except QueryError as error:
            draft.leave_out(table.name, Basis.SHOWN, str(error), _UNREADABLE)

    tables = [draft.tables[name] for name in names]
    draft.sampler.together(
        draft.profiles.measuring(t, [c.name for c in draft.usable(t)]) for t in tables if t.name in needed
    )
    with draft.sampler.limited_to(SECONDS_FOR_SAMPLE):
        draft.sampler.together(measuring(table) for table in tables if table.name not in needed)


def keep_linked_tables(draft: Draft, label: str, stated: Collection[str]) -> None:
    distances = draft.distances([label, *(name for name, table in draft.tables.items() if table.universal)])
    kept = {name for name, distance in distances.items() if distance <= limits.DEPTH}
    # However far it is, a parent decides when its untimed rows are visible.
    while (
        more := {k.parent for k in draft.links if k.child in kept and not draft.tables[k.child].time} - kept
    ):
        kept |= more

    if name := min((distances.keys() - kept).intersection(stated), default=None):
        raise InputError(
            f"tables.{name}: it is more than {limits.DEPTH} links from {label}, which is the limit. "
            "Remove it, or join it to a nearer table in a view."
        )
    if len(kept) > limits.TABLES_IN_TASK:
        raise InputError(
            f"{len(kept):,} tables are linked to {label}, and the limit is {limits.TABLES_IN_TASK}. "
            "List those to use under [tables] in a task file, or give --only."
        )
    evidence = f"more than {limits.DEPTH} links from {label}"
    for name in sorted(distances.keys() - kept):
        draft.leave_out(name, Basis.SHOWN, evidence, Notice(f"Left out {{}}: {evidence}.", Urgency.NOTE))
    _leave_out_unlinked(draft, [name for name in draft.tables if name not in distances])


def keep_share_of_tables(draft: Draft, label: str, stated: Collection[str], share: float) -> None:
    """Leave out the farthest and smallest tables that no other refers to, where many would take too long."""
    parents, distances = {link.parent for link in draft.all_links}, draft.distances([label])
    needed = {label, *draft.tables[label].traits.sources, *stated, *parents}
    optional = [name for name in draft.tables if name in distances and name not in needed]
    optional.sort(key=lambda name: (distances[name], -draft.rows(name), name))
    for name in optional[max(int(share * len(optional)), _TABLES_ON_ANY_BUDGET) :]:
        draft.leave_out(name, Basis.GUESSED, "the budget is too short for so many tables", _OVER_BUDGET)


def _leave_out_unlinked(draft: Draft, names: Collection[str]) -> None:
    notice = Notice(
        "Left out {}: no link leads there from the labels. "
        "Add [[links]] to a task file, or set universal = true for a table that holds for every row.",
        Urgency.NOTE,
    )
    for name in names:
        draft.assume(Topic.TABLE, name, "is left out", Basis.SHOWN, "no link leads there", notice)
    draft.keep(draft.tables.keys() - set(names))
