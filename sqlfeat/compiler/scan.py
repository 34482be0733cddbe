"""One reading of a body's tables, for all the aggregates that share its joins, clock and visibility.

A scan has two sides. *Probes* are the distinct keys and cutoffs of the label rows, joined to the near
instances. *Rows* are the far instances, for those keys alone. Both grow a column whenever a shape
asks for one, and the shapes (see `shapes`) differ in how they bring the two sides together.
"""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import formulas, joins, sql, values, visibility
from sqlfeat.compiler.ctes import Ctes
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.relations import derived_query
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.features.feature import LABEL, Aggregate, Condition, Ref, Span
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Table, Type
from sqlfeat.schema.spans import longest, span_suffix
from sqlfeat.wording.english import join_path
from sqlfeat.wording.naming import body_name, condition_name

PROBE, ROW = "probe", "source"
CUTOFF, KNOWN_AT, EXPIRES_AT, EDGE = "cutoff", "known_at", "expires_at", "edge"
BLOCK, SEEN_BEFORE, SEEN_AFTER = "block", "seen_before", "seen_after"


class Field(NamedTuple):
    side: str
    name: str

    @property
    def column(self) -> exp.Expr:
        return sql.column(self.name, self.side)


class Scan:
    def __init__(
        self, ctes: Ctes, spec: ScanSpec, aggregates: Sequence[Aggregate], is_measured: bool
    ) -> None:
        self.ctes, self.dialect, self.spec = ctes, ctes.dialect, spec
        self.context = replace(ctes.context, lag=spec.lag)
        self.is_measured = is_measured
        self.title = body_name(self.context.schema, spec.body)
        self.names = Names([CUTOFF, KNOWN_AT, EXPIRES_AT, EDGE, BLOCK, SEEN_BEFORE, SEEN_AFTER, "found"])
        self._fields: dict[Hashable, Field] = {}
        self._states: dict[Hashable, str] = {}
        self._merged_states: set[str] = set()
        self._of_probes: dict[Hashable, str] = {}
        # Conditions that all the aggregates share are applied once, as the tables are read.
        first = aggregates[0].body.conditions
        self._applied = [
            condition
            for condition in first
            if all(condition in other.body.conditions for other in aggregates)
        ]

        # What identifies a probe: each field, and its value in a label row.
        self._key_of = {name: self.names.claim(name) for name in spec.body.label_columns}
        self.keys = {field: self.context.label_value(name) for name, field in self._key_of.items()}
        self.keys |= {CUTOFF: self.context.cutoff} if spec.is_timed else {}
        self.keys = self.keys or {self.names.claim("everyone"): sql.literal(1)}

        # The fields on which the two sides meet, and the far column behind each.
        self._far_links: dict[str, Ref] = {}
        self.probes = self._read_probes()
        self.links = list(self._far_links)
        self._numbered = self._number_links() if self._has_slow_links else None
        self.rows = self._read_rows(aggregates)

    def add(self, suffix: str, query: exp.Expr, comment: str = "", materialized: bool = False) -> str:
        return self.ctes.add(f"{self.title}_{suffix}", query, comment, materialized)

    def shared(self, suffix: str, query: exp.Expr) -> str:
        """Like `add`, for a query that will not grow: several passes that make the same one get one step."""
        return self.ctes.shared(query.copy(), f"{self.title}_{suffix}", query)

    def field(self, key: Hashable, instance: int, title: str, value: exp.Expr) -> Field:
        """A column on the side that reads the instance."""
        if key not in self._fields:
            field = Field(ROW if instance in self.spec.route.far else PROBE, self.names.claim(title))
            query = self._rows_query if field.side == ROW else self._probes_query
            query.append("expressions", sql.alias(value, field.name))
            self._fields[key] = field
        return self._fields[key]

    def value(self, aggregate: Aggregate) -> Field:
        ref = aggregate.value
        assert ref
        owner = self.spec.intervals[ref.instance]
        value = formulas.reading(self.context, aggregate, owner.table[ref.column], owner.alias)
        key = (ref, aggregate.codes, "item" in self.context.templates[aggregate.function].takes)
        return self.field(key, ref.instance, ref.column, value)

    def tests(self, aggregate: Aggregate) -> list[Field]:
        """A boolean for each of the aggregate's conditions that the scan has not applied."""
        return [
            self.field(
                condition,
                condition.column.instance,
                f"is_{condition_name(condition)}",
                self._holds(condition),
            )
            for condition in aggregate.body.conditions
            if condition not in self._applied
        ]

    @cached_property
    def clock(self) -> Field:
        """The instant that windows and orders follow."""
        spec = self.spec
        assert spec.clock is not None
        if spec.follows_clock:
            return Field(ROW, KNOWN_AT)
        instant = spec.intervals[spec.clock].clock.instant(self.context)
        return self.field("clock", spec.clock, "happened_at", instant)

    def split_by(self, ref: Ref, categories: Sequence[exp.Expr]) -> tuple["Scan", str]:
        """This scan with a far column as one more key, and that key's name.

        A probe is repeated for each of the categories that its rows have.
        """
        owner = self.spec.intervals[ref.instance]
        value = values.exact(owner.table[ref.column], owner.alias)
        category, split = self.field(("category", ref), ref.instance, ref.column, value), copy(self)
        is_wanted = exp.In(this=category.column, expressions=list(categories))
        split.rows = self.add(
            "wanted", sql.select([exp.Star()], sql.table(self.rows, ROW), where=[is_wanted])
        )
        split.links, split.keys = [*self.links, category.name], self.keys | {category.name: value}
        present = sql.select(split.partition(), sql.table(split.rows), distinct=True)
        on = [sql.equal(sql.column(link, ROW), sql.column(link, PROBE)) for link in self.links]
        probes = sql.select(
            [exp.Column(this=exp.Star(), table=sql.name(PROBE)), category.column],
            sql.table(self.probes, PROBE),
            [sql.join(sql.subquery(present, ROW), on)],
        )
        # Free to reorder the joins, DuckDB would first pair all rows and keys of one category.
        split.probes = self.add("categories", probes, materialized=True)
        # These steps are made of the rows and probes, so the split scan needs its own.
        split._merged_states, split._of_probes = set(), {}
        for step in ("_merged", "_windows"):
            vars(split).pop(step, None)
        return split, category.name

    def row_time(self) -> Field:
        """The clock's stored time as a number, from which a template's `age` is counted."""
        assert self.spec.clock is not None
        clock = self.spec.intervals[self.spec.clock].clock
        return self.field("time", self.spec.clock, "row_time", values.number(clock.column, clock.alias))

    def partition(self) -> list[exp.Expr]:
        return [sql.column(name) for name in self.links]

    def tie_breaks(self) -> list[Field]:
        """The key of the clock's table: of two rows at one time, the later has the higher key."""
        clock = self.spec.clock
        assert clock is not None
        owner = self.spec.intervals[clock]
        return [
            self.field(("order", name), clock, name, values.in_byte_order(owner.table[name], owner.alias))
            for name in owner.table.key
        ]

    def window_start(self, span: float) -> exp.Expr:
        title = f"start_{span_suffix(span, self.context.schema.is_temporal)}"
        return self._once_a_probe(span, title, self.context.shifted(sql.column(CUTOFF), -span))

    def cutoff_in_units(self) -> exp.Expr:
        return self._once_a_probe(CUTOFF, "cutoff_number", self.context.in_units(sql.column(CUTOFF)))

    def _once_a_probe(self, key: Hashable, title: str, value: exp.Expr) -> exp.Expr:
        """A column of `windowed_probes`: it is worked out for each probe, not for each of its rows."""
        if key not in self._of_probes:
            self._of_probes[key] = self.names.claim(title)
            self._windows[1].append("expressions", sql.alias(value, self._of_probes[key]))
        return sql.column(self._of_probes[key], PROBE)

    @property
    def windowed_probes(self) -> str:
        return self._windows[0] if self._of_probes else self.probes

    @cached_property
    def _windows(self) -> tuple[str, exp.Select]:
        query = sql.select([exp.Star()], sql.table(self.probes))
        return self.add("windows", query), query

    def argument(self, aggregate: Aggregate, partial: Partial) -> exp.Expr:
        """What one row gives to a part of the aggregate: NULL if it fails a condition."""
        given = sql.literal(1)
        if partial.argument:
            given = formulas.fill(
                partial.argument, {"value": self.value(aggregate).column} if aggregate.value else {}
            )
        return sql.when([test.column for test in self.tests(aggregate)], given)

    def state_name(self, aggregate: Aggregate, partial: Partial) -> str:
        """The same for two aggregates' parts if they add up the same thing."""
        value = self.value(aggregate) if partial.argument and aggregate.value else None
        tests = self.tests(aggregate)
        if (key := (partial, value, *tests)) not in self._states:
            words = [value.name if value else "rows", *(test.name.removeprefix("is_") for test in tests)]
            self._states[key] = self.names.claim("_".join([partial.function.lower(), *words]))
        return self._states[key]

    def state(self, aggregate: Aggregate, partial: Partial) -> str:
        """The column of `merged` that holds a part."""
        if (name := self.state_name(aggregate, partial)) not in self._merged_states:
            self._merged_states.add(name)
            counts_all = not partial.argument and not self.tests(aggregate)
            total = sql.aggregate(
                partial.function, exp.Star() if counts_all else self.argument(aggregate, partial)
            )
            total = sql.cast(total, "double") if partial.function == "COUNT" else total
            self._merged[1].append("expressions", sql.alias(total, name))
        return name

    @property
    def merged(self) -> str:
        """The step in which rows that are always visible together have become one."""
        return self._merged[0]

    @cached_property
    def _merged(self) -> tuple[str, exp.Select]:
        spec, fields = self.spec, list(self.links)
        fields += [KNOWN_AT] if spec.far_is_timed else []
        fields += [EXPIRES_AT] if spec.expires else []
        fields += [self.clock.name] if spec.clock in spec.route.far else []
        group = [sql.column(name, ROW) for name in dict.fromkeys(fields)]
        query = sql.select(group, sql.table(self.rows, ROW), group=group)
        return self.add("merged", query), query

    def _holds(self, condition: Condition) -> exp.Expr:
        owner = self.spec.intervals[condition.column.instance]
        return values.holds(condition, owner.table[condition.column.column], owner.alias)

    def _conditions_on(self, instances: Sequence[int]) -> list[exp.Expr]:
        return [
            self._holds(condition) for condition in self._applied if condition.column.instance in instances
        ]

    def _read_probes(self) -> str:
        ctes, spec, near = self.ctes, self.spec, self.spec.route.near
        distinct = sql.select(
            [sql.alias(value, field) for field, value in self.keys.items()],
            ctes.labels,
            where=[sql.not_null(value) for value in self.keys.values()],
            distinct=True,
        )
        title = "_".join([*self._key_of.values(), "cutoffs" if spec.is_timed else "keys"])
        keys = ctes.shared((tuple(self._key_of), spec.is_timed, spec.lag), title, distinct)

        columns: list[exp.Expr] = [sql.column(field, "label") for field in self.keys]
        for equal in spec.body.equalities:
            far = [ref for instance in spec.route.far for ref in equal if ref.instance == instance]
            other = [ref for ref in equal if ref.instance not in spec.route.far]
            if far and other and other[0].instance == LABEL:
                self._far_links[self._key_of[other[0].column]] = far[0]
            elif far and other:
                self._far_links[field := self.names.claim(far[0].column)] = far[0]
                columns.append(sql.alias(joins.value_of(spec.intervals, other[0]), field))

        label = {name: sql.column(field, "label") for name, field in self._key_of.items()}
        joined = joins.join_instances(
            spec.body, spec.intervals, near, ctes.read, label, sql.table(keys, "label")
        )
        if not near and not joined.where:
            return keys
        visible = [
            test
            for instance in near
            for test in spec.intervals[instance].holds(self.context, sql.column(CUTOFF, "label"))
        ]
        where = joined.where + self._conditions_on(near) + visible
        self._probes_query = sql.select(columns, joined.source, joined.joins, where=where)
        return self.add("probes", self._probes_query)

    @property
    def _has_slow_links(self) -> bool:
        types = [self.spec.intervals[ref.instance].table[ref.column].type for ref in self._far_links.values()]
        is_wide = len(types) > 1 or Type.TEXT in types
        return is_wide and self.spec.far_is_timed and self.dialect.sorts_wide_keys_slowly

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
        context, spec, far = self.context, self.spec, self.spec.route.far
        intervals = [spec.intervals[instance] for instance in far]
        joined = joins.join_instances(spec.body, spec.intervals, far, self._read, {})
        columns = {field: joins.value_of(spec.intervals, ref) for field, ref in self._far_links.items()}
        where = joined.where + self._conditions_on(far)
        linked = dict.fromkeys(ref.instance for ref in self._far_links.values())
        aliases = Names(interval.alias for own in intervals for interval in own.with_ancestors())
        if len(linked) > 1 or not self._numbered:
            where += [
                self._wanted(instance, spec.intervals[instance].table, spec.intervals[instance].alias)
                for instance in linked
            ]
        if self._numbered:
            alias = aliases.claim("numbers")
            on = [sql.equal(sql.column(field, alias), value) for field, value in columns.items()]
            joined.joins.append(sql.join(sql.table(self._numbered, alias), on))
            columns = {link: sql.column(link, alias) for link in self.links}
        elif len(linked) > 1:
            where.append(self._asked_for(columns))

        if spec.far_is_timed:
            columns[KNOWN_AT] = visibility.known_at(context, intervals)
            if spec.periods:
                alias = aliases.claim("periods")
                columns[KNOWN_AT], needed = spec.periods.round_down(self.ctes, columns[KNOWN_AT], alias)
                joined.joins.extend(needed)
            # Bounds on the stored times let the engine skip partitions and row groups.
            last = self._extreme_cutoff("MAX")
            for other in intervals:
                where += other.holds(context, None) if other.parents else []
                where += [test for start in other.starts for test in start.before(context, last)]
        if expiry := visibility.expires_at(context, intervals):
            columns[EXPIRES_AT] = expiry
        spans = [aggregate.window.length for aggregate in aggregates if isinstance(aggregate.window, Span)]
        if len(spans) == len(aggregates) and spec.clock is not None and spec.clock in far:
            first = context.shifted(self._extreme_cutoff("MIN"), -max(map(longest, spans)))
            where += spec.intervals[spec.clock].clock.not_before(context, first)

        projections = [
            sql.alias(value, field) for field, value in (columns or {"found": sql.literal(1)}).items()
        ]
        self._rows_query = sql.select(projections, joined.source, joined.joins, where=where)
        apart = len(linked) > 1 and self.dialect.postpones_semi_joins
        return self.ctes.add(
            f"{self.title}_rows", self._rows_query, join_path(context.schema, spec.body), apart
        )

    def _extreme_cutoff(self, function: str) -> exp.Expr:
        return sql.subquery(sql.select([sql.aggregate(function, sql.column(CUTOFF))], sql.table(self.probes)))

    def _wanted(self, instance: int, table: Table, alias: str) -> exp.Expr:
        """The test that some probe asks for the instance's row."""
        links = {field: ref.column for field, ref in self._far_links.items() if ref.instance == instance}
        return self._asked_for({field: values.typed(table[name], alias) for field, name in links.items()})

    def _asked_for(self, links: Mapping[str, exp.Expr]) -> exp.Expr:
        asked = sql.select([sql.column(field, PROBE) for field in links], sql.table(self.probes, PROBE))
        return sql.among(list(links.values()), asked)

    def _read(self, table: Table, alias: str) -> exp.Expr:
        """A key's rows are made for the wanted keys alone. No engine moves that filter below a grouping."""
        instance = next((i for i in self.spec.route.far if self.spec.intervals[i].alias == alias), None)
        linked = {ref.column for ref in self._far_links.values() if ref.instance == instance}
        is_by_key = linked <= set(table.traits.group_by) - {table.time} or linked == set(
            table.traits.sought_by
        )
        if instance is not None and linked and is_by_key:
            context = replace(self.context, wanted=lambda *source: [self._wanted(instance, *source)])
            return sql.table(
                self.ctes.add(table.relation, derived_query(context, table, self.ctes.read)), alias
            )
        return self.ctes.read(table, alias)
