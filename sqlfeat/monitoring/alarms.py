"""From what broke or drifted to alarms, each of which names a source column and the features that read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from sqlfeat.compiler.expressions import needed_label_columns
from sqlfeat.errors import QueryError, warn
from sqlfeat.execution.binding import Binding
from sqlfeat.execution.freshness import TIMEOUT
from sqlfeat.features.model import Feature
from sqlfeat.features.provenance import stored_columns
from sqlfeat.monitoring.history import POOLED
from sqlfeat.monitoring.profile import Profile
from sqlfeat.monitoring.samples import latest_cutoff
from sqlfeat.monitoring.sources import Break, Reading, distinct_breaks, read_label_rows, read_source, suits
from sqlfeat.plan.reach import columns_read
from sqlfeat.schema.model import ColumnName, Schema

_NAMED = 3


@dataclass(frozen=True)
class Alarm:
    column: str  # as `table.column`
    evidence: str
    features: tuple[str, ...]  # that read it, the most important first

    @property
    def readers(self) -> str:
        more = f" and {len(self.features) - _NAMED} more" if len(self.features) > _NAMED else ""
        return f"It feeds {', '.join(self.features[:_NAMED])}{more}." if self.features else ""

    def __str__(self) -> str:
        return f"{self.column}: {self.evidence}. {self.readers}".rstrip()


class Lineage:
    """Which features read which columns. The label rows are a table with the name `scored`."""

    def __init__(self, schema: Schema, features: Mapping[str, Feature], scored: str) -> None:
        self._schema, self.features, self._scored = schema, features, scored

    @cached_property
    def _reads(self) -> dict[str, set[ColumnName]]:
        return {
            name: {
                (table, column)
                for table, read in columns_read(self._schema, [feature]).items()
                for column in read
            }
            | {(self._scored, column) for column in needed_label_columns(self._schema, [feature])}
            for name, feature in self.features.items()
        }

    def alarm(self, reading: Reading, found: Break) -> Alarm:
        table, name = reading.table, self._scored if reading.is_scored else found.table
        readers = (
            feature
            for feature, read in self._reads.items()
            if any(owner == name and found.column in (None, column) for owner, column in read)
        )
        column = found.column or table.time or (table.key or sorted(self._schema[name].by_name))[0]
        return Alarm(f"{name}.{table[column].stored.name}", found.evidence, tuple(readers))

    def likeliest_sources(self, drifted: Mapping[str, str]) -> Iterator[Alarm]:
        """For features whose sources show no break: the fewest columns that they, and few others, read."""
        left = dict(drifted)
        readers = Counter(column for name in self.features for column in self._suspects(name))
        while left:
            shared = Counter(column for name in left for column in self._suspects(name))
            table, column = best = max(shared, key=lambda each: shared[each] ** 2 / readers[each])
            names = tuple(name for name in left if best in self._suspects(name))
            evidence = f"it is the likeliest reason why {names[0]} {left[names[0]]}"
            yield Alarm(f"{table}.{column}", evidence, names)
            left = {name: text for name, text in left.items() if name not in names}

    def _suspects(self, name: str) -> Collection[ColumnName]:
        """What it measures comes first, and wins a tie."""
        own = [pair for pair in sorted(self._reads[name]) if pair[0] == self._scored]
        found = dict.fromkeys([*stored_columns(self._schema, self.features[name]), *own])
        return found or [(self._scored, self._schema.label.target)]


def readings(
    binding: Binding, profile: Profile, moment: float | None, periods: int, timeout: float | None = None
) -> Iterator[Reading]:
    for source in profile.sources:
        if suits(source, binding, moment):
            yield read_source(binding, source, moment, periods, timeout)
    if profile.label_rows and not binding.job.where:
        yield read_label_rows(binding, profile.label_rows, moment, periods, timeout)


def warn_of_breaks(binding: Binding, profile: Profile, lineage: Lineage) -> None:
    """Of values that are wrong. How many rows have come is for `monitor` and for `freshness` to judge."""
    try:
        found = list(readings(binding, profile, latest_cutoff(binding, TIMEOUT), POOLED, TIMEOUT))
    except QueryError as error:
        warn(f"could not check the sources for breaks: {error}. Run `sqlfeat monitor`.")
        return
    for reading, broken in distinct_breaks(found):
        if broken.band and not (broken.band.measure.kind == "rows" and reading.profile.period):
            warn(f"the predictions may be wrong. {lineage.alarm(reading, broken)}")
