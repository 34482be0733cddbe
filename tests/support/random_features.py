"""Random features of a schema. They range wider than those that a search would try."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from sqlfeat.features.canonical import canonical, joined
from sqlfeat.features.feature import (
    LABEL,
    Aggregate,
    Arithmetic,
    Body,
    Calendar,
    Condition,
    Feature,
    LabelColumn,
    Recent,
    Ref,
    Span,
)
from sqlfeat.features.templates import Template, builtin_templates
from sqlfeat.schema.model import Column, Role, Schema
from tests.support.random_databases import CHOICES, spans

Key = tuple[str, ...]
ROLES = {
    "number": (Role.NUMBER,),
    "code": (Role.CATEGORY, Role.CODE),
    "item": (Role.CATEGORY, Role.CODE, Role.IDENTIFIER),
    "time": (Role.TIME,),
}
# Rounding can turn the zero of another aggregate into 1e-17, and its ratio into anything.
EXACT = ("count", "count_distinct", "max", "min", "last", "lookup")


def draw_features(seed: int, schema: Schema, bodies: int, per_body: int) -> dict[str, Feature]:
    random = Random(seed)
    templates = cycle(random.sample(list(builtin_templates().values()), len(builtin_templates())))
    aggregates = []
    for _ in range(bodies):
        body = _draw_body(random, schema)
        drawn = (_draw_aggregate(random, schema, body, next(templates)) for _ in range(5 * per_body))
        aggregates += [a for _, a in zip(range(per_body), filter(None, drawn), strict=False)]
    own = [
        LabelColumn(column.name, _codes(random, column))
        for column in schema.label_table.columns
        if column.role in ROLES["number"] + ROLES["code"] and not column.known_at
    ]
    exact = [aggregate for aggregate in aggregates if aggregate.function in EXACT] + own
    features = [*aggregates, *own[:2]]
    features += [Arithmetic("/", random.choice(aggregates), random.choice(exact))]
    features += [Arithmetic(random.choice("-+*"), random.choice(exact), random.choice(exact))]
    features += [Calendar(random.choice(("hour", "weekday", "day", "month")))] * schema.is_temporal
    return {f"f{number}": feature for number, feature in enumerate(dict.fromkeys(features))}


def for_each_category(seed: int, schema: Schema, features: dict[str, Feature]) -> dict[str, Feature]:
    """Each aggregate again, for every value of one category of its body."""
    random, made = Random(seed), []
    for aggregate in (feature for feature in features.values() if isinstance(feature, Aggregate)):
        if categories := _columns(schema, aggregate.body, ROLES["code"]):
            ref = random.choice(categories)
            tests = (Condition(ref, "=", value) for value in CHOICES[ref.column])
            made += [
                canonical(replace(aggregate, body=replace(aggregate.body, conditions=(t,)))) for t in tests
            ]
    return {f"f{number}": feature for number, feature in enumerate(dict.fromkeys(made))}


def _keys(schema: Schema, table: str) -> Iterator[tuple[str, Key]]:
    """The table's keys, each with the table whose rows it names."""
    yield from ((link.parent, link.child_columns) for link in schema.links_from(table))
    if any(link.parent == table for link in schema.links):
        yield table, schema[table].key


def _joins(schema: Schema, body: Body, table: str, to: list[int]) -> list[list[tuple[Ref, Ref]]]:
    """The ways to join one more instance to some of those that the body has."""
    return [
        [(Ref(len(body.tables), a), Ref(instance, b)) for a, b in zip(mine, theirs, strict=True)]
        for instance in to
        for domain, mine in _keys(schema, table)
        for other, theirs in _keys(schema, body.table(schema, instance).name)
        if domain == other
    ]


def _draw_body(random: Random, schema: Schema) -> Body:
    universal = [table.name for table in schema.tables if table.universal]
    if universal and random.random() < 0.1:
        return Body((random.choice(universal),), ())
    sources = [t.name for t in schema.tables if t is not schema.label_table or schema.label.is_source]
    body = Body((), ())
    for _ in range(random.choice((1, 1, 1, 2, 2, 3))):
        newest = len(body.tables) - 1
        anchor = newest if random.random() < 0.8 else random.randint(min(newest, 0), newest)
        joinable = [name for name in sources if _joins(schema, body, name, [anchor])]
        [table] = random.choices(joinable, weights=[8 + schema[name].rows for name in joinable])
        pairs = random.choice(_joins(schema, body, table, [anchor]))
        bound = {mine for mine, _ in pairs}
        others = [
            p for p in _joins(schema, body, table, list(range(LABEL, newest + 1))) if p[0][0] not in bound
        ]
        if others and random.random() < 0.35:
            pairs += random.choice(others)
        body = joined(body, pairs, table)
    return body


def _has_one_row(schema: Schema, body: Body) -> bool:
    """Whether each instance is found by its key, from those before it."""
    return all(
        schema[table].key
        and all(any(r.instance < i for r in body.equal_to(Ref(i, c))) for c in schema[table].key)
        for i, table in enumerate(body.tables)
    )


def _columns(schema: Schema, body: Body, roles: tuple[Role, ...]) -> list[Ref]:
    return [
        Ref(instance, column.name)
        for instance, table in enumerate(body.tables)
        for column in schema[table].columns
        if column.role in roles and column.name != schema[table].valid_until
    ]


def _codes(random: Random, column: Column) -> tuple:
    return tuple(random.sample(CHOICES[column.name], 2)) if column.role in ROLES["code"] else ()


def _draw_condition(random: Random, schema: Schema, body: Body) -> Condition:
    ref = random.choice(_columns(schema, body, ROLES["number"] + ROLES["code"]))
    if body.column(schema, ref).role is Role.NUMBER:
        return Condition(ref, random.choice((">", "<=")), random.choice((0, 0.1, 1, 3.0)))
    value, first = random.choice(CHOICES[ref.column]), CHOICES[ref.column][0]
    is_pool = value == CHOICES[ref.column][-1]
    return Condition(ref, "in", (value, first)) if is_pool else Condition(ref, "=", value)


def _draw_aggregate(random: Random, schema: Schema, body: Body, template: Template) -> Aggregate | None:
    """None if the template does not apply to the body."""
    clocks = [instance for instance, table in enumerate(body.tables) if schema[table].time]
    if _has_one_row(schema, body) and random.random() < 0.5:
        template = builtin_templates()["lookup"]
    elif template.rows == "one" or (template.needs_cutoff and not clocks):
        return None
    conditions = tuple(
        _draw_condition(random, schema, body) for _ in range(random.choice((0, 0, 0, 1, 1, 2)))
    )
    aggregate = Aggregate(template.name, replace(body, conditions=conditions))
    if template.takes:
        reading = random.choice(template.takes)
        columns = _columns(schema, body, ROLES[reading])
        if template.name == "trend":  # a level line through 1e40 has a slope of rounding errors
            columns = [ref for ref in columns if ref.column not in ("mass", "surge", "total")]
        if not columns:
            return None
        value = random.choice(columns)
        codes = _codes(random, body.column(schema, value)) if reading == "code" else ()
        aggregate = replace(aggregate, value=value, codes=codes)
    if clocks and template.rows != "one":
        span = Span(*random.choices(spans(schema.is_temporal), weights=(1, 1, 1, 2, 3)))
        window = (
            span
            if template.rows == "span"
            else random.choice((None, None, span, span, Recent(random.randint(1, 3))))
        )
        if window or template.needs_clock:
            aggregate = replace(aggregate, window=window, clock=random.choice(clocks))
    if clocks and schema.cutoff and random.random() < 0.15:
        aggregate = replace(aggregate, lag=random.choice(spans(schema.is_temporal)[:3]))
    return canonical(aggregate)
