"""What makes a well-typed plan a sound one. A plan that was edited by hand may be neither."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf

from sqlglot import exp

from sqlfeat.compiler.computed import computed
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.relations import derived_query
from sqlfeat.compiler.written import parse_read_only
from sqlfeat.errors import InputError
from sqlfeat.features.feature import (
    LABEL,
    Aggregate,
    Calendar,
    Custom,
    Feature,
    LabelColumn,
    Leaf,
    Span,
    leaves,
)
from sqlfeat.features.templates import Templates, builtin_templates, check_template
from sqlfeat.plan.additions import check_written
from sqlfeat.recipes.labelling import labelling_of
from sqlfeat.schema.model import Column, Constant, Query, Schema, Table, Type

MAX_NAME_BYTES = 63  # Postgres silently cuts a longer one
MAX_COLUMNS = 1_600  # the widest table of Postgres, and nearly its widest SELECT


def check_names(schema: Schema, names: Sequence[str]) -> None:
    """Names must stay distinct on engines that ignore case."""
    taken = {
        column.name.lower(): f"a column of {schema.label.table}"
        for column in schema.label_table.stored.values()
    }
    for name in names:
        if not 0 < len(name.encode()) <= MAX_NAME_BYTES or not name.isprintable():
            raise InputError(f"feature {name!r}: a name is 1 to {MAX_NAME_BYTES} bytes of printable text.")
        if name.lower() in taken:
            raise InputError(f"feature {name}: {taken[name.lower()]} already has that name. Choose another.")
        taken[name.lower()] = "a feature"


def check_references(schema: Schema, templates: Templates, features: Mapping[str, Feature]) -> None:
    """Raise ValueError if anything names a table, column or aggregate that the plan does not hold."""
    for name in templates.keys() - builtin_templates().keys():
        check_template(templates[name])
    _has(schema, schema.label.table)
    for table in schema.tables:
        _check_table(schema, table)
    for link in schema.links:
        _has(schema, link.child, link.child_columns)
        _has(schema, link.parent, link.parent_columns)
    for table in schema.tables:
        _check_derivation(schema, table)
    for name, feature in features.items():
        try:
            for leaf in leaves(feature):
                _check_leaf(schema, templates, leaf)
        except ValueError as error:
            raise ValueError(f"feature {name}: {error}") from error


def check_offered(schema: Schema, tables: Sequence[Table]) -> None:
    for table in tables:
        _check_table(schema.with_tables([table]), table)


def _has(schema: Schema, table: str, columns: Iterable[str | None] = ()) -> None:
    if table not in schema.by_name:
        raise ValueError(f"the table {table} is used but not described.")
    for column in filter(None, columns):
        if column not in schema[table].by_name:
            raise ValueError(f"the column {table}.{column} is used but not described.")


def _check_table(schema: Schema, table: Table) -> None:
    known_at = [column.known_at for column in table.columns]
    _has(schema, table.name, [*table.key, table.time, table.loaded_at, table.valid_until, *known_at])
    for source in table.traits.sources:
        _has(schema, source)
    for column in table.columns:
        try:
            computed(column, None)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise ValueError(f"the expression of {table.name}.{column.name} is damaged ({error}).") from error
    question = labelling.question if (labelling := labelling_of(table)) else None
    waits = [
        *(column.delay for column in table.columns),
        *((question.gap, question.horizon) if question else ()),
    ]
    if min(waits, default=0) < 0:
        raise ValueError(f"a delay of {table.name} is {min(waits)}, and only 0 or more keeps the future out.")
    if isinstance(table.derivation, Query):
        parsed = parse_read_only(table.derivation.sql, table.derivation.dialect)
        if not isinstance(parsed, exp.Query):
            raise ValueError(f"the query of {table.name} is not a SELECT.")


def _check_derivation(schema: Schema, table: Table) -> None:
    """Each kind has its own rules, and writing its query tries them all."""
    try:
        if table.derivation:
            derived_query(Context(schema), table)
    except (ArithmeticError, AssertionError, LookupError, RecursionError, ValueError) as error:
        raise ValueError(f"the derivation of {table.name} is damaged ({error}).") from error


def _check_constants(column: Column, constants: Iterable[Constant]) -> None:
    for constant in constants:
        if column.type in ((Type.INTEGER, Type.FLOAT) if isinstance(constant, str) else (Type.TEXT,)):
            raise ValueError(f"{constant!r} is not of the type of {column.name}, {column.type}.")


def _check_leaf(schema: Schema, templates: Templates, leaf: Leaf) -> None:
    match leaf:
        case Aggregate():
            _check_aggregate(schema, templates, leaf)
        case LabelColumn():
            _has(schema, schema.label.table, [leaf.column])
            _check_constants(schema.label_table[leaf.column], leaf.codes)
        case Custom():
            parse_read_only(leaf.sql, leaf.dialect)
            if leaf.is_guarded:
                check_written(schema, leaf)
        case Calendar() if not schema.is_temporal:
            raise ValueError("it reads the calendar, but the cutoff is not a date or a timestamp.")


def _check_aggregate(schema: Schema, templates: Templates, aggregate: Aggregate) -> None:
    if aggregate.function not in templates:
        raise ValueError(f"there is no aggregate {aggregate.function}.")
    template, tables, window = templates[aggregate.function], aggregate.body.tables, aggregate.window
    if not tables or bool(template.takes) != bool(aggregate.value):
        raise ValueError(f"{aggregate.function} takes a table and {'a' if template.takes else 'no'} value.")
    for table in tables:
        _has(schema, table)
    for ref in aggregate.refs:
        if not LABEL <= ref.instance < len(tables):
            raise ValueError(f"{ref.column} belongs to instance {ref.instance}, and there is none.")
        _has(schema, aggregate.body.table(schema, ref.instance).name, [ref.column])
    for condition in aggregate.body.conditions:
        _check_constants(aggregate.body.column(schema, condition.column), condition.constants)
        if (condition.operator == "in") != isinstance(condition.value, tuple) or not condition.constants:
            raise ValueError(f"{condition.operator} does not go with {condition.value!r}.")
        if condition.operator != "=" and isinstance(condition.value, str):
            raise ValueError(f"{condition.operator} takes a number, and found {condition.value!r}.")
    if aggregate.value:
        _check_constants(aggregate.body.column(schema, aggregate.value), aggregate.codes)
    timed = [instance for instance, table in enumerate(tables) if schema[table].time]
    if (window or template.needs_clock or aggregate.clock is not None) and aggregate.clock not in timed:
        raise ValueError("its clock is not an instance of a table with a time.")
    if window and (window.length if isinstance(window, Span) else window.count) <= 0:
        raise ValueError("its window is empty.")
    if not 0 <= aggregate.lag < inf:
        raise ValueError(f"its lag is {aggregate.lag}, and only one of 0 or more keeps the future out.")
