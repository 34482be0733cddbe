"""What is usual in the tables that a job reads, learnt from their history."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlfeat.execution.binding import Binding
from sqlfeat.execution.freshness import shortest_windows
from sqlfeat.features.feature import LABEL, LabelColumn, aggregates, leaves
from sqlfeat.monitoring.bands import Band, Statistic
from sqlfeat.monitoring.profile import RECENT, RECENT_VOLUME, Pace, Parent, TableProfile
from sqlfeat.monitoring.rhythm import allowed_silence, open_time, rhythm_of, volume, with_margin
from sqlfeat.monitoring.tallies import Tallies
from sqlfeat.monitoring.tallying import Categories, tally_rows
from sqlfeat.monitoring.time_grid import MOST_PERIODS, TimeGrid
from sqlfeat.monitoring.watched import label_columns, source_columns
from sqlfeat.monitoring.watched_rows import WatchedRows, interval_of
from sqlfeat.schema.model import Column, ColumnName, Constant, Role, Schema, Table, Type
from sqlfeat.schema.spans import DAY, HOUR

_ROWS_READ = 300_000  # of one table, roughly
_ROWS_OF_PARENT = 1_000_000  # up to which a table with times is also taken whole
_WEEK = 7  # runs of periods, in which a rare value or a slow change shows
_POOLS = (1, 7, 28, 91, 364)  # the periods that may be judged together
_ROWS_IN_POOL, _FEWEST_POOLS, _MOST_POOLS = 50, 8, 400
_FEWEST_PERIODS = 5  # with rows, for a table to be judged by period
_STRAY = 0.02  # the share of the oldest rows that may lie long before a feed really began
_FEW_KEYS = 50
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
    binding: Binding
    schema: Schema  # the task's, which has the parents that the plan does not read
    is_sensitive: Callable[[str, str], bool]  # of a table's column: none of its values may be kept
    end: float | None  # the latest cutoff
    labelled: float | None = None  # the latest cutoff that the model learnt from, where that is known
    is_judged: bool = False  # the latest periods are about to be judged, so cannot say what is usual

    @classmethod
    def of_plan(cls, binding: Binding, moment: float | None) -> History:
        """For a check at that moment, with no task to say which values may be kept."""
        return cls(binding, binding.job.plan.schema, lambda table, column: True, moment, is_judged=True)

    def timed_sources(self, leaving_out: Collection[str]) -> Iterator[TableProfile]:
        """Those whose earlier rows can say what is usual in their latest."""
        for name, columns in source_columns(self.binding.job).items():
            if name not in leaving_out and (
                profile := self._by_period(self.binding.job.plan.schema[name], columns)
            ):
                yield profile

    def sources(self) -> Iterator[TableProfile]:
        """A table of events is judged period by period, and one that rows refer to is judged whole."""
        plan = self.binding.job.plan
        for name, columns in source_columns(self.binding.job).items():
            table = plan.schema[name]
            if by_period := self._by_period(table, columns):
                yield by_period
            is_parent = any(link.parent == name for link in plan.schema.links)
            if not by_period or (is_parent and table.rows <= _ROWS_OF_PARENT):
                tallies, parents = self._tally(WatchedRows.of_source(self.binding, name, columns, None), name)
                yield TableProfile(name, None, _bands(tallies, None, slice(0, 1), _MARGINS), parents)

    def label_rows(self, binding: Binding) -> TableProfile:
        """`binding` is to the label rows, or to a sample of them."""
        planned = binding.job.plan.schema.label_table
        periods = None if self.end is None else self._periods(planned, planned.rows, inclusive=True)
        watched = WatchedRows.of_label_rows(binding, label_columns(binding), periods)
        tallies, parents = self._tally(watched, planned.name)
        pace, history = None, slice(0, 1)
        if tallies.periods and tallies.rows.any():
            history, pooled = self._history(tallies)
            pace = Pace(tallies.periods.length, pooled, end=self.end)
        bands = _bands(tallies, pace, history, _LABEL_MARGINS, is_source=False)
        no_cutoff = Statistic("missing", planned.time or "")
        if no_cutoff in tallies.by_measure and (
            planned.derivation or tallies.by_measure[no_cutoff].total.any()
        ):
            # Such rows belong to no period, so their share is telling only where there were none.
            bands = tuple(band for band in bands if band.measure != no_cutoff)
        return TableProfile(planned.name, pace, bands, parents)

    def _by_period(self, table: Table, columns: Sequence[Column]) -> TableProfile | None:
        """None where nothing dates the rows, or history is too short."""
        interval = interval_of(self.binding.job.plan.schema, table.name)
        clock = next((part.table for part in interval.with_ancestors() if part.starts), None)
        if self.end is None or clock is None or not clock.lifespan or 0 < table.rows < _FEWEST_PERIODS:
            return None
        periods = self._periods(clock, table.rows)
        tallies, parents = self._tally(
            WatchedRows.of_source(self.binding, table.name, columns, periods), table.name
        )
        if np.count_nonzero(tallies.rows) < _FEWEST_PERIODS:
            return None
        history, pooled = self._history(tallies)
        recent = slice(max(history.start, history.stop - RECENT_VOLUME * pooled), history.stop)
        cycle = 24 if self.schema.is_temporal and periods.length == HOUR else _WEEK
        rhythm = rhythm_of(tallies.rows[recent], periods.first + recent.start, cycle)
        start, end = periods.start(history.start), periods.start(history.stop)
        pace = Pace(periods.length, pooled, rhythm, None, start, end, None if self.is_judged else self.end)
        pace = replace(pace, allowed_silence=self._allowed_silence(table, tallies, pace, history))
        return TableProfile(table.name, pace, _bands(tallies, pace, history, _MARGINS), parents)

    def _periods(self, clock: Table, rows: int, inclusive: bool = False) -> TimeGrid:
        """Days, or hours if there are few days. As many as hold about `_ROWS_READ` rows, and four weeks."""
        assert self.end is not None
        length: float
        if self.schema.is_temporal:
            length = HOUR if 0 < clock.lifespan < _FEWEST_POOLS * DAY and clock.grain < DAY else DAY
        elif clock.grain and clock.lifespan < MOST_PERIODS * clock.grain:
            length = clock.grain
        else:
            length = max(clock.grain, 2.0 ** math.floor(math.log2(clock.lifespan / _MOST_POOLS or 1)))
        affordable = math.inf if rows <= _ROWS_READ else _ROWS_READ / rows * clock.lifespan / length
        # Cutoffs with no label yet may lie beyond the data, so the count begins at the last with one.
        unlabelled = max(self.end - (self.labelled or self.end), 0) / length
        count = max(affordable, RECENT + 1) + unlabelled + RECENT * self.is_judged
        return TimeGrid.before(self.end, length, count, inclusive=inclusive)

    def _history(self, tallies: Tallies) -> tuple[slice, int]:
        """The periods that say what is usual, and how many of them hold enough rows to be judged.

        Both follow the bulk of the rows, so that a few from long ago change nothing.
        """
        filled, shares = np.flatnonzero(tallies.rows), tallies.rows.cumsum() / tallies.rows.sum()
        start, middle = np.searchsorted(shares, [_STRAY, 0.5]).tolist()
        end = int(filled[-1]) + 1
        rows_in_period = tallies.rows[middle:end].mean()
        fitting = [pool for pool in _POOLS if pool * _FEWEST_POOLS <= end - start] or [1]
        pooled = next((pool for pool in fitting if pool * rows_in_period >= _ROWS_IN_POOL), fitting[-1])
        if self.is_judged:
            end -= min(RECENT * pooled, (end - start) // 3)
        return slice(max(start, end - _MOST_POOLS * pooled), end), pooled

    def _allowed_silence(self, table: Table, tallies: Tallies, pace: Pace, history: slice) -> float | None:
        """None for a table with no window on it that need not go on: it ended long ago, or holds labels."""
        label, has_window = self.schema.label, table.name in shortest_windows(self.binding.job.plan)
        allowed = allowed_silence(tallies, pace, history)
        if self.schema.is_temporal:  # a nightly load lags by a day
            allowed = max(allowed, DAY / pace.period)
        cutoff = self.labelled if has_window or self.labelled is None else self.end
        if tallies.periods and cutoff is not None:  # the model may have learnt on a table that lags
            lag = float(open_time(pace.rhythm, tallies.periods, np.nanmax(tallies.times.greatest), cutoff))
            if lag > max(allowed, RECENT) and not has_window:
                return None
            allowed = max(allowed, with_margin(lag) if lag > allowed else 0)
        if table.name == label.table:  # its rows may be stored only once their labels are known
            allowed += self.schema.label_table[label.target].delay / pace.period
        return round(allowed, 3) if has_window or table.name != label.table else None

    def _tally(self, watched: WatchedRows, name: str) -> tuple[Tallies, tuple[Parent, ...]]:
        categories = {}
        for column in filter(_is_category, watched.columns):
            named = list(dict.fromkeys(self._named_values((name, column.name))))
            is_open = not self.is_sensitive(name, (column.source or column).name)
            if named or is_open:
                categories[column.name] = Categories(named, with_frequent=is_open)
        parents = tuple(self._parents(name, {column.name for column in watched.columns}))
        return tally_rows(watched, categories, parents), parents

    def _named_values(self, column: ColumnName) -> Iterator[Constant]:
        """The column's values that the plan itself names."""
        plan = self.binding.job.plan
        for feature in plan.features.values():
            for leaf in leaves(feature):
                if isinstance(leaf, LabelColumn) and (plan.schema.label.table, leaf.column) == column:
                    yield from leaf.codes
            for aggregate in aggregates(feature):
                tables = aggregate.body.tables
                tests = [
                    (c.column, c.constants) for c in aggregate.body.conditions if c.operator in ("=", "in")
                ]
                for ref, named in (*tests, (aggregate.value, aggregate.codes)):
                    if ref and ref.instance != LABEL and (tables[ref.instance], ref.column) == column:
                        yield from named

    def _parents(self, child: str, read: Collection[str]) -> Iterator[Parent]:
        for link in self.schema.links_from(child):
            parent = self.schema[link.parent]
            if not parent.derivation and set(link.child_columns) <= set(read):
                keys = tuple(parent[name] for name in link.parent_columns)
                table = Table(parent.name, keys, parent.namespace, link.parent_columns)
                if self.binding.finds(table):
                    yield Parent(link.child_columns, table)


def _is_category(column: Column) -> bool:
    is_few = column.role is Role.IDENTIFIER and 0 < column.distinct <= _FEW_KEYS
    is_coded = column.role in (Role.CATEGORY, Role.CODE) or is_few
    return is_coded and column.type in (Type.TEXT, Type.INTEGER, Type.BOOLEAN)


def _bands(
    tallies: Tallies, pace: Pace | None, history: slice, margins: Mapping[str, float], is_source: bool = True
) -> tuple[Band, ...]:
    """Each measure over one run of pooled periods and, for a source with a long history, over seven."""
    pooled = pace.pooled if pace else 1
    is_long = is_source and history.stop - history.start >= 2 * _WEEK * pooled
    found = list(_stuck_bands(tallies, history))
    for periods in (pooled, _WEEK * pooled) if is_long else (pooled,):
        for measure, tally in tallies.by_measure.items():
            tally = tally[history]
            if measure.kind == "rows" and not is_source:
                continue
            if measure.kind == "rows" and pace:  # the feed may have begun within its first period
                start = max(history.start + 1, history.stop - RECENT_VOLUME * pooled)
                tally = volume(tallies, pace.rhythm, periods)[start : history.stop]
            if band := Band.of(measure, tally, periods, margins.get(measure.kind, _SHARE_MARGIN)):
                found.append(band)
    return tuple(found)


def _stuck_bands(tallies: Tallies, history: slice) -> Iterator[Band]:
    """`high` is the most rows in a row that had one value, and `usual` the rows of a period."""
    for column, values in tallies.values.items():
        rows = np.zeros_like(values.rows)
        rows[history] = values.rows[history]
        longest = max((rows[start:end].sum() for start, end in values.constant_runs()), default=0)
        if longest < rows.sum() / 2:
            yield Band(
                Statistic("stuck", column), 1, 0, float(np.median(rows[rows > 0])), float(longest), 0, 0
            )
