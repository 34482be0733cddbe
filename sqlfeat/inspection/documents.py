"""The fields of JSON, structs and arrays, as computed columns."""

from collections.abc import Sequence
from dataclasses import replace

from sqlfeat.compiler.context import Context
from sqlfeat.compiler.summaries import TableQueries
from sqlfeat.errors import QueryError
from sqlfeat.features.names import Names
from sqlfeat.inspection.assumptions import Basis, Topic
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.privacy import is_personal, is_secret
from sqlfeat.inspection.roles import MOST_CODES, privacy_of
from sqlfeat.inspection.sampling import Asking
from sqlfeat.inspection.shapes import ValueForm
from sqlfeat.schema.model import Column, Role, Table, Type
from sqlfeat.schema.words import is_id_like, singular

_DEEPEST, _MOST_FIELDS = 3, 60
_MOSTLY = 0.95  # of a field's values are of one kind
_FEWEST_ROWS = 10
_CHECKED = (
    0.05  # the share of rows with a field, from which it is checked. A search takes only commoner ones.
)

Path = tuple[str, ...]


def path_of(field: Column) -> Path:
    assert field.expression
    is_number = field.expression.function == "number"
    return path_of(field.expression.input) if is_number else tuple(map(str, field.expression.arguments))


def is_array(field: Column) -> bool:
    return field.expression is not None and field.expression.function == "json_length"


def fields_of(queries: TableQueries, column: Column, share: float, path: Path = ()) -> Asking[list[Column]]:
    """The fields that at least this share of the rows have. An array gives its length."""
    name = "_".join([column.name, *path])[:56]
    [(filled, distinct, numbers, objects, arrays, rows)] = yield queries.json_shape(column, path)
    if not filled or (path and filled < share * rows):
        return []
    if objects >= _MOSTLY * filled:
        fields = []
        keys = (yield queries.json_keys(column, path)) if len(path) < _DEEPEST else []
        common = (key for key, count, *_ in keys if count >= max(share * rows, _FEWEST_ROWS))
        for key in list(filter(_is_readable, common))[:_MOST_FIELDS]:
            fields += yield from fields_of(queries, column, share, (*path, key))
        return fields
    if arrays >= _MOSTLY * filled:
        return [column.beside(f"{name}_length", Role.NUMBER, "json_length", Type.INTEGER, *path)]
    if path and numbers >= _MOSTLY * filled and not is_id_like(path[-1]):
        return [column.beside(name, Role.NUMBER, "json", Type.TEXT, *path).through("number", Type.FLOAT)]
    is_category = path and distinct <= min(filled / 2, MOST_CODES)
    return [column.beside(name, Role.CATEGORY, "json", Type.TEXT, *path)] if is_category else []


def add_fields(draft: Draft, name: str) -> Asking[None]:
    """Add each field of JSON as a column, to be checked. `keep_exceptional_fields` removes most again."""
    table = draft.tables[name]
    for column in (column for column in table.columns if _is_document(draft, table, column)):
        # With no label table, no row is hidden from the queries.
        schema = replace(draft.schema(), links=())
        sized = replace(table, rows=draft.rows(name), time=None, loaded_at=None, valid_until=None, after=())
        try:
            found = yield from fields_of(
                TableQueries(Context(schema.with_tables([sized])), sized, None), column, _CHECKED
            )
        except QueryError:
            continue  # the search will meet the same error, and report it
        names = Names(draft.tables[name].by_name)
        fields = [replace(field, name=names.claim(field.name, keep=True)) for field in found]
        draft.add(draft.tables[name].with_columns(fields))
        yield from _protect(draft, draft.tables[name], fields)


def keep_exceptional_fields(draft: Draft, table: Table) -> None:
    """Keeps the fields with a verdict of their own. The search finds the others in its training rows."""

    def differs(field: Column, source: Column) -> bool:
        return field.role is Role.UNUSED or (field.known_at, field.provenance) != (
            source.known_at,
            source.provenance,
        )

    kept = tuple(c for c in table.columns if not c.source or differs(c, table[c.source.name]))
    draft.add(replace(table, columns=kept))
    draft.sensitive |= {
        (table.name, c.name) for c in kept if c.source and (table.name, c.source.name) in draft.sensitive
    }


def _is_document(draft: Draft, table: Table, column: Column) -> bool:
    is_json = (
        column.type is Type.TEXT
        and column.role is Role.TEXT
        and draft.profile(table, column.name).share(ValueForm.JSON) >= 0.5
    )
    return draft.db.dialect.reads_json and (
        is_json or (column.type is Type.OTHER and column.role is Role.TEXT)
    )


def _is_readable(key: str) -> bool:
    # Engines differ in how a path spells a quote or a backslash.
    is_plain = any(map(str.isalnum, key)) and key.isprintable() and not set(key) & set("\"'\\*")
    return is_plain and not any(is_personal(name) or is_secret(name) for name in (key, singular(key)))


def _protect(draft: Draft, table: Table, fields: Sequence[Column]) -> Asking[None]:
    profiles = yield from draft.profiles.measuring(table, [field.name for field in fields])
    for field in (field for field in fields if field.role is Role.CATEGORY):
        why = privacy_of(table, field, profiles[field.name], "_".join(path_of(field)))
        if why or profiles[field.name].share(ValueForm.JSON) >= 0.05:
            draft.change_column(table.name, field.name, role=Role.UNUSED)
            claim = f"has a field {'.'.join(path_of(field))} that is not read"
            draft.assume(
                Topic.UNREAD,
                (table.name, field.stored.name),
                claim,
                Basis.GUESSED,
                why or "it holds whole documents",
            )
