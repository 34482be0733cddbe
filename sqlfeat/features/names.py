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
    is_share,
)
from sqlfeat.features.structure import alike, follows_link, reading_order
from sqlfeat.features.templates import Templates
from sqlfeat.schema.derivations import Rollup
from sqlfeat.schema.model import Schema, Table
from sqlfeat.schema.spans import span_suffix

# Postgres cuts longer names short, without a word.
MAX_BYTES = 63
_ARITHMETIC = {"-": "minus", "/": "per", "+": "plus", "*": "times"}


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
    return {names.claim(_fitted(*_title(schema, feature))): feature for feature in dict.fromkeys(features)}


def body_name(schema: Schema, body: Body) -> str:
    """The tables, outwards from the label row, each after whatever sets its join apart."""
    words: list[str] = []
    before = [LABEL]
    for instance in reading_order(body):
        table = body.table(schema, instance)
        qualifiers = [
            word
            for equal in body.equalities
            for ref in equal
            if ref.instance == instance
            for other in [end for end in equal if end.instance in before][:1]
            for word in _qualifiers(schema, body, ref, other)
        ]
        if likeness := alike(schema, body, instance):
            # Two products of one brand are `same_brand`, and no more needs saying.
            words += [f"same_{_stem(likeness.column)}"] if likeness.instance in before else []
        else:
            noun = _noun(schema, table)
            # `product_products` says nothing that `products` does not.
            words += [*(word for word in dict.fromkeys(qualifiers) if noun not in (word, f"{word}s")), noun]
        before.append(instance)
    if body.tables and all(alike(schema, body, instance) for instance in range(len(body.tables))):
        words.append(slug(body.table(schema, 0).relation))
    return "_".join(words)


def short_name(schema: Schema, aggregate: Aggregate) -> str:
    """What sets an aggregate apart from others of its body."""
    words = [] if aggregate.function == "lookup" else [aggregate.function]
    goes_unsaid = aggregate.function.startswith("since_")
    if (value := aggregate.value) and not (goes_unsaid and _is_own_time(schema, aggregate.body, value)):
        words.append(value.column)
    words += map(condition_name, aggregate.body.conditions)
    match aggregate.window:
        case Span(length):
            words.append(span_suffix(length, schema.is_temporal))
        case Recent(latest):
            words.append(f"last_{latest}")
    lag = [span_suffix(aggregate.lag, schema.is_temporal), "ago"] if aggregate.lag else []
    return slug("_".join([*(words or [aggregate.function]), *lag]))


def condition_name(condition: Condition) -> str:
    value = condition.value
    text = value if isinstance(value, str | bool) else f"{value:.12g}".replace("-", "minus_")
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
            if operator == "/" and is_share(left, right):
                return source, f"share_{first.removeprefix('count_')}"
            news = [word for word in second.split("_") if word not in first.split("_")]
            words = [_rival(left, right) or other, *news] if other != source else news or ["ever"]
            return source, "_".join([first, _ARITHMETIC[operator], *words])


def _rival(first: Feature, second: Feature) -> str:
    """If the second reads only tables of the first, but by other keys, those keys say enough."""
    if not (isinstance(first, Aggregate) and isinstance(second, Aggregate)):
        return ""
    keys = second.body.label_columns
    is_within = set(second.body.tables) <= set(first.body.tables) and keys != first.body.label_columns
    return "_".join(map(_stem, keys)) if is_within else ""


def _fitted(source: str, rest: str) -> str:
    """A long name has `etc` for the middle of its path, since the ends tell it from its neighbours."""
    room = max(MAX_BYTES - 1 - len(rest.encode()), 16)
    words = source.split("_")
    shorter = (
        [*words[: (kept + 1) // 2], "etc", *words[len(words) - kept // 2 :]]
        for kept in range(len(words) - 1, 0, -1)
    )
    fitting = (spelling for spelling in map("_".join, [words, *shorter]) if len(spelling.encode()) <= room)
    return f"{next(fitting, _cut(source, room))}_{rest}"


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _is_own_time(schema: Schema, body: Body, ref: Ref) -> bool:
    return body.table(schema, ref.instance).time == ref.column


def _qualifiers(schema: Schema, body: Body, ref: Ref, other: Ref) -> list[str]:
    """Words for a join, where the two tables could have been joined in some other way."""
    table, own, theirs = body.table(schema, ref.instance), _stem(ref.column), _stem(other.column)
    is_one_of_several = _is_one_of_several(schema, table.name, ref.column)
    if other.instance == LABEL:
        if is_one_of_several:
            is_unclear = own != theirs and _is_one_of_several(schema, schema.label.table, other.column)
            return [f"{theirs}_as_{own}" if is_unclear else own]
        has_choice = len(schema.links_from(schema.label.table)) > 1 or len(body.label_columns) > 1
        return [theirs] if has_choice or not follows_link(schema, body, ref, other) else []
    is_parent = any((end.column,) in schema.unique_keys(body.tables[end.instance]) for end in (ref, other))
    if is_parent or own != theirs:
        return [own] * is_one_of_several
    return [f"same_{own}"]


def _is_one_of_several(schema: Schema, table: str, column: str) -> bool:
    """Whether the table has other links to the same parent."""
    links = schema.links_from(table)
    parents = [link.parent for link in links]
    return any(column in link.child_columns and parents.count(link.parent) > 1 for link in links)


def _noun(schema: Schema, table: Table) -> str:
    if isinstance(table.derivation, Rollup):
        return f"{slug(schema[table.derivation.source].relation)}_groups"
    return slug(table.relation)


def _stem(column: str) -> str:
    return slug(column).removesuffix("_id")
