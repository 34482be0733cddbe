"""The first stage of resolving a task: the tables that it lists, and those that it may come to read."""

from sqlfeat.errors import InputError
from sqlfeat.inspection import label_table, recipes, scope, stated
from sqlfeat.inspection.draft import Draft
from sqlfeat.inspection.parts import unite_parts
from sqlfeat.schema.model import Query
from sqlfeat.schema.task import TableOptions, Task


def gather_tables(draft: Draft, task: Task) -> Task:
    listed = task.tables or {}
    if task._infers_tables:
        scope.add_all_tables(draft, [*task.ignore, *listed, task.table], task.only)
        task = _with_whole_tables(draft, task)
    if not task.recipe:
        label_table.add_labels(draft, task)
    ignored = set(map(draft.catalog.full_name, task.ignore))
    for name, options in listed.items():
        if name != task.table and draft.catalog.full_name(name) not in ignored:
            _add_listed(draft, name, options)

    draft.ignored.update(stated.columns_named(draft, task.ignore, "task.ignore"))
    draft.sensitive.update(stated.columns_named(draft, task.sensitive, "task.sensitive"))
    stated.apply_fixed(draft, task.fixed)
    if task.time and (task.table, task.time) in draft.ignored:
        raise InputError(f"task.ignore: it covers the cutoff, {task.table}.{task.time}. Remove that name.")
    for name, table in list(draft.tables.items()):
        if any((name, column) in draft.ignored for column in table.key):
            draft.change(name, key=())
        if name in listed:
            stated.apply_options(draft, name, listed[name])
    if task._infers_tables:
        _narrow(draft, task)
    return task


def _with_whole_tables(draft: Draft, task: Task) -> Task:
    """Unite the parts of tables, but for those that the task names. Spell out a whole that it names."""
    named = [*_link_ends(task), *task.ignore, *task.sensitive, *task.fixed]
    if recipe := task.recipe:
        named += filter(None, [recipe.events, recipe.at, recipe.item, *recipe._entities, *recipe.via])
    unite_parts(draft, {table for name in named for table in (name, name.rpartition(".")[0])})
    wholes = set(draft.wholes.values())
    draft.keep(draft.tables.keys() - wholes.intersection(task.ignore))
    ignore = [name for name in task.ignore if name not in wholes]
    ignore += [part for part, whole in draft.wholes.items() if whole in task.ignore]
    made = draft.tables[task.table].derivation if task.table in draft.tables and not task.recipe else None
    query = task.query or (made.sql if isinstance(made, Query) else None)
    return task.model_copy(update={"ignore": tuple(ignore), "query": query})


def _add_listed(draft: Draft, name: str, options: TableOptions) -> None:
    is_whole = name in draft.wholes.values()
    if not is_whole and (same := stated.find_table(draft, name)) and same.name in draft.tables:
        raise InputError(f"tables.{name}: this is the table {same.name} again. Spell it one way.")
    if options.query:
        draft.add(stated.query_table(draft, name, options.query, f"tables.{name}.query"))
    elif not is_whole:
        draft.add(draft.catalog.table(name))


def _narrow(draft: Draft, task: Task) -> None:
    needed = {task.table, *(task.tables or ())}
    needed |= {table for table, _ in stated.columns_named(draft, _link_ends(task), "link")}
    needed |= recipes.named_tables(draft, task.recipe) if task.recipe else set()
    needed &= draft.tables.keys()
    scope.drop_summaries(draft, needed)
    scope.drop_redundant_views(draft, needed, task.ignore)
    if recipe := task.recipe:
        events = recipes.timed(draft, recipe.events, "events")[0]
        scope.keep_tables_in_reach(draft, needed, events, [*recipe._entities, recipe.item or ""])
    else:
        scope.keep_tables_in_reach(draft, needed, draft.tables[task.table], ())
        if task.time:
            scope.drop_rows_to_score(draft, needed, draft.tables[task.table], task.time)


def _link_ends(task: Task) -> list[str]:
    return [end for link in task.links or () for end in (*link.child, *link.parent)]
