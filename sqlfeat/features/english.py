"""Features in plain English."""

from dataclasses import replace
from functools import reduce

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
from sqlfeat.features.provenance import unproven_columns
from sqlfeat.features.structure import alike, bound_columns, determined, reading_order
from sqlfeat.features.templates import Template, Templates
from sqlfeat.schema.derivations import Rollup
from sqlfeat.schema.model import Constant, Schema, Table
from sqlfeat.schema.spans import span_words

_CALENDAR = {
    "hour": "Hour of the cutoff, in UTC",
    "weekday": "Weekday of the cutoff (1 is Monday)",
    "day": "Day of the month of the cutoff",
    "month": "Month of the cutoff",
}
_OPERATORS = {"=": "is", ">": "is over", "<=": "is at most"}
_ARITHMETIC = {"-": "less", "/": "divided by", "+": "plus", "*": "times"}
_CODES_SHOWN = 3


def describe(schema: Schema, templates: Templates, feature: Feature) -> str:
    """One sentence."""
    phrase = _phrase(schema, templates, feature)
    if unproven := unproven_columns(schema, feature):
        return f"{phrase} (unproven: {', '.join(unproven)} as stored today)."
    return phrase + "."


def join_path(schema: Schema, body: Body) -> str:
    """The tables and their joins, outwards from the label row: `label.user_id = orders.user_id`."""
    order = [LABEL, *reading_order(body)]

    def alias(instance: int) -> str:
        if instance == LABEL:
            return "label"
        twins = [other for other in order[1:] if body.tables[other] == body.tables[instance]]
        return body.tables[instance] + "'" * twins.index(instance)

    chains = sorted(
        (sorted((order.index(ref.instance), ref) for ref in equal) for equal in body.equalities),
        key=lambda chain: chain[1],
    )
    joins = [" = ".join(f"{alias(ref.instance)}.{ref.column}" for _, ref in chain) for chain in chains]
    return ", ".join(joins or body.tables)


def _phrase(schema: Schema, templates: Templates, feature: Feature, after: Feature | None = None) -> str:
    """What has been said of the feature that it comes `after` is not said again."""
    match feature:
        case Aggregate():
            return _Wording(schema, feature, templates[feature.function]).sentence(after)
        case LabelColumn(column, codes):
            return f"This row's {column}{_coding(codes)}"
        case Calendar(part):
            return _CALENDAR[part]
        case Custom():
            return "Written in SQL by an analyst"
        case Arithmetic("/", Aggregate(function="count") as part, whole) if is_share(part, whole):
            return _Wording(schema, part, templates[part.function]).share()
        case Arithmetic(operator, left, right):
            first, second = _phrase(schema, templates, left), _phrase(schema, templates, right, left)
            second = second[0].lower() + second[1:]
            second = second if second.startswith(("the ", "this ", "whether ")) else f"the {second}"
            second = f"({second})" if isinstance(right, Arithmetic) else second
            return f"{first}, {_ARITHMETIC[operator]} {second}"


class _Wording:
    def __init__(self, schema: Schema, aggregate: Aggregate, template: Template) -> None:
        self.schema, self.aggregate, self.body, self.template = schema, aggregate, aggregate.body, template
        self.looked_up = determined(schema, self.body, [LABEL])
        order = reading_order(self.body)
        many = [instance for instance in order if instance not in self.looked_up]
        # The sentence is about the rows of the instance that fixes most others: orders, not their products.
        self.subject = max(reversed(many or order), key=lambda instance: self._reach(instance) if many else 0)
        self.told = {self.subject}

    def sentence(self, after: Feature | None) -> str:
        aggregate, temporal = self.aggregate, self.schema.is_temporal
        words = {
            "rows": self._rows_again(after) or self._rows(self.subject) + self._period(),
            "value": self._column(aggregate.value, self.subject) if aggregate.value else "",
            "Units": "Days" if temporal else "Time",
            "unit": "day" if temporal else "unit of time",
        }
        pieces = self.template.says.replace("}", "{").split("{")
        return "".join(words.get(piece, piece) for piece in pieces) + self._lag() + _coding(aggregate.codes)

    def share(self) -> str:
        whole = _Wording(self.schema, replace(self.aggregate, body=self.body.joins), self.template)
        tests = " and ".join(self._test(condition, self.subject) for condition in self.body.conditions)
        return f"Of {whole._rows(self.subject)}{self._period()}, the share {tests}{self._lag()}"

    def _lag(self) -> str:
        lag = self.aggregate.lag
        return f", with the cutoff moved {span_words(lag, self.schema.is_temporal)} back" if lag else ""

    def _reach(self, instance: int) -> int:
        return len(determined(self.schema, self.body, [instance], without=self.looked_up))

    def _rows_again(self, said: Feature | None) -> str | None:
        if not isinstance(said, Aggregate) or self.body not in (said.body, said.body.joins):
            return None
        if self.template.rows == "one" and self.body == said.body:
            return "that row"
        rows = "those rows"
        if self.body != said.body:
            tested = (self._column(condition.column, self.subject) for condition in said.body.conditions)
            rows = f"such rows with any {' and '.join(dict.fromkeys(tested))}"
        if said.window == self.aggregate.window:
            return rows
        period = self._period() if self.aggregate.window else ", at any time before the cutoff"
        return rows.replace("those", "such") + period.removeprefix(",")

    def _rows(self, instance: int) -> str:
        body = self.body
        attached = self._plain_lookups(instance)
        self.told |= set(attached)
        clauses, nested = [], []
        for equal in body.equalities:
            for own in (ref for ref in equal if ref.instance == instance):
                label = [ref for ref in equal if ref.instance == LABEL]
                clauses += [_having(own.column, ref.column, f"this {ref.column}") for ref in label]
                nested += [(own, ref) for ref in equal if ref.instance not in (LABEL, *self.told)]
        clauses += [
            self._test(condition, instance)
            for condition in body.conditions
            if condition.column.instance in (instance, *attached)
        ]
        for other in dict.fromkeys(ref.instance for _, ref in nested):
            if other not in self.told:
                self.told.add(other)
                own_columns = " and ".join(own.column for own, ref in nested if ref.instance == other)
                theirs = " and ".join(ref.column for _, ref in nested if ref.instance == other)
                clauses.append(
                    self._likeness(own_columns, other)
                    or _having(own_columns, theirs, f"the {theirs} of {self._rows(other)}")
                )
        is_single = self.template.rows == "one" if instance == self.subject else self._is_fixed(instance)
        noun = _noun(self.schema, body.table(self.schema, instance), is_single)
        return reduce(_followed_by, clauses[1:], " ".join([noun, *clauses[:1]]))

    def _likeness(self, column: str, parent: int) -> str | None:
        """The short way to say that a row's parent is like the label row's."""
        twin = alike(self.schema, self.body, parent)
        if twin is None or twin.instance not in self.looked_up or not self._is_fixed(parent):
            return None
        both = (parent, twin.instance)
        bound = [equal for equal in self.body.equalities if any(ref.instance in both for ref in equal)]
        label = [equal[0].column for equal in bound if equal[0].instance == LABEL]
        if len(bound) > 3 or len(label) != 1 or any(c.column.instance in both for c in self.body.conditions):
            return None
        self.told.add(twin.instance)
        return f"whose {column} has the same {twin.column} as this {label[0]}"

    def _is_fixed(self, instance: int) -> bool:
        return instance in (*self.looked_up, *determined(self.schema, self.body, [self.subject]))

    def _plain_lookups(self, instance: int) -> list[int]:
        """The instance's parents that only lend it columns."""
        fixed = determined(self.schema, self.body, [instance], without=[*self.looked_up, *self.told])
        others = [instance for instance in (LABEL, *range(len(self.body.tables))) if instance not in fixed]
        return [
            other
            for other in fixed[1:]
            if bound_columns(self.body, other, others) <= bound_columns(self.body, other, [instance])
        ]

    def _column(self, ref: Ref, speaking_of: int) -> str:
        table = self.body.table(self.schema, ref.instance)
        if isinstance(table.derivation, Rollup):
            for measure in (measure for measure in table.derivation.measures if measure.name == ref.column):
                words = {"count": "the group's size", "gap": f"the time since the previous {table.time}"}
                return words.get(measure.function, f"the group's total {measure.column}")
        return ref.column if ref.instance == speaking_of else f"{table.name}.{ref.column}"

    def _test(self, condition: Condition, speaking_of: int) -> str:
        column = self._column(condition.column, speaking_of)
        return f"whose {column} {_OPERATORS[condition.operator]} {_constant(condition.value)}"

    def _clock(self) -> str:
        assert self.aggregate.clock is not None
        time = self.body.table(self.schema, self.aggregate.clock).time
        return self._column(Ref(self.aggregate.clock, time or ""), self.subject)

    def _period(self) -> str:
        aggregate, schema = self.aggregate, self.schema
        whose = "" if aggregate.clock in (None, self.subject) else f", by {self._clock()}"
        match aggregate.window:
            case Span(length) if schema.is_temporal:
                return f", in the {span_words(length, True).removeprefix('1 ')} before the cutoff{whose}"
            case Span(length):
                return f", at most {span_words(length, False)} before the cutoff{whose}"
            case Recent(count):
                times = "the latest value" if count == 1 else f"the {count} latest values"
                return f", at {times} of {self._clock()} before the cutoff"
        is_timed = (
            schema.cutoff and self.body.table(schema, self.subject).time and self.template.rows != "one"
        )
        return ", before the cutoff" if is_timed else ""


def _having(own: str, theirs: str, phrase: str) -> str:
    return f"with {phrase}" if own == theirs else f"whose {own} {'are' if ' and ' in own else 'is'} {phrase}"


def _followed_by(text: str, clause: str) -> str:
    if " whose " in text or " of " in text:
        return f"{text}, and {clause}"
    if clause.startswith("with this ") and " with this " in text:
        return f"{text.replace(' and ', ', ')} and {clause.removeprefix('with this ')}"
    return f"{text} and {clause.removeprefix('with ')}" if clause.startswith("with ") else f"{text} {clause}"


def _noun(schema: Schema, table: Table, is_single: bool) -> str:
    if isinstance(table.derivation, Rollup):
        return f"{table.derivation.source} (grouped by {table.time})"
    if is_single:
        return f"the {table.name} row"
    return table.name if table.name.endswith("s") else f"{table.name} rows"


def _constant(value: Constant) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}'" if isinstance(value, str) else f"{value:.12g}"


def _coding(codes: tuple[Constant, ...]) -> str:
    shown = [f"{number} is {_constant(value)}" for number, value in enumerate(codes[:_CODES_SHOWN], start=1)]
    return f", as a code ({', '.join(shown)}{', and so on' * (len(codes) > _CODES_SHOWN)})" if codes else ""
