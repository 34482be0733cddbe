"""On how many days, weeks and months an entity was active, in one table of events or in all."""

from collections.abc import Iterator, Sequence

from sqlfeat.features.digests.extension import Extension, chain, copied, named_apart
from sqlfeat.features.model import Body
from sqlfeat.schema.derivations import Activity
from sqlfeat.schema.model import KeySize, Role, Table, Type
from sqlfeat.schema.spans import DAY

_PERIODS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}
_FEWEST_PERIODS = 4


def bodies(grown: Extension, near: Sequence[Body]) -> Iterator[Body]:
    for name in dict.fromkeys(body.tables[0] for body in near):
        _add_periods(grown, grown.schema[name])
    for key, entity in grown.entities() if grown.schema.cutoff else ():
        parts = [
            (table, column, size)
            for table, column in grown.children(entity)
            if table.time and table.name != grown.schema.label.table and (size := table.size_of([column]))
        ]
        if len({table.name for table, _, _ in parts}) > 1:
            table = grown.table(_united(grown, entity, parts))
            _add_periods(grown, table)
            yield chain(key, [(table.name, table.columns[0].name, "")])


def _united(grown: Extension, entity: Table, parts: Sequence[tuple[Table, str, KeySize]]) -> Table:
    key, time = columns = named_apart(copied(entity[entity.key[0]]), grown.instant("active_at", Role.TIME))
    sizes = [size for _, _, size in parts]
    size = KeySize(
        (key.name,),
        max(size.distinct for size in sizes),
        sum(size.times for size in sizes),
        1,
        max(size.lifespan for size in sizes),
    )
    return Table(
        f"{entity.relation}_activity",
        columns,
        time=time.name,
        rows=round(sum(table.rows * size.instants for table, _, size in parts)),
        lifespan=max(table.lifespan for table, _, _ in parts),
        grain=min(table.grain for table, _, _ in parts),
        key_sizes=(size,),
        derivation=Activity(tuple((table.name, column) for table, column, _ in parts)),
    )


def _add_periods(grown: Extension, table: Table) -> None:
    """Columns whose distinct values can be counted."""
    life = max((size.lifespan for size in table.key_sizes), default=0)
    for unit, length in _PERIODS.items() if table.time and grown.schema.is_temporal else ():
        if table.time and table.grain < length <= life / _FEWEST_PERIODS:
            grown.column(
                table.name, table[table.time].beside(unit, Role.UNUSED, "period", Type.INTEGER, unit)
            )
