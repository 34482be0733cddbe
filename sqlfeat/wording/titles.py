"""The words of a feature's name: outwards from the label row to what is read, then what is made of it."""

import re
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from sqlfeat.features.feature import (
    Aggregate,
    Arithmetic,
    Calendar,
    Condition,
    Custom,
    Distance,
    Feature,
    LabelColumn,
    Recent,
    Ref,
    Span,
    is_share,
)
from sqlfeat.features.names import slug
from sqlfeat.features.structure import cyclic_join
from sqlfeat.features.templates import COUNT, COUNT_DISTINCT
from sqlfeat.schema.spans import DAY, span_suffix
from sqlfeat.wording.meaning import (
    ChildOf,
    Linked,
    Meaning,
    ParentOf,
    Relation,
    Sharing,
    Things,
    is_per_item,
    is_subset,
    meaning,
)
from sqlfeat.wording.nouns import Nouns

_ARITHMETIC = {"-": "minus", "/": "per", "+": "plus", "*": "times"}
_FUNCTIONS = {"lookup": "", COUNT_DISTINCT: "distinct"}
_ABBREVIATIONS = {"documents": "docs", "references": "refs", "transactions": "txns"}
_COMPARISONS = {"=": "", ">": "over", "<=": "up_to"}


class Weight(IntEnum):
    """How much a name would miss a word. A long one loses its lightest."""

    FILLER = 0  # the rest says it too
    DETAIL = 1  # the later words of a value, or which time a window follows
    PATH = 2  # a step on the way
    END = 3  # where the path begins and ends
    MEASURE = 4


class Word(NamedTuple):
    text: str  # in snake case
    weight: Weight
    short: str = ""  # a spelling for where room is tight
    instead: str = ""  # what a name says if it has no room for the word at all


def abbreviated(word: Word) -> Word:
    parts = (word.short or word.text).split("_")
    return word._replace(text="_".join(_ABBREVIATIONS.get(part, part) for part in parts))


def title(nouns: Nouns, feature: Feature) -> list[Word]:
    match feature:
        case Aggregate():
            return _Parts(nouns, feature).whole()
        case LabelColumn(column, codes):
            return _words(Weight.MEASURE, column, "code" if codes else "value")
        case Calendar(part):
            return _words(Weight.MEASURE, nouns.schema.label_table.time or "cutoff", part)
        case Custom():
            return _words(Weight.MEASURE, "custom", "feature")
        case Distance((one, _), (other, _)):
            return [
                Word("km", Weight.MEASURE),
                *_point(nouns, one),
                Word("to", Weight.MEASURE),
                *_point(nouns, other),
            ]
        case Arithmetic(
            "+" | "*" as operator,
            Aggregate() | Arithmetic() as usual,
            Arithmetic("-" | "/", Aggregate(), Aggregate()),
        ):
            correction = "plus_latest_change" if operator == "+" else "times_latest_growth"
            return [*title(nouns, usual), Word(correction, Weight.MEASURE, correction.replace("_latest", ""))]
        case Arithmetic("+", Aggregate() as left, Aggregate() as right) if _is_next_step(nouns, left, right):
            return [*title(nouns, left), Word("and_next", Weight.MEASURE)]
        case Arithmetic(operator, Aggregate() as left, Aggregate() as right):
            first, second = _Parts(nouns, left), _Parts(nouns, right)
            if operator == "/" and (words := _ratio_of_counts(first, second)):
                return words
            return [*first.whole(), Word(_ARITHMETIC[operator], Weight.MEASURE), *second.news(first)]
        case Arithmetic(operator, left, right):
            return [*title(nouns, left), Word(_ARITHMETIC[operator], Weight.MEASURE), *title(nouns, right)]


def _is_next_step(nouns: Nouns, one: Aggregate, other: Aggregate) -> bool:
    """Whether the other is the same in the next step of its cycle, which it reaches from a week before."""
    if not cyclic_join(nouns.schema, one.body) or replace(other, lag=0) != one:
        return False
    return 6 * DAY <= other.lag < 7 * DAY


def _point(nouns: Nouns, latitude: Feature) -> list[Word]:
    """The name of its latitude, less that word."""
    said = [
        word._replace(text=re.sub(r"_?(lat(itude)?|value)$", "", word.text))
        for word in title(nouns, latitude)
    ]
    return [word for word in said if word.text] or [Word("here", Weight.MEASURE)]


class _Parts:
    def __init__(self, nouns: Nouns, aggregate: Aggregate) -> None:
        seasonal = cyclic_join(nouns.schema, aggregate.body)
        self.aggregate = aggregate
        self.meaning = meaning(nouns, replace(aggregate, body=seasonal[0]) if seasonal else aggregate)
        self.measure = measure(nouns, aggregate, self.meaning)
        # With a step left out, a name must not pass for that of a shorter path.
        hops = f"{sum(not things.is_given for things in self.meaning.head.walk())}hop"
        self.source = [
            word._replace(instead=hops) if word.weight is Weight.PATH else word
            for word in source(nouns, self.meaning.head)
        ]
        if told := nouns.paraphrase(aggregate.body):
            self.source = [
                Word(slug(text), Weight.END, _side(nouns, slug(text))) for text in told.title if text
            ]
        if seasonal:
            _, place, time = seasonal
            whose = "same" if time == nouns.schema.label_table.time else time
            self.source.append(Word(slug(f"{whose}_{place}"), Weight.END, place))

    def whole(self, function: str | None = None) -> list[Word]:
        own = self.measure if function is None else [Word(function, Weight.MEASURE), *self.measure[1:]]
        return [*self.source, *own]

    def news(self, said: "_Parts") -> list[Word]:
        """What it has that the first part of its formula has not."""
        left, right = said.aggregate, self.aggregate
        words = [word for word in self.measure if word not in said.measure]
        if left.window and right.clock is None:
            words.append(Word("ever", Weight.MEASURE))
        if left.body.conditions and not right.body.conditions:
            words.append(Word("all", Weight.MEASURE))
        texts, told = ([word.text for word in parts.source] for parts in (self, said))
        if texts == told:
            return words or self.measure
        *way, last = self.source
        if way and last.text == told[-1]:
            *way, last = way
        again = [
            word._replace(weight=Weight.DETAIL, instead="") if word.text in told else word for word in way
        ]
        return [*again, last._replace(weight=Weight.MEASURE, instead=""), *words]


def _ratio_of_counts(part: _Parts, whole: _Parts) -> list[Word] | None:
    left, right = part.aggregate, whole.aggregate
    if left.function == COUNT and is_share(left, right):
        return part.whole("share")
    if is_per_item(left, right) and whole.meaning.is_keyed_by(right.value):
        return whole.whole("mean_paths")
    if is_per_item(left, right):
        return whole.whole("count_per")
    if left.function == right.function == COUNT:
        is_part = (left.window, left.lag) == (right.window, right.lag) and is_subset(
            part.meaning, whole.meaning
        )
        counted = [*part.source, *([] if is_part else [Word(COUNT, Weight.FILLER)]), *part.measure[1:]]
        return [*counted, Word("share_of" if is_part else "per", Weight.MEASURE), *whole.news(part)]
    return None


def source(nouns: Nouns, things: Things, weight: Weight = Weight.END) -> list[Word]:
    """`household_same_brand_transactions`, `shared_authors`, `neighbours_2hop`."""
    relations = [relation for relation in things.relations if not relation.other.is_again]
    if things.is_given:
        rest = [word for relation in relations for word in source(nouns, relation.other, Weight.PATH)]
        return [Word(slug(things.noun), Weight.END, _side(nouns, slug(things.noun))), *rest]
    ways = [relation for relation in relations if relation.other.is_anchored]
    loose_ends = [
        Word(f"with_{source(nouns, relation.other)[0].text}", Weight.PATH)
        for relation in relations
        if relation not in ways
    ]
    hops = [relation.hop for relation in ways if isinstance(relation, Linked)]
    if len(hops) == 2 and hops[0] == hops[1] and all(relation.other.is_given for relation in ways):
        return [*_words(weight, f"shared_{hops[0].title}"), *loose_ends]
    if hops:
        first, *others = (_then(_before(nouns, way), Word(slug(_name(things, way)), weight)) for way in ways)
        return [*first, *(word for way in others for word in [Word("among", Weight.END), *way]), *loose_ends]
    before = [word for relation in ways for word in _before(nouns, relation)]
    # Transactions of products of one brand are `same_brand_transactions`.
    is_implied = weight is Weight.PATH and any(map(_is_alike, ways))
    return [*before, *([] if is_implied else _words(weight, _name(things, *relations[:1]))), *loose_ends]


def _side(nouns: Nouns, key: str) -> str:
    """`home` for `home_team`, where the label row has an `away_team` too."""
    side, _, kind = key.partition("_")
    rivals = (slug(subject).partition("_") for subject in nouns.subjects)
    return side if kind and any(other != side and same == kind for other, _, same in rivals) else ""


def _then(way: list[Word], step: Word) -> list[Word]:
    """A step that is taken again is counted."""
    taken = re.fullmatch(rf"{step.text}(?:_(\d)hop)?", way[-1].text) if way else None
    if not taken:
        return [*way, step]
    return [*way[:-1], step._replace(text=f"{step.text}_{int(taken[1] or 1) + 1}hop")]


def measure(nouns: Nouns, aggregate: Aggregate, found: Meaning | None = None) -> list[Word]:
    """What sets an aggregate apart from others of its body."""
    schema, value = nouns.schema, aggregate.value
    words = _words(Weight.MEASURE, _FUNCTIONS.get(aggregate.function, aggregate.function))
    if value and not _goes_unsaid(nouns, aggregate, value, found):
        table = aggregate.body.table(schema, value.instance)
        lender = found.lenders.get(value.instance) if found and table.traits.has_links else None
        column = value.column if table.traits.has_links else nouns.column(table.name, value.column)
        words += [*_words(Weight.DETAIL, lender), *_words(Weight.MEASURE, column)]
    words += [word for test in aggregate.body.conditions for word in condition(test)]
    match aggregate.window:
        case Span(length):
            words += _words(Weight.MEASURE, span_suffix(length, schema.is_temporal))
        case Recent(latest):
            words += _words(Weight.MEASURE, f"last_{latest}")
    if found and aggregate.clock not in (None, found.head.instance):
        words += _words(Weight.DETAIL, f"by_{nouns.table(aggregate.body.tables[aggregate.clock or 0])}")
    if aggregate.lag:
        words += _words(Weight.MEASURE, f"{span_suffix(aggregate.lag, schema.is_temporal)}_ago")
    return words


def condition(test: Condition) -> list[Word]:
    """A text says enough without its column."""
    if isinstance(test.value, tuple):
        first, *others = test.value
        return [
            *condition(Condition(test.column, "=", first)),
            *_words(Weight.MEASURE, f"or_{len(others)}_more"),
        ]
    if not isinstance(test.value, str):
        text = test.value if isinstance(test.value, bool) else f"{test.value:.12g}".replace("-", "minus_")
        return _words(Weight.MEASURE, test.column.column, f"{_COMPARISONS[test.operator]}_{text}")
    first, *rest = slug(test.value).split("_")
    return [
        *_words(Weight.FILLER, test.column.column),
        *_words(Weight.MEASURE, first),
        *_words(Weight.END, *rest[:1]),
        *_words(Weight.DETAIL, *rest[1:]),
    ]


def _words(weight: Weight, *texts: str | None) -> list[Word]:
    return [Word(slug(text), weight) for text in texts if text]


def _name(things: Things, relation: Relation | None = None) -> str:
    if isinstance(relation, Linked):
        return relation.hop.title
    if isinstance(relation, ParentOf) and relation.role:
        return relation.role
    return things.noun.removesuffix(" rows").removeprefix("distinct ")


def _before(nouns: Nouns, relation: Relation) -> list[Word]:
    """The way to some things, without their own name."""
    other = relation.other
    role = relation.role if isinstance(relation, ChildOf) and not relation.is_owner else None
    if role and other.is_given and other.is_bare and len(nouns.subjects) <= 1:  # the role says whose they are
        return _words(Weight.END, role if role.lower().endswith(other.noun.lower()) else f"as_{role}")
    is_plain = other.is_given and other.is_bare and not role
    way = [] if is_plain and len(nouns.subjects) <= 1 else source(nouns, other, Weight.PATH)
    if isinstance(relation, Sharing):
        way = [word._replace(weight=Weight.FILLER) for word in way] if is_plain else way
        shared = "_".join(relation.theirs)
        like = shared if relation.is_owner else f"{shared}_as_{'_'.join(relation.own)}"
        like = f"same_{shared}" if relation.own == relation.theirs else like
        return [*way, *_words(Weight.END if is_plain else Weight.PATH, like)]
    return [*way, *_words(Weight.PATH, f"as_{role}" if role and role != other.noun else None)]


def _is_alike(relation: Relation) -> bool:
    return isinstance(relation, Sharing) and relation.other.is_given and relation.own == relation.theirs


def _goes_unsaid(nouns: Nouns, aggregate: Aggregate, value: Ref, found: Meaning | None) -> bool:
    """A row's own time, or the key of the things that the name has just given."""
    table = aggregate.body.table(nouns.schema, value.instance)
    is_key = found is not None and found.is_keyed_by(value)
    return is_key or (aggregate.function.startswith("since_") and table.time == value.column)
