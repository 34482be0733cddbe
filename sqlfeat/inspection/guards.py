"""Ways in which the future or the target gets into features, other than through a row's time."""

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.written import parse_read_only
from sqlfeat.inspection.doubts import SUBJECTS, Gravity, listed
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.stated import find_table
from sqlfeat.inspection.times import is_overwritten
from sqlfeat.schema.derivations import Query
from sqlfeat.schema.model import Column, ColumnName, Role, Table, Type
from sqlfeat.schema.task import Task
from sqlfeat.schema.words import entity, is_own_id, vocabulary, words

_SPLIT_NAMES = vocabulary("split fold set subset partition dataset")
_SPLIT_VALUES = ("train", "training", "valid", "validation", "val", "test")
_LABEL_WORDS = vocabulary("task label target prediction")


def _split_column(draft: Draft, table: Table) -> str | None:
    for column in draft.usable(table):
        if column.type is Type.TEXT and words(column.name)[-1] in _SPLIT_NAMES:
            value = exp.Lower(this=sql.column(column.name))
            is_split = exp.In(this=value, expressions=list(map(sql.literal, _SPLIT_VALUES)))
            if draft.probes.shares(table, [column.name], [is_split])[0] > 0.9:
                return column.name
    return None


def sign_of_labels(draft: Draft, table: Table) -> str | None:
    """Why a table looks like the labels of another task. Those describe the time after their own."""
    if split := _split_column(draft, table):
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


def ignore_copies_of_target(draft: Draft, task: Task) -> Task:
    """Return the task with them under `ignore`."""
    label = draft.tables[task.table]
    copies = _sources_of_target(draft, label, task.target)
    if task._infers_tables:
        copies += [
            (table.name, task.target)
            for table in draft.tables.values()
            if not table.time
            and task.target not in (*table.key, *draft.linked_columns(table.name))
            and task.target in (column.name for column in draft.usable(table))
        ]
    copies = [name for name in copies if name not in draft.stated_columns | draft.fixed]
    draft.ignored.update(copies)
    names = tuple(dict.fromkeys(f"{table}.{column}" for table, column in copies))
    if names:
        draft.warn(
            f"Ignored {listed(names)}, which may hold the target itself. To read one, give it a role.",
            Gravity.LEAK,
        )
    if not task.split and (split := _split_column(draft, label)):
        draft.ignored.add((label.name, split))
        draft.warn(
            f"{label.name}.{split} holds train, valid or test. To split by it, name it as the split.",
            Gravity.RISK,
        )
    return task.model_copy(update={"ignore": task.ignore + names})


def _sources_of_target(draft: Draft, label: Table, target: str) -> list[ColumnName]:
    """The stored columns that a label query copies or recodes as its target, row by row."""
    if not isinstance(label.derivation, Query):
        return []
    query = parse_read_only(label.derivation.sql, label.derivation.dialect)
    names = {target.lower()}
    # Outer queries come first, so a name is followed down through each renaming.
    for alias in query.find_all(exp.Alias):
        if alias.alias.lower() in names and not alias.find(exp.AggFunc, exp.Query, exp.Window):
            names |= {column.name.lower() for column in alias.find_all(exp.Column)}
    read = (
        find_table(draft, ".".join(part.name for part in node.parts)) for node in query.find_all(exp.Table)
    )
    sources = [
        (table.name, column.name)
        for table in filter(None, read)
        if table.name in draft.tables
        for column in draft.usable(draft.tables[table.name])
        if column.name.lower() in names
        and column.name not in (table.time, *table.key, *draft.linked_columns(table.name))
    ]
    # In `returned_at > rented_at + allowed_days` the outcome lies in the time, and the rest was known before.
    times = [(table, name) for table, name in sources if draft.tables[table][name].type.is_temporal]
    suspects = [(table, name) for table, name in times if not draft.tables[table].time] if times else sources
    return [(table, name) for table, name in suspects if not draft.tables[table][name].known_at]


def hide_later_times(draft: Draft, table: Table, cutoff: Column, stated: set[str]) -> None:
    """A row's other times may have been filled in later, so each is hidden until it has passed."""
    declared = {table.time, table.loaded_at, table.valid_until}
    times = [
        c
        for c in table.columns
        if c.role is Role.TIME and c.name not in declared and c.known_at in (None, c.name)
    ]
    if table.name == draft.label:
        times = [column for column in times if column.name not in stated]
    explained = {column.known_at for column in table.columns if column.known_at != column.name}
    stated = stated | {name for owner, name in draft.fixed if owner == table.name}
    late = _sometimes_later(draft, table, [c for c in times if c.type.is_temporal == cutoff.type.is_temporal])
    draft.later_times[table.name] = (
        late if table.time else {column.name for column in times if column.type.is_temporal}
    )
    for column in times:
        place = f"{table.name}.{column.name}"
        if column.type.is_temporal != cutoff.type.is_temporal:
            draft.change_column(table.name, column.name, role=Role.UNUSED)
        elif is_overwritten(column) and column.name not in explained | stated and not column.known_at:
            draft.change_column(table.name, column.name, role=Role.UNUSED)
            draft.changed_in_place.add(table.name)
            draft.leaks[table.name, column.name] = "its name suggests that it is overwritten"
            draft.doubt(
                table.name,
                f"Not read: {SUBJECTS}. Such a name suggests that rows are changed in place, "
                "so their values may be later "
                "than a cutoff. List the columns that change under `ignore` or `known_at`.",
                subject=place,
            )
        elif table.name == draft.label and column.name in late:
            draft.change_column(table.name, column.name, role=Role.UNUSED)
            draft.doubt(
                table.name,
                f"{place} is later than the cutoff in some rows, so it is not read. List the columns that "
                "are filled in with it under `ignore`. "
                f'If it is known in advance, set roles = {{ {column.name} = "time" }}.',
            )
        else:
            draft.change_column(table.name, column.name, known_at=column.name)
            if column.name in explained:
                draft.explained_times.add((table.name, column.name))


def warn_of_later_times(draft: Draft, table: Table) -> None:
    for name in sorted(draft.later_times[table.name]) if table.time else ():
        if table[name].known_at and (table.name, name) not in draft.explained_times:
            draft.doubt(
                table.name,
                f"Later than the row's own time, and hidden until it has passed: {SUBJECTS}. "
                'If other columns are filled in then, declare known_at = { COLUMN = "TIME" } under the '
                "table.",
                subject=f"{table.name}.{name}",
            )


def _sometimes_later(draft: Draft, table: Table, times: list[Column]) -> set[str]:
    if not (table.time and times):
        return set()
    own, *others = (values.instant(c.as_selected) for c in (table[table.time], *times))
    names = [column.name for column in times]
    shares = draft.probes.shares(table, [table.time, *names], [sql.less(own, other) for other in others])
    return {name for name, share in zip(names, shares, strict=True) if share}


def warn_of_missing_times(draft: Draft, table: Table) -> None:
    if not (names := [name for name in (table.time, table.loaded_at) if name]):
        return
    rows, *filled = draft.probes.count(table, names)
    fate = "their features are NULL" if table.name == draft.label else "no feature sees them"
    for name, count in zip(names, filled, strict=True):
        if count < rows:
            draft.doubt(
                table.name, f"{table.name}.{name} is NULL in {rows - count:,} of {rows:,} rows: {fate}."
            )


def warn_of_untimed_tables(draft: Draft) -> None:
    timed = {name for name, table in draft.tables.items() if table.time or table.loaded_at}
    while more := {link.child for link in draft.links if link.parent in timed} - timed:
        timed |= more
    if untimed := [
        name
        for name, table in draft.tables.items()
        if name not in timed
        and any((name, c.name) not in draft.fixed for c in table.columns)
        and (len(table.columns) > 1 or draft.linked_columns(name))
    ]:
        draft.warn(
            f"No time is known for {listed(untimed, 20)}: every row is visible at every cutoff, as it is "
            "today. If rows are added or changed over time, give the table a time, or list the columns that "
            "change under `ignore`.",
            Gravity.RISK,
        )


def warn_of_no_cutoff(draft: Draft) -> None:
    tables = draft.tables.values()
    if dated := [t.name for t in tables if t.time or any(c.role is Role.TIME for c in t.columns)]:
        draft.warn(
            f"The task has no time, so features read all rows of {listed(dated)}, however late. "
            "If the target is about the future, name the label table's cutoff column as the time.",
            Gravity.RISK,
        )
