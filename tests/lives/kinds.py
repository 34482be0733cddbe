"""The kinds of task and of feature that are crossed."""

import sqlfeat
from sqlfeat.features.feature import (
    Aggregate,
    Arithmetic,
    Calendar,
    Custom,
    Distance,
    LabelColumn,
    aggregates,
    leaves,
)
from sqlfeat.kinds import KINDS
from sqlfeat.recipes import RECIPES
from sqlfeat.schema.model import Derivation, Query
from tests.lives import club

_STORED = {
    "table": "outcomes",
    "time": "As Of",
    "label_delay": "2 days",
    "ignore": ["yes", "grade", "amount"],
}
_QUERY = """SELECT who, "As Of", guests, {0} AS "the answer" FROM outcomes WHERE guests >= 0"""
_DAILY = {
    "entity": "Members",
    "events": "order",
    "every": "1 day",
    "horizon": "1 day",
    "entity_where": """("Joined" + INTERVAL '1 day') < cutoff AND (ends IS NULL OR cutoff < ends)""",
}
_EACH_VISIT = {"at": "visits", "horizon": "1 day"}


def _stored(target):
    others = [f"outcomes.{name}" for name in _STORED["ignore"] if name != target]
    return _STORED | {"target": target, "ignore": others}


def _query(target):
    return _STORED | {"table": "asked", "target": "the answer", "query": _QUERY.format(target), "ignore": []}


def _recipe(**recipe):
    return {"table": "Asked", "target": "the answer", "recipe": recipe}


TASKS = {
    "table of two classes": _stored("yes"),
    "table of three classes": _stored("grade"),
    "table of numbers": _stored("amount"),
    "query of two classes": _query("yes"),
    "query of three classes": _query("grade"),
    "query of numbers": _query("amount"),
    "each day, whether": _recipe(**_DAILY, aggregate="none"),
    "each day, how many": _recipe(**_DAILY, aggregate="count") | {"kind": "multiclass"},
    "each day, how much": _recipe(**_DAILY, aggregate="sum", column="Amount €", where="product >= 0"),
    "each row, its own": _recipe(**_EACH_VISIT, events="visits.paid", aggregate="any"),
    "each row, how many": _recipe(**_EACH_VISIT, entity="Members", events="order", aggregate="count"),
    "recommendation": _recipe(**_DAILY, item="products"),
}


def _as_written_for(engine, options):
    """MySQL takes a name in double quotes for a text."""
    if isinstance(options, dict):
        return {name: _as_written_for(engine, value) for name, value in options.items()}
    is_sql = isinstance(options, str) and '"' in options and engine in ("mysql", "mariadb")
    return options.replace('"Joined"', "Joined").replace('"', "`") if is_sql else options


def task(name, engine):
    options, tables = _as_written_for(engine, TASKS[name]), _as_written_for(engine, club.TABLES)
    own = [] if "recipe" in options else [{"from": f"{options['table']}.who", "to": "Members.member id"}]
    return sqlfeat.Task(**options, tables=tables, links=club.LINKS + own)


# Every type of feature and of derived table, with its kind here.
TYPES = {
    Aggregate: "aggregate",
    Arithmetic: "arithmetic",
    Calendar: "calendar",
    Custom: "own SQL",
    Distance: "distance",
    LabelColumn: "label column",
    Query: "query table",
    **dict.fromkeys(RECIPES, "past labels"),
    **{kind: name for name, kind in KINDS.items() if issubclass(kind, Derivation)},
}
FEATURES = {*TYPES.values(), *KINDS, "json", "lag"}


def kinds_of(schema, feature):
    found = {TYPES[type(part)] for part in (feature, *leaves(feature))}
    for part in aggregates(feature):
        tables = [schema[name] for name in part.body.tables]
        made = [schema.label_table is table and "past labels" for table in tables]
        made += [TYPES[type(t.derivation)] for t in tables if t.derivation and t is not schema.label_table]
        functions = {name for ref in part.refs for name in _functions(part.body.column(schema, ref))}
        found |= {
            *made,
            "json" in functions and "json",
            bool({"phase", "like_days"} & functions) and "season",
        }
        found |= {part.lag > 0 and "lag", not part.body.equalities and "level"}
    return found - {False}


def _functions(column):
    return [column.expression.function, *_functions(column.expression.input)] if column.expression else []
