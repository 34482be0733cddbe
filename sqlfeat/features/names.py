"""Names for features, and for the steps and columns of their SQL."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

from sqlfeat.features import titles
from sqlfeat.features.meaning import meaning
from sqlfeat.features.model import Aggregate, Body, Condition, Feature
from sqlfeat.features.nouns import Nouns
from sqlfeat.features.templates import COUNT, Templates
from sqlfeat.features.titles import Weight, Word, slug
from sqlfeat.schema.model import Schema

MAX_BYTES = 63  # Postgres cuts longer names short, without a word
MAX_FEATURE_BYTES = 56  # which leaves a user room for a prefix


class Names:
    """Hands out names that differ from each other on every engine."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}
        self._numbers = defaultdict[str, Iterator[int]](lambda: count(1))  # that each stem has yet to try

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._taken

    def claim(self, title: str, keep: bool = False) -> str:
        """A new name like `title`: in snake case, unless told to `keep` its spelling."""
        stem = title if keep else slug(title)
        endings = ("" if number == 1 else f"_{number}" for number in self._numbers[stem])
        names = (_cut(stem, MAX_BYTES - len(ending)) + ending for ending in endings)
        name = next(name for name in names if name not in self)
        self._taken.add(name.casefold())
        return name


def feature_names(
    schema: Schema, templates: Templates, features: Iterable[Feature], beside: Mapping[str, Feature] = {}
) -> dict[str, Feature]:
    """Each feature under a name that no column of the label table has, nor a feature that it is `beside`."""
    nouns, names = Nouns(schema), Names([*schema.label_table.stored, *beside])
    wanted = list(dict.fromkeys(features))
    full = {feature: titles.title(nouns, feature) for feature in (*wanted, *beside.values())}
    named = {}
    for feature in wanted:
        rivals = [words for other, words in full.items() if other != feature]
        endings = ("" if number == 1 else f"_{number}" for number in count(1))
        spellings = (_fitted(full[feature], rivals, MAX_FEATURE_BYTES - len(end)) + end for end in endings)
        named[names.claim(next(name for name in spellings if name not in names))] = feature
    return named


def body_name(schema: Schema, body: Body) -> str:
    nouns = Nouns(schema)
    return _spelt(titles.source(nouns, meaning(nouns, Aggregate(COUNT, body)).head))


def short_name(schema: Schema, aggregate: Aggregate) -> str:
    return _spelt(titles.measure(Nouns(schema), aggregate))


def condition_name(condition: Condition) -> str:
    return _spelt(titles.condition(condition))


def _fitted(title: Sequence[Word], rivals: Sequence[Sequence[Word]], size: int) -> str:
    """Without its lightest words, the later first. If it can, it keeps those that tell it from a rival."""
    if len(_spelt(title).encode()) > size:
        title, *rivals = (list(map(titles.abbreviated, words)) for words in (title, *rivals))
    kept, dropped = set(range(len(title))), list[int]()

    def fits(places: set[int]) -> bool:
        return len(_abridged(title, places).encode()) <= size

    def loss(place: int) -> tuple[int, ...]:
        is_telling = _could_mean(title, kept - {place}, rivals) > _could_mean(title, kept, rivals)
        return max(title[place].weight, Weight.PATH), is_telling, title[place].weight, -place

    while len(kept) > 1 and not fits(kept):
        dropped.append(min(kept, key=loss))
        kept.remove(dropped[-1])
    for place in reversed(dropped):  # a long word may have made room for a short one
        if fits(kept | {place}):
            kept.add(place)
    parts = _abridged(title, kept).split("_")
    while len("_".join(parts).encode()) > size and len(parts) > 1:  # one name of the user's is too long
        del parts[len(parts) // 2]
    return _cut("_".join(parts), size)


def _abridged(title: Sequence[Word], kept: set[int]) -> str:
    texts: list[str] = []
    for place, word in enumerate(title):
        if place in kept or (word.instead and word.instead not in texts):
            texts.append(word.text if place in kept else word.instead)
    return "_".join(texts)


def _could_mean(title: Sequence[Word], kept: set[int], rivals: Sequence[Sequence[Word]]) -> int:
    """How many of the rivals have these words too, in this order."""
    remaining = ((word.text for word in rival) for rival in rivals)
    return sum(all(title[place].text in texts for place in sorted(kept)) for texts in remaining)


def _spelt(words: Iterable[Word]) -> str:
    return "_".join(word.text for word in words)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
