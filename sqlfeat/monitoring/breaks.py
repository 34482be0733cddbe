"""Where a table's tallies leave its profile: which measure broke, from when and until when."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sqlfeat.models.fitting import Floats
from sqlfeat.monitoring.bands import FEWEST_ROWS, Band, Flags, Statistic, Tally
from sqlfeat.monitoring.profile import RECENT_VOLUME, Pace, TableProfile
from sqlfeat.monitoring.rhythm import Silence, expected, silences, volume, with_margin
from sqlfeat.monitoring.tallies import Tallies
from sqlfeat.schema.spans import DAY

_WEEK = 7
_FEW_OTHERS = 0.05  # where more rows have a rare value, new ones come and go
_STUCK = 3  # times the most rows in a row that ever had one value
_REMEMBERED = 14  # runs of periods, whose median is a measure's recent value


@dataclass(frozen=True)
class Break:
    """It covers the periods from `start` up to `end`."""

    band: Band | None  # None where no rows came
    start: int
    end: int
    is_over: bool
    value: float = 0  # of the measure, within it
    is_slight: bool = False  # it may be one odd day, such as a holiday, or the run had it too
    silence: Silence | None = None

    @property
    def measure(self) -> Statistic:
        return self.band.measure if self.band else Statistic("rows")

    @property
    def size(self) -> float:
        """How wrong its rows are, where 1 is as wrong as if they were missing."""
        if self.band is None or self.measure.kind in ("stuck", "value"):
            return 1
        if self.measure.kind == "level":
            return abs(float(np.expm1(min(self.value - self.band.usual, 100))))
        is_share = self.measure.kind not in ("rows", "copies")
        return abs(self.value - self.band.usual) / (1 if is_share else self.band.usual)


@dataclass(frozen=True)
class Judge:
    profile: TableProfile
    tallies: Tallies
    # Where a value may simply be absent: from the rows to score, or as a key. Only a renaming counts there.
    may_lack_values: frozenset[str] = frozenset()
    is_of_label_rows: bool = False

    def breaks(self) -> list[Break]:
        found = list(self._silences())
        by_measure: dict[Statistic, list[Band]] = {}
        for band in self.profile.bands:
            by_measure.setdefault(band.measure, []).append(band)
        for measure, bands in by_measure.items():
            found += self._stuck(bands[0]) if measure.kind == "stuck" else self._beyond(bands)
        # A column that was emptied, or is stuck, makes rows alike.
        alike = [each for each in found if each.measure.kind in ("missing", "zero", "stuck")]
        return [
            each
            for each in found
            if each.measure.kind != "copies" or not any(_overlap(each, other) for other in alike)
        ]

    def tally(self, band: Band) -> Tally:
        """The band's measure in each period."""
        if band.measure.kind == "rows" and self._pace:
            return volume(self.tallies, self._pace.rhythm, band.periods)
        return self.tallies.by_measure[band.measure]

    @property
    def _pace(self) -> Pace | None:
        return self.profile.pace if self.tallies.periods else None

    def first_judged(self, is_of_volume: bool = False) -> int:
        """The profile says nothing of the time before its own history."""
        periods, pace = self.tallies.periods, self._pace
        if not (periods and pace and pace.start is not None and pace.end is not None):
            return 0
        start = pace.start
        if is_of_volume:
            start = max(start + pace.period, pace.end - RECENT_VOLUME * pace.pooled * pace.period)
        return int(np.searchsorted(periods.starts, start))

    def _silences(self) -> Iterator[Break]:
        periods, pace = self.tallies.periods, self._pace
        if not (periods and pace and pace.allowed_silence is not None):
            return
        is_open, first = expected(pace.rhythm, periods) > 0, self.first_judged()
        # The margin can exceed a day. But where no wait ever did, an empty day is a load that was missed.
        is_daily = periods.length == DAY and pace.allowed_silence < with_margin(1)
        for wait in silences(self.tallies, pace.rhythm):
            is_over = wait.end < periods.count
            is_judged = wait.start >= first if is_over else first < periods.count
            empty = wait.start + np.flatnonzero(is_open[wait.start : wait.end])
            has_missed = is_daily and not is_over and len(empty) > periods.is_cut_short
            if is_judged and (has_missed or wait.length > pace.allowed_silence):
                start, end = (
                    (int(empty[0]), int(empty[-1]) + 1) if len(empty) else (wait.start - 1, wait.start)
                )
                is_slight = len(empty) <= 1 if is_over else _was_so_in_the_run(pace, wait, periods.moment)
                yield Break(None, start, end if is_over else periods.count, is_over, 0, is_slight, wait)

    def _stuck(self, band: Band) -> Iterator[Break]:
        values = self.tallies.values[band.measure.column]
        for start, end in values.constant_runs():
            rows = values.rows[start:end]
            is_long = rows.sum() >= max(FEWEST_ROWS, _STUCK * band.high, band.usual / 2)
            # One batch of rows to score may well share an hour or a shop.
            is_one_batch = self.is_of_label_rows and np.count_nonzero(rows) == 1
            if is_long and not is_one_batch and end > self.first_judged():
                is_over = bool(values.rows[end:].any())
                yield Break(band, start, end if is_over else len(values.rows), is_over, values.least[start])

    def _beyond(self, bands: Sequence[Band]) -> Iterator[Break]:
        """One measure's breaks. Each band tells that there is one, and the periods themselves tell where."""
        bands = sorted(bands, key=lambda band: band.periods)
        if self.is_of_label_rows and self._pace:  # a few rows a day add up
            bands.append(replace(bands[0], periods=_WEEK * bands[0].periods))
        flags = [self._flags(band) for band in bands]
        if not any(each.any() for each in flags):
            return
        finest, tally = bands[0], self.tally(bands[0])
        is_broken = np.zeros(len(tally.rows), bool)
        for band, flagged in zip(bands, flags, strict=True):
            for start, end in self._covered(band, flagged):
                is_broken[start:end] = True
        runs = self._joined(finest, _runs(is_broken))
        for at, (start, end) in enumerate(runs):
            found = Break(finest, start, end, self._is_telling(finest, end, None), tally[start:end].mean)
            if self._is_slight(found, tally[start:end]):
                yield replace(found, end=end if found.is_over else len(is_broken), is_slight=True)
            else:
                free_from = runs[at - 1][1] if at else 0
                free_until = runs[at + 1][0] if at + 1 < len(runs) else len(is_broken)
                yield self._widened(found, finest, free_from, free_until)

    def _widened(self, found: Break, band: Band, free_from: int, free_until: int) -> Break:
        """A break that barely crosses the limits does so in only some of its periods."""
        reach = _WEEK * band.periods
        start, end = self._located(
            band, max(found.start - reach, free_from), min(found.end + reach, free_until)
        )
        if start >= found.end or end <= found.start:
            start, end = found.start, found.end
        start, end = min(start, found.start), max(end, found.end)
        is_over, tally = self._is_telling(band, end, None), self.tally(band)
        return Break(band, start, end if is_over else len(tally.rows), is_over, tally[start:end].mean)

    def _flags(self, band: Band) -> Flags:
        """For each period, whether the run of periods that ends with it is beyond the band's limits."""
        kind, column = band.measure.kind, band.measure.column
        windows = self._windows(band)
        flags = band.is_broken_by(windows)
        if kind == "rows" and not self._pace:  # a whole table may grow, and must not be emptied
            return np.asarray((flags | (windows.total == 0)) & (windows.means < band.low))
        if kind == "other" and band.high >= _FEW_OTHERS:
            flags[:] = False
        if kind == "value" and column in self.may_lack_values:
            others = (each for each in self.profile.bands if each.measure == Statistic("other", column))
            most = max((each.high for each in others), default=1)
            flags &= (
                self.tallies.windows(Statistic("other", column), band.periods).means > most + band.low / 2
            )
        if kind != "rows" and self._pace and band.periods > self._pace.pooled and not self.is_of_label_rows:
            # A week that has lost most of its days varies as much as a single day does.
            flags &= 2 * windows.rows >= windows.rows.max()
        if kind in ("rows", "level"):
            flags = _abrupt(band, windows, flags)
        if not self.is_of_label_rows:
            flags[: self.first_judged(kind == "rows") + band.periods - 1] = False
        return flags

    def _windows(self, band: Band) -> Tally:
        if band.measure.kind == "rows":
            return self.tally(band).pooled(band.periods)
        return self.tallies.windows(band.measure, band.periods)

    def _covered(self, band: Band, flags: Flags) -> Iterator[tuple[int, int]]:
        """The periods that are to blame for the flags."""
        periods = self.tallies.periods
        if band.periods > 1:
            yield from (
                self._located(band, max(start - band.periods + 1, 0), end) for start, end in _runs(flags)
            )
        elif periods and band.measure in self.tallies.overlap and periods.is_cut_short and flags[-1]:
            yield from _runs(flags[:-1])
            yield self._located(band, periods.count - 2, periods.count)  # the last flag is of rows from both
        else:
            yield from _runs(flags)

    def _located(self, band: Band, start: int, end: int) -> tuple[int, int]:
        """The stretch of these periods that is likeliest to be the broken one, by maximum likelihood."""
        tally = self.tally(band)
        before = tally[max(start - _REMEMBERED * band.periods, 0) : start]
        usual = before.mean if band.measure.kind in ("rows", "level") and before.rows.any() else band.usual
        filled = start + np.flatnonzero(tally.rows[start:end])
        if not len(filled):
            return start, end
        rows = np.append(0, tally.rows[filled].cumsum())
        excess = np.append(0, tally.total[filled].cumsum()) - usual * rows
        firsts, lasts = np.triu_indices(len(rows), 1)
        best = np.argmax((excess[lasts] - excess[firsts]) ** 2 / (rows[lasts] - rows[firsts]))
        return int(filled[firsts[best]]), int(filled[lasts[best] - 1]) + 1

    def _joined(self, band: Band, runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Two runs are one break unless sound rows lie between them, as none do on a closed weekend."""
        joined = runs[:1]
        for start, end in runs[1:]:
            if self._is_telling(band, joined[-1][1], start):
                joined.append((start, end))
            else:
                joined[-1] = joined[-1][0], end
        return joined

    def _is_telling(self, band: Band, start: int, end: int | None) -> bool:
        """Whether these periods have enough rows that a break in them would have shown."""
        rows, kind = self.tally(band).rows[start:end].sum(), band.measure.kind
        return bool(rows * (band.usual if kind in ("rows", "value") else 1) >= FEWEST_ROWS)

    def _is_slight(self, found: Break, tally: Tally) -> bool:
        """One period alone may have been a holiday or a storm, unless it lies far beyond the limits."""
        band, periods, pace = found.band, self.tallies.periods, self._pace
        if not (band and periods and pace) or self.is_of_label_rows:
            return False
        is_cut_short = periods.is_cut_short and found.start + len(tally.rows) == periods.count
        if np.count_nonzero(tally.rows) - is_cut_short > 1:
            return False
        together = tally.mapped(lambda sums: sums.sum(keepdims=True))
        if band.measure.kind == "rows":  # a holiday is like the week's quietest day
            quietest = min(filter(None, pace.rhythm))
            together = Tally.of(tally.total[tally.rows > 0][:1], np.array([quietest]))
            if found.value > band.high:
                return found.is_over
        margins = 2 if found.is_over or band.measure.kind == "rows" else 1
        return not band.is_broken_by(together, margins=margins).any()


def _was_so_in_the_run(pace: Pace, wait: Silence, moment: float) -> bool:
    """Whether the run itself had this cutoff, and no later row either."""
    if pace.last_cutoff is None or pace.end is None or wait.after is None:
        return False
    return moment <= pace.last_cutoff and wait.after >= pace.end - pace.period


def _abrupt(band: Band, windows: Tally, flags: Flags) -> Flags:
    """Growth and seasons leave history's range too, but slowly. A break is also far from recent values."""
    values: Floats = band.scale.onto(windows.means)
    flags, usual = flags.copy(), band.scale.onto(np.array(band.usual))
    for at in np.flatnonzero(flags):
        earlier = slice(0, max(at - band.periods + 1, 0))
        is_sound = ~flags[earlier] & (windows.rows[earlier] > 0) & (windows.total[earlier] != 0)
        if len(recent := values[earlier][is_sound][-max(_REMEMBERED, 2 * band.periods) :]):
            edges = band.scale.onto(np.array([band.low, band.usual, band.high])) + np.median(recent) - usual
            low, middle, high = band.scale.back(edges).tolist()
            moved = replace(
                band, low=max(low, 0) if band.measure.kind == "rows" else low, usual=middle, high=high
            )
            flags[at] = moved.is_broken_by(windows[at : at + 1])[0]
    return flags


def _runs(flags: Flags) -> list[tuple[int, int]]:
    runs = (list(run) for is_set, run in groupby(range(len(flags)), flags.__getitem__) if is_set)
    return [(run[0], run[-1] + 1) for run in runs]


def _overlap(one: Break, other: Break) -> bool:
    return one.start < other.end and other.start < one.end
