"""What a search hands back."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlfeat.api.plan import Plan
from sqlfeat.api.saving import save_run
from sqlfeat.report.page import notebook_html
from sqlfeat.report.summary import summary
from sqlfeat.report.verdict import Verdict
from sqlfeat.schema.task import Task


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The plan that was found, and its scores."""

    _verdict: Verdict
    # The database, for label rows that were too many to hold.
    _source: Any = field(repr=False)

    @property
    def plan(self) -> Plan:
        return Plan._of(self._verdict.outcome.plan)

    @property
    def task(self) -> Task:
        """The task, with everything that was inferred written out."""
        return self._verdict.resolved.task

    @property
    def table(self) -> pa.Table:
        """Every label row, followed by its features."""
        held = self._verdict.outcome.table
        return self.plan.transform(self._source) if held is None else held

    @property
    def metric(self) -> str:
        return self._verdict.outcome.scores.metric

    @property
    def baseline(self) -> float:
        """The score from the label table's own columns: on the test rows, if there is a test score."""
        return self._verdict.outcome.scores.baseline

    @property
    def valid(self) -> float:
        return self._verdict.outcome.scores.valid

    @property
    def test(self) -> float | None:
        return self._verdict.outcome.scores.test

    @property
    def warnings(self) -> list[str]:
        return self._verdict.warnings

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the run's files: all of them or, if anything fails, none."""
        save_run(self._verdict, self._source, Path(folder))

    def __repr__(self) -> str:
        return "\n".join([*summary(self._verdict), *(f"warning: {text}" for text in self.warnings)])

    def _repr_html_(self) -> str:
        return notebook_html(self._verdict)
