"""One reading of a body's tables, for all the aggregates that share its joins, clock and visibility.

A scan has two sides. *Probes* are the distinct keys and cutoffs of the label rows, joined to the near
instances. *Rows* are the far instances, for those keys alone. Both grow a column whenever a shape
asks for one, and the shapes (see `shapes`) differ in how they bring the two sides together.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import formulas, joins, relations, sql, values, visibility
from sqlfeat.compiler.formulas import Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.steps import Steps
from sqlfeat.features.english import join_path
from sqlfeat.features.model import LABEL, Aggregate, Condition, Ref, Span
from sqlfeat.features.names import Names, body_name, condition_name
from sqlfeat.schema.derivations import Rollup
from sqlfeat.schema.model import Table, Type
from sqlfeat.schema.spans import span_suffix

PROBE, ROW = "probe", "source"
CUTOFF, KNOWN_AT, EXPIRES_AT, EDGE = "cutoff", "known_at", "expires_at", "edge"
SEEN_BEFORE, SEEN_AFTER = "seen_before", "seen_after"


class Field(NamedTuple):
    side: str
    name: str

    @property
    def column(self) -> exp.Expr:
        return sql.column(self.name, self.side)


class Scan:
    def __init__(self, steps: Steps, layout: Layout, aggregates: Sequence[Aggregate]) -> None:
        self.steps, self.context, self.layout = steps, steps.context, layout
        self.title = body_name(self.context.schema, layout.body)
        self.names = Names([CUTOFF, KNOWN_AT, EXPIRES_AT, EDGE, SEEN_BEFORE, SEEN_AFTER, "found"])
        self._fields: dict[Hashable, Field] = {}
        self._states: dict[Hashable, str] = {}
        self._merged_states: set[str] = set()
        self._starts: dict[float, str] = {}
        # Conditions that all the aggregates share are applied once, as the tables are read.
        first = aggregates[0].body.conditions
        self._applied = [each for each in first if all(each in other.body.conditions for other in aggregates)]

        # What identifies a probe: each field, and its value in a label row.
        self._key_of = {name: self.names.claim(name) for name in layout.body.label_columns}
        self.keys = {field: self.context.label_value(name) for name, field in self._key_of.items()}
        self.keys |= {CUTOFF: self.context.cutoff} if layout.is_timed else {}
        self.keys = self.keys or {self.names.claim("everyone"): sql.literal(1)}

        # The fields on which the two sides meet, and the far column behind each.
        self._far_links: dict[str, Ref] = {}
        self.probes = self._read_probes()
        self.links = list(self._far_links)
        self._numbered = self._number_links() if self._has_slow_links else None
        self.rows = self._read_rows(aggregates)

    def add(self, suffix: str, query: exp.Expr, comment: str = "") -> str:
        return self.steps.add(f"{self.title}_{suffix}", query, comment)

    def field(self, key: Hashable, instance: int, title: str, value: exp.Expr) -> Field:
        """A column on the side that reads the instance."""
        if key not in self._fields:
            field = Field(ROW if instance in self.layout.route.far else PROBE, self.names.claim(title))
            query = self._rows_query if field.side == ROW else self._probes_query
            query.append("expressions", sql.alias(value, field.name))
            self._fields[key] = field
        return self._fields[key]

    def value(self, aggregate: Aggregate) -> Field:
        ref = aggregate.value
        assert ref
        owner = self.layout.intervals[ref.instance]
        value = formulas.reading(self.context, aggregate, owner.table[ref.column], owner.alias)
        key = (ref, aggregate.codes, "item" in self.context.templates[aggregate.function].takes)
        return self.field(key, ref.instance, ref.column, value)

    def tests(self, aggregate: Aggregate) -> list[Field]:
        """A boolean for each of the aggregate's conditions that the scan has not applied."""
        return [
            self.field(each, each.column.instance, f"is_{condition_name(each)}", self._holds(each))
            for each in aggregate.body.conditions
            if each not in self._applied
        ]

    @cached_property
    def clock(self) -> Field:
        """The instant that windows and orders follow."""
        layout = self.layout
        assert layout.clock is not None
        if layout.follows_clock:
            return Field(ROW, KNOWN_AT)
        instant = layout.intervals[layout.clock].clock.instant(self.context)
        return self.field("clock", layout.clock, "happened_at", instant)

    def partition(self) -> list[exp.Expr]:
        return [sql.column(name) for name in self.links]

    def tie_breaks(self) -> list[Field]:
        """The key of the clock's table: of two rows at one time, the later has the higher key."""
        clock = self.layout.clock
        assert clock is not None
        owner, dialect = self.layout.intervals[clock], self.context.dialect
        return [
            self.field(
                ("order", name), clock, name, values.in_byte_order(owner.table[name], owner.alias, dialect)
            )
            for name in owner.table.key
        ]

    def window_start(self, span: float) -> exp.Expr:
        """A column of `windowed_probes`: it is worked out for each probe, not for each of its rows."""
        if span not in self._starts:
            suffix = span_suffix(span, self.context.schema.is_temporal)
            self._starts[span] = self.names.claim(f"start_{suffix}")
            start = self.context.shifted(sql.column(CUTOFF), -span)
            self._windows[1].append("expressions", sql.alias(start, self._starts[span]))
        return sql.column(self._starts[span], PROBE)

    @property
    def windowed_probes(self) -> str:
        return self._windows[0] if self._starts else self.probes

    @cached_property
    def _windows(self) -> tuple[str, exp.Select]:
        query = sql.select([exp.Star()], sql.table(self.probes))
        return self.add("windows", query), query

    def argument(self, aggregate: Aggregate, part: Part) -> exp.Expr:
        """What one row gives to a part of the aggregate: NULL if it fails a condition."""
        given = sql.literal(1)
        if part.argument:
            given = formulas.fill(
                part.argument, {"value": self.value(aggregate).column} if aggregate.value else {}
            )
        return sql.when([test.column for test in self.tests(aggregate)], given)

    def state_name(self, aggregate: Aggregate, part: Part) -> str:
        """The same for two aggregates' parts if they add up the same thing."""
        value = self.value(aggregate) if part.argument and aggregate.value else None
        tests = self.tests(aggregate)
        if (key := (part, value, *tests)) not in self._states:
            words = [value.name if value else "rows", *(test.name.removeprefix("is_") for test in tests)]
            self._states[key] = self.names.claim("_".join([part.function.lower(), *words]))
        return self._states[key]

    def state(self, aggregate: Aggregate, part: Part) -> str:
        """The column of `merged` that holds a part."""
        if (name := self.state_name(aggregate, part)) not in self._merged_states:
            self._merged_states.add(name)
            counts_all = not part.argument and not self.tests(aggregate)
            total = sql.call(part.function, exp.Star() if counts_all else self.argument(aggregate, part))
            total = sql.cast(total, "double") if part.function == "COUNT" else total
            self._merged[1].append("expressions", sql.alias(total, name))
        return name

    @property
    def merged(self) -> str:
        """The step in which rows that are always visible together have become one."""
        return self._merged[0]

    @cached_property
    def _merged(self) -> tuple[str, exp.Select]:
        layout, fields = self.layout, list(self.links)
        fields += [KNOWN_AT] if layout.far_is_timed else []
        fields += [EXPIRES_AT] if layout.expires else []
        fields += [self.clock.name] if layout.clock in layout.route.far else []
        group = [sql.column(name, ROW) for name in dict.fromkeys(fields)]
        query = sql.select(group, sql.table(self.rows, ROW), group=group)
        return self.add("merged", query), query

    def _holds(self, condition: Condition) -> exp.Expr:
        owner = self.layout.intervals[condition.column.instance]
        return values.holds(
            condition, owner.table[condition.column.column], owner.alias, self.context.dialect
        )

    def _conditions_on(self, instances: Sequence[int]) -> list[exp.Expr]:
        return [self._holds(each) for each in self._applied if each.column.instance in instances]

    def _read_probes(self) -> str:
        steps, layout, near = self.steps, self.layout, self.layout.route.near
        distinct = sql.select(
            [sql.alias(value, field) for field, value in self.keys.items()],
            steps.labels,
            where=[sql.not_null(value) for value in self.keys.values()],
            distinct=True,
        )
        title = "_".join([*self._key_of.values(), "cutoffs" if layout.is_timed else "keys"])
        keys = steps.shared((tuple(self._key_of), layout.is_timed), title, distinct)

        columns: list[exp.Expr] = [sql.column(field, "label") for field in self.keys]
        for equal in layout.body.equalities:
            far = [ref for instance in layout.route.far for ref in equal if ref.instance == instance]
            other = [ref for ref in equal if ref.instance not in layout.route.far]
            if far and other and other[0].instance == LABEL:
                self._far_links[self._key_of[other[0].column]] = far[0]
            elif far and other:
                self._far_links[field := self.names.claim(far[0].column)] = far[0]
                columns.append(sql.alias(joins.stored(layout.intervals, other[0]), field))

        label = {name: sql.column(field, "label") for name, field in self._key_of.items()}
        joined = joins.join_instances(
            layout.body, layout.intervals, near, steps.read, label, sql.table(keys, "label")
        )
        if not near and not joined.where:
            return keys
        visible = [
            test
            for each in near
            for test in layout.intervals[each].holds(self.context, sql.column(CUTOFF, "label"))
        ]
        where = joined.where + self._conditions_on(near) + visible
        self._probes_query = sql.select(columns, joined.source, joined.joins, where=where)
        return self.add("probes", self._probes_query)

    @property
    def _has_slow_links(self) -> bool:
        """Postgres sorts rows by one integer up to twice as fast as by text or by several columns."""
        types = [
            self.layout.intervals[ref.instance].table[ref.column].type for ref in self._far_links.values()
        ]
        is_wide = len(types) > 1 or Type.TEXT in types
        return is_wide and self.layout.far_is_timed and self.context.dialect == "postgres"

    def _number_links(self) -> str:
        """Number the probes' keys, and link by that alone. Gives the step that lists the numbers."""
        links, number = self.partition(), self.names.claim("key_number")
        rank = sql.alias(sql.window(exp.DenseRank(), [], list(map(sql.ascending, links))), number)
        numbered = sql.select([exp.Star(), rank], sql.table(self.probes))
        self.probes = self.add("numbered", numbered, "One number for each key is quicker to sort by.")
        self.links = [number]
        # Grouping by the keys alone tells Postgres that they are unique, so it hashes them and not the rows.
        only = sql.alias(exp.Min(this=sql.column(number)), number)
        return self.add("numbers", sql.select([*links, only], sql.table(self.probes), group=links))

    def _read_rows(self, aggregates: Sequence[Aggregate]) -> str:
        context, layout, far = self.context, self.layout, self.layout.route.far
        intervals = [layout.intervals[instance] for instance in far]
        joined = joins.join_instances(layout.body, layout.intervals, far, self._read, {})
        columns = {field: joins.stored(layout.intervals, ref) for field, ref in self._far_links.items()}
        where = joined.where + self._conditions_on(far)
        linked = dict.fromkeys(ref.instance for ref in self._far_links.values())
        aliases = Names(each.alias for own in intervals for each in own.with_ancestors())
        if len(linked) > 1 or not self._numbered:
            where += [self._wanted(instance, layout.intervals[instance].alias) for instance in linked]
        if self._numbered:
            alias = aliases.claim("numbers")
            on = [sql.equal(sql.column(field, alias), value) for field, value in columns.items()]
            joined.joins.append(sql.join(sql.table(self._numbered, alias), on))
            columns = {link: sql.column(link, alias) for link in self.links}
        elif len(linked) > 1:
            where.append(self._asked_for(columns))

        if layout.far_is_timed:
            columns[KNOWN_AT] = visibility.known_at(context, intervals)
            if layout.periods:
                alias = aliases.claim("periods")
                columns[KNOWN_AT], needed = layout.periods.round_down(self.steps, columns[KNOWN_AT], alias)
                joined.joins.extend(needed)
            # Bounds on the stored times let the engine skip partitions and row groups.
            last = self._extreme_cutoff("MAX")
            for each in intervals:
                where += each.holds(context, None) if each.parents else []
                where += [start.before(context, last) for start in each.starts]
        if expiry := visibility.expires_at(context, intervals):
            columns[EXPIRES_AT] = expiry
        spans = [each.window.length for each in aggregates if isinstance(each.window, Span)]
        if len(spans) == len(aggregates) and layout.clock is not None and layout.clock in far:
            first = context.shifted(self._extreme_cutoff("MIN"), -max(spans))
            where.append(layout.intervals[layout.clock].clock.not_before(context, first))

        projections = [
            sql.alias(value, field) for field, value in (columns or {"found": sql.literal(1)}).items()
        ]
        self._rows_query = sql.select(projections, joined.source, joined.joins, where=where)
        return self.add("rows", self._rows_query, join_path(context.schema, layout.body))

    def _extreme_cutoff(self, function: str) -> exp.Expr:
        return sql.subquery(sql.select([sql.call(function, sql.column(CUTOFF))], sql.table(self.probes)))

    def _wanted(self, instance: int, alias: str) -> exp.Expr:
        """The test that some probe asks for the instance's row."""
        table = self.layout.intervals[instance].table
        links = {field: ref.column for field, ref in self._far_links.items() if ref.instance == instance}
        return self._asked_for({field: values.stored(table[name], alias) for field, name in links.items()})

    def _asked_for(self, links: Mapping[str, exp.Expr]) -> exp.Expr:
        asked = sql.select([sql.column(field, PROBE) for field in links], sql.table(self.probes, PROBE))
        return sql.among(list(links.values()), asked)

    def _read(self, table: Table, alias: str) -> exp.Expr:
        """A rollup is made for the wanted keys alone: no engine moves that filter below its grouping."""
        instance = next((i for i in self.layout.route.far if self.layout.intervals[i].alias == alias), None)
        if isinstance(rollup := table.derivation, Rollup) and instance is not None:
            linked = {ref.column for ref in self._far_links.values() if ref.instance == instance}
            if linked and linked <= set(rollup.by) - {table.time}:
                query = relations.derived_query(rollup, table, self.context.schema, self.context.dialect)
                assert isinstance(query, exp.Select)
                wanted = self._wanted(instance, query.args["from_"].this.alias_or_name)
                query.set("where", exp.Where(this=wanted))
                return sql.table(self.steps.add(table.relation, query), alias)
        return self.steps.read(table, alias)
