"""All that differs between engines' SQL. Trees are the same for each, and a dialect prints them."""

from sqlfeat.compiler.dialects.clickhouse import CLICKHOUSE
from sqlfeat.compiler.dialects.dialect import Dialect
from sqlfeat.compiler.dialects.duckdb import DUCKDB
from sqlfeat.compiler.dialects.mysql import MARIADB, MYSQL
from sqlfeat.compiler.dialects.postgres import POSTGRES
from sqlfeat.compiler.dialects.spark import SPARK
from sqlfeat.errors import InputError, suggestion

__all__ = ["DEFAULT", "DIALECTS", "Dialect", "named"]

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES, MYSQL, MARIADB, CLICKHOUSE, SPARK)}
DEFAULT = DUCKDB  # of SQL that users write, and of SQL that is stored in a plan


def named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"dialect {name}: there is no such dialect. {suggestion(name, DIALECTS)}")
    return DIALECTS[name]
