"""The SQL of MySQL and of MariaDB."""

from dataclasses import replace
from functools import partial, reduce

from sqlglot import exp
from sqlglot.dialects.mysql import MySQL

from sqlfeat.compiler.dialects import mysql_rewrites, mysql_steps
from sqlfeat.compiler.dialects.dialect import NO_SUCH_DAY, NUMBER, PORTABLE_AGGREGATES, TYPOGRAPHY, Dialect
from sqlfeat.compiler.dialects.mysql_rewrites import any_of_these


class MariaDB(MySQL):
    """Makes the name known to sqlglot, which reads and prints it as MySQL."""


_EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"
_SECONDS = f"(TIMESTAMPDIFF(MICROSECOND, {_EPOCH}, {{0}}) / 1e6)"
# A TIMESTAMP's own count of seconds, since its time of day follows the session's zone. A zero one has none.
_NAIVE = f"({_EPOCH} + INTERVAL NULLIF(UNIX_TIMESTAMP({{0}}), 0) SECOND)"
_ZONE = "REGEXP_SUBSTR(CONCAT(SUBSTRING({0}, 17), '+00'), '[-+][0-9:]+')"
_OFFSET = f"CAST(RPAD(REPLACE({_ZONE}, ':', ''), 5, '0') AS SIGNED)"  # such as -530
_LOCAL = "CAST(REGEXP_SUBSTR({0}, '^.{16}(:..([.][0-9]{1,6})?)?') AS DATETIME(6))"
_HAS_NUL = r"REPLACE({0}, '\\\\', '') LIKE '%\\\\u0000%'"


def _parsed(value: str) -> str:
    """A cast's warning would fail a statement that writes."""
    return f"CASE WHEN {{0}} NOT REGEXP '{NO_SUCH_DAY}' THEN {value} END"


def _json_text(json: str, of_object: str, of_array: str) -> str:
    text = f"JSON_UNQUOTE({json})"
    number = f"CAST({text} AS DOUBLE)"
    fraction = f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST({number} AS DECIMAL(56, 18))))"
    return (
        f"CASE JSON_TYPE({json}) WHEN 'OBJECT' THEN {of_object} WHEN 'ARRAY' THEN {of_array} "
        f"WHEN 'NULL' THEN NULL WHEN 'DOUBLE' THEN IF(ABS({number}) < 1e38, {fraction}, NULL) ELSE {text} END"
    )


def _functions(collation: str, first_group: str) -> dict[mysql_rewrites.Native, str | None]:
    def exact(text: str) -> str:
        return f"(CONVERT({text} USING utf8mb4) COLLATE {collation})"

    spaced = any_of_these(TYPOGRAPHY).replace("\\", "\\\\")
    return {
        "seconds": _SECONDS,
        "finite_seconds": _SECONDS,
        "interval_seconds": None,
        "from_microseconds": f"({_EPOCH} + INTERVAL {{0}} MICROSECOND)",
        "naive": _NAIVE,
        "zoned": f"FROM_UNIXTIME(TIMESTAMPDIFF(MICROSECOND, {_EPOCH}, {{0}}) * 0.000001)",
        "whole_time": "CAST({0} AS SIGNED)",  # an unsigned one could not go below 0
        "weekday": "(WEEKDAY({0}) + 1)",
        "make_date": "(MAKEDATE({0}, {2}) + INTERVAL ({1} - 1) MONTH)",
        "add_days": "({0} + INTERVAL {1} DAY)",
        "iso_text": "DATE_FORMAT({0}, '%Y-%m-%d')",
        "parse_date": _parsed("CAST({0} AS DATE)"),
        "parse_timestamp": _parsed("CAST(LEFT({0}, 26) AS DATETIME(6))"),
        "parse_zoned_timestamp": _parsed(
            f"{_LOCAL} - INTERVAL ({_OFFSET} - 40 * ({_OFFSET} DIV 100)) MINUTE"
        ),
        "parse_number": (
            f"CASE WHEN {exact('{0}')} REGEXP '{NUMBER[:-1]}\\\\z' AND ABS({{0}} + 0e0) < 1.797e308 "
            "THEN {0} + 0e0 END"
        ),
        "captured": f"REGEXP_REPLACE({exact('{0}')}, {{1}}, '{first_group}')",
        "plain_spaces": f"REGEXP_REPLACE({exact('{0}')}, '{spaced}', ' ')",
        "finite_float": "{0}",  # no other can be stored
        "finite_decimal": "{0}",
        "exact_text": exact("{0}"),
        "in_byte_order": exact("{0}"),
        "open_decimal": "CAST({0} AS DECIMAL(65, 20))",
        "hash": "CRC32(CONCAT_WS('|', {*}))",
        # These become windows and JSON_TABLEs, and so are never spelt.
        **dict.fromkeys(mysql_rewrites.REWRITTEN),
        "parameter": "@p{0}",
    }


_JSON: dict[mysql_rewrites.Native, str | None] = {
    "parse_json": f"IF(JSON_VALID({{0}}) AND NOT {_HAS_NUL}, CAST({{0}} AS JSON), NULL)",
    "to_json": f"IF({_HAS_NUL}, NULL, CAST({{0}} AS JSON))",
    "json_length": "IF(JSON_TYPE({0}) = 'ARRAY', JSON_LENGTH({0}), NULL)",
    "json_field": "JSON_EXTRACT({0}, CONCAT('$.', JSON_QUOTE({1})))",
    "json_text": "(CONVERT("
    + _json_text("{0}", "'{}'", "'[]'")
    + " USING utf8mb4) COLLATE utf8mb4_0900_bin)",
    "json_scalar": "JSON_UNQUOTE({0})",
}
_MEMBER = _json_text("{0}", "NULL", "NULL")

# With the usual 16 MB a step goes to the disk, and takes ten times as long.
_MEMORY = {
    "tmp_table_size": str(2**30),
    "max_heap_table_size": str(2**30),
    "join_buffer_size": str(2**28),
    "sort_buffer_size": str(2**24),
}

MYSQL = Dialect(
    name="mysql",
    functions=_functions("utf8mb4_0900_bin", "$1") | _JSON,
    rewrites={**mysql_rewrites.for_collation("utf8mb4_0900_bin", _MEMBER), exp.With: mysql_steps.for_mysql},
    aggregates=PORTABLE_AGGREGATES,
    spells_out_order=False,
    default_namespace="",
    ignores_case=False,
    row_address=None,
    keeps_row_order=False,
    all_columns_but=None,
    optimisation_fence=None,
    named_values=mysql_rewrites.named_values,
    sum_of_singles=partial(reduce, "CAST({}\n+ {} AS FLOAT)".format),
    has_lateral_joins=True,
    recurs_for_each_row=False,
    has_temporary_views=False,
    has_materialized_ctes=False,
    has_covariance=False,
    most_joins=60,
    repeats_inlined_steps=True,
    has_float_literals=True,
    stored_row_bytes=8_000,
    indexes="plain",
    carried_settings={},
    bulk_settings=_MEMORY,
    prepared_settings={},
    range_join_cost=3,
    most_work=5e7,
    looks_up_few_rows=False,
    joins_on_expressions=False,
    has_asof_join=False,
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

MARIADB = replace(
    MYSQL,
    name="mariadb",
    # Its JSON functions take some damaged texts for JSON, and do not find a key that is written with escapes.
    functions=_functions("utf8mb4_nopad_bin", r"\\1") | dict.fromkeys(_JSON),
    rewrites={
        **mysql_rewrites.for_collation("utf8mb4_nopad_bin", _MEMBER),
        exp.With: mysql_steps.for_mariadb,
        exp.Identifier: partial(
            mysql_rewrites.quoted_if_among, {"offset", "current_role", "slow", "general"}
        ),
    },
    has_lateral_joins=False,
    rescans_frames=True,
    # Without these it joins tables that have no index by nested loops.
    bulk_settings=_MEMORY | {"join_cache_level": "4", "join_buffer_space_limit": str(2**30)},
)
