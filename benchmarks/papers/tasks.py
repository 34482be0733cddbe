"""A real task, ready for strategies to be replayed on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import process_time
from typing import Any, TypeVar

import sqlfeat
from benchmarks.suite import confirmed_task
from sqlfeat.engines import Database
from sqlfeat.inspection import resolve
from sqlfeat.models.fitting import Indices
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.labels import Labels
from sqlfeat.searching.preparation import prepare
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.state import Search

T = TypeVar("T")


@dataclass(frozen=True)
class Opened:
    db: Database
    search: Search
    labels: Labels

    def evaluator(self, rows: Indices) -> Evaluator:
        """For any of the label rows, the test rows too."""
        graph = self.search.graph
        return Evaluator(self.db, graph.schema, graph.templates, self.labels.rows.take(rows))


@contextmanager
def opened(data: Path, task: str, **options: Any) -> Iterator[Opened]:
    file = data / f"{task}.toml"
    with sqlfeat.connect(file.parent) as db:
        prepared = prepare(db, resolve(db, confirmed_task(file)), Settings(options=options))
        yield Opened(db, prepared.search, prepared.labels)


def timed(function: Callable[..., T], *arguments: Any, **named: Any) -> tuple[T, float]:
    """The result and its CPU seconds, which include DuckDB's and do not depend on what else is running."""
    started = process_time()
    return function(*arguments, **named), process_time() - started
