"""Spark's SQL."""

from sqlglot import exp

from sqlfeat.compiler.dialects.dialect import (
    FINITE_FLOAT,
    MINUTES_THEN_ZONE,
    NUMBER,
    TRAILING_ZEROS,
    TYPOGRAPHY,
    Dialect,
)

# Its own conversions go by way of the session's zone, where some times of day do not exist. So times are
# taken apart as intervals, which it casts to a number of their last unit: that must be the second.
EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
_SECONDS = f"CAST({{0}} - {EPOCH} AS DECIMAL(38, 6))"

# JSON stays text until its last field is taken, since a VARIANT cannot be made where any key is repeated.
# Spark would pass over whatever follows a document, which is noticed when it stands in an array.
_IS_JSON = (
    r"JSON_ARRAY_LENGTH('[' || {0} || ',0]') = 2 AND REGEXP_REPLACE({0}, "
    r"'(?i)\\\\\\\\|\\\\ud[89ab]..\\\\ud[c-f]', '') NOT RLIKE '(?i)\\\\u(0000|d[89a-f])'"
)
_STRICTLY = "MAP('allowSingleQuotes', 'false', 'allowNonNumericNumbers', 'false')"
_AS_VARIANT, _AS_TEXT = (
    f"FROM_JSON(j, '`' || REPLACE({{1}}, '`', '``') || '` {kind}', {_STRICTLY})[{{1}}]"
    for kind in ("VARIANT", "STRING")
)
_MEMBERS = "TRY_CAST(TRY_PARSE_JSON({0}) AS ARRAY<VARIANT>)"


def _once(value: str, formula: str) -> str:
    """A formula of `j`, which stands for the value."""
    return f"TRANSFORM(ARRAY({value}), j -> {formula})[0]"


def _json_text(of_object: str, of_array: str) -> str:
    """SQL for the VARIANT `j` as text. A fraction is first made a DOUBLE, as on the other engines."""
    text = "CAST(j AS STRING)"
    number = f"IF(CONTAINS({text}, '.'), CAST(TRY_CAST(j AS DOUBLE) AS STRING), {text})"
    fraction, whole = (f"TRY_CAST(TRY_CAST({number} AS DECIMAL(38, {scale})) AS STRING)" for scale in (18, 0))
    return (
        f"CASE LEFT(SCHEMA_OF_VARIANT(j), 6) WHEN 'OBJECT' THEN {of_object} WHEN 'ARRAY<' THEN {of_array} "
        f"WHEN 'STRING' THEN {text} WHEN 'BOOLEA' THEN {text} "
        f"ELSE COALESCE(REGEXP_REPLACE({fraction}, '{TRAILING_ZEROS}', ''), {whole}) END"
    )


def _as_written(percentile: exp.Func) -> exp.Expr | None:
    """Older versions of sqlglot would approximate it."""
    is_ordered = isinstance(percentile.parent, exp.WithinGroup)
    return exp.Anonymous(this=percentile.sql_name(), expressions=[percentile.this]) if is_ordered else None


SPARK = Dialect(
    name="spark",
    functions={
        "seconds": f"CAST({_SECONDS} AS DOUBLE)",
        "finite_seconds": f"CAST({_SECONDS} AS DOUBLE)",
        "interval_seconds": "CAST(CAST({0} + INTERVAL '0' SECOND AS DECIMAL(38, 6)) AS DOUBLE)",
        "from_microseconds": f"({EPOCH} + {{0}} * INTERVAL '0.000001' SECOND)",
        "naive": f"({EPOCH} + UNIX_MICROS({{0}}) * INTERVAL '0.000001' SECOND)",
        "zoned": f"TIMESTAMP_MICROS(CAST({_SECONDS} * 1000000 AS BIGINT))",
        "whole_time": "{0}",
        "weekday": "DATE_PART('dayofweek_iso', {0})",
        "make_date": "MAKE_DATE({*})",
        "iso_text": "CAST({0} AS STRING)",
        "parse_date": "TRY_CAST({0} AS DATE)",
        "parse_timestamp": "TRY_CAST({0} AS TIMESTAMP_NTZ)",
        "parse_zoned_timestamp": (
            f"TRY_CAST(REGEXP_REPLACE({{0}}, '{MINUTES_THEN_ZONE}', '$1:00$2') AS TIMESTAMP_LTZ)"
        ),
        "parse_number": f"TRY_CAST(REGEXP_EXTRACT({{0}}, '{NUMBER}', 0) AS DOUBLE)",
        "captured": "REGEXP_EXTRACT({0}, {1}, 1)",
        "plain_spaces": f"REGEXP_REPLACE({{0}}, '{TYPOGRAPHY}', ' ')",
        "finite_float": FINITE_FLOAT,
        "exact_text": "{0}",
        "add_days": "({0} + {1})",
        "finite_decimal": "{0}",
        "in_byte_order": "{0}",
        "open_decimal": "{0}",
        "hash": "XXHASH64({*})",
        "quantile": "PERCENTILE_DISC({1}) WITHIN GROUP (ORDER BY {0})",
        "series": "EXPLODE(SEQUENCE({0}, {1}))",
        "split": r"EXPLODE(SPLIT({0}, CONCAT('\\Q', {1}, '\\E')))",
        "parse_json": f"CASE WHEN {_IS_JSON} THEN {{0}} END",
        "to_json": "TO_JSON({0})",
        "json_length": f"ARRAY_SIZE({_MEMBERS})",
        "json_members": f"EXPLODE(TRANSFORM({_MEMBERS}, j -> {_json_text('NULL', 'NULL')}))",
        "json_keys": "EXPLODE(ARRAY_DISTINCT(JSON_OBJECT_KEYS({0})))",
        "json_field": _once("{0}", f"COALESCE(TO_JSON({_AS_VARIANT}), {_AS_TEXT})"),
        "json_text": _once("TRY_PARSE_JSON({0})", _json_text("'{}'", "'[]'")),
        "json_scalar": "CAST(TRY_PARSE_JSON({0}) AS STRING)",
        "parameter": ":p{0}",
    },
    rewrites=dict.fromkeys([exp.PercentileCont, exp.PercentileDisc], _as_written),
    aggregates=None,
    spells_out_order=False,
    default_namespace="default",
    ignores_case=True,
    row_address=None,
    keeps_row_order=False,
    all_columns_but=None,
    optimisation_fence=None,
    named_values=None,
    sum_of_singles="\n+ ".join,
    has_lateral_joins=True,
    recurs_for_each_row=True,
    has_temporary_views=True,
    has_materialized_ctes=False,
    has_covariance=True,
    most_joins=None,
    repeats_inlined_steps=False,
    has_float_literals=True,
    stored_row_bytes=None,
    indexes=None,
    carried_settings={},
    bulk_settings={},
    prepared_settings={},
    range_join_cost=1,
    most_work=None,
    looks_up_few_rows=False,
    joins_on_expressions=True,
    has_asof_join=False,
    slides_quantiles=False,
    rescans_frames=False,
    streams_running_totals=False,
    groups_faster_in_order=False,
    postpones_semi_joins=False,
    sorts_wide_keys_slowly=False,
    bisect=None,
    reads_outer_row_in_aggregates=False,
    averages_overflow=False,
)
