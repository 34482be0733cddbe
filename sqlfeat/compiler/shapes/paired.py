"""Any template's SQL over pairs of a probe and a row, however the pairs were found."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import HIGHEST
from sqlfeat.compiler.scan import CUTOFF, PROBE, Field, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes.shape import constants, count_states, is_ranked, key_columns, span_of
from sqlfeat.features.feature import Aggregate, Recent
from sqlfeat.features.templates import variables

# The work for each pair, measured on DuckDB: to add it to one state, and to sort it.
STATE_COST, _SORT_COST = 0.2, 12
# The work of one aggregate that keeps its values (a median, a distinct count) or calls a costly function.
_HOLISTIC_COST = 2
_BY_TIME_ALONE = (False, None)


def work_per_pair(spec: ScanSpec, aggregates: Sequence[Aggregate], has_recency: bool = False) -> float:
    """`has_recency` says that the pairs come with their rank by time."""
    holistic = sum(
        {partial.function for partial in formulas.partials(spec.template(aggregate))} <= {"DISTINCT"}
        and spec.template(aggregate).rows != "one"
        for aggregate in aggregates
    )
    rankings = {_ranking(spec, aggregate) for aggregate in aggregates if is_ranked(spec, aggregate)}
    sorts = len(rankings - {_BY_TIME_ALONE} if has_recency else rankings)
    sorts += sum(is_by_windows(spec, aggregate) for aggregate in aggregates)
    states = count_states(spec, aggregates, by_window=True)
    return STATE_COST * states + _HOLISTIC_COST * holistic + _SORT_COST * sorts


def is_by_windows(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Whether the engine lacks the function, and so sorts the pairs for it."""
    return not spec.has_covariance and bool(
        spec.template(aggregate).definition.find(exp.WithinGroup, exp.RegrSlope)
    )


def times_taken(spec: ScanSpec, aggregate: Aggregate) -> int:
    """How many of the latest times a ranked aggregate reads."""
    is_latest = spec.template(aggregate).rows == "latest"
    return aggregate.window.count if isinstance(aggregate.window, Recent) and not is_latest else 1


def row_fields(scan: Scan, aggregate: Aggregate) -> dict[str, Field]:
    """The fields behind the template's `value`, and the `time` behind its `age`."""
    fields = {"value": scan.value(aggregate)} if aggregate.value else {}
    if aggregate.clock is not None and "age" in variables(scan.spec.template(aggregate).definition):
        fields["time"] = scan.row_time()
    return fields


def output(
    scan: Scan, aggregate: Aggregate, per_row: dict[str, exp.Expr], only: list[exp.Expr], name: str
) -> exp.Expr:
    known = constants(scan, aggregate) | per_row
    if "time" in known:
        # Ranked pairs are read from a step of their own, which carries the cutoff only as it is.
        cutoff = known["cutoff"] if is_ranked(scan.spec, aggregate) else scan.cutoff_in_units()
        known["age"] = sql.minus(cutoff, known["time"])
    template = scan.spec.template(aggregate)
    formula = template.definition
    if scan.dialect.averages_overflow and formula.find(exp.Avg):
        formula = template.mergeable_form or formula
    value = formulas.fill(formula, known, only)
    return sql.alias(formulas.as_double(value), name)


def ranked(
    scan: Scan,
    outputs: Mapping[Aggregate, str],
    pairs: Callable[[list[exp.Expr]], exp.Select],
    recency: exp.Expr | None = None,
) -> exp.Select:
    """The outputs over each probe's latest rows. `pairs` selects some columns of the pairs.

    `recency` is a pair's rank by time, where that is known without sorting.
    """
    spec, keys = scan.spec, key_columns(scan)
    carried = {scan.clock.name: scan.clock.column}
    ranks: dict[Hashable, str] = {}
    columns = key_columns(scan)
    for aggregate, name in outputs.items():
        fields = row_fields(scan, aggregate)
        carried |= {field.name: field.column for field in fields.values()}
        if (ranking := _ranking(spec, aggregate)) not in ranks:
            ranks[ranking] = scan.names.claim("recency")
            by_key, by_value = ranking
            order = [scan.clock, *(scan.tie_breaks() if by_key else [])]
            order += [fields["value"]] if by_value and aggregate.value else []
            function = exp.RowNumber() if by_value else exp.DenseRank()
            rank = sql.window(function, keys, [sql.descending(field.column) for field in order])
            carried[ranks[ranking]] = recency if recency and ranking == _BY_TIME_ALONE else rank
        only = [sql.at_most(sql.column(ranks[ranking], PROBE), sql.literal(times_taken(spec, aggregate)))]
        if span := span_of(aggregate):
            edge = scan.context.shifted(sql.column(CUTOFF, PROBE), -span)
            only.append(sql.at_least(sql.column(scan.clock.name, PROBE), edge))
        per_row: dict[str, exp.Expr] = {
            variable: sql.column(field.name, PROBE) for variable, field in fields.items()
        }
        columns.append(output(scan, aggregate, per_row, only, name))
    step = scan.add("ranked", pairs(keys + [sql.alias(value, name) for name, value in carried.items()]))
    return sql.select(columns, sql.table(step, PROBE), group=keys)


def _ranking(spec: ScanSpec, aggregate: Aggregate) -> tuple[bool, Hashable]:
    """The columns, beyond the clock, that decide which rows are the latest."""
    template = spec.template(aggregate)
    if template.rows != "latest":
        return _BY_TIME_ALONE
    assert spec.clock is not None
    # Of rows that tie, the one with the highest value counts. MAX finds that one by itself.
    by_value = None if formulas.partials(template) == (HIGHEST,) else (aggregate.value, aggregate.codes)
    return bool(spec.intervals[spec.clock].table.key), by_value
