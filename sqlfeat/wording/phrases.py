"""One aggregate in English: which things, from when, and what is made of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlfeat.features.feature import Aggregate, Condition, Recent, Ref, Span
from sqlfeat.features.structure import cyclic_join
from sqlfeat.features.templates import COUNT, COUNT_DISTINCT, Templates
from sqlfeat.schema.model import Constant
from sqlfeat.schema.numerals import in_full
from sqlfeat.schema.spans import span_words
from sqlfeat.wording.meaning import Beside, ChildOf, Linked, ParentOf, Relation, Sharing, Things, meaning
from sqlfeat.wording.nouns import Nouns

_OPERATORS = {"=": "", ">": " over", "<=": " at most", "in": " among"}
_VALUES_SHOWN = 4
_ORDINALS = ("first", "second", "third", "fourth")
_WORDS_WITH_CODES = 24
THOSE_ROWS, ONCE_PER_PATH = "those rows", ", once per path"


class Phrases:
    def __init__(self, nouns: Nouns, templates: Templates, aggregate: Aggregate) -> None:
        self.aggregate, self.paraphrase = aggregate, nouns.paraphrase(aggregate.body)
        self._season = cyclic_join(nouns.schema, aggregate.body)
        self.meaning = meaning(nouns, replace(aggregate, body=self._season[0]) if self._season else aggregate)
        self.head = self.meaning.head
        self._nouns, self._schema, self._templates = nouns, nouns.schema, templates
        self._template = templates[aggregate.function]

    def whole(self, rows: str | None = None, period: str | None = None) -> str:
        """`rows` and `period` stand in for its own, where those have been said before."""
        aggregate, template, is_temporal = self.aggregate, self._template, self._schema.is_temporal
        tests = aggregate.body.conditions if aggregate.function == "exists" else ()
        tested = [aggregate.body.table(self._schema, test.column.instance) for test in tests]
        if (
            self.paraphrase
            and len(tests) == 1
            and tests[0].operator == "="
            and tested[0].traits.lists_members
        ):
            return f"Whether {constant(tests[0].value)} is among the {self.paraphrase.things}"
        says = (template.single if self.head.is_single else None) or template.says
        if rows is None and self.counts_its_head:
            says = self._templates[COUNT].says
            rows = f"distinct {self.things(self.head, may_own=False)}"
        words = {
            "rows": self.rows(rows, period),
            "value": self._value(),
            "values": self._values(),
            "Units": "Days" if is_temporal else "Time",
            "unit": "day" if is_temporal else "unit of time",
        }
        return with_codes(re.sub(r"{(\w+)}", lambda slot: words.get(slot[1], slot[0]), says), aggregate.codes)

    def rows(self, things: str | None = None, period: str | None = None) -> str:
        repeats = ONCE_PER_PATH if self.minds_repeats and things != THOSE_ROWS else ""
        return f"{things or self.things(self.head)}{self.period() if period is None else period}{repeats}"

    @property
    def minds_repeats(self) -> bool:
        """Whether the value is another for counting a thing twice."""
        calls = self._template.definition.find_all(exp.AggFunc)
        is_blind = all(isinstance(call, exp.Min | exp.Max) or call.find(exp.Distinct) for call in calls)
        return (
            self.meaning.has_repeats
            and not (is_blind or self.paraphrase)
            and self.aggregate.function != "exists"
        )

    def things(self, things: Things, may_own: bool = True) -> str:
        """`this customer's orders of products with this product's brand`."""
        if things.instance != self.head.instance or (things.is_given and not self.paraphrase):
            return self._told(things, may_own)
        if self.paraphrase:
            return self.paraphrase.things + (
                f" with {self.tests(things.conditions)}" if things.conditions else ""
            )
        text = self._told(things, may_own)
        if self._season:
            _, place, time = self._season
            whose = "the same" if time == self._schema.label_table.time else f"this {time}'s"
            return f"{text} at {whose} {place.replace('_', ' ')}"
        return text

    def _told(self, things: Things, may_own: bool) -> str:
        noun, relations = self._noun(things), list(things.relations)
        if things.listed_in:
            noun = f"{noun} (in {things.listed_in})"
        tests = [f"with {self.tests(things.conditions)}"] if things.conditions else []
        if len(relations) == 2 and (both := self._both(things, *relations)):
            return " ".join([noun, *tests, both])
        owners = [relation for relation in relations if self._is_owner(things, relation)]
        if owners and may_own and not things.is_given:
            relations.remove(owner := owners[0])
            noun = f"{self.things(owner.other)}'s {self._owned(things, owner) or noun}"
        elif things.is_single and not things.is_given:
            noun = f"the {self._nouns.table(self._table(things))} row"
        clauses = self._clauses(things, relations)
        if clauses and tests and not clauses[0].startswith(("with ", "whose ")):
            return " ".join([noun, *tests, " and ".join(clauses)])
        return " ".join([noun, " and ".join([*tests, *clauses])]).rstrip()

    def tests(self, conditions: Sequence[Condition]) -> str:
        return " and ".join(
            f"{self.column(test.column)}{_OPERATORS[test.operator]} {constant(test.value)}"
            for test in conditions
        )

    def column(self, ref: Ref) -> str:
        table = self.aggregate.body.table(self._schema, ref.instance)
        column, lender = self._nouns.column(table.name, ref.column), self.meaning.lenders.get(ref.instance)
        return f"{lender}.{column}" if lender and table.traits.has_links else column

    def period(self) -> str:
        """The words for the aggregate's window, with the space or comma that sets them off."""
        aggregate, is_temporal = self.aggregate, self._schema.is_temporal
        lag = f"{span_words(aggregate.lag, is_temporal)} " if aggregate.lag else ""
        clock, end = self.clock(), f"as of {lag}before the cutoff" if lag else "before the cutoff"
        match aggregate.window:
            case Span(length) if not is_temporal:
                time = clock or self._schema[aggregate.body.tables[aggregate.clock or 0]].time
                edge = f"{lag}before the cutoff" if lag else "the cutoff"
                text = f"with {time} at most {in_full(length)} before {edge}"
            case Span(length):
                span = span_words(length, True).removeprefix("1 ")
                text = f"in the {span} ending {lag}before the cutoff" if lag else f"in the {span} {end}"
                text = f"with {clock} {text}" if clock else text
            case Recent(count) if not clock and self._schema[self._table(self.head)].traits.group_by:
                return f", the last {count} {end}"
            case Recent(count):
                times = self._nouns.times(aggregate.body.tables[aggregate.clock or 0])
                last = f"last {times[:-1]}" if count == 1 else f"last {count} distinct {times}"
                text = f"at the {last} of {clock} {end}" if clock else f"at their {last} {end}"
            case _:
                text = f"by {clock} {end}" if clock else end if lag else self._all_time()
        is_close = self.head.depth <= 1 and not text.startswith(("with ", "by "))
        return text and f"{'' if is_close else ','} {text}"

    def _all_time(self) -> str:
        """It must be plain that it is the rows that come before the cutoff, and not some time in them."""
        head, value = self.head, self.aggregate.value
        if not (self._schema.cutoff and self._is_timed(head)) or head.is_single:
            return ""
        sets = [things for things in head.walk() if not things.is_single]
        if len(sets) > 1 and all(map(self._is_timed, sets)):
            return "all before the cutoff"
        own_time = (head.instance, self._schema[self._table(head)].time)
        return f"{'dated ' * ('time' in self._template.takes and value != own_time)}before the cutoff"

    def clock(self) -> str | None:
        """The time that a window or an order follows, where there is more than one that it could."""
        clock, body = self.aggregate.clock, self.aggregate.body
        timed = [things for things in self._in_order_told(self.head) if self._is_timed(things)]
        has_rivals = any(things is not self.head and not things.is_single for things in timed)
        if clock is None or self.paraphrase or (clock == self.head.instance and not has_rivals):
            return None
        table = body.table(self._schema, clock)
        twins = [things.instance for things in timed if self._table(things) == table.name]
        if len(twins) == 1:
            return f"{self._nouns.table(table.name)}.{table.time}"
        place = twins.index(clock)
        if len(timed) == 2:
            return f"the {('former', 'latter')[place]}'s {table.time}"
        ordinal = _ORDINALS[place] if place < len(_ORDINALS) else f"{place + 1}th"
        return f"the {ordinal} {self._nouns.table(table.name)}.{table.time}"

    def _in_order_told(self, things: Things) -> Iterator[Things]:
        owner = next((relation for relation in things.relations if self._is_owner(things, relation)), None)
        if owner:
            yield from self._in_order_told(owner.other)
        if not things.is_again:
            yield things
        for relation in things.relations:
            if relation is not owner:
                yield from self._in_order_told(relation.other)

    @property
    def counts_its_head(self) -> bool:
        """Distinct values of the key of some documents are distinct documents."""
        return self.meaning.is_keyed_by(self.aggregate.value) and self.aggregate.function == COUNT_DISTINCT

    @property
    def item(self) -> str:
        """One of the values that are told apart: `product` for a product_id."""
        ref = self.aggregate.value
        assert ref is not None
        is_own = ref.instance == self.head.instance
        return self._nouns.role(self._table(self.head), ref.column) if is_own else self.column(ref)

    def _value(self) -> str:
        return self.column(self.aggregate.value) if self.aggregate.value else ""

    def _values(self) -> str:
        if (ref := self.aggregate.value) and ref.instance == self.head.instance:
            table = self._table(self.head)
            if self._nouns.is_owner(table, ref.column) and (parent := self._nouns.parent(table, ref.column)):
                return self._nouns.rows(parent)
            if (made := self._schema[table][ref.column].expression) and made.function == "period":
                return f"{made.arguments[0]}s"
        return f"values of {self._value()}"

    def _table(self, things: Things) -> str:
        assert things.instance is not None
        return self.aggregate.body.tables[things.instance]

    def _is_timed(self, things: Things) -> bool:
        return things.instance is not None and bool(self._schema[self._table(things)].time)

    def _noun(self, things: Things) -> str:
        if things.is_given:
            return f"this {things.noun}"
        if things.is_again:
            return f"those {things.noun}"
        named = [r.hop.noun for r in things.relations[:1] if isinstance(r, Linked) and r.hop.noun]
        return named[0] if named else things.noun

    def _lead(self, things: Things, relation: Relation) -> str:
        """The words between some things and those that they are related to."""
        other = relation.other
        match relation:
            case Linked(hop=hop):
                is_named = relation is things.relations[0] and not things.is_given
                return hop.lead if is_named or not hop.noun else f"among the {hop.noun} of"
            case ChildOf(is_owner=True):
                return "of"
            case ChildOf(role=role) if other.is_given and role == other.noun:
                return "with"
            case ChildOf(role=role):
                return f"whose {role} is{'' if other.is_single else ' among'}"
            case ParentOf(role=None):
                return "of" if other.is_anchored else "with"
            case ParentOf(role=role):
                return f"named as {role} by"
            case Sharing(own=own, theirs=theirs) if own == theirs:
                return f"with the same {_listed(own)} as"
            case Sharing(theirs=theirs, is_owner=True):
                return f"of the {_listed(theirs)} of"
            case Sharing(own=own, theirs=theirs):
                return f"whose {_listed(own)} {'is' if len(own) == 1 else 'are'} the {_listed(theirs)} of"
            case Beside():
                return "taken with each of"

    def _clauses(self, things: Things, relations: list[Relation]) -> list[str]:
        keys = [r for r in relations if isinstance(r, ChildOf) and r.other.is_bare and r.other.is_given]
        if len(keys := [key for key in keys if key.role == key.other.noun]) > 1:
            rest = [relation for relation in relations if relation not in keys]
            return [f"with this {_listed([key.role for key in keys])}", *self._clauses(things, rest)]
        return [self._clause(things, relation, relation is relations[-1]) for relation in relations]

    def _clause(self, things: Things, relation: Relation, is_last: bool) -> str:
        if isinstance(relation, Linked) and (hop := relation.hop).again and _goes_on(relation):
            first, _, rest = self._clause(relation.other, relation.other.relations[0], is_last).partition(" ")
            return f"{first} {hop.again} {rest}"
        other = self.things(relation.other)
        is_closed = self._is_closed(relation.other)
        if isinstance(relation, Sharing) and is_closed and relation.other.is_single:
            theirs = f"{other}'s {_listed(relation.theirs)}"
            if relation.is_owner or relation.own == relation.theirs:
                return f"{'of' if relation.is_owner else 'with'} {theirs}"
            return f"whose {_listed(relation.own)} {'is' if len(relation.own) == 1 else 'are'} {theirs}"
        if not any(each.is_given or each.is_again for each in relation.other.walk()):
            other = f"some {other}"
        return f"{self._lead(things, relation)} {other if is_last or is_closed else f'({other})'}"

    def _both(self, things: Things, first: Relation, second: Relation) -> str | None:
        """`cited by both this from_doc and this to_doc`."""
        ends = first.other, second.other
        if replace(first, other=second.other) != second or not all(e.is_given and e.is_bare for e in ends):
            return None
        if isinstance(first, ChildOf):  # two keys of one row, which only their names tell apart
            return None
        return f"{self._lead(things, first)} both {' and '.join(sorted(map(self.things, ends)))}"

    def _is_owner(self, things: Things, relation: Relation) -> bool:
        """Whether it reads as a possessive: `this customer's orders`, `this order's product`."""
        other = relation.other
        if not (other.is_single and self._is_closed(other)):
            return False
        if isinstance(relation, ParentOf):
            return things.is_single
        if isinstance(relation, Linked) and len(things.relations) > 1:
            return False
        return not isinstance(relation, Sharing) and self._lead(things, relation) == "of"

    def _owned(self, things: Things, owner: Relation) -> str | None:
        if not things.is_single or things.instance is None:
            return None
        if isinstance(owner, ParentOf):
            return owner.role or self._nouns.row(self._table(things))
        return f"{self._nouns.table(self._table(things))} row"

    def _is_closed(self, things: Things) -> bool:
        """Whether its phrase ends with its own noun, so that nothing that follows can be taken for its."""
        if things.conditions or things.listed_in or len(things.relations) > 1:
            return False
        return all(not things.is_given and self._is_owner(things, relation) for relation in things.relations)


def _goes_on(relation: Linked) -> bool:
    """Whether nothing is said of the things at its other end, but the same hop again."""
    other = relation.other
    hops = [onward.hop if isinstance(onward, Linked) else None for onward in other.relations]
    return hops == [relation.hop] and not (other.is_given or other.conditions or other.listed_in)


def constant(value: Constant | tuple[Constant, ...]) -> str:
    if isinstance(value, tuple):
        more = f" and {len(value) - _VALUES_SHOWN} more" * (len(value) > _VALUES_SHOWN)
        return ", ".join(map(constant, value[:_VALUES_SHOWN])) + more
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}'" if isinstance(value, str) else in_full(value)


def with_codes(phrase: str, codes: Sequence[Constant]) -> str:
    """The phrase, followed by as many of the coded values as a sentence has room for."""
    if not codes:
        return phrase

    def showing(count: int) -> str:
        more = f" and {len(codes) - count} more" if count < len(codes) else ""
        return f"{phrase}, numbered from 1: {', '.join(map(constant, codes[:count]))}{more}"

    texts = map(showing, range(len(codes), 1, -1))
    return next((text for text in texts if len(text.split()) <= _WORDS_WITH_CODES), showing(1))


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
