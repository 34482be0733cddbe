"""What is usual in the tables that a plan reads, learnt from their history."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sqlfeat.execution.binding import Binding
from sqlfeat.features.model import LABEL, LabelColumn, aggregates, leaves
from sqlfeat.monitoring.bands import Band, Measure
from sqlfeat.monitoring.profile import Parent, TableProfile
from sqlfeat.monitoring.tallies import Survey, Tallies, interval_of
from sqlfeat.plan.reach import columns_read
from sqlfeat.schema.derivations import Query
from sqlfeat.schema.model import ColumnName, Constant, Role, Schema, Table, Type
from sqlfeat.schema.spans import DAY, HOUR

POOLED = 7  # periods, in which a rare value or a slow change shows

_PERIODS = (HOUR, DAY, 7 * DAY, 28 * DAY, 91 * DAY, 364 * DAY)
_ROWS_IN_PERIOD, _FEWEST_PERIODS, _MOST_PERIODS, _ROWS_READ = 50, 4, 400, 1_000_000
_PARTS = 28  # of a long period
_MOST_VALUES, _FEW_KEYS, _LEAST_ROWS_OF_VALUE, _LONGEST_VALUE = 30, 50, 10, 200
# The least change that matters. For a share it is an angle: 0.2 leads from 0% to 4%, or from 50% to 69%.
_MARGINS = {
    "rows": math.log(1.7),
    "copies": math.log(1.25),
    "level": math.log(1.3),
    "missing": 0.2,
    "orphan": 0.2,
}
_SHARE_MARGIN = 0.3
# The rows that are scored may be any part of the day, or of the population.
_LABEL_MARGINS = _MARGINS | {"level": math.log(3), "zero": 0.9, "negative": 0.9}


@dataclass(frozen=True)
class History:
    binding: Binding  # to the label table
    schema: Schema  # the task's, which has the parents that the plan does not read
    sensitive: Collection[ColumnName]
    end: float | None  # the latest cutoff
    labelled: float | None  # and the latest of a row with a label
    spared: int = 0  # of the latest periods, which are to be judged and so cannot say what is usual
    timeout: float | None = None

    def sources(self) -> Iterator[TableProfile]:
        """A table of events is judged period by period, and one that rows refer to is judged whole."""
        plan = self.binding.job.plan
        for name in sorted(columns_read(plan.schema, plan.features.values())):
            table = plan.schema[name]
            if name == plan.schema.label.table or not isinstance(table.derivation, Query | None):
                continue
            by_period = self._by_period(table)
            if by_period:
                yield by_period
            if not by_period or any(link.parent == name for link in plan.schema.links):
                survey = Survey.of_source(self.binding, name, None, None, 1, self.timeout)
                measures, parents = self._measures(survey, name, is_source=True)
                bands = _bands(measures, survey.tally(measures, parents), [0], _MARGINS)
                yield TableProfile(name, None, bands, parents)

    def label_rows(self) -> TableProfile | None:
        """None for those of a recipe, which come from the sources."""
        if self.binding.job.labelling:
            return None
        planned = self.binding.job.plan.schema.label_table
        period = None if self.end is None else self._period(planned, planned.rows)
        survey = Survey.of_label_rows(self.binding, self.end, period, _MOST_PERIODS, self.timeout)
        measures, parents = self._measures(survey, planned.name, is_source=False)
        tallies = survey.tally(measures, parents)
        periods = [number for number in tallies.ages if number >= self.spared] or [*tallies.ages]
        bands = _bands(measures, tallies, sorted(periods), _LABEL_MARGINS, pooled=False)
        return TableProfile(planned.name, period, bands, parents)

    def _by_period(self, table: Table) -> TableProfile | None:
        interval = interval_of(self.binding.job.plan.schema, table.name)
        clock = next((part.table for part in interval.with_ancestors() if part.starts), None)
        if self.end is None or clock is None or not clock.lifespan:
            return None
        period = self._period(clock, table.rows)
        affordable = _ROWS_READ * clock.lifespan / period / max(table.rows, 1)
        count = int(min(max(affordable, 2 * POOLED + 1), _MOST_PERIODS)) + self.spared
        survey = Survey.of_source(self.binding, table.name, self.end, period, count, self.timeout)
        measures, parents = self._measures(survey, table.name, is_source=True)
        tallies = survey.tally(measures, parents)
        if len(filled := sorted(n for n in tallies.ages if n >= self.spared)) <= _FEWEST_PERIODS:
            return None
        # The table may begin or end within a period.
        whole = range(filled[0] + (tallies.ages[filled[0]][0] > period / 2), filled[-1])
        is_steady = len(filled) >= len(whole) / 2 or len(filled) >= 20
        silence = self._longest_silence(table.name, period, count, tallies) if is_steady else None
        return TableProfile(table.name, period, _bands(measures, tallies, whole, _MARGINS), parents, silence)

    def _longest_silence(self, name: str, period: float, count: int, tallies: Tallies) -> float:
        """A wait within a period does not show, so long periods are cut finer."""
        assert self.end is not None
        if period > DAY or not self.schema.is_temporal:
            finer = Survey.of_source(
                self.binding, name, self.end, period / _PARTS, count * _PARTS, self.timeout
            )
            tallies = finer.tally([], ())
        ages = sorted(age for age in tallies.ages.values() if age[1] >= self.spared * period)
        gaps = [earlier[0] - later[1] for later, earlier in pairwise(ages)]
        if not self.spared and self.labelled is not None:  # the model may have learnt on a table that lags
            gaps.append(ages[0][0] - (self.end - self.labelled))
        return round(max(gaps), 3)

    def _period(self, clock: Table, rows: int) -> float:
        """The shortest that holds enough rows, of which history has several. An hour is a last resort."""
        choices: Sequence[float] = _PERIODS
        if not self.schema.is_temporal:
            least = clock.grain or 2.0 ** math.floor(math.log2(clock.lifespan / _MOST_PERIODS or 1))
            choices = [least * 2**power for power in range(48)]
        choices = [period for period in choices if period >= clock.grain] or [clock.grain]
        fitting = [period for period in choices if period * 2 * _FEWEST_PERIODS <= clock.lifespan] or choices[
            :1
        ]
        shortest = max(_ROWS_IN_PERIOD * clock.lifespan / max(rows, 1), DAY * self.schema.is_temporal)
        return next((period for period in fitting if period >= shortest), fitting[-1])

    def _measures(
        self, survey: Survey, name: str, is_source: bool
    ) -> tuple[list[Measure], tuple[Parent, ...]]:
        planned = self.binding.job.plan.schema[name]
        measures = [Measure("rows"), Measure("copies")] if is_source else []
        # These are filled in later, so the latest rows lack them.
        late = {
            planned.valid_until,
            *(n for c in planned.columns if c.known_at for n in (c.name, c.known_at)),
        }
        for column in map(planned.__getitem__, survey.columns):
            if column.type is Type.OTHER or (column.name in late and column.role is not Role.NUMBER):
                continue
            if column.name not in late and not (is_source and column.name == planned.time):
                measures.append(Measure("missing", column.name))
            if column.role is Role.NUMBER:
                measures += [] if column.type is Type.BOOLEAN else [Measure("level", column.name)]
                if column.name not in late:
                    measures += [Measure("zero", column.name), Measure("negative", column.name)]
            elif (name, column.name) not in self.sensitive:
                measures += [
                    Measure("value", column.name, v) for v in self._values(survey, planned, column.name)
                ]
        parents = tuple(self._parents(name, survey.columns))
        measures += [Measure("orphan", parent.columns[0], parent.table.name) for parent in parents]
        coded = dict.fromkeys(measure.column for measure in measures if measure.kind == "value")
        return [*dict.fromkeys(measures), *(Measure("other", column) for column in coded)], parents

    def _values(self, survey: Survey, table: Table, name: str) -> list[Constant]:
        """Those that features name, and the frequent ones."""
        column = table[name]
        is_few = column.role is Role.IDENTIFIER and 0 < column.distinct <= _FEW_KEYS
        if column.type not in (Type.TEXT, Type.INTEGER, Type.BOOLEAN):
            return []
        if column.role not in (Role.CATEGORY, Role.CODE) and not is_few:
            return []
        frequent = survey.frequent_values(name, _MOST_VALUES, _LEAST_ROWS_OF_VALUE)
        named = self._named_values((table.name, name))
        return list(dict.fromkeys(v for v in (*frequent, *named) if len(str(v)) <= _LONGEST_VALUE))

    def _named_values(self, column: ColumnName) -> Iterator[Constant]:
        plan = self.binding.job.plan
        for feature in plan.features.values():
            for leaf in leaves(feature):
                if isinstance(leaf, LabelColumn) and (plan.schema.label.table, leaf.column) == column:
                    yield from leaf.codes
            for aggregate in aggregates(feature):
                tests = [(c.column, (c.value,)) for c in aggregate.body.conditions if c.operator == "="]
                for ref, named in (*tests, (aggregate.value, aggregate.codes)):
                    if (
                        ref
                        and ref.instance != LABEL
                        and (aggregate.body.tables[ref.instance], ref.column) == column
                    ):
                        yield from named

    def _parents(self, child: str, read: Collection[str]) -> Iterator[Parent]:
        for link in self.schema.links_from(child):
            parent = self.schema[link.parent]
            if not parent.derivation and set(link.child_columns) <= set(read):
                keys = tuple(parent[name] for name in link.parent_columns)
                yield Parent(
                    link.child_columns, Table(parent.name, keys, parent.namespace, link.parent_columns)
                )


def _bands(
    measures: Sequence[Measure],
    tallies: Tallies,
    periods: Sequence[int],
    margins: dict[str, float],
    pooled: bool = True,
) -> tuple[Band, ...]:
    spans = (1, POOLED) if pooled and len(periods) >= 2 * POOLED else (1,)
    found = (
        Band.of(measure, tallies.series(measure, periods), span, margins.get(measure.kind, _SHARE_MARGIN))
        for measure in measures
        for span in spans
    )
    return tuple(filter(None, found))
