"""One row for each group of a table's rows."""

from collections.abc import Callable

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.schema.derivations import Measure, Rollup
from sqlfeat.schema.model import Table


def query(
    rollup: Rollup,
    context: Context,
    read: Reader,
    wanted: Callable[[Table, str], list[exp.Expr]] = lambda *_: [],
) -> exp.Select:
    """`wanted` gives tests that keep whole entities of the source, under its alias."""
    source = context.schema[rollup.source]
    alias = "source" if source.derivation else source.relation
    rows, where = read(source, alias), wanted(source, alias)
    if any(source[name].expression for name in rollup.by):  # Spark sees no expression of a group in a window
        used = dict.fromkeys([*rollup.by, *(measure.column for measure in rollup.measures if measure.column)])
        selected = [sql.alias(values.typed(source[name], alias), name) for name in used]
        rows, where = sql.subquery(sql.select(selected, rows, where=where), alias), []
        source = source.with_columns(source[name].as_selected for name in used)
    groups = {name: values.typed(source[name], alias) for name in rollup.by}

    def measured(measure: Measure) -> exp.Expr:
        if measure.function == "count":
            return exp.Count(this=exp.Star())
        if measure.function == "sum":
            assert measure.column
            return exp.Sum(this=values.number(source[measure.column], alias))
        assert source.time
        time = values.number(source[source.time], alias)
        entity = [group for name, group in groups.items() if name != source.time]
        return sql.minus(time, sql.window(exp.Lag(this=time), entity, [sql.ascending(groups[source.time])]))

    return sql.select(
        [
            *map(sql.alias, groups.values(), groups),
            *(sql.alias(measured(m), m.name) for m in rollup.measures),
        ],
        rows,
        where=where,
        group=list(groups.values()),
    )
