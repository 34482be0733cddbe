"""Tables that are no history: another task's labels, which tell of a later time, and rows to be scored."""

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.sampling import ROW_COUNT, count_if, measured
from sqlfeat.schema.model import Table, Type
from sqlfeat.schema.words import entity, is_own_id, vocabulary, words

_SPLIT_NAMES = vocabulary("split fold set subset partition dataset")
_SPLIT_VALUES = ("train", "training", "valid", "validation", "val", "test")
_LABEL_WORDS = vocabulary("task label target prediction")
_LATEST_LABELS = 0.2  # the share that is held out, so nothing could be learnt from rows that begin in it


def split_column(draft: Draft, table: Table) -> str | None:
    for column in draft.usable(table):
        if column.type is Type.TEXT and words(column.name)[-1] in _SPLIT_NAMES:
            value = exp.Lower(this=sql.column(column.name))
            is_split = exp.In(this=value, expressions=list(map(sql.literal, _SPLIT_VALUES)))
            sample = draft.sampler.first_rows(table, [column.name])
            rows, named = draft.sampler.run(measured([ROW_COUNT, count_if(is_split)], sample))
            if named > 0.9 * rows:
                return column.name
    return None


def sign_of_labels(draft: Draft, table: Table) -> str | None:
    if split := split_column(draft, table):
        return f"its column {split} holds train, valid or test"
    label = draft.tables.get(draft.label or "")
    if label and len(label.columns) > 2 and set(label.by_name) <= set(table.by_name):
        return f"it has every column of {label.name}"
    if any(is_own_id(column.name, table.relation) for column in table.columns):
        return None
    if cutoff := next((column.name for column in table.columns if words(column.name)[0] == "cutoff"), None):
        return f"it has the column {cutoff}"
    named = entity(table.relation)
    is_sample = named[-1] == "submission" and len(table.columns) <= 3  # a contest's, and not a student's
    if is_sample or (len(table.columns) <= 5 and (named[0] in _LABEL_WORDS or named[-1] in _LABEL_WORDS)):
        has_outcome = any(
            c.type is Type.BOOLEAN or c.type.is_number for c in table.columns if words(c.name)[-1] != "id"
        )
        return "it is named so" if has_outcome else None
    return None


def holds_rows_to_score(draft: Draft, table: Table, label: Table, time: str) -> bool:
    """It has only columns of the label table, but not the target, and begins about where the labels end."""
    if not {time} <= table.by_name.keys() <= label.by_name.keys() - {draft.target}:
        return False
    if table[time].type is not label[time].type or label[time].type is Type.TEXT:
        return False
    first = sql.select([sql.alias(exp.Min(this=sql.column(time)), "first")], draft.sampler.source(table))
    is_later = sql.at_least(sql.column(time, "source"), sql.column("first", "scored"))
    beside = sql.join(sql.subquery(first, "scored"), [])
    rows, later = draft.sampler.run(
        measured([ROW_COUNT, count_if(is_later)], draft.sampler.source(label), beside)
    )
    return bool(later <= _LATEST_LABELS * rows)
