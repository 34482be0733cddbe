"""Whether two columns can be joined, and how many of their values meet."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.sampling import (
    PLACE,
    ROW_COUNT,
    SAMPLE_ROWS,
    Asking,
    at_place,
    in_parts,
    measured,
    places,
)
from sqlfeat.schema.collation import comparable
from sqlfeat.schema.model import Column, Link, Table, Type

TableColumn = tuple[Table, str]

_ROWS_TO_SEEK = 500  # of a column, whose values are sought in every key
_COLUMNS_AT_ONCE = 200


def can_join(one: Column, other: Column) -> bool:
    are_numbers = one.type.is_number and other.type.is_number
    return are_numbers or (one.type is other.type and one.type is not Type.OTHER)


def repetition(draft: Draft, table: Table, names: tuple[str, ...], quote: bool = False) -> str | None:
    """Why the columns are no key, if they are not. Only an error may `quote`, since warnings are saved."""
    if draft.is_declared_unique(table, names) or any(draft.profiles.is_known_unique(table, n) for n in names):
        return None
    if (table.name, names) not in draft.repeats:
        columns = [sql.column(name, "source") for name in names]
        query = sql.select(
            sql.numbered([ROW_COUNT, *(sql.cast(column, "text") for column in columns)]),
            draft.sampler.source(table),
            where=list(map(sql.not_null, columns)),
            group=columns,
            having=sql.less(sql.literal(1), ROW_COUNT),
            order=list(map(sql.ascending, columns)),
            limit=1,
        )
        draft.repeats[table.name, names] = next(iter(draft.sampler.rows_of(query)), None)
    if not (found := draft.repeats[table.name, names]):
        return None
    times, *value = found
    quote &= not any((table.name, name) in draft.sensitive for name in names)
    return f"{', '.join(value)[:60] if quote else 'a value'} appears {times:,} times"


def rounding(draft: Draft, link: Link) -> Asking[str | None]:
    """Why the link would join wrong rows, if one end is a float that cannot tell its keys apart."""
    for ends in link.pairs:
        columns = [draft.tables[table][name] for table, name in ends]
        if sum(column.type is Type.FLOAT for column in columns) != 1:
            continue
        digits = 24 if any(column.cast and column.type is Type.FLOAT for column in columns) else 53
        for (table, _), column in zip(ends, columns, strict=True):
            greatest = exp.Max(this=exp.Abs(this=values.number(column)))
            [size] = yield from measured([greatest], draft.sampler.source(draft.tables[table]))
            if (size or 0) >= 2**digits:
                one, other = (
                    f"{'.'.join(e)} is of type {c.type}" for e, c in zip(ends, columns, strict=True)
                )
                return f"{one} and {other}, and a float cannot tell keys above 2^{digits} apart"
    return None


def match_rate(
    draft: Draft, child: Table, parent: Table, link: Link, rows: int = SAMPLE_ROWS
) -> Asking[float | None]:
    """The share of the child's sampled rows that find a parent, of those with a value to seek."""
    pairs = [comparable(child[own], parent[theirs]) for (_, own), (_, theirs) in link.pairs]
    filled = [sql.not_null(sql.column(name)) for name in link.child_columns]
    sample = draft.sampler.first_rows(
        child.with_columns(own for own, _ in pairs), link.child_columns, filled, rows
    )
    equal = [
        sql.equal(values.typed(theirs, "source"), sql.column(own.name, "sample")) for own, theirs in pairs
    ]
    exists = exp.Exists(this=sql.select([sql.literal(1)], draft.sampler.source(parent), where=equal))
    counts = [sql.subquery(sql.select([ROW_COUNT], sample, where=where)) for where in ([], [exists])]
    [(sought, matched)] = yield sql.select(sql.numbered(counts))
    return float(matched / sought) if sought else None


def rate_words(rate: float | None) -> str:
    return "no row has a value" if rate is None else f"{int(rate * 1000) / 10:g}% of sampled rows match"


def contained(
    draft: Draft, columns: Sequence[TableColumn], keys: Sequence[TableColumn]
) -> Iterator[tuple[int, int]]:
    """The positions of each column and key, where most of the column's first values are in the key."""
    item, child, parent = (
        sql.column("item"),
        sql.column(PLACE.name, "sought"),
        sql.column(PLACE.name, "known"),
    )
    same = sql.equal(sql.column("item", "sought"), sql.column("item", "known"))
    for some_keys in in_parts(range(len(keys)), _COLUMNS_AT_ONCE):
        known = sql.union_all(
            sql.select(
                [sql.alias(sql.literal(at), PLACE.name), sql.alias(_text(keys[at][1]), item.name)],
                draft.sampler.source(keys[at][0]),
            )
            for at in some_keys
        )
        for some in in_parts(range(len(columns)), _COLUMNS_AT_ONCE):
            total = sql.alias(sql.window(ROW_COUNT, [PLACE]), "total")
            listed = sql.subquery(sql.union_all(_first_values(draft, columns, some)), "listed")
            sought = sql.select([PLACE, item, total], listed, where=[sql.not_null(item)])
            figures = sql.numbered([child, parent, ROW_COUNT, exp.Max(this=sql.column("total"))])
            joins = [sql.join(sql.subquery(known, "known"), [same])]
            query = sql.select(figures, sql.subquery(sought, "sought"), joins, group=[child, parent])
            found = draft.sampler.rows_of(query)
            yield from sorted((one, other) for one, other, met, of in found if met >= 0.7 * of)


def _first_values(
    draft: Draft, columns: Sequence[TableColumn], positions: Sequence[int]
) -> Iterator[exp.Query]:
    """A query for each table, whose columns lie side by side."""
    for name in dict.fromkeys(columns[at][0].name for at in positions):
        own = [at for at in positions if columns[at][0].name == name]
        table, names = columns[own[0]][0], [columns[at][1] for at in own]
        filled = [sql.any_of(sql.not_null(sql.column(name)) for name in names)]
        cells = [sql.plus(PLACE, sql.literal(own[0])), at_place(list(map(_text, names)), "text")]
        sample = draft.sampler.first_rows(table, names, filled, _ROWS_TO_SEEK)
        yield sql.select(
            map(sql.alias, cells, (PLACE.name, "item")), sample, [places(len(own))], distinct=True
        )


def _text(column: str) -> exp.Expr:
    return sql.cast(sql.column(column), "text")
