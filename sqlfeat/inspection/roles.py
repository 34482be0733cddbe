"""What features may do with each column."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlfeat.errors import InputError
from sqlfeat.inspection.draft import Draft, column_of, listed
from sqlfeat.inspection.probes import ColumnProfile
from sqlfeat.inspection.words import is_id_like, mentions, vocabulary, words
from sqlfeat.schema.model import Column, Role, Table, Type

FEW_VALUES = 30
MOST_CODES = 1_000
TOP_VALUES = 10  # a column with more than a few values is still a code if these fill half of its rows
PROSE_LENGTH = 80

_CODE = vocabulary(
    "type kind status state category class group segment code cd region country channel mode method reason "
    "source gender sex race color colour currency department dept brand"
)
_PERSONAL = vocabulary(
    "email phone fax mobile address street password passwd token secret surname forename firstname lastname"
)
_TYPES = {
    Role.NUMBER: {Type.INTEGER, Type.DECIMAL, Type.FLOAT, Type.BOOLEAN, Type.INTERVAL},
    Role.CATEGORY: {Type.TEXT, Type.BOOLEAN, Type.INTEGER},
    Role.CODE: {Type.INTEGER, Type.DECIMAL, Type.FLOAT},
    Role.IDENTIFIER: set(Type) - {Type.OTHER},
    Role.TIME: {Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPTZ, Type.INTEGER, Type.DECIMAL, Type.FLOAT},
}


def assign_roles(draft: Draft, table: Table, stated: Mapping[str, Role], where: Sequence[exp.Expr]) -> None:
    """`where` keeps the rows that may be learnt from."""
    roles = _structural_roles(draft, table)
    for name, role in stated.items():
        column = column_of(table, name, f"roles of {table.name}")
        if column.type not in _TYPES.get(role, Type):
            raise InputError(
                f"roles of {table.name}: {name} is of type {column.type}, which cannot have the role {role}. "
                "Choose another role, or convert the column in a view."
            )
        if (table.name, name) not in draft.ignored:
            roles[name] = Role.CODE if role is Role.CATEGORY and column.type.is_number else role

    unsure = [c.name for c in table.columns if c.name not in roles and _depends_on_values(c)]
    for name, profile in draft.probes.measure(table, unsure, where).items():
        roles[name] = _role_by_values(draft, table, table[name], profile, where)
    draft.add(
        table.with_columns(replace(c, role=roles.get(c.name) or _role_by_type(c)) for c in table.columns)
    )

    others = [column.name for column in table.columns if column.type is Type.OTHER]
    if odd := [name for name in others if (table.name, name) not in draft.ignored]:
        draft.doubts[table.name].append(
            f"{table.name}: skipped {listed(odd)}. Only numbers, text, booleans, UUIDs, dates, "
            "timestamps and intervals are read; a view can take them out of JSON or arrays."
        )


def _structural_roles(draft: Draft, table: Table) -> dict[str, Role]:
    joined = draft.referenced_columns(table.name) | draft.linked_columns(table.name)
    times = [table.time, table.loaded_at, table.valid_until, *(column.known_at for column in table.columns)]
    # Part of a longer key may be anything: a line number, a currency, a day.
    key = table.key if len(table.key) == 1 else ()
    return {
        **dict.fromkeys([*key, *joined], Role.IDENTIFIER),
        **dict.fromkeys(filter(None, times), Role.TIME),
        # When a row will expire is not known while it holds.
        **dict.fromkeys(filter(None, [table.valid_until]), Role.UNUSED),
        **{
            column.name: Role.UNUSED for column in table.columns if (table.name, column.name) in draft.ignored
        },
    }


def _depends_on_values(column: Column) -> bool:
    is_code = column.type is Type.INTEGER and words(column.name)[-1] in _CODE
    return column.type is Type.TEXT or is_code or (column.type.is_number and is_id_like(column.name))


def _is_personal(name: str) -> bool:
    last = words(name)[-1]
    return last in _PERSONAL or (last == "name" and mentions(name, vocabulary("first last full")))


def _role_by_type(column: Column) -> Role:
    if column.type.is_temporal:
        return Role.TIME
    return {Type.OTHER: Role.UNUSED, Type.UUID: Role.IDENTIFIER}.get(column.type, Role.NUMBER)


def _role_by_values(
    draft: Draft, table: Table, column: Column, profile: ColumnProfile, where: Sequence[exp.Expr]
) -> Role:
    repeats = profile.distinct <= profile.filled / 2
    category = Role.CATEGORY if column.type is Type.TEXT else Role.CODE
    if is_id_like(column.name):
        if not repeats or profile.distinct > MOST_CODES:
            return Role.IDENTIFIER
        is_few = profile.distinct <= FEW_VALUES
        is_code = is_few or draft.probes.share_of_top(table, column.name, TOP_VALUES, where) >= 0.5
        return category if is_code else Role.IDENTIFIER
    if column.type is not Type.TEXT:
        return Role.CODE if profile.distinct <= MOST_CODES else Role.NUMBER
    is_personal = _is_personal(column.name)
    if profile.distinct <= FEW_VALUES and (repeats or not is_personal):
        return Role.CATEGORY
    return Role.CATEGORY if repeats and profile.length <= PROSE_LENGTH and not is_personal else Role.TEXT
