"""Names for features, and for the steps and columns of their SQL."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

from sqlfeat.features.model import (
    LABEL,
    Aggregate,
    Arithmetic,
    Body,
    Calendar,
    Condition,
    Custom,
    Feature,
    LabelColumn,
    Recent,
    Ref,
    Span,
)
from sqlfeat.features.structure import follows_link, reading_order
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema
from sqlfeat.schema.spans import span_suffix

# Postgres cuts longer names short, without a word.
MAX_BYTES = 63


class Names:
    """Hands out names that differ from each other on every engine."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def claim(self, title: str, keep: bool = False) -> str:
        """A new name like `title`: in snake case, unless told to `keep` its spelling."""
        stem = title if keep else slug(title)
        endings = ("" if number == 1 else f"_{number}" for number in count(1))
        names = (_cut(stem, MAX_BYTES - len(ending)) + ending for ending in endings)
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


def slug(text: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", text)).lower()
    return re.sub(r"[\W_]+", "_", words).strip("_") or "unnamed"


def feature_names(schema: Schema, templates: Templates, features: Iterable[Feature]) -> dict[str, Feature]:
    """Each feature under a name of its own, which no column of the label table has."""
    names = Names(schema.label_table.by_name)
    return {names.claim(_fitted(*_title(schema, each))): each for each in dict.fromkeys(features)}


def body_name(schema: Schema, body: Body) -> str:
    """The tables, outwards from the label row, each after whatever sets its join apart."""
    words: list[str] = []
    before = [LABEL]
    for instance in reading_order(body):
        table = body.table(schema, instance)
        joins = [
            (ref, other)
            for equal in body.equalities
            for ref in equal
            if ref.instance == instance
            for other in [each for each in equal if each.instance in before][:1]
        ]
        words += [word for ref, other in joins for word in _qualifiers(schema, body, ref, other)]
        words.append(slug(table.relation))
        before.append(instance)
    distinct = list(dict.fromkeys(words))
    # `product_products` says nothing that `products` does not.
    return "_".join(word for word in distinct if f"{word}s" not in distinct)


def short_name(schema: Schema, aggregate: Aggregate) -> str:
    """What sets an aggregate apart from others of its body."""
    words = [] if aggregate.function == "lookup" else [aggregate.function]
    if (value := aggregate.value) and not _is_own_time(schema, aggregate.body, value):
        words.append(value.column)
    words += map(condition_name, aggregate.body.conditions)
    match aggregate.window:
        case Span(length):
            words.append(span_suffix(length, schema.is_temporal))
        case Recent(latest):
            words.append(f"last_{latest}")
    return slug("_".join(words or [aggregate.function]))


def condition_name(condition: Condition) -> str:
    value = condition.value
    text = value if isinstance(value, str | bool) else f"{value:g}".replace("-", "minus_")
    operator = {"=": "", ">": "over", "<=": "up_to"}[condition.operator]
    return slug(f"{condition.column.column}_{operator}_{text}")


def _title(schema: Schema, feature: Feature) -> tuple[str, str]:
    """What is read, and what is made of it."""
    match feature:
        case Aggregate():
            return body_name(schema, feature.body), short_name(schema, feature)
        case LabelColumn(column, codes):
            return slug(column), "code" if codes else "value"
        case Calendar(part):
            return slug(schema.label_table.time or ""), part
        case Custom():
            return "custom", "feature"
        case Arithmetic(operator, left, right):
            (source, first), (other, second) = _title(schema, left), _title(schema, right)
            known = f"{source}_{first}".split("_")
            news = [word for word in f"{other}_{second}".split("_") if word not in known]
            return source, "_".join([first, "minus" if operator == "-" else "per", *(news or ["all"])])


def _fitted(source: str, rest: str) -> str:
    """A long name loses the end of its source first, since its own end tells it from its neighbours."""
    room = max(MAX_BYTES - 1 - len(rest.encode()), 16)
    if len(source.encode()) > room:
        source = _cut(source, room + 1).rpartition("_")[0] or _cut(source, room)
    return f"{source}_{rest}"


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _is_own_time(schema: Schema, body: Body, ref: Ref) -> bool:
    return body.table(schema, ref.instance).time == ref.column


def _qualifiers(schema: Schema, body: Body, ref: Ref, other: Ref) -> list[str]:
    """Words for a join, where the two tables could have been joined in some other way."""
    table = body.table(schema, ref.instance)
    if not follows_link(schema, body, ref, other):
        return [_stem(other.column)] if other.instance == LABEL else ["same", _stem(ref.column)]
    words = []
    if other.instance == LABEL and len(schema.links_from(schema.label.table)) > 1:
        words.append(_stem(other.column))
    parents = [link.parent for link in schema.links_from(table.name)]
    is_one_of_several = any(
        ref.column in link.child_columns and parents.count(link.parent) > 1
        for link in schema.links_from(table.name)
    )
    return words + [_stem(ref.column)] * is_one_of_several


def _stem(column: str) -> str:
    return slug(column).removesuffix("_id")
