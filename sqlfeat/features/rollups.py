"""Relations for nested aggregates: the mean over baskets of each basket's sum, or of their gaps."""

from dataclasses import replace

from sqlfeat.features.names import Names
from sqlfeat.schema.derivations import Measure, Rollup
from sqlfeat.schema.model import Column, KeySize, Role, Schema, Table, Type

# With more distinct times than this for each row, groups are mostly single rows and add nothing.
_MAX_INSTANTS = 0.7
_MIN_GROUPS = 3


def with_rollups(schema: Schema) -> Schema:
    """The schema with a rollup for each way in which timed rows link to what the label row links to."""
    if schema.cutoff is None:
        return schema
    entities = {schema.label.table, *(link.parent for link in schema.links_from(schema.label.table))}
    names = Names(schema.by_name)
    rollups = []
    for link in schema.links:
        source = schema[link.child]
        size = source.size_of(link.child_columns)
        is_source = source.name != schema.label.table and link.parent in entities
        if is_source and _is_plain(source, link.child_columns) and size and size.times >= _MIN_GROUPS:
            rollups.append(_rollup(source, link.child_columns, size, names))
    return schema.with_tables(rollups)


def _is_plain(table: Table, columns: tuple[str, ...]) -> bool:
    """Whether a row's time alone decides when it is visible."""
    is_late = (
        table.loaded_at or table.valid_until or table.after or any(table[name].known_at for name in columns)
    )
    return bool(table.time) and table.time not in columns and not is_late and not table.derivation


def _rollup(source: Table, columns: tuple[str, ...], size: KeySize, names: Names) -> Table:
    assert source.time
    by = (*columns, source.time)
    own = Names(by)
    measures = [Measure(own.claim("gap"), "gap")]
    if size.instants <= _MAX_INSTANTS:
        numbers = [c.name for c in source.columns if c.role is Role.NUMBER and not (c.known_at or c.source)]
        measures.append(Measure(own.claim("size"), "count"))
        measures += [Measure(own.claim(f"total_{name}"), "sum", name) for name in numbers]
    values = [
        Column(
            measure.name,
            Type.INTEGER if measure.function == "count" else Type.FLOAT,
            role=Role.NUMBER,
            extreme=measure.column is not None and source[measure.column].extreme,
        )
        for measure in measures
    ]
    return Table(
        names.claim(f"{source.relation}_groups"),
        (*(replace(source[name].as_selected, role=Role.UNUSED) for name in by), *values),
        time=source.time,
        rows=round(source.rows * size.instants),
        lifespan=source.lifespan,
        grain=source.grain,
        key_sizes=(replace(size, fanout=size.times, instants=1),),
        derivation=Rollup(source.name, by, tuple(measures)),
    )
