"""A source that has stopped being loaded gives features that look fine and are wrong."""

from dataclasses import replace
from datetime import datetime, timedelta

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import computed
from sqlfeat.compiler.relations import read
from sqlfeat.errors import QueryError, warn
from sqlfeat.execution.binding import Binding
from sqlfeat.features.model import Span, aggregates
from sqlfeat.schema.derivations import Rollup
from sqlfeat.schema.model import Table, Type
from sqlfeat.schema.spans import DAY

TIMEOUT = 5  # seconds a table: scoring a few rows must not wait for a scan of all history
# With no window to go by, a table is stale once it has been silent for this share of its history.
SHARE_OF_HISTORY = 0.25


def warn_if_stale(binding: Binding) -> None:
    allowed, temporal = _allowed_silence(binding), binding.job.plan.schema.is_temporal
    if not allowed:
        return
    try:
        cutoff = _latest_cutoff(binding)
    except QueryError:
        return  # the features' own statement will say what is wrong
    for name, silence in allowed.items() if cutoff is not None else ():
        table = binding.job.plan.schema[name]
        try:
            latest = _latest(binding, table, read(binding.job.context, table, "timed"))
        except QueryError as error:
            warn(f"could not tell whether {name} is up to date: {error}. An index on {table.time} helps.")
            continue
        assert cutoff is not None and table.time
        if latest is None:
            warn(f"{name} has no row with a time, so its features are empty. Check that it is loaded.")
        elif (cutoff - latest - (table[table.time].type is Type.DATE)) * (DAY if temporal else 1) > silence:
            warn(
                f"{name} may be stale: its latest {table.time} is {_spelt(latest, temporal)}, and the "
                f"latest cutoff is {_spelt(cutoff, temporal)}. Check that it is still being loaded."
            )


def _allowed_silence(binding: Binding) -> dict[str, float]:
    """For each stored table of events, how long before the cutoff it may end: its shortest window."""
    plan, allowed = binding.job.plan, dict[str, float]()
    for aggregate in (aggregate for feature in plan.features.values() for aggregate in aggregates(feature)):
        for instance, name in enumerate(aggregate.body.tables):
            table = plan.schema[name]
            if isinstance(table.derivation, Rollup):
                table = plan.schema[table.derivation.source]
            if not (plan.schema.cutoff and table.time) or table.derivation or table.valid_until:
                continue
            silence = max(table.lifespan * SHARE_OF_HISTORY, DAY if plan.schema.is_temporal else 1)
            if isinstance(aggregate.window, Span) and instance == aggregate.clock:
                silence = aggregate.window.length
            allowed[table.name] = min(silence, allowed.get(table.name, silence))
    return allowed


def _latest_cutoff(binding: Binding) -> float | None:
    if (given := binding.job.cutoff) is not None:
        query = sql.select(sql.numbered([binding.job.context.in_units(given)]))
        latest: float | None = binding.db.fetch(query)[0][0].as_py()
        return latest
    has_cutoff = binding.labels.time in binding.labels.by_name
    return _latest(binding, binding.labels, binding.unchanged_rows) if has_cutoff else None


def _latest(binding: Binding, table: Table, source: exp.Expr) -> float | None:
    """The table's latest time, in days or in the time column's own units."""
    assert table.time
    time = table[table.time]
    # MAX of the bare column, which an index can answer.
    most = sql.select([sql.alias(exp.Max(this=computed(time, None)), time.name)], source)
    query = sql.select(
        sql.numbered([values.number(replace(time, expression=None))]), sql.subquery(most, "most")
    )
    latest: float | None = binding.ask(query, TIMEOUT)[0][0].as_py()
    return latest


def _spelt(time: float, temporal: bool) -> str:
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(time * DAY))
    except OverflowError:
        temporal = False
    return str(moment).removesuffix(" 00:00:00") if temporal else f"{time:.15g}"
