"""Postgres's SQL."""

from dataclasses import replace

from sqlfeat.compiler.dialects.dialect import (
    FINITE_FLOAT,
    NO_SUCH_DAY,
    NUMBER,
    TRAILING_ZEROS,
    TYPOGRAPHY,
    Dialect,
)
from sqlfeat.compiler.dialects.postgres_json import CHECKED_JSON, STORED_JSON

# Postgres has no TRY_CAST, so what a cast would fail on is ruled out first.
_TO_MICROSECONDS = r"REGEXP_REPLACE({0}, '([.][0-9]{6,6})[0-9]+', '\1')"  # a cast would round them up
_WITHIN_RANGE = f"ROUND(LEAST(GREATEST(CAST(SUBSTRING({{0}}, '{NUMBER}') AS NUMERIC), -1e308), 1e308), 320)"
_ESCAPED_TYPOGRAPHY = "".join(c if c.isascii() else f"\\u{ord(c):04x}" for c in TYPOGRAPHY)

# Its functions fail on JSON of another kind.
_ARRAY, _OBJECT = (f"CASE WHEN JSONB_TYPEOF({{0}}) = '{kind}' THEN {{0}} END" for kind in ("array", "object"))


def _parsed(text: str, kind: str) -> str:
    return f"CASE WHEN {{0}} !~ '{NO_SUCH_DAY}' THEN CAST({text} AS {kind}) END"


def _json_text(of_object: str, of_array: str) -> str:
    """SQL for the JSON value `j` as text. A fraction is first made a DOUBLE, as on the other engines."""
    number = "CAST(j AS NUMERIC)"
    fraction = f"CAST(CAST(CAST(ROUND({number}, 99) AS DOUBLE PRECISION) AS TEXT) AS NUMERIC)"
    return (
        f"CASE JSONB_TYPEOF(j) WHEN 'number' THEN CASE WHEN ABS({number}) >= 1e38 THEN NULL "
        f"WHEN {number} % 1 = 0 THEN CAST(TRUNC({number}) AS TEXT) "
        f"ELSE REGEXP_REPLACE(CAST(ROUND({fraction}, 18) AS TEXT), '{TRAILING_ZEROS}', '') END "
        f"WHEN 'object' THEN {of_object} WHEN 'array' THEN {of_array} ELSE j #>> '{{}}' END"
    )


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
        "whole_time": "{0}",
        "weekday": "DATE_PART('isodow', {0})",
        "make_date": "MAKE_DATE({*})",
        "iso_text": "(TO_JSON({0}) #>> '{}')",  # a cast to text would follow DateStyle
        "parse_date": _parsed("{0}", "DATE"),
        "parse_timestamp": _parsed("LEFT({0}, 26)", "TIMESTAMP"),
        "parse_zoned_timestamp": _parsed(_TO_MICROSECONDS, "TIMESTAMPTZ"),
        "parse_number": f"CAST(NULLIF(NULLIF({_WITHIN_RANGE}, -1e308), 1e308) AS DOUBLE PRECISION)",
        "captured": "SUBSTRING({0}, {1})",
        # As escapes, since a database in LATIN1 refuses a statement with letters that it lacks.
        "plain_spaces": f"REGEXP_REPLACE({{0}}, '{_ESCAPED_TYPOGRAPHY}', ' ', 'g')",
        "finite_float": FINITE_FLOAT.replace("DOUBLE", "DOUBLE PRECISION"),
        "exact_text": "{0}",
        "add_days": "({0} + {1})",
        # A NUMERIC may be NaN or infinite.
        "finite_decimal": "CASE WHEN ABS({0}) < 1e308 THEN {0} END",
        # Text would be sorted by the database's language.
        "in_byte_order": '{0} COLLATE "C"',
        "open_decimal": "CAST({0} AS NUMERIC)",
        "hash": "HASHTEXT(CONCAT({*}))",
        "quantile": "PERCENTILE_DISC({1}) WITHIN GROUP (ORDER BY {0})",
        "series": "GENERATE_SERIES({0}, {1})",
        "split": "UNNEST(STRING_TO_ARRAY({0}, {1}))",
        "parse_json": CHECKED_JSON,
        "to_json": STORED_JSON,
        "json_length": f"JSONB_ARRAY_LENGTH({_ARRAY})",
        "json_members": (
            f"UNNEST(ARRAY(SELECT {_json_text('NULL', 'NULL')} FROM JSONB_ARRAY_ELEMENTS({_ARRAY}) AS j(j)))"
        ),
        "json_keys": f"JSONB_OBJECT_KEYS({_OBJECT})",
        "json_field": "({0} -> {1})",
        "json_text": "(SELECT " + _json_text("'{}'", "'[]'") + " FROM COALESCE({0}) AS j)",
        "json_scalar": "({0} #>> '{}')",
        "parameter": "${0}",
    },
    rewrites={},
    aggregates=None,
    spells_out_order=False,
    default_namespace="public",
    ignores_case=False,
    row_address="ctid",
    keeps_row_order=False,
    all_columns_but=None,
    optimisation_fence="OFFSET 0",
    named_values=None,
    sum_of_singles="\n+ ".join,
    has_lateral_joins=True,
    recurs_for_each_row=True,
    has_temporary_views=True,
    has_materialized_ctes=True,
    has_covariance=True,
    most_joins=None,
    repeats_inlined_steps=True,
    has_float_literals=False,
    stored_row_bytes=8160,
    indexes="covering",
    carried_settings={},
    # It cannot estimate the rows of a CTE: a misjudged nested loop takes hours, and so does a merge join that
    # reuses a window's order to match on only the first of its keys. It also takes groups for a few, and
    # would sort millions of rows. Compiling hundreds of aggregates takes longer than running them.
    bulk_settings=dict.fromkeys(["jit", "enable_nestloop", "enable_mergejoin", "enable_sort"], "off"),
    # Planning or compiling it anew would take longer than running it.
    prepared_settings={"jit": "off", "plan_cache_mode": "force_generic_plan"},
    range_join_cost=3,
    most_work=None,
    looks_up_few_rows=True,
    joins_on_expressions=True,
    has_asof_join=False,
    slides_quantiles=False,
    rescans_frames=False,
    streams_running_totals=False,
    groups_faster_in_order=False,
    postpones_semi_joins=False,
    sorts_wide_keys_slowly=True,
    bisect="({0})[WIDTH_BUCKET({1}, {0})]",
    reads_outer_row_in_aggregates=True,
    averages_overflow=True,
)

# From version 16 the server can say whether a text is JSON, which is several times quicker.
POSTGRES_16 = replace(
    POSTGRES,
    functions={
        **POSTGRES.functions,
        "parse_json": "CASE WHEN PG_INPUT_IS_VALID({0}, 'jsonb') THEN CAST({0} AS JSONB) END",
    },
)
