"""Whole statements: the label rows, each with its features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.abilities import check_computable, templates_on
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.ctes import Ctes
from sqlfeat.compiler.custom import custom_value
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.expressions import expression
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.lookups import look_up
from sqlfeat.compiler.plain import plain_expression
from sqlfeat.compiler.planner import plan_scans
from sqlfeat.compiler.scan import Scan
from sqlfeat.features.feature import Aggregate, Custom, Feature, aggregates, leaves
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Schema, Table
from sqlfeat.wording.english import describe
from sqlfeat.wording.naming import short_name

_POSITION = "sqlfeat_position"
_SPARE_JOINS = 4  # for a model's steps


def feature_query(
    context: Context,
    features: Mapping[str, Feature],
    dialect: Dialect,
    labels: LabelRows | None = None,
    *,
    own: Sequence[exp.Expr] | None = None,
    plain: bool = False,
    few: bool = False,
) -> exp.Select:
    """The label rows' columns, or `own` in their place, and then the features.

    Where the rows are `few`, an engine that has indexes looks each one up.
    """
    check_computable(context, features, dialect)
    labels = labels or LabelRows.of(context, context.schema.label_table)
    everything, numbering, order = exp.Star(), [], []
    if dialect.keeps_row_order:  # joins shuffle the rows
        numbering = [sql.alias(sql.window(exp.RowNumber(), []), _POSITION)]
        everything.set("except_", [sql.column(_POSITION)])
        order = [sql.ascending(sql.column(_POSITION, LABEL_ALIAS))]
    ctes = _begin(context, dialect, labels, list(features.values()), numbering)
    if plain and dialect.has_lateral_joins:
        columns, joins = _plain(ctes, features)
    elif few and dialect.looks_up_few_rows:
        columns, joins = _looked_up(ctes, features)
    else:
        columns, joins = _tuned(ctes, features, is_measured=False)
    for column, feature in zip(columns, features.values(), strict=True):
        column.comments = [describe(context.schema, context.templates, feature)]
    if own is None:
        own = [exp.Column(this=everything, table=sql.name(LABEL_ALIAS))]
    return ctes.before(sql.select([*own, *columns], ctes.labels, joins, order=order))


def sample_query(
    context: Context,
    features: Sequence[Feature],
    dialect: Dialect,
    labels: LabelRows,
    position: str,
) -> exp.Select:
    """For a search: the label rows' column `position`, then the features, in no order."""
    ctes = _begin(context, dialect, labels, features, [])
    named = {f"feature_{number}": feature for number, feature in enumerate(features)}
    columns, joins = _tuned(ctes, named, is_measured=True)
    return ctes.before(sql.select([sql.column(position, LABEL_ALIAS), *columns], ctes.labels, joins))


def _begin(
    context: Context, dialect: Dialect, labels: LabelRows, features: Sequence[Feature], more: list[exp.Expr]
) -> Ctes:
    schema, templates = (
        _with_cutoffs_of(labels.table, context.schema),
        templates_on(dialect, context.templates),
    )
    context = replace(context, schema=schema, templates=templates, labels=labels.table, dialect=dialect)
    rows = labels.select(*more)
    written = [
        custom_value(context, leaf)
        for feature in features
        for leaf in leaves(feature)
        if isinstance(leaf, Custom)
    ]
    taken = [table.name for tree in (rows, *written) for table in tree.find_all(exp.Table)]
    return Ctes(context, dialect, rows, taken)


def _with_cutoffs_of(labels: Table, schema: Schema) -> Schema:
    """The shapes depend on how many cutoffs these rows have, not on how many the search saw."""
    if not (cutoff := schema.cutoff) or cutoff.name not in labels.by_name:
        return schema
    counted = replace(cutoff, distinct=labels[cutoff.name].distinct)
    return schema if counted == cutoff else schema.with_tables([schema.label_table.with_columns([counted])])


def _plain(ctes: Ctes, features: Mapping[str, Feature]) -> tuple[list[exp.Expr], list[exp.Join]]:
    values = (plain_expression(ctes.context, feature, ctes.dialect) for feature in features.values())
    return list(map(sql.alias, values, features)), []


def _looked_up(ctes: Ctes, features: Mapping[str, Feature]) -> tuple[list[exp.Expr], list[exp.Join]]:
    wanted = (aggregate for feature in features.values() for aggregate in aggregates(feature))
    found, joins = look_up(ctes.context, wanted)
    values = (expression(ctes.context, feature, found.__getitem__) for feature in features.values())
    return list(map(sql.alias, values, features)), joins


def _tuned(
    ctes: Ctes, features: Mapping[str, Feature], is_measured: bool
) -> tuple[list[exp.Expr], list[exp.Join]]:
    """`is_measured` says that the schema's figures are of today's rows, and not of some earlier day's."""
    context, dialect = ctes.context, ctes.dialect
    assert context.labels
    wanted = [aggregate for feature in features.values() for aggregate in aggregates(feature)]
    label_rows = max(context.labels.rows or context.schema.label_table.rows, 1)
    computed: dict[Aggregate, exp.Expr] = {}
    joins = []
    labels = None if is_measured else context.labels
    for planned in plan_scans(context.schema, context.templates, wanted, label_rows, dialect, labels):
        scan = Scan(ctes, planned.spec, planned.aggregates, is_measured)
        for shape, members in planned.passes:
            names = Names(scan.keys)
            outputs = {member: names.claim(short_name(context.schema, member)) for member in members}
            # As sides of one join, steps that stream would wait for each other.
            apart = shape.streams and dialect.streams_running_totals
            step = ctes.add(f"{scan.title}_{shape.title}", shape.build(scan, outputs), materialized=apart)
            on = [sql.equal(sql.column(key, step), value) for key, value in scan.keys.items()]
            joins.append(sql.join(sql.table(step), on, "LEFT"))
            computed |= {aggregate: sql.column(name, step) for aggregate, name in outputs.items()}
    if dialect.most_joins and len(joins) > (most := dialect.most_joins - _SPARE_JOINS):
        joins = [_bundled(ctes, joins[at : at + most], computed) for at in range(0, len(joins), most)]
    values = (expression(context, feature, computed.__getitem__) for feature in features.values())
    return list(map(sql.alias, values, features)), joins


def _bundled(ctes: Ctes, joins: Sequence[exp.Join], computed: dict[Aggregate, exp.Expr]) -> exp.Join:
    """One join in place of many, from which their aggregates are then `computed`."""
    read = (column for join in joins for column in join.find_all(exp.Column) if column.table == LABEL_ALIAS)
    keys = [sql.column(name, LABEL_ALIAS) for name in dict.fromkeys(column.name for column in read)]
    steps, names = {join.this.name for join in joins}, Names(key.name for key in keys)
    outputs = {
        each: names.claim(value.name) for each, value in computed.items() if value.text("table") in steps
    }
    distinct = sql.subquery(sql.select(keys or [sql.literal(1)], ctes.labels, distinct=True), LABEL_ALIAS)
    columns = [*keys, *(sql.alias(computed[each], name) for each, name in outputs.items())]
    step = ctes.add(
        "bundle", sql.select(columns, distinct, joins), "One SELECT cannot join all of the steps."
    )
    computed |= {each: sql.column(name, step) for each, name in outputs.items()}
    return sql.join(
        sql.table(step), (exp.NullSafeEQ(this=sql.column(k.name, step), expression=k) for k in keys), "LEFT"
    )
