"""Times that are overwritten. Hidden until it has passed, one would tell that nothing more is to come."""

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.audit.histories import TIME, History
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.model import Column, Table, Type
from sqlfeat.schema.spans import DAY

_FEWEST_ROWS = 20
_NEARLY_ALL, _MOST = 0.9, 0.5
_RELATED = 0.3  # a correlation


def overwritten_times(history: History, times: list[Column]) -> dict[str, str]:
    """Those that keep up with the latest event, in rows that have had several, each with the evidence."""
    table, first, last = history.table, sql.column("first_at"), sql.column("last_at")
    own = {f"time_{place}": values.elapsed(time) for place, time in enumerate(times)}
    ends: dict[str, exp.Expr] = {first.name: exp.Min(this=TIME), last.name: exp.Max(this=TIME)}
    entities, rows = history.by_entity(history.rows([]), ends, own)
    is_long = sql.less(sql.plus(first, sql.literal(2 * DAY * times[0].type.is_temporal)), last)
    measures: list[exp.Expr] = [exp.Count(this=last), exp.Count(this=sql.when([is_long], last))]
    for time, name in zip(times, own, strict=True):
        moment, slack = sql.column(name), sql.literal(DAY * time.type.is_temporal)
        gap, life = sql.minus(moment, last), sql.when([is_long], sql.minus(last, first))
        not_earlier, is_same = (
            sql.at_least(sql.plus(gap, slack), sql.literal(0)),
            sql.at_most(exp.Abs(this=gap), slack),
        )
        measures += [
            exp.Count(this=sql.when(tests, sql.literal(1))) for tests in ([not_earlier], [is_long, is_same])
        ]
        measures += sql.moments_of(sql.when([is_long], sql.minus(moment, first)), life)
    query = sql.select(sql.numbered(measures), sql.subquery(rows, "histories"))
    [(active, count, *found)] = history.draft.probes.rows_of(sql.with_step("entities", entities, query))
    evidence = {}
    for place, time in enumerate(times if count >= _FEWEST_ROWS else ()):
        keeping_up, same, *moments = found[5 * place : 5 * place + 5]
        if keeping_up < _NEARLY_ALL * active:
            continue
        if same >= _MOST * count:
            evidence[time.name] = (
                f"it is the time of the row's latest {history.title} in {same / count:.0%} of sampled rows"
            )
        elif correlation(*moments) >= _RELATED and time.name != table.time:
            evidence[time.name] = (
                f"it moves on with the row's latest {history.title}, and is never left empty"
            )
    return evidence


def times_to_check(draft: Draft, table: Table) -> list[Column]:
    """Its later times, and its own if that is only a guess."""
    names = draft.later_times[table.name]
    if not table.time:
        names = {column.name for column in table.columns if column.known_at == column.name}
    elif (table.name, table.time) not in draft.stated_times and table.name != draft.label:
        names = names | {table.time}
    readable = [table[name] for name in sorted(names) if table[name].type is not Type.OTHER]
    return [time for time in readable if time.name == table.time or draft.is_auditable(table, time)]


def correlation(covariance: float | None, one: float | None, other: float | None) -> float:
    return float(covariance / (one * other) ** 0.5) if covariance and one and other and one > 0 < other else 0
