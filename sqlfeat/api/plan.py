"""A plan, with the ways to run and to export it."""

from collections.abc import Mapping
from typing import Any

from sqlfeat.api.runnable import Runnable, Selection
from sqlfeat.engines import opened
from sqlfeat.execution.binding import bind
from sqlfeat.execution.explanation import Explanation, explain
from sqlfeat.execution.job import AsOf, Job, Namespaces, RowSource
from sqlfeat.plan.model import PlanData


class Plan(PlanData, Runnable):
    """Features that can be computed on any engine. A plan never changes: each edit returns a new one."""

    def _job(
        self, table: RowSource | None, as_of: AsOf | None, schema: Namespaces | None, selection: Selection
    ) -> Job:
        return Job.of(self, table, as_of, schema, **selection)

    def explain(
        self,
        db: Any,
        feature: str,
        where: Mapping[str, object] | None = None,
        *,
        limit: int = 20,
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> Explanation:
        """A feature's value for the latest label row that matches `where`, and the rows behind it."""
        job = Job.of(self.keep(feature), table, as_of, schema)
        with opened(db) as database:
            return explain(bind(job, database), where or {}, limit)
