"""An entity's items, such as its words, its tags or its kind, and how other holders of those have done."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.known_rows import KNOWN, known_rows
from sqlfeat.features.feature import Body, Feature
from sqlfeat.kinds.growing import GrowingSchema, chain, copied, named_apart, numbers
from sqlfeat.kinds.items import Holding, item_tables, items_of
from sqlfeat.kinds.kind import Offer, TableKind
from sqlfeat.kinds.observed import (
    FEWEST_GROUPS,
    Observed,
    class_shares,
    classes,
    observed_inputs,
    observed_value,
    with_used,
)
from sqlfeat.schema.model import Column, ColumnName, KeySize, Role, Schema, Table, Type
from sqlfeat.schema.spans import DAY
from sqlfeat.wording.nouns import Nouns, Paraphrase

_PERIODS = 48  # a record changes at most so many times, since a label row meets each of its versions
_MOST_MEASURES = 12
PRIOR_ROWS = 10  # an item's mean counts as much as the mean of all, once it has so many rows
_HOLDER, _ITEM, _TIMES, _KNOWN = map(sql.column, ("holder", "item", "times", KNOWN))
_SOURCE_KNOWN = sql.column(KNOWN, "source")  # as opposed to the merged time, which has its name
_Sums = dict[str, exp.Expr]  # two for each measure: its rows, and its total


@dataclass(frozen=True)
class Records(TableKind):
    """How the holders of each item have done: the posts with a word in their title, by their votes.

    A measure is the item's mean less that of all items, shrunk towards 0 where its rows are few. The table's
    columns are the item and the measures. With a `period`, an item has a row for each in which it changed,
    and the last two columns say when that row holds.
    """

    items: str
    holder: str
    item: str
    source: str
    via: str  # the source's column that names the holder
    measures: tuple[Observed, ...]
    period: float = 0
    kind: Literal["records"] = "records"
    has_windows = False

    @property
    def sources(self) -> tuple[str, ...]:
        return self.items, self.source

    @property
    def main_source(self) -> str:
        return self.source

    @classmethod
    def propose(cls, grown: GrowingSchema) -> Iterator[Body]:
        labels = grown.schema.label_table
        for key, entity in grown.entities():
            for held in (*items_of(grown, entity), *_linked(grown, entity), *_grouped(grown, entity)):
                for source, via in grown.children(entity):
                    is_other = source.name not in (held.table.name, *held.table.traits.sources)
                    if (is_other or source.time) and (table := _records(grown, held, source, via)):
                        yield _body(key, held, table)
        for own in item_tables(grown, None) if grown.schema.label.is_source else ():
            for held in item_tables(grown, labels.name, own.holder):
                if table := _records(grown, held, labels, own.holder):
                    yield _body(own.holder, own, table)

    @classmethod
    def candidates(cls, offer: Offer, body: Body) -> Iterator[Feature | None]:
        has_many = len(offer.graph.join_tree(body).many) > 1
        for name, value in offer.graph.measures(body):
            template = offer.graph.templates[name]
            if template.takes == ("number",) and template.merged and template.rows == "all":
                is_mean = (template.tried, template.unit) == ("first", "value")
                yield offer.graph.aggregate(name, body, value) if has_many or is_mean else None

    def query(self, table: Table, context: Context, read: Reader) -> exp.Query:
        pairs = _pairs(self, context, read)
        observed = sql.union_all(_observations(self, context, read, pairs))
        sums = [name for measure in self.measures for name in _names(self, measure)]

        times = [
            sql.column(KNOWN, side)
            for side, rows in (("pairs", pairs), ("observed", observed))
            if _is_timed(rows)
        ]
        period = [_period_end(context, sql.greatest(*times), self.period)] if self.period else []
        cells = sql.select(
            [
                _ITEM,
                *(sql.alias(end, KNOWN) for end in period),
                *(sql.alias(exp.Sum(this=sql.times(sql.column(name), _TIMES)), name) for name in sums),
            ],
            sql.subquery(pairs, "pairs"),
            [sql.join(sql.subquery(observed, "observed"), [_same_holder()])],
            group=[_ITEM, *period],
        )
        order = [sql.ascending(_KNOWN)] if period else []

        def lift(measure: Observed) -> exp.Expr:
            rows, total, all_rows, all_total = (
                sql.window(exp.Sum(this=sql.column(name)), partition, order)
                for partition in ([_ITEM], [])
                for name in _names(self, measure)
            )
            expected = sql.times(rows, sql.divided(all_total, sql.nonzero(all_rows)))
            return sql.divided(sql.minus(total, expected), sql.plus(rows, sql.literal(PRIOR_ROWS)))

        holds = [_KNOWN, sql.window(exp.Lead(this=_KNOWN), [_ITEM], order)] if period else []
        columns = [_ITEM, *map(lift, self.measures), *holds]
        return sql.select(map(sql.alias, columns, table.stored), sql.subquery(cells, "periods"))

    def inputs(self, schema: Schema, column: str) -> list[ColumnName]:
        return [
            (self.items, self.item),
            *observed_inputs(schema[self.source], self.measures, column, self.via),
        ]

    def narrowed(self, table: Table, used: Collection[str]) -> Table:
        """The table without its unused measures. If none is used, all stay, since the query needs one."""
        return with_used(table, self.measures, used, or_all=True)

    def column_noun(self, nouns: Nouns, table: str, column: str) -> str | None:
        if not (measure := next((each for each in self.measures if each.name == column), None)):
            return None
        rows = nouns.table(self.source)
        if nouns.parent(self.source, self.via) and not nouns.is_owner(self.source, self.via):
            rows = f"{nouns.role(self.source, self.via)} {rows}"
        if measure.column is None:
            return f"lift in log {rows}"
        return f"lift in {rows}.{measure.column}" + ("" if measure.equals is None else f" {measure.equals}")

    def paraphrase(self, nouns: Nouns, table: str, body: Body) -> Paraphrase:
        item, whose = nouns.role(self.items, self.item), nouns.this(body)
        holders = nouns.rows(nouns.parent(self.source, self.via) or self.source)
        lift = f"how far {holders} with it are above the average, shrunk where they are few"
        note = f"The lift of a {item} is {lift}."
        # The records may be those of past label rows, while the items are this row's own.
        held = next((name for name in body.tables if name != table), self.items)
        if own := nouns.worded(held).paraphrase(nouns, held, body):
            return own._replace(note=note)
        if nouns.schema[self.items].key == (self.holder,):
            return Paraphrase(f"{whose}'s {item}", (item,), note)
        return Paraphrase(
            f"each {item} in {whose}'s {nouns.rows(self.items)}", (nouns.table(self.items),), note
        )


def _body(key: str, held: Holding, records: Table) -> Body:
    return chain(
        key, [(held.table.name, held.holder, held.item), (records.name, records.columns[0].name, "")]
    )


def _linked(grown: GrowingSchema, entity: Table) -> Iterator[Holding]:
    """The tables that do no more than link it to things."""
    for table, holder in grown.children(entity):
        others = [column for column, _ in grown.parents(table) if column != holder]
        others = others or [c.name for c in table.columns if _is_grouping(c) and c.name != holder]
        if len(others) == 1 and not table.time and table.name != grown.schema.label.table:
            yield Holding(table, holder, others[0])


def _grouped(grown: GrowingSchema, entity: Table) -> Iterator[Holding]:
    for column in (
        entity.columns if entity.name != grown.schema.label.table and not entity.valid_until else ()
    ):
        if _is_grouping(column) and column.distinct <= entity.rows / 2:
            yield Holding(entity, entity.key[0], column.name)


def _is_grouping(column: Column) -> bool:
    roles = Role.CATEGORY, Role.CODE, Role.IDENTIFIER
    return column.role in roles and column.distinct >= FEWEST_GROUPS and not column.known_at


def _records(grown: GrowingSchema, held: Holding, source: Table, via: str) -> Table | None:
    if source[via].known_at or not (measures := _measures(grown, source, via)):
        return None
    is_timed = grown.is_timed(source) or grown.is_timed(held.table)
    period = _period(grown, source.lifespan or held.table.lifespan) if is_timed else 0
    times = [grown.instant("holds_from"), grown.instant("holds_until")] * is_timed
    item = copied(held.table[held.item])
    columns = named_apart(item, *(Column(m.name, Type.FLOAT, role=Role.NUMBER) for m in measures), *times)
    named = tuple(
        Observed(column.name, m.column, m.equals) for column, m in zip(columns[1:], measures, strict=False)
    )
    size = held.table.size_of([held.item])
    versions = min(
        (size.fanout if size else 1) * max(source.rows / max(source[via].distinct, 1), 1), _PERIODS
    )
    versions, distinct = versions if is_timed else 1, max(item.distinct, 1)
    stem = held.table.relation if held.table.derivation else f"{held.table.relation}_{held.item}"
    return grown.table(
        Table(
            f"{stem}_by_{source.relation}",
            columns,
            time=columns[-2].name if is_timed else None,
            valid_until=columns[-1].name if is_timed else None,
            rows=round(min(distinct * versions, held.table.rows * _PERIODS / 4)),
            key_sizes=(KeySize((item.name,), distinct, versions, 1, source.lifespan),),
            derivation=Records(held.table.name, held.holder, held.item, source.name, via, named, period),
        )
    )


def _measures(grown: GrowingSchema, source: Table, via: str) -> list[Observed]:
    """What is averaged for each item: a past label's outcome, or other rows' count, numbers and classes."""
    if source.name == grown.schema.label.table:
        target = source[grown.schema.label.target]
        if not target.known_at:  # without a label delay, no past label may be read
            return []
        return (
            [Observed(target.name, target.name)]
            if target.role is Role.NUMBER
            else classes(grown, source, target)
        )
    found = [Observed(f"{source.relation}_each")] * ((via,) != source.key)
    found += [Observed(column.name, column.name) for column in numbers(source)]
    return [*found, *class_shares(grown, source)][:_MOST_MEASURES]


def _period(grown: GrowingSchema, lifespan: float) -> float:
    length = lifespan / _PERIODS
    if grown.schema.is_temporal:
        return round(length / DAY) * DAY or max(round(length), 1)
    return round(length) or float(f"{length:.1g}") or 1


def _pairs(records: Records, context: Context, read: Reader) -> exp.Select:
    """Each holder's items, with the number of times that it took each up in a period."""
    named = {"holder": records.holder, "item": records.item}
    rows = known_rows(context, read, context.schema[records.items], named)
    times = exp.Count(this=exp.Distinct(expressions=[_SOURCE_KNOWN])) if _is_timed(rows) else sql.literal(1)
    known = [sql.alias(exp.Max(this=_SOURCE_KNOWN), KNOWN)] if _is_timed(rows) else []
    return sql.select(
        [_HOLDER, _ITEM, sql.alias(times, _TIMES.name), *known],
        sql.subquery(rows, "source"),
        group=[_HOLDER, _ITEM, *_periods(records, context, rows)],
    )


def _observations(records: Records, context: Context, read: Reader, pairs: exp.Select) -> list[exp.Query]:
    """What each holder adds to the sums in a period. Where rows are counted, the holder itself is one."""
    valued = {
        f"value_{place}": (measure.column, observed_value(measure))
        for place, measure in enumerate(records.measures)
        if measure.column
    }
    rows = known_rows(context, read, context.schema[records.source], {"holder": records.via}, valued)
    zero, one = (sql.cast(sql.literal(number), "double") for number in (0, 1))
    of_rows: _Sums = {}
    of_holders: _Sums = {}
    for place, measure in enumerate(records.measures):
        names, value = _names(records, measure), sql.column(f"value_{place}")
        if measure.column:
            added = [sql.cast(exp.Count(this=value), "double"), sql.coalesce(exp.Sum(this=value), zero)]
        else:
            added = [zero, _step_of_log(rows)]
        of_rows |= zip(names, added, strict=True)
        of_holders |= zip(names, [zero if measure.column else one, zero], strict=True)

    def selected(sums: _Sums, source: exp.Select, known: exp.Expr, *periods: exp.Expr) -> exp.Select:
        timed = [sql.alias(known if _is_timed(source) else context.long_ago, KNOWN)] if records.period else []
        columns = [_HOLDER, *timed, *map(sql.alias, sums.values(), sums)]
        return sql.select(columns, sql.subquery(source, "source"), group=[_HOLDER, *periods])

    found: list[exp.Query] = [
        selected(of_rows, rows, exp.Max(this=_SOURCE_KNOWN), *_periods(records, context, rows))
    ]
    if not all(measure.column for measure in records.measures):
        found.append(selected(of_holders, pairs, exp.Min(this=_SOURCE_KNOWN)))
    return found


def _periods(records: Records, context: Context, rows: exp.Select) -> list[exp.Expr]:
    """What to merge rows by before the join, which would otherwise square a busy holder's rows."""
    if not (records.period and _is_timed(rows)):
        return []
    return [_period_end(context, sql.greatest(_SOURCE_KNOWN, context.long_ago), records.period)]


def _step_of_log(rows: exp.Select) -> exp.Expr:
    """A holder's steps add up to the log of 1 more than its rows, so a few busy ones do not decide."""
    count = sql.cast(exp.Count(this=exp.Star()), "double")
    so_far: exp.Expr = count
    if _is_timed(rows):
        order = [sql.ascending(exp.Max(this=_SOURCE_KNOWN))]
        so_far = sql.window(exp.Sum(this=count), [_HOLDER], order, "UNBOUNDED")
    after = sql.plus(so_far, sql.literal(1))
    return exp.Ln(this=sql.divided(after, sql.minus(after, count)))


def _period_end(context: Context, time: exp.Expr, period: float) -> exp.Expr:
    """A fixed instant: had a record changed with its period's last row, that would tell of later rows."""
    temporal = context.schema.is_temporal
    elapsed = sql.native("finite_seconds", time) if temporal else sql.cast(time, "double")
    end = sql.times(exp.Ceil(this=sql.divided(elapsed, sql.literal(period))), sql.literal(period))
    if not temporal:
        return sql.cast(end, "double")
    return sql.native("from_microseconds", sql.times(sql.cast(end, "bigint"), sql.literal(10**6)))


def _names(records: Records, measure: Observed) -> tuple[str, str]:
    place = records.measures.index(measure)
    return f"rows_{place}", f"total_{place}"


def _same_holder() -> exp.Expr:
    return sql.equal(sql.column("holder", "observed"), sql.column("holder", "pairs"))


def _is_timed(rows: exp.Query) -> bool:
    return KNOWN in rows.named_selects
