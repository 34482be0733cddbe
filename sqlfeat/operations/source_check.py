"""The check of the sources that comes before predictions are made, or anything is stored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlfeat.errors import BrokenSourceError, InputError, QueryError, SqlfeatError, warn
from sqlfeat.execution.binding import Binding
from sqlfeat.execution.freshness import Stale, shortest_windows, stale_sources
from sqlfeat.monitoring.alarms import Alarm, Alarms
from sqlfeat.monitoring.history import History
from sqlfeat.monitoring.lineage import Lineage
from sqlfeat.monitoring.profile import Profile
from sqlfeat.monitoring.samples import cutoff_range
from sqlfeat.monitoring.sources import read_label_rows, read_sources
from sqlfeat.runs.trained import Weighed

MATTERS = 0.05  # the share of the importance that broken features may not reach


@dataclass(frozen=True)
class SourceCheck:
    binding: Binding
    folder: Path | None  # of the run, which may hold a profile
    weigh: Callable[[], Weighed]  # it is called only once something is found
    is_appending: bool = False  # the rows of earlier cutoffs are stored already

    def run(self, force: bool) -> None:
        """Raise BrokenSourceError, or with `force` warn, if a source is broken that matters."""
        try:
            alarms, cautions = self._findings()
        except (InputError, QueryError) as error:
            if force:
                return warn(f"the sources could not be checked for breaks: {error}")
            failure = InputError if isinstance(error, InputError) else SqlfeatError
            raise failure(
                f"the sources could not be checked for breaks: {str(error).rstrip('.')}. "
                "To go on without that check, add --force."
            ) from error
        affected = {name for alarm in alarms for name in alarm.features}
        share = sum(self._weighed[name][1] for name in affected)
        if share >= MATTERS and not force:
            raise BrokenSourceError(self._refusal(alarms, share))
        for alarm in alarms:
            warn(
                f"some {self.binding.job.output.title} may be wrong. {alarm}"
                if alarm.features
                else str(alarm)
            )
        for caution in cautions:
            warn(caution)
        return None

    def _findings(self) -> tuple[list[Alarm], list[str]]:
        """The alarms, and what is too unsure to stop for."""
        binding, kept = self.binding, Profile.beside(self.folder) if self.folder else None
        earliest, moment = cutoff_range(binding)
        profiles = list(kept.sources if kept else ())
        learnt = list(History.of_plan(binding, moment).timed_sources({profile.table for profile in profiles}))
        readings = [
            *read_sources(binding, profiles + learnt, moment),
            *read_label_rows(binding, kept.label_rows if kept else None, moment),
        ]
        found = Alarms([], [])
        if any(reading.breaks for reading in readings):
            found = Alarms.of(readings, self._lineage, None if self.is_appending else earliest)
        waits = {each.table: each.pace.allowed_silence for each in profiles if each.pace}
        stale = list(stale_sources(binding, leaving_out=[name for name, wait in waits.items() if wait]))
        stale = [each for each in stale if each.is_empty or each.table not in waits]
        # Without the run's profile, it is not known how far a table lagged when the model learnt from it.
        # Its stop is then certain only once it has emptied a window.
        certain = {each.table for each in stale} & shortest_windows(binding.job.plan).keys()
        unsure = {profile.table for profile in learnt} - certain
        cautions = [alarm for alarm in found.raised if alarm._stopped_table in unsure]
        cautions += [alarm for alarm in found.passed if alarm._stopped_table]
        told = {alarm._stopped_table for alarm in (*found.raised, *cautions)}
        stale = [each for each in stale if each.table not in told]
        alarms = [alarm for alarm in found.raised if alarm not in cautions]
        alarms += [self._emptied(each) for each in stale if each.is_empty]
        return alarms, [*map(str, cautions), *(each.message for each in stale if not each.is_empty)]

    def _emptied(self, stale: Stale) -> Alarm:
        table = self.binding.job.plan.schema[stale.table]
        readers = tuple(self._lineage.readers(table.name, None))
        return Alarm(
            f"{table.name}.{table.time}", "no row has a time, so the table may not be loaded", readers
        )

    @cached_property
    def _weighed(self) -> Weighed:
        return self.weigh()

    @cached_property
    def _lineage(self) -> Lineage:
        return lineage_of(self.binding, self._weighed)

    def _refusal(self, alarms: list[Alarm], share: float) -> str:
        lines = [
            f"a source is broken, so no {self.binding.job.output.title} were made. "
            f"The features that it affects carry {min(share, 1):.0%} of the importance.",
            *map(str, alarms),
            "Repair it, or add --force to go on regardless. If the change is meant, make a new run with "
            "`sqlfeat score`.",
        ]
        if self.is_appending:
            lines.append("Rows that were stored since it began do not change. Delete them after the repair.")
        return "\n".join(lines)


def lineage_of(binding: Binding, weighed: Weighed) -> Lineage:
    return Lineage(binding.job.plan.schema, {name: feature for name, (feature, _) in weighed.items()})
