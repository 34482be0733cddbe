"""Several connections to one database. Each takes the next statement as soon as it is free."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

from sqlfeat.engines.base import Seconds
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import InputError, QueryError

Member = TypeVar("Member")
T = TypeVar("T")

MAX_CONNECTIONS = 64
# Unless the user says how many to use, most of the free connections are left to the server's other clients.
USUAL_CONNECTIONS, FREE_PER_CONNECTION = 4, 5
_WAITING_PER_CONNECTION = 2


def check_connections(count: int | None, has_url: bool = True) -> None:
    if count is not None and not 1 <= count <= (MAX_CONNECTIONS if has_url else 1):
        raise InputError(f"connections: found {count}. Give 1 to {MAX_CONNECTIONS}; more than 1 needs a URL.")


class ConnectionPool(Generic[Member]):
    def __init__(
        self, members: Sequence[Member], cancel: Callable[[Member], object], seconds: Seconds
    ) -> None:
        self._count, self._seconds = len(members), seconds
        self._worker = Worker(lambda: list(map(cancel, members)), threads=len(members))
        self.keep(members)

    def run(self, statements: Iterable[Callable[[Member], T]]) -> Generator[T | QueryError]:
        """Each statement's result or failure, in order. The next ones are made while the first ones run."""
        running: deque[Future[T]] = deque()
        try:
            for statement in statements:
                running.append(self._worker.start(partial(self.borrow, statement)))
                if len(running) > _WAITING_PER_CONNECTION * self._count:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            for future in reversed(running):
                self._worker.stop(future)

    def keep(self, members: Sequence[Member]) -> None:
        """Use these alone. No statement may be running."""
        self._free = SimpleQueue[Member]()
        for member in members:
            self._free.put(member)

    def close(self) -> None:
        self._worker.close()

    def borrow(self, statement: Callable[[Member], T]) -> T:
        """Run it in this thread, as soon as a connection is free."""
        member = self._free.get()
        try:
            return statement(member)
        finally:
            self._free.put(member)

    def _result(self, future: Future[T]) -> T | QueryError:
        try:
            with self._seconds.spent_in("database"):
                return self._worker.finish(future)
        except QueryError as error:
            return error
