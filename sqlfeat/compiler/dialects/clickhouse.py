"""ClickHouse's SQL. A naive time is a DateTime64 in UTC."""

from sqlfeat.compiler.dialects import clickhouse_rewrites
from sqlfeat.compiler.dialects.dialect import (
    MINUTES_THEN_ZONE,
    NO_SUCH_DAY,
    NUMBER,
    PORTABLE_AGGREGATES,
    TYPOGRAPHY,
    Dialect,
)

_SECONDS = "(toUnixTimestamp64Micro(toDateTime64({0}, 6, 'UTC')) / 1e6)"
_IN_UTC = "toDateTime64({0}, 6, 'UTC')"
_JSON = "ifNull({0}, '')"  # no array may be NULL
_WITH_SECONDS = rf"replaceRegexpOne({{0}}, '{MINUTES_THEN_ZONE}', '\\1:00\\2')"


def _parsed(value: str) -> str:
    """Its own parsers take February 30 for a day in March."""
    return f"if(match({{0}}, '{NO_SUCH_DAY}'), NULL, {value})"


def _once(value: str, formula: str) -> str:
    """A formula of `j`, which stands for the value."""
    return f"arrayMap(j -> {formula}, [{value}])[1]"


def _json_text(of_object: str, of_array: str) -> str:
    decimal = "coalesce(toString(toDecimal256OrNull(toString(toFloat64OrNull(j) + 0), 18)), '')"
    return (
        f"multiIf(JSONType(j) = 'Object', {of_object}, JSONType(j) = 'Array', {of_array}, "
        f"JSONType(j) = 'Null', NULL, "
        f"JSONType(j) = 'String', JSONExtractString(j), j = '-0', '0', JSONType(j) != 'Double', j, "
        f"abs(toFloat64OrNull(j)) < 1e38, {decimal}, NULL)"
    )


_MEMBER = _json_text("NULL", "NULL")
_STRICT_JSON = r"if(isValidJSON({0}) AND position(replaceAll({0}, '\\\\', ''), '\\u0000') = 0, {0}, NULL)"

CLICKHOUSE = Dialect(
    name="clickhouse",
    functions={
        "seconds": _SECONDS,
        "finite_seconds": _SECONDS,
        "interval_seconds": None,
        "from_microseconds": "fromUnixTimestamp64Micro({0}, 'UTC')",
        "naive": _IN_UTC,
        "zoned": _IN_UTC,
        "whole_time": "toFloat64({0})",  # an Int64 has no type in common with a fraction
        "weekday": "toDayOfWeek({0})",
        "make_date": "makeDate32({*})",
        "add_days": "addDays({*})",
        "iso_text": "toString({0})",
        "parse_date": _parsed("toDate32OrNull({0})"),
        "parse_timestamp": _parsed(
            "toDateTime64OrNull(left(if(length({0}) = 16, {0} || ':00', {0}), 26), 6, 'UTC')"
        ),
        "parse_zoned_timestamp": _parsed(f"parseDateTime64BestEffortOrNull({_WITH_SECONDS}, 6, 'UTC')"),
        "parse_number": _once(f"toFloat64OrNull(extract({{0}}, '{NUMBER}'))", "if(isFinite(j), j, NULL)"),
        "captured": "extract({0}, {1})",
        "plain_spaces": f"replaceRegexpAll({{0}}, '{TYPOGRAPHY}', ' ')",
        "finite_float": "if(isFinite({0}), {0}, NULL)",
        "finite_decimal": "{0}",
        "exact_text": "{0}",
        "in_byte_order": "{0}",
        "open_decimal": "CAST({0} AS Nullable(Decimal(38, 12)))",
        "hash": "toInt64(cityHash64(toString(tuple({*}))))",
        "quantile": "quantileExactWeighted({1})({0}, 1)",
        "series": "arrayJoin(range(toInt64(ifNull({0}, 0)), toInt64(ifNull({1} + 1, 0))))",
        "split": "arrayJoin(splitByString({1}, ifNull({0}, '')))",
        "parse_json": _once("{0}", _STRICT_JSON.replace("{0}", "j")),
        "to_json": _once("toJSONString({0})", _STRICT_JSON.replace("{0}", "j")),
        "json_length": _once(_JSON, "if(JSONType(j) = 'Array', toInt64(JSONLength(j)), NULL)"),
        "json_members": f"arrayJoin(arrayMap(j -> {_MEMBER}, JSONExtractArrayRaw({_JSON})))",
        "json_keys": f"arrayJoin(arrayDistinct(JSONExtractKeys({_JSON})))",
        "json_field": f"nullIf(arrayLast(p -> p.1 = {{1}}, JSONExtractKeysAndValuesRaw({_JSON})).2, '')",
        "json_text": _once(_JSON, _json_text("'{}'", "'[]'")),
        "json_scalar": _once(_JSON, "if(JSONType(j) = 'String', JSONExtractString(j), j)"),
        "parameter": "{p{0}:Nullable(String)}",
    },
    rewrites=clickhouse_rewrites.REWRITES,
    aggregates=PORTABLE_AGGREGATES,
    spells_out_order=False,
    default_namespace="default",
    ignores_case=False,
    row_address=None,
    keeps_row_order=False,
    all_columns_but="* EXCEPT ({1})",
    optimisation_fence=None,
    named_values=None,
    sum_of_singles=lambda terms: (
        f"arrayFold((total, x) -> toFloat32(total + assumeNotNull(x)), [{', '.join(terms)}], toFloat32(0))"
    ),
    has_lateral_joins=False,
    recurs_for_each_row=False,
    has_temporary_views=False,
    has_materialized_ctes=False,
    has_covariance=True,
    most_joins=None,
    repeats_inlined_steps=False,
    has_float_literals=True,
    stored_row_bytes=None,
    indexes=None,
    # By default a missing match and an empty aggregate give 0, an alias hides its column, a signed and an
    # unsigned number unite as a Variant, and a ReplacingMergeTree shows its duplicates.
    carried_settings={
        "join_use_nulls": "1",
        "aggregate_functions_null_for_empty": "1",
        "prefer_column_name_to_alias": "1",
        "cast_keep_nullable": "1",
        "use_variant_as_common_type": "0",
        "final": "1",
        "max_ast_elements": "10000000",
        "max_expanded_ast_elements": "100000000",
    },
    bulk_settings={"max_query_size": "1000000000"},  # it applies before a statement's own settings are read
    prepared_settings={"max_query_size": "1000000000"},
    range_join_cost=1,
    most_work=None,
    looks_up_few_rows=False,
    joins_on_expressions=True,
    has_asof_join=True,
    slides_quantiles=False,
    rescans_frames=False,
    streams_running_totals=False,
    groups_faster_in_order=False,
    postpones_semi_joins=False,
    sorts_wide_keys_slowly=False,
    bisect=None,
    reads_outer_row_in_aggregates=True,
    averages_overflow=False,
)
