"""An entity's items, such as its words, its tags or its kind, and how other holders of those have done."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlfeat.features.digests.extension import Extension, chain, copied, named_apart, numbers
from sqlfeat.features.model import Body
from sqlfeat.features.summary import Summaries
from sqlfeat.schema.derivations import Items, Observed, Records
from sqlfeat.schema.model import Column, KeySize, Role, Table, Type
from sqlfeat.schema.spans import DAY

_PERIODS = 48  # a record changes at most so many times, since a label row meets each of its versions
_CLASSES = 8  # of a category, whose shares are measures
_MOST_MEASURES = 12
_FEWEST_GROUPS = 30  # with fewer, each has rows enough for a plain mean


class _Holding(NamedTuple):
    """Pairs of a holder and an item."""

    table: Table
    holder: str
    item: str


def item_bodies(grown: Extension) -> Iterator[Body]:
    for key, entity in grown.entities():
        for table, holder, _ in _split(grown, entity):
            yield chain(key, [(table.name, holder, "")])
    for table, holder, _ in _own_texts(grown):
        yield chain(holder, [(table.name, holder, "")])


def bodies(grown: Extension, summaries: Summaries) -> Iterator[Body]:
    labels = grown.schema.label_table
    for key, entity in grown.entities():
        for held in (*_split(grown, entity), *_linked(grown, entity), *_grouped(grown, entity)):
            for source, via in grown.children(entity):
                is_other = source.name not in (held.table.name, *_sources(held.table))
                if (is_other or source.time) and (table := _records(grown, summaries, held, source, via)):
                    yield _body(key, held, table)
    for own in _own_texts(grown) if grown.schema.label.is_source else ():
        for held in _holdings(grown, labels.name, own.holder):
            if table := _records(grown, summaries, held, labels, own.holder):
                yield _body(own.holder, own, table)


def _body(key: str, held: _Holding, records: Table) -> Body:
    return chain(
        key, [(held.table.name, held.holder, held.item), (records.name, records.columns[0].name, "")]
    )


def _sources(table: Table) -> tuple[str, ...]:
    return table.derivation.sources if table.derivation else ()


def _holdings(grown: Extension, source: str | None, holder: str | None = None) -> Iterator[_Holding]:
    for table in grown.schema.tables:
        items = table.derivation
        if isinstance(items, Items) and items.source == source and holder in (None, items.holder):
            yield _Holding(table, items.holder, table.columns[1].name)


def _own_texts(grown: Extension) -> Iterator[_Holding]:
    return _holdings(grown, None)


def _split(grown: Extension, entity: Table) -> Iterator[_Holding]:
    """The words and members in the entity's own row, and in those of its children."""
    for table, holder in [(entity, entity.key[0]), *grown.children(entity)]:
        if table.name != grown.schema.label.table:
            yield from _holdings(grown, table.name, holder)


def _linked(grown: Extension, entity: Table) -> Iterator[_Holding]:
    """The tables that do no more than link it to things."""
    for table, holder in grown.children(entity):
        others = [column for column, _ in grown.parents(table) if column != holder]
        others = others or [c.name for c in table.columns if _is_grouping(c) and c.name != holder]
        if len(others) == 1 and not table.time and table.name != grown.schema.label.table:
            yield _Holding(table, holder, others[0])


def _grouped(grown: Extension, entity: Table) -> Iterator[_Holding]:
    for column in (
        entity.columns if entity.name != grown.schema.label.table and not entity.valid_until else ()
    ):
        if _is_grouping(column) and column.distinct <= entity.rows / 2:
            yield _Holding(entity, entity.key[0], column.name)


def _is_grouping(column: Column) -> bool:
    roles = Role.CATEGORY, Role.CODE, Role.IDENTIFIER
    return column.role in roles and column.distinct >= _FEWEST_GROUPS and not column.known_at


def _records(grown: Extension, summaries: Summaries, held: _Holding, source: Table, via: str) -> Table | None:
    if source[via].known_at or not (measures := _measures(grown, summaries, source, via)):
        return None
    is_timed = grown.is_timed(source) or grown.is_timed(held.table)
    period = _period(grown, source.lifespan or held.table.lifespan) if is_timed else 0
    times = [grown.instant("holds_from"), grown.instant("holds_until")] * is_timed
    item = copied(held.table[held.item])
    columns = named_apart(item, *(Column(m.name, Type.FLOAT, role=Role.NUMBER) for m in measures), *times)
    named = tuple(
        Observed(column.name, m.column, m.equals) for column, m in zip(columns[1:], measures, strict=False)
    )
    size = held.table.size_of([held.item])
    versions = min(
        (size.fanout if size else 1) * max(source.rows / max(source[via].distinct, 1), 1), _PERIODS
    )
    versions, distinct = versions if is_timed else 1, max(item.distinct, 1)
    stem = held.table.relation if held.table.derivation else f"{held.table.relation}_{held.item}"
    return grown.table(
        Table(
            f"{stem}_by_{source.relation}",
            columns,
            time=columns[-2].name if is_timed else None,
            valid_until=columns[-1].name if is_timed else None,
            rows=round(min(distinct * versions, held.table.rows * _PERIODS / 4)),
            key_sizes=(KeySize((item.name,), distinct, versions, 1, source.lifespan),),
            derivation=Records(held.table.name, held.holder, held.item, source.name, via, named, period),
        )
    )


def _measures(grown: Extension, summaries: Summaries, source: Table, via: str) -> list[Observed]:
    """Of past labels, the outcome. Of any other rows: how many, their numbers, and their frequent classes."""

    def classes(column: Column) -> list[Observed]:
        frequent = summary.frequent if (summary := summaries.get((source.name, column.name))) else ()
        kept = (
            frequent[:1] if column.distinct == 2 else frequent[:_CLASSES] * (column.distinct < _FEWEST_GROUPS)
        )
        return [Observed(f"{column.name}_{v}"[:48], column.name, v) for v in kept if not isinstance(v, float)]

    if source.name == grown.schema.label.table:
        target = source[grown.schema.label.target]
        if not target.known_at:  # without a label delay, no past label may be read
            return []
        return [Observed(target.name, target.name)] if target.role is Role.NUMBER else classes(target)
    categories = (c for c in source.columns if c.role in (Role.CATEGORY, Role.CODE) and not c.known_at)
    found = [Observed(f"{source.relation}_each")] * ((via,) != source.key)
    found += [Observed(column.name, column.name) for column in numbers(source)]
    return [*found, *(share for column in categories for share in classes(column))][:_MOST_MEASURES]


def _period(grown: Extension, lifespan: float) -> float:
    length = lifespan / _PERIODS
    if grown.schema.is_temporal:
        return round(length / DAY) * DAY or max(round(length), 1)
    return round(length) or float(f"{length:.1g}") or 1
