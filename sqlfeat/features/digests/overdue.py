"""What was due and has no match: work that was not handed in, an invoice that was not paid."""

from collections.abc import Iterator

from sqlfeat.features.digests.extension import Extension, chain, copied, named_apart
from sqlfeat.features.model import Body
from sqlfeat.schema.derivations import Observed, Overdue
from sqlfeat.schema.model import KeySize, Role, Table

# Matches for each row that is due. With far fewer or more, a match is not what is expected of it.
_FEWEST, _MOST = 0.2, 1.5


def bodies(grown: Extension) -> Iterator[Body]:
    for key, entity in grown.entities() if grown.schema.cutoff else ():
        for due, on, rows in _dues(grown, entity) if entity.name != grown.schema.label.table else ():
            for matches, via in _matches(grown, entity, due, is_own=on[0] == entity.key[0]):
                for time in _times(grown, due) if _FEWEST <= matches.rows / max(rows, 1) <= _MOST else ():
                    overdue = Overdue(due.name, time, entity.name, on, matches.name, via, _measures(due))
                    table = grown.table(_table(grown, overdue, rows, matches))
                    yield chain(key, [(table.name, table.columns[0].name, "")])


def _dues(grown: Extension, entity: Table) -> Iterator[tuple[Table, tuple[str, str], float]]:
    """The entity's own rows, and those of what it belongs to. Each with its join, and the pairs in all."""
    for own, holder in [(entity.key[0], entity), *grown.parents(entity)]:
        for due, theirs in grown.children(holder):
            if len(due.key) == 1 and due.name not in (entity.name, grown.schema.label.table):
                yield due, (own, theirs), due.rows * entity.rows / max(holder.rows, 1)


def _matches(
    grown: Extension, entity: Table, due: Table, is_own: bool
) -> Iterator[tuple[Table, tuple[str, ...]]]:
    for table, to_due in grown.children(due):
        if table.time and table.name not in (due.name, grown.schema.label.table):
            to_entity = [column for column, parent in grown.parents(table) if parent.name == entity.name]
            yield from [(table, (to_due,))] if is_own else ((table, (to_due, own)) for own in to_entity)


def _times(grown: Extension, due: Table) -> list[str]:
    return [
        column.name
        for column in due.columns
        if column.role is Role.TIME and column.type.is_temporal == grown.schema.is_temporal
        if column.known_at in (None, column.name) and column.name != due.loaded_at
    ]


def _measures(due: Table) -> tuple[Observed, ...]:
    usable = (c for c in due.columns if c.role in (Role.NUMBER, Role.CATEGORY, Role.CODE) and not c.known_at)
    return tuple(Observed(column.name, column.name) for column in usable if not column.source)


def _table(grown: Extension, overdue: Overdue, pairs: float, matches: Table) -> Table:
    due, entity = grown.schema[overdue.source], grown.schema[overdue.entity]
    carried = [copied(due[measure.name], due[measure.name].role) for measure in overdue.measures]
    times = grown.instant(overdue.due_at, Role.TIME), grown.instant("known_at"), grown.instant("matched_at")
    key, *_, due_at, known_at, matched_at = columns = named_apart(
        copied(entity[entity.key[0]]), *carried, *times
    )
    life = max((size.lifespan for size in matches.key_sizes if size.columns == overdue.via[-1:]), default=0)
    return Table(
        f"{due.relation}_without_{matches.relation}",
        columns,
        time=due_at.name,
        loaded_at=known_at.name,
        valid_until=matched_at.name,
        rows=round(pairs / 2),
        lifespan=matches.lifespan,
        grain=matches.grain,
        key_sizes=(KeySize((key.name,), entity.rows, max(pairs / 2 / max(entity.rows, 1), 1), 1, life),),
        derivation=overdue,
    )
