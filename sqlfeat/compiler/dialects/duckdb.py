"""DuckDB's SQL."""

from sqlfeat.compiler.dialects.dialect import (
    FINITE_FLOAT,
    MINUTES_THEN_ZONE,
    NUMBER,
    TRAILING_ZEROS,
    TYPOGRAPHY,
    Dialect,
)

# What DuckDB reads and other engines refuse: \u0000, and outside strings NaN, Infinity or a trailing comma.
_LAX_JSON = r"""(^|[^\\])(\\\\)*\\u0000|^([^"]|"([^"\\]|\\.)*")*([iI]|[nN][aA]|,\s*[]}])"""


def _once(value: str, formula: str) -> str:
    """A formula of `j`, which stands for the value. DuckDB would compute each mention in a CASE anew."""
    return f"LIST_TRANSFORM([{value}], lambda j: {formula})[1]"


def _strict_json(value: str) -> str:
    return _once(value, f"CASE WHEN NOT REGEXP_MATCHES(j, '{_LAX_JSON}') THEN TRY_CAST(j AS JSON) END")


def _json_text(of_object: str, of_array: str) -> str:
    fraction, whole = (f"CAST(TRY_CAST(j ->> '$' AS DECIMAL(38, {scale})) AS TEXT)" for scale in (18, 0))
    return (
        f"CASE JSON_TYPE(j) WHEN 'DOUBLE' THEN COALESCE(REGEXP_REPLACE({fraction}, '{TRAILING_ZEROS}', ''), "
        f"{whole}) WHEN 'OBJECT' THEN {of_object} WHEN 'ARRAY' THEN {of_array} ELSE j ->> '$' END"
    )


# JSON_EXTRACT takes the first of repeated keys. Finding the last is slower, so it is done only if need be.
_FIELD = (
    """CASE WHEN LEN(STRING_SPLIT(j, '"' || {1} || '"')) = 2 THEN JSON_EXTRACT(j, '$."' || {1} || '"') """
    "ELSE JSON_EXTRACT(j, '$.*')[-LIST_POSITION(LIST_REVERSE(JSON_KEYS(j)), {1})] END"
)

DUCKDB = Dialect(
    name="duckdb",
    functions={
        "seconds": "EPOCH({0})",
        "finite_seconds": "EPOCH({0})",
        "interval_seconds": "EPOCH({0})",
        "from_microseconds": "MAKE_TIMESTAMP({0})",
        # TIMEZONE is slower, and follows the locale's calendar in DuckDB 1.5. It is left the infinite times.
        "naive": "COALESCE(MAKE_TIMESTAMP(EPOCH_US({0})), TIMEZONE('UTC', {0}))",
        "zoned": "COALESCE(MAKE_TIMESTAMPTZ(EPOCH_US({0})), TIMEZONE('UTC', {0}))",
        "whole_time": "{0}",
        "weekday": "ISODOW({0})",
        "make_date": "MAKE_DATE({*})",
        "iso_text": "CAST({0} AS TEXT)",
        "parse_date": "TRY_CAST({0} AS DATE)",
        "parse_timestamp": "TRY_CAST({0} AS TIMESTAMP)",
        "parse_zoned_timestamp": (
            rf"TRY_CAST(REGEXP_REPLACE({{0}}, '{MINUTES_THEN_ZONE}', '\1:00\2') AS TIMESTAMPTZ)"
        ),
        "parse_number": f"TRY_CAST(REGEXP_EXTRACT({{0}}, '{NUMBER}') AS DOUBLE)",
        "captured": "REGEXP_EXTRACT({0}, {1}, 1)",
        "plain_spaces": f"REGEXP_REPLACE({{0}}, '{TYPOGRAPHY}', ' ', 'g')",
        "finite_float": FINITE_FLOAT,
        "exact_text": "{0}",
        "add_days": "({0} + {1})",
        "finite_decimal": "{0}",
        "in_byte_order": "{0}",
        "open_decimal": "{0}",
        "hash": "HASH({*})",
        # With an ORDER BY, which sqlglot would write, it takes twice as long.
        "quantile": "QUANTILE_DISC({0}, {1})",
        "series": "UNNEST(GENERATE_SERIES({0}, {1}))",
        "split": "UNNEST(STRING_SPLIT({0}, {1}))",
        "parse_json": _strict_json("{0}"),
        "to_json": f"IF(TYPEOF({{0}}) = 'JSON', {_strict_json('TO_JSON({0})')}, TO_JSON({{0}}))",
        "json_length": _once("{0}", "CASE WHEN JSON_TYPE(j) = 'ARRAY' THEN JSON_ARRAY_LENGTH(j) END"),
        "json_members": (
            f"UNNEST(LIST_TRANSFORM(JSON_EXTRACT({{0}}, '$[*]'), lambda j: {_json_text('NULL', 'NULL')}))"
        ),
        "json_keys": "UNNEST(LIST_DISTINCT(JSON_KEYS({0})))",
        "json_field": _once("{0}", _FIELD),
        "json_text": _once("{0}", _json_text("'{}'", "'[]'")),
        "json_scalar": "JSON_EXTRACT_STRING({0}, '$')",
        "parameter": "${0}",
    },
    rewrites={},
    aggregates=None,
    spells_out_order=True,  # default_order and default_null_order
    default_namespace="main",
    ignores_case=True,
    row_address=None,
    keeps_row_order=True,
    # Of two columns with one name it takes the first, where other engines refuse. EXCLUDE needs the column.
    all_columns_but="COLUMNS(lambda name: LOWER(name) <> LOWER({0}))",
    optimisation_fence=None,
    named_values=None,
    sum_of_singles="\n+ ".join,
    has_lateral_joins=True,
    recurs_for_each_row=True,
    has_temporary_views=True,
    has_materialized_ctes=True,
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
    has_asof_join=True,
    slides_quantiles=True,
    rescans_frames=False,
    streams_running_totals=True,
    groups_faster_in_order=True,
    postpones_semi_joins=True,
    sorts_wide_keys_slowly=False,
    bisect=None,
    reads_outer_row_in_aggregates=True,
    averages_overflow=False,
)
