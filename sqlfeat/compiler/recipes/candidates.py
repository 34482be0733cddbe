"""The items that are proposed to each entity, from the past alone: its own, related and popular ones.

Scores are sums of whole numbers, so that every engine ranks alike.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import ceil

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.recipes.events import HAPPENED, KNOWN, key_names, same
from sqlfeat.compiler.recipes.steps import STEP, Steps
from sqlfeat.features.names import Names
from sqlfeat.schema import limits
from sqlfeat.schema.model import Column, Table, Type
from sqlfeat.schema.questions import Candidates

SCORES = REPEAT, RELATED, POPULARITY = "repeat_score", "related_score", "popularity_score"
RELEVANT = "sqlfeat_relevant"  # an entity's true items, on its list or not

OWN_ITEMS, RELATED_ITEMS, POPULAR_ITEMS = limits.ITEMS_RECOMMENDED, 50, limits.ITEMS_RECOMMENDED
SEEDS = 20  # an entity's best items that are paired with each other, and each item's neighbours
SHRINKAGE = 5  # entities added to each item's count, so that one shared buyer makes no close pair
HALF_LIFE = 8  # in horizons, of an entity's own events. That of popularity is one.
CUTOFFS = 6  # the latest, of those whose horizons do not overlap
ACTIVE_LISTS, IDLE_LISTS = 2_000, 500  # at each cutoff: of entities with a true item, and of the others
_BITS = 20
_PRIME = 1009  # squares modulo a prime scatter alike on every engine, which hashes do not

_PLACE, _CUTOFF, _AGE, _NUMBER, _STRIDE = "place", "cutoff", "age", "number", "stride"
_ONE = sql.literal(1)


def query(recipe: Candidates, table: Table, context: Context, read: Reader) -> exp.Query:
    return Lists(recipe, table, context, read).sampled()


class Lists:
    """One statement's steps. Each public method ends it."""

    def __init__(self, recipe: Candidates, table: Table, context: Context, read: Reader) -> None:
        self._recipe, self._table, self._schema, self._read = recipe, table, context.schema, read
        self._steps = Steps(recipe.outcomes, context, read)
        self._entity = [STEP, *self._steps.keys]
        self._item = key_names((*recipe.outcomes.paths, recipe.item))[len(self._steps.keys) :]
        self._pair = [*self._entity, *self._item]
        self._ctes: list[exp.CTE] = []
        written = (self._steps.events.counted(recipe.item), *self._steps.admitted("members", _ONE))
        read_tables = (node.name for tree in written for node in tree.find_all(exp.Table))
        self._names = Names([*(own.relation for own in context.schema.tables), *read_tables])

    def at(self, moment: exp.Expr) -> exp.Select:
        """Every entity's whole list at one cutoff."""
        only = sql.select([sql.alias(sql.literal(0), STEP), sql.alias(moment, _CUTOFF)])
        self._cutoffs = self._add("cutoffs", only)
        return self._ended(self._proposed(self._population), [])

    def held_out(self) -> exp.Select:
        """At the last cutoff, the whole lists of some entities that had an event, with the outcomes."""
        self._cutoffs = self._latest_cutoffs(1)
        is_active = [sql.less(sql.literal(0), sql.column(RELEVANT))]
        lists = self._add("active", sql.select([exp.Star()], sql.table(self._drawn()), where=is_active))
        relevant = sql.column(RELEVANT, "lists")
        return self._ended(self._proposed(lists), [self._outcome, relevant], lists)

    def sampled(self) -> exp.Select:
        """Every true item on a list, and of the others fewer the further down they are."""
        self._cutoffs = self._latest_cutoffs(CUTOFFS)
        lists, place = self._drawn(), sql.column(_PLACE, "proposed")
        stride = _whole(exp.Ceil(this=sql.divided(sql.cast(place, "double"), sql.literal(2))))
        is_true = sql.not_null(sql.column(STEP, "truth"))
        weight = sql.times(sql.column(_STRIDE, "lists"), sql.when([is_true], _ONE, stride))
        turn = sql.plus(sql.times(place, sql.literal(CUTOFFS)), sql.column(STEP, "lists"))
        phase = exp.Mod(this=sql.operand(sql.times(turn, turn)), expression=sql.literal(_PRIME))
        is_drawn = _divides(stride, sql.plus(sql.column(_NUMBER, "lists"), phase))
        columns = [sql.alias(sql.cast(weight, "double"), list(self._table.by_name)[-2]), self._outcome]
        return self._ended(self._proposed(lists), columns, lists, [sql.any_of([is_true, is_drawn])])

    def _latest_cutoffs(self, count: int) -> str:
        recipe, step = self._recipe.outcomes, sql.column(STEP)
        apart = ceil(recipe.delay / recipe.every)
        back = sql.alias(sql.minus(sql.window(exp.Max(this=step), []), step), "back")
        steps = sql.subquery(sql.select([step, back], sql.subquery(self._steps.complete(), "over")), "steps")
        tests = [_divides(sql.literal(apart), sql.column("back"))]
        tests.append(sql.less(sql.column("back"), sql.literal(apart * count)))
        columns = [step, sql.alias(self._steps.cutoff(step), _CUTOFF)]
        return self._add("cutoffs", sql.select(columns, steps, where=tests))

    @cached_property
    def _population(self) -> str:
        cutoff = sql.column(_CUTOFF, "cutoffs")
        members, tests = self._steps.members(cutoff)
        columns = [*_columns(self._entity), cutoff]
        listed = sql.select(
            columns, members, [sql.join(sql.table(self._cutoffs, "cutoffs"), tests)], distinct=True
        )
        admitted = self._steps.admitted("listed", sql.column(_CUTOFF, "listed"))
        return self._add(
            "population", sql.select([exp.Star()], sql.subquery(listed, "listed"), where=admitted)
        )

    @cached_property
    def _history(self) -> str:
        """Each entity's earlier items, in the order of their events, where recent ones count more."""
        start = self._steps.distance(sql.column(_CUTOFF, "cutoffs"))
        horizons = sql.divided(
            sql.minus(start, sql.column(HAPPENED)), sql.literal(self._recipe.outcomes.horizon)
        )
        age, pair = exp.Floor(this=horizons), _columns(self._pair)
        rows = sql.select(
            [*pair, sql.alias(_sum(_decayed(age, HALF_LIFE)), REPEAT), sql.alias(exp.Min(this=age), _AGE)],
            sql.subquery(self._steps.events.all(self._recipe.item), "events"),
            [sql.join(sql.table(self._cutoffs, "cutoffs"), [sql.less(sql.column(KNOWN), start)])],
            group=pair,
        )
        return self._add("history", self._ranked(rows, self._entity, REPEAT))

    @cached_property
    def _popularity(self) -> str:
        """Each entity counts once, by its latest event."""
        group, score = (
            _columns([STEP, *self._item]),
            sql.alias(_sum(_decayed(sql.column(_AGE), 1)), POPULARITY),
        )
        rows = sql.select([*group, score], sql.table(self._history), group=group)
        return self._add("popularity", self._ranked(rows, [STEP], POPULARITY))

    def _related(self, lists: str) -> str:
        """Items that are new to the entity, by their cosine with its best ones."""
        holders = sql.window(exp.Count(this=exp.Star()), _columns([STEP, *self._item]))
        shrunk = sql.alias(sql.cast(sql.plus(holders, sql.literal(SHRINKAGE)), "double"), "holders")
        seeds = self._add(
            "seeds",
            sql.select(
                [*_columns(self._pair), shrunk], sql.table(self._history), where=[_among_first(SEEDS)]
            ),
        )

        froms = [f"from_{name}" for name in self._item]
        sizes = [sql.column("holders", side) for side in ("one", "other")]
        group = [sql.column(STEP, "one"), *_columns(self._item, "one"), *_columns(self._item, "other")]
        cosine = sql.divided(
            sql.times(exp.Count(this=exp.Star()), sql.literal(2**_BITS)), exp.Sqrt(this=sql.times(*sizes))
        )
        differ = exp.Not(this=sql.parenthesised(sql.all_of(same(self._item, "one", "other"))))
        pairs = sql.select(
            [
                *map(sql.alias, group, [STEP, *froms, *self._item]),
                sql.alias(_whole(exp.Floor(this=cosine)), "cosine"),
            ],
            sql.table(seeds, "one"),
            [sql.join(sql.table(seeds, "other"), [*same(self._entity, "one", "other"), differ])],
            group=[*group, *sizes],
        )
        neighbours = self._add("neighbours", self._ranked(pairs, [STEP, *froms], "cosine"))

        ends = zip([STEP, *self._item], [STEP, *froms], strict=True)
        leads = [sql.equal(sql.column(own, "seeds"), sql.column(end, "neighbours")) for own, end in ends]
        pair = [*_columns(self._entity, "seeds"), *_columns(self._item, "neighbours")]
        had = [*same(self._entity, "seeds", "history"), *same(self._item, "neighbours", "history")]
        rows = sql.select(
            [*pair, sql.alias(_sum(sql.column("cosine")), RELATED)],
            sql.table(seeds, "seeds"),
            [
                sql.join(sql.table(lists, "lists"), same(self._entity, "seeds", "lists")),
                sql.join(sql.table(neighbours, "neighbours"), [*leads, _among_first(SEEDS, "neighbours")]),
                sql.join(sql.table(self._history, "history"), had, "LEFT"),
            ],
            where=[sql.is_null(sql.column(STEP, "history"))],
            group=pair,
        )
        return self._add("related", self._ranked(rows, self._entity, RELATED))

    def _proposed(self, lists: str) -> str:
        """The lists of these entities. An item's place is its best among the three orders."""
        related, is_new = self._related(lists), self._recipe.new_only
        # Without an entity's own items, its list has room for more of the others.
        sizes = {related: RELATED_ITEMS * (1 + is_new), self._popularity: POPULAR_ITEMS * (1 + is_new)}
        sizes |= {} if is_new else {self._history: OWN_ITEMS}
        place, own = sql.column(_PLACE), _columns([*self._entity, _CUTOFF], "lists")
        parts = []
        for source, size in sizes.items():
            on = same([STEP] if source == self._popularity else self._entity, "lists", "best")
            best = sql.join(sql.table(source, "best"), [*on, _among_first(size, "best")])
            parts.append(sql.select([*own, *_columns(self._item), place], sql.table(lists, "lists"), [best]))
        group = _columns([*self._pair, _CUTOFF])
        offers = sql.subquery(sql.union_all(parts), "offers")
        merged = sql.select([*group, sql.alias(exp.Min(this=place), _PLACE)], offers, group=group)

        scored = {REPEAT: self._history, RELATED: related, POPULARITY: self._popularity}
        joins = [
            sql.join(
                sql.table(source, score),
                same([STEP, *self._item] if score == POPULARITY else self._pair, "merged", score),
                "LEFT",
            )
            for score, source in scored.items()
        ]
        whole = (
            sql.cast(sql.coalesce(sql.column(score, score), sql.literal(0)), "double") for score in SCORES
        )
        scores = map(sql.alias, (sql.divided(score, sql.literal(2**_BITS)) for score in whole), SCORES)
        tests = [sql.is_null(sql.column(REPEAT, REPEAT))] if is_new else []
        columns = [*_columns([*self._pair, _CUTOFF, _PLACE], "merged"), *scores]
        rows = sql.select(
            columns, sql.subquery(merged, "merged"), joins, where=[*tests, *self._is_on_offer()]
        )
        return self._add("proposed", rows)

    def _is_on_offer(self) -> Iterable[exp.Expr]:
        """An item may have been withdrawn, and nobody is proposed to themselves."""
        hop, item = self._recipe.item[-1], _columns(self._item, "merged")
        table = self._schema[hop.parent]
        if self._recipe.outcomes.entities == (table.name,):
            own = _columns(self._steps.keys, "merged")
            yield exp.Not(this=sql.parenthesised(sql.all_of(map(sql.equal, own, item))))
        if table.valid_until:
            tests = list(map(sql.equal, (values.typed(table[name], "item") for name in hop.key), item))
            end, cutoff = table[table.valid_until], sql.column(_CUTOFF, "merged")
            cutoff_day = sql.cast(sql.cast(cutoff, "date"), sql.NAIVE) if end.type is Type.DATE else cutoff
            tests.append(sql.less(values.instant(end, "item"), cutoff_day))
            yield exp.Not(this=exp.Exists(this=sql.select([_ONE], self._read(table, "item"), where=tests)))

    @cached_property
    def _truth(self) -> str:
        recipe, time, cutoff = self._recipe.outcomes, sql.column(HAPPENED), sql.column(_CUTOFF, "cutoffs")
        within = [sql.at_least(time, self._steps.distance(cutoff, recipe.gap))]
        within.append(sql.less(time, self._steps.distance(cutoff, *recipe.shifts)))
        events = sql.subquery(self._steps.events.counted(self._recipe.item), "events")
        joins = [sql.join(sql.table(self._cutoffs, "cutoffs"), within)]
        rows = sql.select(_columns(self._pair), events, joins, distinct=True)
        if self._recipe.new_only:
            had = sql.join(sql.table(self._history, "history"), same(self._pair, "had", "history"), "LEFT")
            is_new = [sql.is_null(sql.column(STEP, "history"))]
            rows = sql.select(_columns(self._pair, "had"), sql.subquery(rows, "had"), [had], where=is_new)
        return self._add("truth", rows)

    def _drawn(self) -> str:
        """Every so-manieth entity, of those with a true item and of the others."""
        entity, count = _columns(self._entity, "population"), exp.Count(this=sql.column(STEP, "truth"))
        group = [*entity, sql.column(_CUTOFF)]
        truth = sql.join(sql.table(self._truth, "truth"), same(self._entity, "population", "truth"), "LEFT")
        counted = sql.select(
            [*group, sql.alias(count, RELEVANT)],
            sql.table(self._population, "population"),
            [truth],
            group=group,
        )
        most = sql.when(
            [sql.less(sql.literal(0), sql.column(RELEVANT))],
            sql.literal(ACTIVE_LISTS),
            sql.literal(IDLE_LISTS),
        )
        stratum = [sql.column(STEP), most]
        size = sql.cast(sql.window(exp.Count(this=exp.Star()), stratum), "double")
        order = self._in_order(self._steps.keys, self._key_columns[: len(self._steps.keys)])
        turn = sql.plus(sql.window(exp.RowNumber(), stratum, order), sql.column(STEP))
        columns = [
            exp.Star(),
            sql.alias(turn, "turn"),
            sql.alias(_whole(exp.Ceil(this=sql.divided(size, most))), _STRIDE),
        ]
        turns = sql.subquery(sql.select(columns, sql.subquery(counted, "counted")), "turns")
        number = _whole(sql.divided(sql.cast(sql.column("turn"), "double"), sql.column(_STRIDE)))
        is_drawn = [_divides(sql.column(_STRIDE), sql.column("turn"))]
        return self._add("drawn", sql.select([exp.Star(), sql.alias(number, _NUMBER)], turns, where=is_drawn))

    @property
    def _outcome(self) -> exp.Expr:
        label = self._steps.events.label(sql.column(STEP, "truth"))
        return sql.alias(label, list(self._table.by_name)[-1])

    @property
    def _key_columns(self) -> Sequence[Column]:
        paths = (*self._recipe.outcomes.paths, self._recipe.item)
        return [self._schema[path[-1].parent][name] for path in paths for name in path[-1].key]

    def _in_order(self, names: Sequence[str], like: Sequence[Column]) -> list[exp.Expr]:
        columns = (Column(name, column.type) for name, column in zip(names, like, strict=True))
        return [sql.ascending(values.in_byte_order(column)) for column in columns]

    def _ranked(self, rows: exp.Select, within: Sequence[str], score: str) -> exp.Select:
        ties = self._in_order(self._item, self._key_columns[-len(self._item) :])
        place = sql.window(exp.RowNumber(), _columns(within), [sql.descending(sql.column(score)), *ties])
        return sql.select([exp.Star(), sql.alias(place, _PLACE)], sql.subquery(rows, "scored"))

    def _add(self, title: str, rows: exp.Query) -> str:
        name = self._names.claim(title)
        self._ctes.append(exp.CTE(this=rows, alias=exp.TableAlias(this=sql.name(name))))
        return name

    def _ended(
        self,
        proposed: str,
        more: Sequence[exp.Expr],
        lists: str | None = None,
        where: Sequence[exp.Expr] = (),
    ) -> exp.Select:
        """With the label table's names. `lists` and the truth are joined for `more` to read."""
        own = _columns([*self._pair[1:], _CUTOFF, *SCORES], "proposed")
        joins = []
        if lists:
            joins.append(sql.join(sql.table(lists, "lists"), same(self._entity, "proposed", "lists")))
            joins.append(
                sql.join(sql.table(self._truth, "truth"), same(self._pair, "proposed", "truth"), "LEFT")
            )
        columns = [*map(sql.alias, own, self._table.by_name), *more]
        rows = sql.select(columns, sql.table(proposed, "proposed"), joins, where=where)
        rows.set("with_", exp.With(expressions=self._ctes))
        return rows


def _columns(names: Iterable[str], alias: str | None = None) -> list[exp.Expr]:
    return [sql.column(name, alias) for name in names]


def _among_first(count: int, alias: str | None = None) -> exp.Expr:
    return sql.at_most(sql.column(_PLACE, alias), sql.literal(count))


def _divides(divisor: exp.Expr, number: exp.Expr) -> exp.Expr:
    return sql.equal(exp.Mod(this=sql.operand(number), expression=sql.operand(divisor)), sql.literal(0))


def _whole(number: exp.Expr) -> exp.Expr:
    return sql.cast(number, "bigint")


def _sum(number: exp.Expr) -> exp.Expr:
    return _whole(exp.Sum(this=number))


def _decayed(age: exp.Expr, half_life: int) -> exp.Expr:
    """From 2^20 down to 1."""
    halvings = sql.least(sql.divided(sql.cast(age, "double"), sql.literal(half_life)), sql.literal(_BITS))
    power = exp.Pow(
        this=sql.cast(sql.literal(2), "double"), expression=sql.minus(sql.literal(_BITS), halvings)
    )
    return _whole(exp.Ceil(this=power))
