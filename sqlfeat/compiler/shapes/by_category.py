"""One pass for aggregates that differ only in a category: the last pulse, and the last weight.

Each condition would be tested in every row, and where a shape ranks rows it would take a pass of its own.
Here the category is one more key instead, and a last step turns its values into columns.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.scan import PROBE, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes.shape import Shape, key_columns
from sqlfeat.features.feature import Aggregate, Condition, Ref
from sqlfeat.features.names import Names
from sqlfeat.wording.naming import short_name

_FEWEST_CATEGORIES = 3  # for fewer, a pass for each is as quick, and easier to read
_SPLIT_COST = 2  # of finding the categories that a key has, for each of its rows
_PIVOT_COST = 0.15  # of testing one row for one output


@dataclass(frozen=True)
class ByCategory(Shape):
    inner: Shape
    title = "by_category"

    @property
    def streams(self) -> bool:  # type: ignore[override]
        return self.inner.streams

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        conditions = aggregate.body.conditions
        return len(conditions) == 1 and conditions[0].operator == "=" and spec.reads_far_only(aggregate)

    def suited(self, spec: ScanSpec, aggregates: Iterable[Aggregate]) -> set[Aggregate]:
        """Those that share their column with enough other categories."""
        by_column = defaultdict[Ref, list[Aggregate]](list)
        for aggregate in aggregates:
            if self.applies(spec, aggregate):
                by_column[_test(aggregate).column].append(aggregate)
        shared = (each for each in by_column.values() if len(set(map(_test, each))) >= _FEWEST_CATEGORIES)
        return {aggregate for each in shared for aggregate in each}

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return _test(aggregate).column, self.inner.variant(spec, _unconditional(aggregate))

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        route = spec.route
        categories = min(len(set(map(_test, aggregates))), max(route.far_rows, 1))  # that one key has
        route = replace(route, near_rows=route.near_rows * categories, far_rows=route.far_rows / categories)
        spec, plain = replace(spec, route=route), list(dict.fromkeys(map(_unconditional, aggregates)))
        return (
            _SPLIT_COST * spec.rows
            + self.inner.cost(spec, plain)
            + _PIVOT_COST * spec.probes * len(aggregates)
        )

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        schema, first = scan.context.schema, next(iter(outputs))
        column = first.body.column(schema, _test(first).column)
        constants = {each: values.constant(column, *_test(each).constants) for each in outputs}
        split, category = scan.split_by(_test(first).column, list(dict.fromkeys(constants.values())))
        names = Names(split.keys)
        plain = {
            each: names.claim(short_name(schema, each))
            for each in dict.fromkeys(map(_unconditional, outputs))
        }
        step = scan.add(self.inner.title, self.inner.build(split, plain))

        def pivoted(aggregate: Aggregate) -> exp.Expr:
            is_asked = sql.equal(sql.column(category, PROBE), constants[aggregate])
            return exp.Max(this=sql.when([is_asked], sql.column(plain[_unconditional(aggregate)], PROBE)))

        columns = [sql.alias(pivoted(aggregate), name) for aggregate, name in outputs.items()]
        return sql.select([*key_columns(scan), *columns], sql.table(step, PROBE), group=key_columns(scan))


def _test(aggregate: Aggregate) -> Condition:
    [condition] = aggregate.body.conditions
    return condition


def _unconditional(aggregate: Aggregate) -> Aggregate:
    return replace(aggregate, body=aggregate.body.joins)
