"""What features may do with each column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.errors import InputError
from sqlfeat.inspection.doubts import SUBJECTS, Gravity
from sqlfeat.inspection.draft import Draft, column_of
from sqlfeat.inspection.probes import ColumnProfile
from sqlfeat.schema.model import Column, Role, Table, Type
from sqlfeat.schema.words import is_id_like, mentions, vocabulary, words

FEW_VALUES = 30
MOST_CODES = 1_000
TOP_VALUES = 10  # a column with more than a few values is still a code if these fill half of its rows
PROSE_LENGTH = 80
LONG_CODE = 100_000

_CODE = vocabulary(
    "type kind status state category class group segment code cd region country channel mode method reason "
    "source gender sex race color colour currency department dept brand"
)
_PERSONAL = vocabulary("email phone fax mobile address street surname forename firstname lastname")
_SECRET = vocabulary("password passwd pwd passphrase token secret salt ssn cvv apikey")
_ROW_NUMBER = re.compile(r"__index_level_\d+__|Unnamed: \d+|level_0")
_HASH = "^([0-9a-f]{32,128}|[$][0-9a-z-]{1,12}[$].{20,})$"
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

    for column in table.columns:
        if column.name not in roles and _is_secret_or_row_number(column):
            roles[column.name] = Role.UNUSED
    unsure = [c.name for c in table.columns if c.name not in roles and _depends_on_values(c)]
    for name, profile in draft.probes.measure(table, unsure, where).items():
        roles[name] = _role_by_values(draft, table, table[name], profile, where)
        if (
            roles[name] is Role.CATEGORY
            and profile.length >= 32
            and _passes(draft, table, name, sql.matches(sql.column(name), _HASH))
        ):
            roles[name] = Role.UNUSED
    draft.add(
        table.with_columns(replace(c, role=roles.get(c.name) or _role_by_type(c)) for c in table.columns)
    )

    others = [column.name for column in table.columns if column.type is Type.OTHER]
    for name in (name for name in others if (table.name, name) not in draft.ignored):
        draft.doubt(
            table.name,
            f"Of {SUBJECTS}, only the fields and members of JSON, structs and arrays are read.",
            Gravity.NOTE,
            f"{table.name}.{name}",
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
    return column.type is Type.TEXT or column.type.is_number


def is_secret(name: str) -> bool:
    named = [word for word in words(name) if word not in ("hash", "hashed", "digest", "key")] or [""]
    return named[-1] in _SECRET or words(name)[-2:] == ("api", "key")


def _is_secret_or_row_number(column: Column) -> bool:
    is_index = column.type is Type.INTEGER and _ROW_NUMBER.fullmatch(column.name)
    return is_secret(column.name) or bool(is_index)


def _passes(draft: Draft, table: Table, name: str, test: exp.Expr) -> bool:
    """Whether nearly all of the sampled values do."""
    filled, passed = draft.probes.shares(table, [name], [sql.not_null(sql.column(name)), test])
    return passed >= 0.9 * filled


def _role_of_number(draft: Draft, table: Table, column: Column, profile: ColumnProfile) -> Role:
    is_whole = column.type is Type.INTEGER
    if is_whole and words(column.name)[-1] in _CODE:
        return Role.CODE if profile.distinct <= MOST_CODES else Role.NUMBER
    if profile.low >= LONG_CODE and 1 < profile.distinct <= min(FEW_VALUES, profile.filled / 10):
        # An amount that takes so few values is a round one, or a price.
        value = sql.column(column.name)
        rest = sql.minus(
            value,
            sql.times(
                exp.Floor(this=sql.divided(sql.cast(value, "double"), sql.literal(100))), sql.literal(100)
            ),
        )
        is_odd = exp.In(this=rest, expressions=[sql.literal(n) for n in range(1, 99) if n not in (50, 95)])
        if draft.probes.shares(table, [column.name], [is_odd])[0] >= profile.filled / profile.rows / 3:
            return Role.CODE
    return Role.NUMBER


def is_personal(name: str) -> bool:
    last = words(name)[-1]
    return last in _PERSONAL or (last == "name" and mentions(name, vocabulary("first last full")))


def _role_by_type(column: Column) -> Role:
    if column.type.is_temporal:
        return Role.TIME
    return {Type.OTHER: Role.TEXT, Type.UUID: Role.IDENTIFIER}.get(column.type, Role.NUMBER)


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
        return _role_of_number(draft, table, column, profile)
    is_private = is_personal(column.name)
    if profile.distinct <= FEW_VALUES and (repeats or not is_private):
        return Role.CATEGORY
    return Role.CATEGORY if repeats and profile.length <= PROSE_LENGTH and not is_private else Role.TEXT
