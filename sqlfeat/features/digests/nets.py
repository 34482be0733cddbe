"""An entity's values, net of the other side: a mark against the class, a rating against the film."""

from collections.abc import Iterator
from dataclasses import replace

from sqlfeat.features.digests.extension import Extension, chain, copied, named_apart, numbers
from sqlfeat.features.model import Body
from sqlfeat.schema.derivations import Net, Observed
from sqlfeat.schema.model import Column, Role, Table, Type

_FEWEST_IN_GROUP = 3


def bodies(grown: Extension) -> Iterator[Body]:
    for key, entity in grown.entities():
        for table, own in grown.children(entity):
            for group, _ in grown.parents(table) if numbers(table) and table.size_of([own]) else ():
                size = table.size_of([group])
                is_known = not (table[group].known_at or table[own].known_at)
                if (
                    group != own
                    and is_known
                    and size
                    and size.distinct > 1
                    and size.fanout >= _FEWEST_IN_GROUP
                ):
                    yield chain(key, [(grown.table(_net(grown, table, own, group)).name, own, "")])


def _net(grown: Extension, source: Table, own: str, group: str) -> Table:
    nets = [Column(column.name, Type.FLOAT, role=Role.NUMBER) for column in numbers(source)]
    known = [grown.instant(source.time or "known_at")] * grown.is_timed(source)
    columns = named_apart(copied(source[own]), *nets, *known)
    return replace(
        Table(f"{source.relation}_net_of_{group.removesuffix('_id')}", columns, rows=source.rows),
        time=columns[-1].name if known else None,
        lifespan=source.lifespan,
        grain=source.grain,
        key_sizes=tuple(size for size in source.key_sizes if size.columns == (own,)),
        derivation=Net(source.name, own, group, tuple(Observed(net.name, net.name) for net in nets)),
    )
