"""Rows that are dated before the row that they refer to."""

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.visibility import Stamp
from sqlfeat.inspection.doubts import SUBJECTS, Gravity
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.model import Link

_MANY, _ALL = 0.05, 0.99
_FEWEST_ROWS = 20
_CLOCK_SKEW = 60  # seconds by which two rows of one transaction may differ


def check_order(draft: Draft, link: Link, context: Context) -> None:
    child, parent = draft.tables[link.child], draft.tables[link.parent]
    # The label table's time is a cutoff, which is not when its row came to be.
    if not (child.time and parent.time) or draft.label in (link.child, link.parent) or parent.valid_until:
        return
    if link.child in draft.stated_order or any(child[name].known_at for name in link.child_columns):
        return
    rows, linked, early = _counts(draft, link, context)
    if linked < _FEWEST_ROWS or early < _MANY * linked:
        return
    share = f"{early / linked:.0%}"
    refers_back = any((other.child, other.parent) == (link.parent, link.child) for other in draft.links)
    if early >= linked / 2 and (refers_back or linked < 0.9 * rows):
        for name in link.child_columns:
            if draft.is_auditable(child, child[name]):
                why = (
                    f"in {share} of sampled rows it names a later row of {parent.name}, "
                    "so it was filled in later"
                )
                draft.leave_out(child.name, name, why)
    elif early >= _ALL * linked and (child.name, child.time) in draft.stated_times:
        draft.doubt(
            child.name,
            f"{share} of {child.name} are dated before their row of {parent.name}. If that is a fault, add "
            f'after = ["{parent.name}"] under [tables.{child.name}].',
        )
    elif not refers_back:
        draft.change(child.name, after=tuple(sorted({*child.after, parent.name})))
        draft.doubt(
            child.name,
            f"{child.name}.{child.time} is often before the time of the row that it refers to: {SUBJECTS}. "
            "So a row is "
            "taken as known no earlier than that. If the dates are right, "
            f"set after = [] under [tables.{child.name}].",
            Gravity.LEAK,
            f"{parent.name}.{parent.time} in {share} of sampled rows",
        )


def _counts(draft: Draft, link: Link, context: Context) -> tuple[int, ...]:
    """The sampled children, those with a dated parent, and those that are earlier than it."""
    child, parent = draft.tables[link.child], draft.tables[link.parent]
    assert child.time and parent.time
    sample = sql.subquery(draft.probes.spread(child, [child.time, *link.child_columns]), "child")
    same = [
        sql.equal(sql.column(own, "child"), values.typed(parent[theirs], "parent"))
        for (_, own), (_, theirs) in link.pairs
    ]
    known = Stamp("child", child[child.time].as_selected).instant(context)
    made = values.instant(parent[parent.time], "parent")
    slack = _CLOCK_SKEW * context.schema.is_temporal
    is_early = sql.when([sql.less(context.shifted(known, slack), made)], sql.literal(1))
    counts = [exp.Count(this=counted) for counted in (exp.Star(), made, is_early)]
    joins = [sql.join(draft.probes.source(parent, "parent"), same, "LEFT")]
    return draft.probes.rows_of(sql.select(sql.numbered(counts), sample, joins))[0]
