"""Each probe, joined to each of its visible rows."""

from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.scan import BLOCK, CUTOFF, EXPIRES_AT, KNOWN_AT, PROBE, ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.schema.spans import longest


def is_banded(spec: ScanSpec, span: float) -> bool:
    """Whether to join on blocks of time too, so that a probe only meets rows near its cutoff."""
    is_far = spec.clock in spec.route.far
    return is_far and 0 < 4 * span < spec.route.lifespan and spec.route.far_rows > 30


def in_window(scan: Scan, span: float, joined_within: float = 0) -> list[exp.Expr]:
    if span in (0, joined_within):
        return []
    return [sql.at_least(scan.clock.column, scan.window_start(span))]


def joined(
    scan: Scan,
    rows: str,
    span: float,
    columns: Sequence[exp.Expr],
    where: Sequence[exp.Expr] = (),
    group: Sequence[exp.Expr] = (),
) -> exp.Select:
    on = [sql.equal(sql.column(link, ROW), sql.column(link, PROBE)) for link in scan.links]
    on += in_window(scan, span)
    cutoff, probes = sql.column(CUTOFF, PROBE), scan.windowed_probes
    if is_banded(scan.spec, span):
        own = scan.context.block(sql.column(CUTOFF), longest(span))

        def in_block(number: exp.Expr, step: str, alias: str) -> exp.Select:
            """The block comes first: the index that MySQL makes for a join ends at a column with a range."""
            others = exp.Column(this=exp.Star(), table=sql.name(alias))
            return sql.select([sql.alias(number, BLOCK), others], sql.table(step, alias))

        blocks = (in_block(number, probes, PROBE) for number in (own, sql.minus(own, sql.literal(1))))
        probes = scan.shared("blocks", sql.union_all(blocks))
        of_row = scan.context.block(scan.clock.column, longest(span))
        if not scan.dialect.joins_on_expressions:
            rows, of_row = scan.shared("in_blocks", in_block(of_row, rows, ROW)), sql.column(BLOCK, ROW)
        on.append(sql.equal(of_row, sql.column(BLOCK, PROBE)))
    if scan.spec.far_is_timed:
        on.append(sql.less(sql.column(KNOWN_AT, ROW), cutoff))
    if scan.spec.expires:
        expiry = sql.column(EXPIRES_AT, ROW)
        on.append(sql.any_of([sql.is_null(expiry), sql.at_least(expiry, cutoff)]))
    return sql.select(
        columns, sql.table(probes, PROBE), [sql.join(sql.table(rows, ROW), on)], where=where, group=group
    )
