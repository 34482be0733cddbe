"""Postgres's SQL."""

from sqlfeat.compiler.dialects.base import Dialect

# Its functions fail on JSON of another kind.
_ARRAY, _OBJECT = (f"CASE WHEN JSONB_TYPEOF({{0}}) = '{kind}' THEN {{0}} END" for kind in ("array", "object"))

POSTGRES = Dialect(
    name="postgres",
    functions={
        # EXTRACT gives a NUMERIC, which is several times slower.
        "seconds": "DATE_PART('epoch', {0})",
        "finite_seconds": "NULLIF(NULLIF(DATE_PART('epoch', {0}), 'Infinity'), '-Infinity')",
        "interval_seconds": "DATE_PART('epoch', {0})",
        "from_microseconds": "(TIMESTAMP '1970-01-01' + {0} * INTERVAL '1 microsecond')",
        "naive": "TIMEZONE('UTC', {0})",
        "zoned": "TIMEZONE('UTC', {0})",
        "weekday": "DATE_PART('isodow', {0})",
        "parse_date": "CAST({0} AS DATE)",
        "parse_timestamp": "CAST({0} AS TIMESTAMP)",
        "parse_zoned_timestamp": "CAST({0} AS TIMESTAMPTZ)",
        # A NUMERIC may be NaN or infinite.
        "finite_decimal": "CASE WHEN ABS({0}) < 1e308 THEN {0} END",
        # Text would be sorted by the database's language.
        "in_byte_order": '{0} COLLATE "C"',
        "open_decimal": "CAST({0} AS NUMERIC)",
        "hash": "HASHTEXT(CONCAT({*}))",
        "series": "GENERATE_SERIES({0}, {1})",
        "split": "UNNEST(STRING_TO_ARRAY({0}, {1}))",
        "parse_json": "CAST({0} AS JSONB)",
        "to_json": "TO_JSONB({0})",
        "json_length": f"JSONB_ARRAY_LENGTH({_ARRAY})",
        "json_members": f"JSONB_ARRAY_ELEMENTS_TEXT({_ARRAY})",
        "json_keys": f"JSONB_OBJECT_KEYS({_OBJECT})",
        "json_field": "({0} -> {1})",
        "json_text": "({0} #>> '{}')",
        "parameter": "${0}",
    },
    spells_out_order=False,
    default_namespace="public",
    ignores_case=False,
    row_address="ctid",
    keeps_row_order=False,
    all_columns_but=None,
    optimisation_fence="OFFSET 0",
    has_float_literals=False,
    stored_row_bytes=8160,
    uses_indexes=True,
    # It cannot estimate the rows of a CTE: a misjudged nested loop takes hours, and so does a merge join that
    # reuses a window's order to match on only the first of its keys. It also takes groups for a few, and
    # would sort millions of rows. Compiling hundreds of aggregates takes longer than running them.
    bulk_settings=dict.fromkeys(["jit", "enable_nestloop", "enable_mergejoin", "enable_sort"], "off"),
    # Planning or compiling it anew would take longer than running it.
    prepared_settings={"jit": "off", "plan_cache_mode": "force_generic_plan"},
    range_join_cost=3,
    has_asof_join=False,
    slides_quantiles=False,
    streams_running_totals=False,
    groups_faster_in_order=False,
    postpones_semi_joins=False,
    sorts_wide_keys_slowly=True,
    bisect="({0})[WIDTH_BUCKET({1}, {0})]",
    reads_outer_row_in_aggregates=True,
    averages_overflow=True,
)
