"""A driver's calls run in a thread, so that Ctrl-C or a timeout stops them and spares the connection."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from sqlfeat.errors import QueryError, TimedOutError

T = TypeVar("T")


class Worker:
    def __init__(self, cancel: Callable[[], object], threads: int = 1) -> None:
        self._cancel = cancel
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="sqlfeat")

    def run(self, call: Callable[[], T], timeout: float | None = None) -> T:
        return self.finish(self.start(call), timeout)

    def start(self, call: Callable[[], T]) -> Future[T]:
        return self._threads.submit(call)

    def finish(self, running: Future[T], timeout: float | None = None) -> T:
        try:
            # An endless wait would not wake for Ctrl-C on Windows, nor once Polars has set its handler.
            while timeout is None and not running.done():
                wait([running], timeout=0.2)
            return running.result(timeout)
        finally:
            self.stop(running)

    def stop(self, running: Future[T]) -> None:
        # A request to cancel is lost if it arrives before the statement, so it is repeated.
        while not running.cancel() and not running.done():
            self._cancel()
            wait([running], timeout=0.1)

    def close(self) -> None:
        self._threads.shutdown()


def timed_out(timeout: float | None, sql: str) -> QueryError:
    return TimedOutError(f"the statement was stopped after {timeout:.3g} seconds", sql)
