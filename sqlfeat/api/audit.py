"""`audit`: whether a run's features would have had the same values on the database as it then stood."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfeat.api.plan import Plan
from sqlfeat.api.saved import task_beside
from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.past import as_it_stood
from sqlfeat.compiler.recipes.candidates import SCORES
from sqlfeat.compiler.written import stored_tables
from sqlfeat.engines import Database, opened
from sqlfeat.errors import InputError
from sqlfeat.execution.binding import Binding, bind
from sqlfeat.execution.job import Job
from sqlfeat.features.provenance import stored_columns, unproven_columns
from sqlfeat.inspection import resolve
from sqlfeat.inspection.resolution import with_dated_tables
from sqlfeat.schema.model import Schema
from sqlfeat.schema.questions import Candidates, question_of
from sqlfeat.schema.words import is_id_like

_SHARES = (0.25, 0.6, 1.0)  # of the label rows, that lie at or before each cutoff that is tried
_ROWS = 300
_POSITION = "sqlfeat_row"
_LISTS = "The choice of candidates"


@dataclass(frozen=True)
class Leak:
    feature: str
    column: str  # as `table.column`
    evidence: str

    def __str__(self) -> str:
        return f"{self.feature} reads {self.column}: {self.evidence}."


@dataclass(frozen=True)
class Audit:
    leaks: tuple[Leak, ...]
    unproven: tuple[str, ...]  # columns that nothing dates, so that no audit can tell
    cutoffs: tuple[datetime | float, ...]
    rows: int  # at each of those, at most


def audit(run: str | PathLike[str], db: Any) -> Audit:
    """Compute a run's features with and without all that came after a few cutoffs, and compare."""
    plan = Plan.load(run)
    if plan.schema.cutoff is None:
        raise InputError(f"run {run}: its task has no time, so there is no cutoff to audit.")
    with opened(db) as database:
        resolved = resolve(database, task_beside(Path(run)))
        binding = bind(Job.of(plan), database)
        mentioned = stored_tables(binding.job.query(database.dialect, plain=True))
        schema = with_dated_tables(
            database, resolved.schema, [".".join(p.name for p in t.parts) for t in mentioned]
        )
        leaks = {
            name: Leak(name, ".".join(column), resolved.leaks[column])
            for name, feature in plan.features.items()
            for column in stored_columns(_with_all_tables(plan.schema, schema), feature)
            if column in resolved.leaks
        }
        has_lists = isinstance(binding.job.labelling, Candidates)
        cutoffs = _cutoffs(binding) if plan.features or has_lists else []
        with database.snapshot():
            for cutoff in cutoffs:
                if has_lists and _LISTS not in leaks and (leak := _leak_in_lists(binding, schema, cutoff)):
                    leaks[_LISTS] = leak
                unknown = [name for name in plan.features if name not in leaks]
                if unknown:
                    rows = _latest_rows(binding, cutoff)
                    leaks |= {
                        leak.feature: leak
                        for leak in _Replay(database, plan, schema, rows, cutoff).leaks(unknown)
                    }
    everything = _with_all_tables(plan.schema, schema)
    unproven = {
        name: None for feature in plan.features.values() for name in unproven_columns(everything, feature)
    }
    return Audit(tuple(leaks.values()), tuple(sorted(unproven)), tuple(cutoffs), _ROWS)


def _with_all_tables(planned: Schema, found: Schema) -> Schema:
    """A plan keeps only what its own features read, and an analyst's SQL may read more."""
    tables = (
        table.with_columns(planned[table.name].columns) if table.name in planned.by_name else table
        for table in found.tables
    )
    return planned.with_tables(tables, (link for link in found.links if link not in planned.links))


def _cutoffs(binding: Binding) -> list[datetime | float]:
    cutoff = binding.labels[binding.labels.time or ""]
    time = sql.column("cutoff")
    share = sql.alias(sql.window(exp.CumeDist(), [], [sql.ascending(time)]), "share")
    known = [sql.not_null(values.elapsed(cutoff, LABEL_ALIAS))]
    times = sql.select(
        [sql.alias(values.instant(cutoff, LABEL_ALIAS), "cutoff")], binding.rows.aliased, where=known
    )
    firsts = (
        exp.Min(this=sql.when([sql.at_least(sql.column("share"), sql.literal(at))], time)) for at in _SHARES
    )
    ranked = sql.subquery(sql.select([time, share], sql.subquery(times, "times")), "ranked")
    [found] = binding.ask(sql.select(sql.numbered(firsts), ranked)).to_pylist()
    return [
        at if isinstance(at, datetime) else float(at)
        for at in dict.fromkeys(found.values())
        if at is not None
    ]


def _latest_rows(binding: Binding, cutoff: datetime | float) -> pa.Table:
    labels = binding.labels
    names = dict.fromkeys(
        labels[name].stored.name for name in [labels.time or "", *binding.job.needed_columns]
    )
    time, columns = (
        values.instant(labels[labels.time or ""], LABEL_ALIAS),
        [sql.column(n, LABEL_ALIAS) for n in names],
    )
    order = [sql.descending(time), sql.ascending(sql.native("hash", *columns))]
    early = [sql.at_most(time, sql.moment(cutoff))]
    rows = binding.ask(sql.select(columns, binding.rows.aliased, where=early, order=order, limit=_ROWS))
    return rows.append_column(_POSITION, pa.array(np.arange(len(rows))))


def _leak_in_lists(binding: Binding, schema: Schema, cutoff: datetime | float) -> Leak | None:
    """Candidates and their scores must come from the past, as features do."""
    lists = replace(binding.job, as_of=cutoff, top=1).label_rows(binding.db.dialect).aliased
    totals = [exp.Count(this=exp.Star()), *(exp.Sum(this=sql.column(name)) for name in SCORES)]
    query = sql.select(sql.numbered(sql.cast(total, "double") for total in totals), lists)
    stored = [table.name for table in schema.tables if not table.derivation]
    today, then = (binding.ask(as_it_stood(query, schema, sql.moment(cutoff), past)) for past in ([], stored))
    now, before = ([column[0].as_py() or 0 for column in row.columns] for row in (today, then))
    if np.allclose(now, before, rtol=1e-12):
        return None
    assert binding.job.labelling
    events = schema[question_of(binding.job.labelling).events]
    evidence = f"at the cutoff {cutoff}, the database as it then stood gives other lists. Check entity_where"
    return Leak(_LISTS, f"{events.name}.{events.time}", evidence)


@dataclass(frozen=True)
class _Replay:
    """Some label rows, all asked about at one cutoff."""

    db: Database
    plan: Plan
    schema: Schema  # of every table that may be read
    rows: pa.Table
    cutoff: datetime | float

    def leaks(self, names: list[str]) -> Iterator[Leak]:
        tables = [table.name for table in self.schema.tables if not table.derivation]
        today = self._values(names, [])
        for name, count in _differences(today, self._values(names, tables)).items():
            yield Leak(
                name,
                self._culprit(name, tables, today),
                f"at the cutoff {self.cutoff}, {count} of {len(self.rows)} rows get another value from the "
                "database as it then stood",
            )

    def _culprit(self, name: str, tables: list[str], today: Mapping[str, pa.ChunkedArray]) -> str:
        """A column of the first table that alone makes the difference."""
        query = Job.of(self.plan.keep(name)).query(self.db.dialect, plain=True)
        mentioned = {table.name.lower() for table in stored_tables(query)}
        suspects = [table for table in tables if self.schema[table].relation.lower() in mentioned]
        alone = (table for table in suspects if _differences(today, self._values([name], [table])))
        table = self.schema[next(alone, suspects[0])]
        read = stored_columns(_with_all_tables(self.plan.schema, self.schema), self.plan.features[name])
        own = [table[column] for owner, column in read if owner == table.name and column in table.by_name]
        # What is filled in later, or else what is measured, says most.
        telling = sorted(
            own, key=lambda column: (not column.known_at, is_id_like(column.name), column.name == table.time)
        )
        return f"{table.name}.{telling[0].name if telling else table.time or table.columns[0].name}"

    def _values(self, names: list[str], in_the_past: list[str]) -> dict[str, pa.ChunkedArray]:
        job = Job.of(self.plan.keep(*names), self.rows)
        binding = bind(replace(job, as_of=self.cutoff), self.db)
        query = binding.job.query(self.db.dialect, own=[sql.column(_POSITION, LABEL_ALIAS)])
        with self.db.expecting(10_000):  # few rows, but filtered tables have no index
            found = binding.ask(as_it_stood(query, self.schema, sql.moment(self.cutoff), in_the_past))
        return {name: found.sort_by(_POSITION)[name] for name in names}


def _differences(today: Mapping[str, pa.ChunkedArray], then: Mapping[str, pa.ChunkedArray]) -> dict[str, int]:
    counts = {
        name: int((~np.isclose(today[name].to_numpy(), column.to_numpy(), 1e-5, 1e-6, equal_nan=True)).sum())
        for name, column in then.items()
    }
    return {name: count for name, count in counts.items() if count}
