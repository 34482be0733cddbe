"""What an engine cannot compute exactly. A search leaves it out, and a plan that holds it is refused."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from sqlfeat.compiler.context import Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.dialects.rewriting import is_native
from sqlfeat.compiler.plain import plain_expression
from sqlfeat.errors import InputError
from sqlfeat.features.custom.reading import parsed
from sqlfeat.features.feature import Aggregate, Custom, Feature, leaves
from sqlfeat.features.templates import Template, Templates


def templates_on(dialect: Dialect, templates: Templates) -> Templates:
    """Each with the formula that it gives for this engine, if it gives one."""
    own = {name: sql for name, each in templates.items() if (sql := dict(each.on).get(dialect.name))}
    return (
        {**templates, **{name: replace(templates[name], sql=sql, merged=None) for name, sql in own.items()}}
        if own
        else templates
    )


def lacking_function(template: Template, dialect: Dialect) -> str | None:
    [template] = templates_on(dialect, {template.name: template}).values()
    calls = template.definition.find_all(exp.AggFunc) if dialect.aggregates else ()
    return next((call.sql_name() for call in calls if type(call) not in (dialect.aggregates or ())), None)


def check_computable(context: Context, features: Mapping[str, Feature], dialect: Dialect) -> None:
    for name, leaf in ((name, leaf) for name, feature in features.items() for leaf in leaves(feature)):
        if isinstance(leaf, Custom) and not dialect.has_lateral_joins:
            raise InputError(
                f"feature {name}: it is your own SQL, and {dialect.name} cannot show a subquery its tables "
                "as they were at each row's cutoff. Drop it, and put its query under [tables] in the task."
            )
        # MySQL would run such a step for the first label row alone.
        if (
            isinstance(leaf, Custom)
            and not dialect.recurs_for_each_row
            and any(w.recursive for w in parsed(leaf).find_all(exp.With))
        ):
            raise InputError(
                f"feature {name}: {dialect.name} cannot run WITH RECURSIVE for each label row. Drop it."
            )
        if not dialect.reads_json and any(
            is_native(n, "parse_json", "to_json") for n in plain_expression(context, leaf, dialect).walk()
        ):
            raise InputError(
                f"feature {name}: it reads JSON, which {dialect.name} cannot do exactly. Drop it."
            )
        if isinstance(leaf, Aggregate) and (
            function := lacking_function(context.templates[leaf.function], dialect)
        ):
            raise InputError(
                f"feature {name}: {dialect.name} has no exact {function}. Drop it, or add "
                f"`-- on {dialect.name}: FORMULA` to {leaf.function}.sql and search again."
            )
