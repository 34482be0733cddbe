"""What a search asked of the database, and what it had to leave out."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqlglot import exp

from sqlfeat.compiler.dialects import Dialect
from sqlfeat.features.model import Feature


@dataclass(frozen=True)
class Skipped:
    what: str
    reason: str
    candidates: int = 0  # of a table that was never reached, there is no telling


@dataclass(frozen=True)
class Statement:
    what: str
    query: Callable[
        [], exp.Query
    ]  # built again if it is shown: so many trees would slow the garbage collector
    dialect: Dialect
    seconds: float
    work: float  # as estimated beforehand


class Logbook:
    def __init__(self) -> None:
        self.evaluated: set[Feature] = set()
        self.statements: list[Statement] = []
        self.failures: list[Skipped] = []  # what the database refused
        self.unreached: list[Skipped] = []
        self._put_off: dict[str, dict[Feature, float]] = defaultdict(dict)

    def put_off(self, what: str, features: Iterable[Feature], work: float) -> None:
        self._put_off[what] |= dict.fromkeys(features, work)

    def failed(self, what: str, features: Iterable[Feature], reason: str) -> None:
        self.failures.append(Skipped(what, reason, len(list(features))))

    @property
    def skipped(self) -> list[Skipped]:
        dear = [
            Skipped(what, f"it would join about {max(works.values()):.0e} rows", len(works))
            for what, works in self._put_off.items()
        ]
        return [*dear, *self.unreached, *self.failures]
