"""What a dialect must say of its engine. No field has a default, so none is inherited by accident."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import printing
from sqlfeat.compiler.dialects.rewriting import Rewrites, rewrite_all
from sqlfeat.errors import InputError

# An argument's place in a function's spelling: `{0}`, or `{*}` for all of them.
_ARGUMENT = re.compile(r"\{(\d|\*)\}")

# Regular expressions that every engine reads the same way.
NUMBER = "^-?[0-9]+(?:[.][0-9]+)?(?:[eE][-+]?[0-9]{1,3})?$"
TRAILING_ZEROS = "[.]?0+$"
TYPOGRAPHY = "[\xa0\u202f\u2013\u2014\u2018\u2019\u201c\u201d]"
MINUTES_THEN_ZONE = "^(.{16})([-+Z])"  # of an ISO time with no seconds
FINITE_FLOAT = "CASE WHEN ABS({0}) < CAST('Infinity' AS DOUBLE) THEN {0} END"
_NOT_LEAP = "(?:[02468][1235679]|[13579][01345789])"
NO_SUCH_DAY = f"^....-(?:02-3|(?:0[469]|11)-31)|^(?:..{_NOT_LEAP}|{_NOT_LEAP}00)-02-29"

# Those that every engine computes exactly, by itself or by a rewrite.
PORTABLE_AGGREGATES: frozenset[type[exp.Expr]] = frozenset(
    [
        *(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.VariancePop, exp.StddevPop, exp.StddevSamp),
        *(exp.CovarPop, exp.RegrSlope, exp.PercentileCont, exp.PercentileDisc, exp.Mode),
    ]
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    name: str  # as sqlglot knows it
    functions: Mapping[sql.Native, str | None]  # None for one that it cannot compute
    rewrites: Rewrites  # of what sqlglot would print wrongly for it, or not at all
    aggregates: frozenset[type[exp.Expr]] | None  # that a template may call. None if any may be tried.
    # A user's setting can change what a bare ORDER BY means.
    spells_out_order: bool

    default_namespace: str
    ignores_case: bool  # of quoted names
    # A column that finds a stored row again within one snapshot, where rows come in no fixed order.
    row_address: str | None
    keeps_row_order: bool  # so that its users expect the label rows in the order of their table
    # Every column but `{1}`, whose name is the text `{0}`, if there is one. None where that cannot be said.
    all_columns_but: str | None
    # What keeps a subquery from being merged into its query. None where a value that is used twice never is.
    optimisation_fence: str | None
    # A join that gives numbers of the row before it under their names, where `* EXCEPT` cannot be said.
    named_values: Callable[[Sequence[exp.Expr], str], exp.Join] | None
    sum_of_singles: Callable[[Iterable[str]], str]  # from left to right, rounded to 32 bits at each step
    has_lateral_joins: bool  # or any subquery in a FROM clause that reads an outer row
    recurs_for_each_row: bool  # in a subquery whose recursive step reads an outer row
    has_temporary_views: bool
    has_materialized_ctes: bool
    has_covariance: bool  # and quantiles. Without them it needs windows, and cannot pool variances of groups.
    most_joins: int | None  # in one SELECT
    # Where it may compute an inlined step anew for each row that the step is joined to.
    repeats_inlined_steps: bool
    has_float_literals: bool  # or else a CASE gives a decimal, which is slow to convert in every row
    stored_row_bytes: int | None  # the most that a table's row may take
    indexes: Literal["plain", "covering"] | None  # the kind that helps it
    carried_settings: Mapping[str, str]  # without which its answers are wrong. Each query ends with them.
    # What to SET before a statement over many label rows.
    bulk_settings: Mapping[str, str]
    prepared_settings: Mapping[str, str]  # and before one that is run again and again, on a few

    # How it is best asked, as measured.
    range_join_cost: float  # for each pair, beside the cost of sorting a row
    most_work: float | None  # of one statement, where that holds all of its steps in memory until it ends
    looks_up_few_rows: bool  # through its indexes, sooner than it runs the steps that suit many
    joins_on_expressions: bool  # as quickly as on columns
    has_asof_join: bool
    slides_quantiles: bool  # as window functions, without sorting each frame anew
    rescans_frames: bool  # for each row, where a window function is no count, sum or mean
    streams_running_totals: bool  # over an ORDER BY, on one thread, far faster than with a PARTITION BY
    groups_faster_in_order: bool  # than by hashing
    postpones_semi_joins: bool  # of a step with several, until after the join that they should have narrowed
    sorts_wide_keys_slowly: bool  # such as texts, which are then numbered first
    # The greatest item that is at most `{1}`, in the sorted array of timestamps `{0}`. None if it has none.
    bisect: str | None
    reads_outer_row_in_aggregates: bool
    averages_overflow: bool  # AVG also adds up squares, and fails where those are too large

    def __post_init__(self) -> None:
        if missing := sorted(set(get_args(sql.Native)) - self.functions.keys()):
            raise NotImplementedError(f"the dialect {self.name} lacks the function {missing[0]}")

    @property
    def reads_json(self) -> bool:
        return self.functions["parse_json"] is not None

    def render(self, tree: exp.Expr, pretty: bool = False) -> str:
        """The SQL text, on one line or laid out for reading."""
        if pretty:
            return "".join(self.laid_out(tree))
        text = printing.printed(self._lowered(tree), self.name, copy=False)
        return text.replace(Generator.SENTINEL_LINE_BREAK, "\n")  # sqlglot does so only when it lays out

    def laid_out(self, tree: exp.Expr) -> Iterator[str]:
        return printing.laid_out(self._lowered(tree), self.name)

    def _lowered(self, tree: exp.Expr) -> exp.Expr:
        """A copy that sqlglot can print. A subclass of its generator would fail where it is compiled."""
        holder = exp.Paren(this=tree.copy())
        if self.rewrites:
            rewrite_all(holder, self.rewrites)
            holder = holder.copy()  # what they built shares nodes, which printing may change
        generator = sqlglot.Dialect.get_or_raise(self.name).generator(**printing.OPTIONS)
        for node in reversed(list(holder.find_all(exp.Anonymous, exp.Ordered))):
            if isinstance(node, exp.Ordered):
                if self.spells_out_order:
                    node.set("desc", bool(node.args.get("desc")))
                    node.set(
                        "with_fill", None if node.args.get("nulls_first") else exp.Var(this="NULLS LAST")
                    )
            elif spelling := self._spelling(node):
                node.replace(_spelt(spelling, node.expressions, generator.sql))
        lowered: exp.Expr = holder.this.pop()
        return self._with_settings(lowered) if self.carried_settings else lowered

    def _spelling(self, call: exp.Expr) -> str | None:
        if (function := sql.native_name(call)) and not self.functions[function]:
            raise InputError(f"dialect {self.name}: it cannot compute {function.replace('_', ' ')}.")
        return self.functions[function] if function else sql.spelling_of(call)

    def _with_settings(self, statement: exp.Expr) -> exp.Expr:
        query = statement.expression if isinstance(statement, exp.Create | exp.Insert) else statement
        if isinstance(query, exp.SetOperation):  # they would apply to its last branch alone
            return self._with_settings(sql.select([exp.Star()], sql.subquery(query, "result")))
        if isinstance(query, exp.Select):
            settings = (exp.Var(this=f"{name} = {value}") for name, value in self.carried_settings.items())
            query.set("settings", list(settings))
        return statement


def _spelt(spelling: str, arguments: list[exp.Expr], printed: Callable[[exp.Expr], str]) -> exp.Expr:
    if spelling == "{0}":
        return arguments[0]

    def argument(place: re.Match[str]) -> str:
        if place[1] == "*":
            return ", ".join(map(printed, arguments))
        before, after = spelling[: place.start()], spelling[place.end() :]
        is_enclosed = before.endswith(("(", ", ", "[")) and after.startswith((")", ",", "]", " AS "))
        value = arguments[int(place[1])]
        return printed(value if is_enclosed else sql.operand(value))

    # A line break can only be inside a name or a value, which indenting would change.
    return exp.Var(this=_ARGUMENT.sub(argument, spelling).replace("\n", Generator.SENTINEL_LINE_BREAK))
