"""definitions.sql: one short statement for each feature, for a person to review."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.abilities import templates_on
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.plain import plain_expression
from sqlfeat.compiler.relations import derived_query
from sqlfeat.compiler.statement import feature_query
from sqlfeat.compiler.written import stored_tables
from sqlfeat.execution.export import SIGNATURE
from sqlfeat.features.feature import aggregates
from sqlfeat.features.names import Names
from sqlfeat.plan.data import PlanData

_ROWS_SHOWN = 100  # the plain form is slow on many


def definition(
    plan: PlanData, name: str, dialect: Dialect, labels: exp.Expr | None, views: Mapping[str, str] = {}
) -> exp.Select:
    """The feature for each row of `labels`, after the columns that it reads of that row."""
    schema, feature = plan.schema, plan.features[name]
    read = (schema.label_table[column].stored.name for column in needed_label_columns(schema, [feature]))
    context = Context(schema, templates_on(dialect, plan.templates), views=views)
    columns = [sql.column(column, LABEL_ALIAS) for column in dict.fromkeys(read)]
    if labels and not dialect.has_lateral_joins:
        rows = LabelRows(replace(schema.label_table, rows=_ROWS_SHOWN), labels)
        return feature_query(context, {name: feature}, dialect, rows, own=columns)
    return sql.select([*columns, sql.alias(plain_expression(context, feature, dialect), name)], labels)


def some_label_rows(plan: PlanData) -> exp.Select:
    rows = LabelRows.of(Context(plan.schema, plan.templates), plan.schema.label_table)
    return sql.select([exp.Star()], rows.source, limit=_ROWS_SHOWN)


def definitions_sql(plan: PlanData, dialect: Dialect) -> str:
    """The label rows and the derived tables are views, so that their long queries are written once."""
    schema, context = plan.schema, Context(plan.schema, plan.templates)
    read = (
        name
        for feature in plan.features.values()
        for part in aggregates(feature)
        for name in part.body.tables
    )
    derived = {
        name: derived_query(context, schema[name]) for name in dict.fromkeys(read) if schema[name].derivation
    }
    rows, taken = some_label_rows(plan), [table.relation for table in schema.tables if not table.derivation]
    inlined = [rows, *(definition(plan, name, dialect, None) for name in plan.features)]
    names = Names([*taken, *(table.name for query in inlined for table in stored_tables(query))])
    labels, views = names.claim(LABEL_ALIAS), {name: names.claim(schema[name].relation) for name in derived}
    statements = [_view(labels, rows), *(_view(views[name], query) for name, query in derived.items())]
    source: exp.Expr = sql.table(labels, LABEL_ALIAS if labels != LABEL_ALIAS else None)
    if not dialect.has_temporary_views:
        statements, source, views = [], sql.subquery(rows, LABEL_ALIAS), {}
    for name in plan.features:
        statements.append(definition(plan, name, dialect, source, views))
        statements[-1].comments = [plan.describe(name)]
    for first in statements[:1]:
        first.comments = [
            f"What each feature means, on {_ROWS_SHOWN} label rows. {SIGNATURE}",
            "features.sql gives the same values for all rows, and is the one to deploy.",
            *(first.comments or ()),
        ]
    return "\n".join(f"{dialect.render(statement, pretty=True)};\n" for statement in statements)


def _view(name: str, query: exp.Query) -> exp.Expr:
    temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
    return exp.Create(this=sql.table(name), kind="VIEW", expression=query, properties=temporary)
