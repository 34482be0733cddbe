"""Several connections to one database. Each takes the next statement as soon as it is free."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

from sqlfeat.engines.base import Seconds
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import QueryError

Lane = TypeVar("Lane")
T = TypeVar("T")

_WAITING_PER_LANE = 2


class Lanes(Generic[Lane]):
    def __init__(self, lanes: Sequence[Lane], cancel: Callable[[Lane], object], seconds: Seconds) -> None:
        self._count, self._seconds = len(lanes), seconds
        self._worker = Worker(lambda: list(map(cancel, lanes)), threads=len(lanes))
        self._free: SimpleQueue[Lane] = SimpleQueue()
        for lane in lanes:
            self._free.put(lane)

    def run(self, statements: Iterable[Callable[[Lane], T]]) -> Generator[T | QueryError]:
        """Each statement's result or failure, in order. The next ones are made while the first ones run."""
        running: deque[Future[T]] = deque()
        try:
            for statement in statements:
                running.append(self._worker.start(partial(self._on_free_lane, statement)))
                if len(running) > _WAITING_PER_LANE * self._count:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        finally:
            for future in reversed(running):
                self._worker.stop(future)

    def close(self) -> None:
        self._worker.close()

    def _on_free_lane(self, statement: Callable[[Lane], T]) -> T:
        lane = self._free.get()
        try:
            return statement(lane)
        finally:
            self._free.put(lane)

    def _result(self, future: Future[T]) -> T | QueryError:
        try:
            with self._seconds.spent_in("database"):
                return self._worker.finish(future)
        except QueryError as error:
            return error
