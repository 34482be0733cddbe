"""DuckDB's SQL."""

from sqlfeat.compiler.dialects.base import Dialect

DUCKDB = Dialect(
    name="duckdb",
    functions={
        "seconds": "EPOCH({0})",
        "finite_seconds": "EPOCH({0})",
        "interval_seconds": "EPOCH({0})",
        "from_microseconds": "MAKE_TIMESTAMP({0})",
        "naive": "TIMEZONE('UTC', {0})",
        "zoned": "TIMEZONE('UTC', {0})",
        "weekday": "ISODOW({0})",
        "parse_date": "TRY_CAST({0} AS DATE)",
        "parse_timestamp": "TRY_CAST({0} AS TIMESTAMP)",
        "parse_zoned_timestamp": "TRY_CAST({0} AS TIMESTAMPTZ)",
        "finite_decimal": "{0}",
        "in_byte_order": "{0}",
        "open_decimal": "{0}",
        "hash": "HASH({*})",
        "series": "UNNEST(GENERATE_SERIES({0}, {1}))",
        "split": "UNNEST(STRING_SPLIT({0}, {1}))",
        "parse_json": "TRY_CAST({0} AS JSON)",
        "json_field": "JSON_EXTRACT({0}, '$.\"' || {1} || '\"')",
        "json_text": "JSON_EXTRACT_STRING({0}, '$')",
    },
    spells_out_order=True,  # default_order and default_null_order
    default_namespace="main",
    ignores_case=True,
    row_address=None,
    keeps_row_order=True,
    # Of two columns with one name it takes the first, where other engines refuse. EXCLUDE needs the column.
    all_columns_but="COLUMNS(lambda name: LOWER(name) <> LOWER({0}))",
    stored_row_bytes=None,
    uses_indexes=False,
    bulk_settings={},
    range_join_cost=1,
    has_asof_join=True,
    streams_running_totals=True,
    groups_faster_in_order=True,
    sorts_wide_keys_slowly=False,
    bisect=None,
    reads_outer_row_in_aggregates=True,
    averages_overflow=False,
)
