"""Labels from a recipe. Cutoffs are numbered steps, so an event finds its own by arithmetic."""

from datetime import datetime
from math import ceil

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS, Context, Reader
from sqlfeat.schema.derivations import Outcomes
from sqlfeat.schema.model import Column, Table, Type
from sqlfeat.schema.spans import DAY

_AGGREGATES = {"sum": exp.Sum, "mean": exp.Avg, "min": exp.Min, "max": exp.Max}
# A date or a whole number stands for all of its day or step.
GRAIN = {Type.DATE: DAY, Type.INTEGER: 1}


def query(recipe: Outcomes, table: Table, context: Context, read: Reader) -> exp.Query:
    *key, cutoff, target = table.by_name
    steps = _Steps(recipe, context, read)
    same = [sql.equal(sql.column(n, "population"), sql.column(n, "outcomes")) for n in (*steps.keys, "step")]
    outcome: exp.Expr = sql.column("outcome", "outcomes")
    if recipe.aggregate in ("any", "none"):
        test = sql.not_null if recipe.aggregate == "any" else sql.is_null
        outcome = sql.when([test(outcome)], sql.literal(1), sql.literal(0))
    elif recipe.aggregate in ("count", "sum"):
        outcome = sql.coalesce(outcome, sql.literal(0))
    order = [sql.column(name, "population") for name in ("step", *steps.keys)]
    return sql.select(
        [
            *map(sql.alias, order[1:], key),
            sql.alias(steps.cutoff(order[0]), cutoff),
            sql.alias(outcome, target),
        ],
        sql.subquery(steps.population(), "population"),
        [sql.join(sql.subquery(steps.outcomes(), "outcomes"), same, "LEFT")],
        order=list(map(sql.ascending, order)),
    )


def lists(recipe: Outcomes, context: Context, read: Reader) -> exp.Expr:
    """The test that the recipe would list the label row's entity at that row's cutoff, on a step or not."""
    return _Steps(recipe, context, read).lists_label_row()


class _Steps:
    """Times here are distances from the first cutoff, so that cutoff number `step` lies at `step * every`."""

    def __init__(self, recipe: Outcomes, context: Context, read: Reader) -> None:
        self.recipe, self.context, self.read, schema = recipe, context, read, context.schema
        self.events, self.entity = schema[recipe.events], schema[recipe.entity]
        self.keys = [f"key_{position}" for position, _ in enumerate(recipe.via, start=1)]
        self.is_temporal = isinstance(recipe.first, str)
        first = recipe.first
        self.first = sql.moment(datetime.fromisoformat(first) if isinstance(first, str) else first)

    def cutoff(self, step: exp.Expr) -> exp.Expr:
        return sql.plus(self.first, sql.times(step, sql.length(self.recipe.every, self.is_temporal)))

    def outcomes(self) -> exp.Select:
        """For each entity and step with events in its horizon, their aggregate."""
        recipe, time = self.recipe, sql.column("happened")
        where = []
        if recipe.where:
            where = [sql.parenthesised(self.context.written(recipe.where.sql, recipe.where.dialect))]
        outcome: exp.Expr = exp.Count(this=exp.Star())
        extra = []
        if recipe.column:
            extra = [sql.alias(values.number(self.events[recipe.column]), "amount")]
            outcome = _AGGREGATES[recipe.aggregate](this=sql.column("amount"))
        step = sql.minus(self._step_of(time), sql.column("step"))
        within = sql.less(time, sql.plus(self._start_of(step), sql.literal(recipe.horizon)))
        return self._by_step(
            self._events(extra, where), step, recipe.horizon, [within], [sql.alias(outcome, "outcome")]
        )

    def population(self) -> exp.Select:
        """The entities known at each cutoff. To list one earlier would reveal that it is about to appear."""
        keys, known, step = (
            list(map(sql.column, self.keys)),
            sql.column("known"),
            sql.column("step", "cutoffs"),
        )
        if span := self.recipe.active_within:
            time = sql.column("happened")
            later = sql.plus(sql.plus(self._step_of(time), sql.literal(1)), sql.column("step"))
            start = self._start_of(later)
            tests = [sql.less(known, start), sql.at_least(sql.plus(time, sql.literal(span)), start)]
            members = self._by_step(self._events([], []), later, span, tests, [])
            on = [sql.equal(sql.column("step", "members"), step)]
        elif self.entity.time:
            members, on = self._entities_at(self._start_of(step))
        else:
            since = sql.alias(exp.Min(this=known), "known")
            members = sql.select([*keys, since], sql.subquery(self._events([], []), "events"), group=keys)
            on = [sql.less(known, self._start_of(step))]
        cutoffs = sql.subquery(self._complete_steps(), "cutoffs")
        return sql.select([*keys, step], sql.subquery(members, "members"), [sql.join(cutoffs, on)])

    def lists_label_row(self) -> exp.Expr:
        """What `population` asks of a step."""
        *key, cutoff, _ = self.context.schema.label_table.by_name
        start = self._since_first(self.context.label_column(cutoff), LABEL_ALIAS)
        members, tests = self._events([], []), [sql.less(sql.column("known", "members"), start)]
        if span := self.recipe.active_within:
            tests.append(sql.at_least(sql.plus(sql.column("happened", "members"), sql.literal(span)), start))
        elif self.entity.time:
            members, tests = self._entities_at(start)
        for own, name in zip(self.keys, key, strict=True):
            tests.append(sql.equal(sql.column(own, "members"), self.context.label_value(name)))
        return exp.Exists(this=sql.select([sql.literal(1)], sql.subquery(members, "members"), where=tests))

    def _entities_at(self, start: exp.Expr) -> tuple[exp.Select, list[exp.Expr]]:
        """The rows of a timed table of entities, and the tests that one of them holds at a cutoff."""
        times = [sql.alias(self._known(self.entity), "known")]
        tests = [sql.less(sql.column("known", "members"), start)]
        if self.entity.valid_until:
            times.append(sql.alias(self._distance(self.entity, self.entity.valid_until), "expires"))
            expires = sql.column("expires", "members")
            tests.append(sql.any_of([sql.is_null(expires), sql.at_least(expires, start)]))
        return self._rows(self.entity, self.entity.key, times, []), tests

    def _complete_steps(self) -> exp.Select:
        """Those whose horizon ends within the data. Past labels go on to the cutoffs that ask for them."""
        assert self.events.time
        latest = exp.Max(this=self._distance(self.events, self.events.time))
        shortfall = self.recipe.horizon - GRAIN.get(self.events[self.events.time].type, 0)
        last = sql.alias(self._step_of(sql.minus(latest, sql.literal(shortfall))), "last_step")
        source = self._source(self.events)
        if self.context.label_cte and (cutoff := self.context.schema.cutoff):
            latest = exp.Max(this=self._since_first(self.context.label_column(cutoff.name)))
            last = sql.alias(self._step_of(sql.minus(latest, sql.literal(self.recipe.horizon))), "last_step")
            source = sql.table(self.context.label_cte)
        bounds = sql.subquery(sql.select([last], source), "bounds")
        last_step = sql.column("last_step")
        return sql.select([self._series(last_step)], bounds, where=[sql.at_least(last_step, sql.literal(0))])

    def _by_step(
        self, events: exp.Select, step: exp.Expr, span: float, tests: list[exp.Expr], measures: list[exp.Expr]
    ) -> exp.Select:
        """Each event counts towards every cutoff within a span of it."""
        offsets = sql.select([self._series(sql.literal(ceil(span / self.recipe.every) - 1))])
        keys = list(map(sql.column, self.keys))
        return sql.select(
            [*keys, sql.alias(step, "step"), *measures],
            sql.subquery(events, "events"),
            [sql.join(sql.subquery(offsets, "offsets"), [])],
            where=tests,
            group=[*keys, step],
        )

    def _events(self, extra: list[exp.Expr], where: list[exp.Expr]) -> exp.Select:
        assert self.events.time
        happened = sql.alias(self._distance(self.events, self.events.time), "happened")
        known = sql.alias(self._known(self.events), "known")
        return self._rows(self.events, self.recipe.via, [happened, known, *extra], where)

    def _rows(
        self, table: Table, key: tuple[str, ...], extra: list[exp.Expr], where: list[exp.Expr]
    ) -> exp.Select:
        keys = [
            sql.alias(values.typed(table[name]), alias) for name, alias in zip(key, self.keys, strict=True)
        ]
        filled = [sql.not_null(values.typed(table[name])) for name in (*key, table.time) if name]
        return sql.select([*keys, *extra], self._source(table), where=[*filled, *where])

    def _source(self, table: Table) -> exp.Expr:
        return self.read(table, table.relation)

    def _known(self, table: Table) -> exp.Expr:
        return sql.greatest(*(self._distance(table, name) for name in (table.time, table.loaded_at) if name))

    def _distance(self, table: Table, column: str) -> exp.Expr:
        return self._since_first(table[column])

    def _since_first(self, time: Column, alias: str | None = None) -> exp.Expr:
        first = sql.native("seconds", self.first) if self.is_temporal else self.first
        return sql.minus(values.elapsed(time, alias), first)

    def _step_of(self, distance: exp.Expr) -> exp.Expr:
        return sql.cast(exp.Floor(this=sql.divided(distance, sql.literal(self.recipe.every))), "bigint")

    def _start_of(self, step: exp.Expr) -> exp.Expr:
        return sql.times(step, sql.cast(sql.literal(self.recipe.every), "double"))

    def _series(self, last: exp.Expr) -> exp.Expr:
        """The column `step`, from 0 to `last`."""
        return sql.alias(sql.native("series", sql.literal(0), last), "step")
