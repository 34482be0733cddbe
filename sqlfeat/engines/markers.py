"""A lock for an engine that has none. Only one run can create a table, so an empty one stands for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from threading import Lock

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.engines.base import dropping
from sqlfeat.errors import QueryError

_APPENDING = Lock()  # threads wait for each other, where another process is refused


@contextmanager
def marked(
    table: exp.Table,
    dialect: Dialect,
    create: Callable[[exp.Table], object],
    run: Callable[[exp.Expr], object],
    needs_no_lock: Callable[[], bool] = bool,
) -> Iterator[None]:
    """A context in which no other run appends to the table. `needs_no_lock` is asked if none can be made."""
    digest = sha256(table.name.lower().encode()).hexdigest()[:12]
    marker, is_made = sql.table(f"sqlfeat_appending_{digest}", namespace=table.db or None), False
    with _APPENDING:
        try:
            create(marker)
            is_made = True
        except QueryError as error:
            if "ALREADY_EXISTS" in str(error):
                raise QueryError(
                    "another run is appending to it. Try again when that has ended. If it was killed, "
                    f"first run: {dialect.render(dropping(marker))}"
                ) from None
            if not needs_no_lock():
                raise QueryError(f"no table could be made to keep other runs out: {error}") from None
        try:
            yield
        finally:
            with suppress(QueryError):
                if is_made:
                    run(dropping(marker))
