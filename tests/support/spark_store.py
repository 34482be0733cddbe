"""Spark for tests: one session on this machine's loopback, tuned for queries over a few rows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession
from sqlglot import exp

from tests.support.postgres_server import free_port
from tests.support.stores import Store, rows_of

LOOPBACK = "127.0.0.1"
ZONE = "Asia/Tokyo"  # not UTC, so that SQL which depends on the zone fails
SUBSTITUTION = "spark.sql.variable.substitute"  # of ${...}, even in a value that a test inserts
CONNECT_PORT = "spark.connect.grpc.binding.port"
SETTINGS = {
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": LOOPBACK,
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.shuffle.partitions": "1",
    # Compiling, by the JVM or by Spark, takes far longer than these queries do.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.driver.memory": "4g",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "1000",
    "spark.sql.session.timeZone": ZONE,
}


def start_spark(master: str, warehouse: Path) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, SPARK_LOCAL_HOSTNAME=LOOPBACK)
    settings = SETTINGS | {"spark.sql.warehouse.dir": str(warehouse), CONNECT_PORT: str(free_port())}
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


class SparkStore(Store):
    """A session of its own. Its tables are temporary views, which need no files."""

    dialect = "spark"

    def __init__(self, spark: SparkSession) -> None:
        self.source = spark.newSession()

    @contextmanager
    def connection(self, zone: str = ZONE) -> Iterator[SparkSession]:
        self.source.conf.set("spark.sql.session.timeZone", zone)
        yield self.source

    def sql(self, text: str, zone: str = ZONE) -> list[tuple]:
        with self.connection(zone) as session:
            return rows_of(session.sql(text).toArrow())

    def drop(self, table: str) -> None:
        self.source.catalog.dropTempView(table)

    def _create(self, definition: exp.Create, rows: list[tuple[exp.Expr, ...]]) -> None:
        columns = list(definition.find_all(exp.ColumnDef))
        blank = [tuple(exp.Cast(this=exp.null(), to=column.kind) for column in columns)]
        values = exp.values(rows or blank, "given", [column.this for column in columns])
        query = exp.select("*").from_(values, copy=False).where(exp.convert(bool(rows)), copy=False)
        self.source.conf.set(SUBSTITUTION, "false")
        self.source.sql(query.sql(self.dialect)).createTempView(definition.this.this.sql(self.dialect))
        self.source.conf.unset(SUBSTITUTION)
