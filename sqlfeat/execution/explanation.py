"""Why a feature has its value for one label row: the source rows behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.plain import source_rows
from sqlfeat.errors import InputError, QueryError
from sqlfeat.execution.binding import Binding
from sqlfeat.execution.row_filters import equals
from sqlfeat.features.feature import Aggregate, aggregates
from sqlfeat.wording.english import describe

MAX_ROWS = 1_000
_TOTAL, _CHOSEN = "sqlfeat_total", "sqlfeat_chosen"


@dataclass(frozen=True)
class Evidence:
    description: str
    rows: pa.Table  # the latest first
    total: int  # before the limit


@dataclass(frozen=True)
class Explanation:
    feature: str
    description: str
    value: float | None
    label_row: dict[str, object]
    matches: int  # the label rows that were asked for, of which this is the latest
    evidence: tuple[Evidence, ...]  # for each aggregate in the feature


def explain(binding: Binding, where: Mapping[str, object], limit: int) -> Explanation:
    """`binding` is that of a plan with one feature."""
    if not 1 <= limit <= MAX_ROWS:
        raise InputError(f"limit: found {limit}. Give a number of rows from 1 to {MAX_ROWS:,}.")
    plan, db = binding.job.plan, binding.db
    [(name, feature)] = plan.features.items()
    tests = [equals(binding.labels, column, value) for column, value in where.items()]
    # Rows that tie on all that the feature reads have the same value, so either will do.
    order = [binding.labels.time, *binding.job.needed_columns]
    chosen = sql.select(
        [exp.Star(), sql.alias(sql.window(exp.Count(this=exp.Star()), []), _TOTAL)],
        binding.rows.aliased,
        where=tests,
        order=[
            sql.descending(sql.column(c)) for c in dict.fromkeys(order) if c in binding.column_names and c
        ],
        limit=1,
    )
    query = binding.job.query(db.dialect, plain=True, rows=binding.rows.picked(chosen))
    asked = " and ".join(f"{column} = {value}" for column, value in where.items())
    with db.snapshot():
        try:
            binding.ask(chosen)
        except QueryError as error:
            raise InputError(
                f"where {asked}: {error}. Check the values against the columns' types."
            ) from error
        if not (found := binding.ask(query).to_pylist()):
            raise InputError(f"table {binding.labels.name}: it has no row{asked and ' with '}{asked}.")
        evidence = [
            _evidence(binding, chosen, aggregate, limit) for aggregate in dict.fromkeys(aggregates(feature))
        ]
    row = found[0]
    return Explanation(name, plan.describe(name), row.pop(name), row, row.pop(_TOTAL), tuple(evidence))


def _evidence(binding: Binding, chosen: exp.Select, aggregate: Aggregate, limit: int) -> Evidence:
    plan, schema = binding.job.plan, binding.job.plan.schema
    context = replace(binding.job.context, labels=binding.rows.table, label_cte=_CHOSEN)
    behind = source_rows(context, aggregate, sql.table(_CHOSEN, LABEL_ALIAS))
    names = behind.named_selects
    times = {schema[table].time for table in aggregate.body.tables} - {None}
    latest = [name for name in names if any(name == time or name.endswith(f"_{time}") for time in times)]
    query = sql.select(
        [
            *(sql.column(name, "behind") for name in names),
            sql.alias(sql.window(exp.Count(this=exp.Star()), []), _TOTAL),
        ],
        sql.subquery(behind, "behind"),
        order=[sql.descending(sql.column(name, "behind")) for name in dict.fromkeys([*latest, *names])],
        limit=limit,
    )
    query.set(
        "with_", exp.With(expressions=[exp.CTE(this=chosen, alias=exp.TableAlias(this=sql.name(_CHOSEN)))])
    )
    rows = binding.ask(query)
    total = rows[_TOTAL][0].as_py() if len(rows) else 0
    return Evidence(describe(schema, plan.templates, aggregate), rows.drop_columns(_TOTAL), total)
