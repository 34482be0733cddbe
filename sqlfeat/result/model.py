"""What a search hands back."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlfeat.plan import Plan
from sqlfeat.report.findings import Findings
from sqlfeat.report.page import notebook_html
from sqlfeat.report.summary import summary
from sqlfeat.result.saving import save_run
from sqlfeat.schema.task import Task


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The plan that was found, and its scores."""

    _findings: Findings
    # The database, for label rows that were too many to hold.
    _source: Any = field(repr=False)

    @property
    def plan(self) -> Plan:
        return self._findings.outcome.plan

    @property
    def task(self) -> Task:
        """The task, with everything that was inferred written out."""
        return self._findings.resolved.task

    @property
    def table(self) -> pa.Table:
        """Every label row, followed by its features."""
        held = self._findings.outcome.table
        return self.plan.transform(self._source) if held is None else held

    @property
    def metric(self) -> str:
        return self._findings.outcome.scores.metric

    @property
    def baseline(self) -> float:
        """The score from the label table's own columns: on the test rows, if there is a test score."""
        return self._findings.outcome.scores.baseline

    @property
    def valid(self) -> float:
        return self._findings.outcome.scores.valid

    @property
    def test(self) -> float | None:
        return self._findings.outcome.scores.test

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the run's files: all of them or, if anything fails, none."""
        save_run(self._findings, self._source, Path(folder))

    def __repr__(self) -> str:
        return "\n".join([*summary(self._findings), *(f"warning: {text}" for text in self.warnings)])

    def _repr_html_(self) -> str:
        return notebook_html(self._findings)
