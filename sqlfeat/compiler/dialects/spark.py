"""Spark's SQL."""

from sqlfeat.compiler.dialects.base import Dialect

# Its own conversions go by way of the session's zone, where some times of day do not exist. So times are
# taken apart as intervals, which it casts to a number of their last unit: that must be the second.
_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
_SECONDS = f"CAST({{0}} - {_EPOCH} AS DECIMAL(38, 6))"

SPARK = Dialect(
    name="spark",
    functions={
        "seconds": f"CAST({_SECONDS} AS DOUBLE)",
        "finite_seconds": f"CAST({_SECONDS} AS DOUBLE)",
        "interval_seconds": "CAST(CAST({0} + INTERVAL '0' SECOND AS DECIMAL(38, 6)) AS DOUBLE)",
        "from_microseconds": f"({_EPOCH} + {{0}} * INTERVAL '0.000001' SECOND)",
        "naive": f"({_EPOCH} + UNIX_MICROS({{0}}) * INTERVAL '0.000001' SECOND)",
        "zoned": f"TIMESTAMP_MICROS(CAST({_SECONDS} * 1000000 AS BIGINT))",
        "weekday": "DATE_PART('dayofweek_iso', {0})",
        "parse_date": "TRY_CAST({0} AS DATE)",
        "parse_timestamp": "TRY_CAST({0} AS TIMESTAMP_NTZ)",
        "parse_zoned_timestamp": "TRY_CAST({0} AS TIMESTAMP_LTZ)",
        "finite_decimal": "{0}",
        "in_byte_order": "{0}",
        "open_decimal": "{0}",
        "hash": "XXHASH64({*})",
        "series": "EXPLODE(SEQUENCE({0}, {1}))",
        "split": r"EXPLODE(SPLIT({0}, CONCAT('\\Q', {1}, '\\E')))",
        "parse_json": "TRY_PARSE_JSON({0})",
        "to_json": "TRY_PARSE_JSON(TO_JSON({0}))",
        "json_length": "JSON_ARRAY_LENGTH(TO_JSON({0}))",
        "json_members": "EXPLODE(TRY_CAST({0} AS ARRAY<STRING>))",
        "json_keys": "EXPLODE(JSON_OBJECT_KEYS(TO_JSON({0})))",
        "json_field": "TRY_VARIANT_GET({0}, '$[\"' || {1} || '\"]')",
        "json_text": "CAST({0} AS STRING)",
        "parameter": ":p{0}",
    },
    spells_out_order=False,
    default_namespace="default",
    ignores_case=True,
    row_address=None,
    keeps_row_order=False,
    all_columns_but=None,
    optimisation_fence=None,
    has_float_literals=True,
    stored_row_bytes=None,
    uses_indexes=False,
    bulk_settings={},
    prepared_settings={},
    range_join_cost=1,
    has_asof_join=False,
    slides_quantiles=False,
    streams_running_totals=False,
    groups_faster_in_order=False,
    postpones_semi_joins=False,
    sorts_wide_keys_slowly=False,
    bisect=None,
    reads_outer_row_in_aggregates=False,
    averages_overflow=False,
)
