"""Whole statements: the label rows, each with its features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.expressions import expression, needed_label_columns, parse
from sqlfeat.compiler.matching import match_label_rows
from sqlfeat.compiler.plain import plain_expression
from sqlfeat.compiler.planner import Preference, readings
from sqlfeat.compiler.relations import read
from sqlfeat.compiler.scan import Scan
from sqlfeat.compiler.sql import Dialect
from sqlfeat.compiler.steps import Steps
from sqlfeat.features.english import describe
from sqlfeat.features.model import Aggregate, Custom, Feature, aggregates, leaves
from sqlfeat.features.names import Names, short_name
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Column, Schema, Table, Type

__all__ = ["feature_query", "needed_label_columns", "sample_query"]

_POSITION = "sqlfeat_position"


def feature_query(
    schema: Schema,
    templates: Templates,
    features: Mapping[str, Feature],
    dialect: Dialect,
    *,
    labels: Table | None = None,
    as_of: exp.Expr | None = None,
    plain: bool = False,
    prefer: Preference | None = None,
) -> exp.Select:
    """The columns of the label relation, then the features.

    `labels` replaces that relation alone. `as_of`, a number or a naive time in UTC, is every row's cutoff.
    """
    labels = labels or schema.label_table
    source = read(schema, labels, dialect, "labelled" if labels.derivation else labels.relation)
    own: list[exp.Expr] = [exp.Star()]
    if as_of is not None and schema.cutoff:
        own, labels = _with_cutoff(labels, schema.cutoff, as_of)
    schema = _with_cutoffs_of(labels, schema)
    everything = exp.Star()
    order = []
    if dialect == "duckdb":
        # Joins shuffle the rows, and DuckDB's users expect them in the order of their table or file.
        own.append(sql.alias(sql.window(exp.RowNumber(), []), _POSITION))
        everything.set("except_", [sql.column(_POSITION)])
        order = [sql.ascending(sql.column(_POSITION, LABEL_ALIAS))]

    context = Context(schema, templates, dialect, labels)
    taken = [table.name for table in source.find_all(exp.Table)] + _tables_in(list(features.values()))
    steps = Steps(context, sql.select(own, source), labels.rows or schema.label_table.rows, taken)
    columns, joins = _plain(steps, features) if plain else _tuned(steps, features, prefer)
    for column, feature in zip(columns, features.values(), strict=True):
        column.comments = [describe(schema, templates, feature)]
    label_columns = exp.Column(this=everything, table=sql.name(LABEL_ALIAS))
    return _with(steps, sql.select([label_columns, *columns], steps.labels, joins, order=order))


def sample_query(context: Context, features: Sequence[Feature], position: str, label_rows: int) -> exp.Select:
    """The column `position` of the rows that come with the query, then the features, in no order."""
    steps = Steps(context, sql.select([exp.Star()], sql.table(sql.ROWS)), label_rows, _tables_in(features))
    columns, joins = _tuned(steps, {f"feature_{number}": each for number, each in enumerate(features)})
    return _with(steps, sql.select([sql.column(position, LABEL_ALIAS), *columns], steps.labels, joins))


def _with(steps: Steps, query: exp.Select) -> exp.Select:
    query.set("with_", exp.With(expressions=steps.ctes))
    match_label_rows(query, steps.context, steps.labels)
    return query


def _tables_in(features: Sequence[Feature]) -> list[str]:
    written = [parse(leaf) for feature in features for leaf in leaves(feature) if isinstance(leaf, Custom)]
    return [table.name for each in written for table in each.find_all(exp.Table)]


def _with_cutoff(labels: Table, declared: Column, time: exp.Expr) -> tuple[list[exp.Expr], Table]:
    name = declared.name
    columns: list[exp.Expr] = [exp.Star(), sql.alias(time, name)]
    if name in labels.by_name:
        columns = [columns[1] if other == name else sql.column(other) for other in labels.by_name]
    kind = Type.TIMESTAMP if declared.type.is_temporal else declared.type
    return columns, labels.with_columns([Column(name, kind, distinct=1)])


def _with_cutoffs_of(labels: Table, schema: Schema) -> Schema:
    """The shapes depend on how many cutoffs these rows have, not on how many the search saw."""
    if not (cutoff := schema.cutoff) or cutoff.name not in labels.by_name:
        return schema
    counted = replace(cutoff, distinct=labels[cutoff.name].distinct)
    return schema.with_tables([schema.label_table.with_columns([counted])])


def _plain(steps: Steps, features: Mapping[str, Feature]) -> tuple[list[exp.Expr], list[exp.Join]]:
    return [
        sql.alias(plain_expression(steps.context, feature), name) for name, feature in features.items()
    ], []


def _tuned(
    steps: Steps, features: Mapping[str, Feature], prefer: Preference | None = None
) -> tuple[list[exp.Expr], list[exp.Join]]:
    context = steps.context
    wanted = [aggregate for feature in features.values() for aggregate in aggregates(feature)]
    computed: dict[Aggregate, exp.Expr] = {}
    joins = []
    label_rows = max(steps.label_rows, 1)
    for reading in readings(context.schema, context.templates, wanted, label_rows, context.dialect, prefer):
        scan = Scan(steps, reading.layout, reading.aggregates)
        for each in reading.passes:
            names = Names(scan.keys)
            outputs = {member: names.claim(short_name(context.schema, member)) for member in each.aggregates}
            step = scan.add(each.shape.title, each.shape.build(scan, outputs))
            if each.shape.streams and context.dialect == "duckdb":
                steps.keep_apart(step)  # as sides of one join, such steps would wait for each other
            on = [sql.equal(sql.column(key, step), value) for key, value in scan.keys.items()]
            joins.append(sql.join(sql.table(step), on, "LEFT"))
            computed |= {aggregate: sql.column(name, step) for aggregate, name in outputs.items()}
    columns = [
        sql.alias(expression(context, each, computed.__getitem__), name) for name, each in features.items()
    ]
    return columns, joins
