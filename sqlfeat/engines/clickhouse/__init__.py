"""ClickHouse, through clickhouse-connect."""

from sqlfeat.engines.clickhouse.database import ClickHouse

__all__ = ["ClickHouse"]
