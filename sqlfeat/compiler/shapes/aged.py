"""Trends and decayed aggregates, in the blocks of time that `blocks` uses.

A row's age differs for each probe, but its age at the start of its block does not. So the states run over
that, and each probe then moves them to its own cutoff.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.scan import CUTOFF, KNOWN_AT, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import blocks, timeline
from sqlfeat.compiler.shapes.shape import Shape, constants, has_fixed_width, key_columns, span_of
from sqlfeat.features.feature import Aggregate
from sqlfeat.features.templates import Template, builtin_templates, variables
from sqlfeat.schema.spans import DAY

_ZERO = sql.literal(0)
_STATES_OF_A_SLOPE = 5


class Aged(Shape):
    title = "by_age"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        if not (span_of(aggregate) and _can_move(spec.template(aggregate))):
            return False
        fits = timeline.fits(spec, aggregate) and timeline.is_ordered(spec, aggregate)
        return fits and has_fixed_width(aggregate) and spec.reads_far_only(aggregate)

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return aggregate.window

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        calls = {(call, a.value, a.body.conditions) for a in aggregates for call in _calls(spec.template(a))}
        states = sum(_STATES_OF_A_SLOPE if isinstance(call, exp.RegrSlope) else 1 for call, *_ in calls)
        rows, unsummed = spec.rows + 2 * spec.probes, sum(not isinstance(call, exp.Sum) for call, *_ in calls)
        rescanning = timeline.rescanning_cost(spec, rows, span_of(aggregates[0]), unsummed)
        return 2 * (timeline.cost(rows, states) + rescanning)

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        states = _States(scan, span_of(next(iter(outputs))))
        columns = [sql.alias(formulas.as_double(states.value(each)), name) for each, name in outputs.items()]
        swept = states.line.sweep(scan.rows, states.carried, states.running, states.halves)
        return states.line.of_probes(swept, [*key_columns(scan), *columns])


class _States:
    """The columns of one pass: what each row carries, and what runs over both halves of a window."""

    def __init__(self, scan: Scan, span: float) -> None:
        self._scan, context = scan, scan.context
        self.line, self.halves = timeline.Timeline(scan, [0, span]), blocks.halves(scan, span)
        self.carried: dict[str, exp.Expr] = {}
        self.running: dict[str, exp.Expr] = {}
        self._names: dict[exp.Expr, str] = {}
        width = sql.double(span / (DAY if context.schema.is_temporal else 1))
        start = sql.times(sql.cast(context.block(sql.column(KNOWN_AT), span), "double"), width)
        self._age = sql.minus(start, scan.row_time().column)
        self._waited = sql.minus(context.in_units(sql.column(CUTOFF)), start)  # from the block's start

    def value(self, aggregate: Aggregate) -> exp.Expr:
        template, known = self._scan.spec.template(aggregate), constants(self._scan, aggregate)
        return formulas.with_calls(template.definition, known, lambda call: self._total(aggregate, call))

    def _total(self, aggregate: Aggregate, call: exp.Expr) -> exp.Expr:
        scan, waited = self._scan, self._at_edges("waited", [self._waited] * 2)
        known = constants(scan, aggregate) | {"age": self._age}
        known |= {"value": scan.value(aggregate).column} if aggregate.value else {}
        tests = [test.column for test in scan.tests(aggregate)]
        term = self._carry("term", sql.when(tests, formulas.fill(call.this, known)))
        if isinstance(call, exp.RegrSlope):
            age = self._carry("age", sql.when([*tests, sql.not_null(known["value"])], self._age))
            return self._slope(term, age, waited)
        if isinstance(call, exp.Sum):
            weight = call.find(exp.Pow)
            assert weight
            decays = (formulas.fill(weight, known | {"age": time}) for time in waited)
            sums = map(sql.times, self._over("SUM", term), decays)
            return sql.plus(*(sql.coalesce(half, _ZERO) for half in sums))
        function, extreme = ("MIN", sql.least) if isinstance(call, exp.Min) else ("MAX", sql.greatest)
        return extreme(*map(sql.plus, self._over(function, term), waited))

    def _slope(self, value: exp.Expr, age: exp.Expr, waited: Sequence[exp.Expr]) -> exp.Expr:
        """From each half's own means and moments, since plain sums of squares would lose their digits."""
        sizes = [sql.cast(size, "double") for size in self._over("COUNT", age)]

        def means(column: exp.Expr) -> list[exp.Expr]:
            return list(map(sql.divided, self._over("SUM", column), map(sql.nonzero, sizes)))

        age_gap = sql.minus(*map(sql.plus, means(age), waited))
        pull = sql.times(age_gap, sql.divided(sql.times(*sizes), sql.nonzero(sql.plus(*sizes))))

        def pooled(moments: Sequence[exp.Expr], gap: exp.Expr) -> exp.Expr:
            within = (sql.coalesce(product, _ZERO) for product in map(sql.times, sizes, moments))
            return sql.plus(sql.plus(*within), sql.coalesce(sql.times(gap, pull), _ZERO))

        covariance = pooled(self._over("COVAR_POP", value, age), sql.minus(*means(value)))
        variance = pooled(self._over("VAR_POP", age), age_gap)
        return sql.divided(sql.minus(_ZERO, covariance), sql.nonzero(variance))

    def _over(self, function: str, *arguments: exp.Expr) -> list[exp.Expr]:
        calls = [sql.over(sql.aggregate(function, *arguments), half) for half in self.halves]
        return self._at_edges(f"{function.lower()}_{arguments[0].name}", calls)

    def _at_edges(self, title: str, values: Sequence[exp.Expr]) -> list[exp.Expr]:
        """The first value at the cutoff, and the second at the window's start."""
        names = (self._named(self.running, title, value) for value in values)
        return list(map(self.line.at, self.line.spans, names))

    def _carry(self, title: str, value: exp.Expr) -> exp.Expr:
        return sql.column(self._named(self.carried, title, value))

    def _named(self, columns: dict[str, exp.Expr], title: str, value: exp.Expr) -> str:
        if value not in self._names:
            self._names[value] = self._scan.names.claim(title)
            columns[self._names[value]] = value
        return self._names[value]


@cache
def _calls(template: Template) -> frozenset[exp.Expr]:
    return frozenset(call.copy() for call in template.definition.find_all(exp.AggFunc))


@cache
def _can_move(template: Template) -> bool:
    """Whether it has only calls of the built-in aggregates of `age`, whose states this shape can move."""
    built_in = (each for each in builtin_templates().values() if "age" in variables(each.definition))
    return _calls(template) <= {call for each in built_in for call in _calls(each)}
