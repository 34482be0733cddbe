"""One connection to MySQL or MariaDB: its settings, its results, and what its failures mean."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, TypeVar

import pyarrow as pa
import pymysql
from pymysql.cursors import SSCursor

from sqlfeat.compiler.dialects.mysql import MARIADB, MYSQL
from sqlfeat.engines.addresses import Address
from sqlfeat.engines.mysql import wire
from sqlfeat.errors import ConnectionLostError, QueryError, TimedOutError

T = TypeVar("T")

OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
_VALUES_IN_BATCH = 500_000
_TIMED_OUT, _TRANSIENT = (1969, 3024), (1205, 1213)  # a lock that was waited for, and a deadlock
_ENDED = (1053, 1153, 1927, 4031)
_SENT_ROWS = re.compile(r"(?<=FROM_BASE64\()'[^']*'")

_SETTINGS = {
    "time_zone": "'+00:00'",
    "sql_mode": "'STRICT_ALL_TABLES,NO_UNSIGNED_SUBTRACTION'",
    "sql_select_limit": str(2**64 - 1),
    "sql_big_selects": "1",
    "lock_wait_timeout": "10",
    "net_write_timeout": "600",
    "max_sort_length": "8192",
}


class Session:
    def __init__(self, address: Address) -> None:
        self._address, self._connection = address, _connected(address)
        is_mariadb = "mariadb" in self._connection.get_server_info().lower()
        self.dialect = MARIADB if is_mariadb else MYSQL
        self._timeout: float | None = None
        self._set_up()

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def reopen(self) -> None:
        self.close()
        self._connection, self._timeout = _connected(self._address), None
        self._set_up()

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        with self._explained(sql), self._connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def change(self, sql: str) -> int:
        """The rows that a statement stored."""
        self._check_size(sql)
        self._limit_time(None)

        def stored() -> int:
            with self._explained(sql), self._connection.cursor() as cursor:
                return int(cursor.execute(sql))

        return self._on_disk_if_need_be(stored)

    def _check_size(self, sql: str) -> None:
        """The server would drop the connection."""
        if (size := len(sql.encode()) + 1) >= self._most_bytes:
            raise QueryError(
                f"the statement and its rows take {size:,} bytes, and the server's max_allowed_packet is "
                f"{self._most_bytes:,}. Raise that, or put the rows in a table"
            )

    def fetch(self, sql: str, timeout: float | None = None) -> pa.Table:
        def fetched() -> pa.Table:
            with self.stream(sql, timeout) as (fields, batches):
                return pa.Table.from_batches(batches, wire.arrow_schema(fields)).combine_chunks()

        return self._on_disk_if_need_be(fetched)

    @contextmanager
    def stream(
        self, sql: str, timeout: float | None = None
    ) -> Iterator[tuple[list[wire.ResultColumn], Iterator[pa.RecordBatch]]]:
        self._check_size(sql)
        self._limit_time(timeout)
        with self._explained(sql), self._connection.cursor(SSCursor) as cursor:
            cursor.execute(sql)
            fields = wire.undecoded(cursor)

            def batches() -> Iterator[pa.RecordBatch]:
                with self._explained(sql):
                    while rows := cursor.fetchmany(_VALUES_IN_BATCH // len(fields) + 1):
                        yield wire.decode([packet for (packet,) in rows], fields)

            yield fields, batches()

    def cancel(self) -> None:
        """A user may stop its own statements, from another connection."""
        with suppress(Exception), _connected(self._address) as other:
            other.query(f"KILL QUERY {self._connection.thread_id()}")  # type: ignore[no-untyped-call]

    def _on_disk_if_need_be(self, attempt: Callable[[], T]) -> T:
        """When its memory runs out, MySQL may lose a step that is read twice as it moves that to the disk."""
        try:
            return attempt()
        except QueryError as error:
            if not re.fullmatch(r"(The t|T)able '.*#sql.*' (doesn't exist|is full)", str(error)):
                raise
        self.execute("SET big_tables = 1")
        try:
            return attempt()
        finally:
            self.execute("SET big_tables = 0")

    def _set_up(self) -> None:
        settings = _SETTINGS | dict(self.dialect.bulk_settings)
        self.execute("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
        # At a stricter level, a statement that writes would lock the rows that it reads.
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        [(self._most_bytes,)] = self.execute("SELECT @@max_allowed_packet")

    def _limit_time(self, seconds: float | None) -> None:
        if seconds != self._timeout:
            milliseconds = 0 if seconds is None else ceil(min(max(seconds, 0.001), 2e6) * 1000)
            limit = (
                f"max_statement_time = {milliseconds / 1000}"
                if self.dialect is MARIADB
                else f"max_execution_time = {milliseconds}"
            )
            self.execute(f"SET {limit}")
            self._timeout = seconds

    @contextmanager
    def _explained(self, sql: str) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code, reason = error.args[0], str(error.args[-1]) or "it was closed"
            if code in _ENDED or not self._connection.open:
                raise ConnectionLostError(f"the connection to MySQL was lost: {reason}") from None
            raise (TimedOutError if code in _TIMED_OUT else QueryError)(
                reason, _SENT_ROWS.sub("...", sql), code in _TRANSIENT
            ) from None


def _connected(address: Address) -> "pymysql.Connection[Any]":
    password = os.environ.get("MYSQL_PWD", "") if address.password is None else address.password
    options: dict[str, Any] = address.options | (
        {"ssl_verify_identity": True, "ssl_verify_cert": True} if "ssl_ca" in address.options else {}
    )
    try:
        return pymysql.connect(
            host=address.host,
            port=address.port or 3306,
            user=address.user,
            password=password.encode(),
            database=address.database,
            charset="utf8mb4",
            autocommit=True,
            max_allowed_packet=2**30,
            program_name="sqlfeat",
            **options,
        )
    except (pymysql.Error, OSError, RuntimeError) as error:
        raise address.refusal(str(error.args[-1])) from None
