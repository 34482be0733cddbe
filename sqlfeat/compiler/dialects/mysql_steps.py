"""A statement's steps on MySQL and MariaDB: which are stored, and how their rows are grouped."""

from collections import Counter, defaultdict
from collections.abc import Collection

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects.rewriting import sources_of

_MOST_STEPS = 62  # on MariaDB, beside the label rows' own


def for_mysql(steps: exp.With) -> None:
    """It stores a step once, however often that is read."""
    selects = list((steps.parent or steps).find_all(exp.Select))
    mentions = Counter(source.name for select in selects for source in sources_of(select))
    _store(steps, _joined(selects) | {name for name, count in mentions.items() if count > 1})
    names = {step.alias for step in steps.expressions}
    for select in selects:
        if any(source.name in names for source in sources_of(select)):
            _group_by_no_index(select)
        if select.args.get("group"):  # by sorting, since its hash of a key and a time can be ten times slower
            select.append("operation_modifiers", exp.Var(this="SQL_BIG_RESULT"))


def for_mariadb(steps: exp.With) -> None:
    """It computes a step anew for each mention, and takes 64. So the least used are written out."""
    statement = steps.parent or steps
    _store(steps, _joined(list(statement.find_all(exp.Select))))
    if len(steps.expressions) <= _MOST_STEPS:
        return
    mentions = defaultdict[str, list[exp.Table]](list)
    for table in statement.find_all(exp.Table):
        mentions[table.name] += [table] * (not table.db)
    least_used = sorted(steps.expressions, key=lambda step: len(mentions[step.alias]))[:-_MOST_STEPS]
    for step in [step for step in steps.expressions if any(step is each for each in least_used)]:
        for table in mentions[step.alias]:
            table.replace(sql.subquery(step.this.copy(), table.alias_or_name))
        step.pop()


def _joined(selects: Collection[exp.Select]) -> set[str]:
    """A step that is merged into a join is computed for each pair."""
    return {source.name for select in selects if select.args.get("joins") for source in sources_of(select)}


def _store(steps: exp.With, names: Collection[str]) -> None:
    """One with a LIMIT is never merged. The rest may be, since a stored step holds memory until the end."""
    for step in steps.expressions:
        query = step.this
        if step.args.pop("materialized", None) and step.alias in names and isinstance(query, exp.Select):
            query.set("limit", query.args.get("limit") or exp.Limit(expression=sql.literal(2**62)))


def _group_by_no_index(select: exp.Select) -> None:
    """MySQL may plan to group a shared step along an index that it then never builds, and splits the groups.

    No index serves a key that is an expression.
    """
    group, is_distinct = select.args.get("group"), select.args.get("distinct")
    keys = group.expressions if group else [each.unalias() for each in select.expressions if is_distinct]
    if keys and all(isinstance(key, exp.Column) and not key.is_star for key in keys):
        first, *others = (key.copy() for key in keys)
        select.set("group", exp.Group(expressions=[sql.is_null(first.copy()), first, *others]))
