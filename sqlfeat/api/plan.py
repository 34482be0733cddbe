"""A plan, with the ways to run and to export it."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlfeat.compiler import dialects
from sqlfeat.engines import opened
from sqlfeat.execution.binding import bind
from sqlfeat.execution.dbt import write_dbt
from sqlfeat.execution.explanation import Explanation, explain
from sqlfeat.execution.freshness import warn_if_stale
from sqlfeat.execution.into import IfExists, write_into
from sqlfeat.execution.job import AsOf, Job, Namespaces, RowSource
from sqlfeat.execution.parquet import check_destination, write_parquet
from sqlfeat.plan.model import PlanData


class Plan(PlanData):
    """Features that can be computed on any engine. A plan never changes: each edit returns a new one."""

    def sql(
        self,
        dialect: str,
        *,
        plain: bool = False,
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> str:
        """One SELECT that returns what `transform` does. It needs no database."""
        return Job.of(self, table, as_of, schema).exported(dialects.named(dialect), plain)

    def transform(
        self,
        db: Any,
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> pa.Table:
        """Each row of the label table, or of `table`, followed by its features.

        `as_of` is the cutoff of every row. `schema` is where the plan's tables are now.
        """
        with opened(db) as database:
            binding = bind(Job.of(self, table, as_of, schema), database)
            warn_if_stale(binding)
            return binding.fetch()

    def to_parquet(
        self,
        db: Any,
        path: str | PathLike[str],
        *,
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> int:
        """Stream what `transform` returns to a file, and give the number of rows."""
        job = Job.of(self, table, as_of, schema)
        with opened(db) as database:
            check_destination(Path(path), job, database)
            binding = bind(job, database)
            warn_if_stale(binding)
            with binding.stream() as batches:
                return write_parquet(batches, Path(path))

    def to_table(
        self,
        db: Any,
        name: str,
        *,
        view: bool = False,
        if_exists: IfExists = "fail",
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> int | None:
        """Store what `transform` returns in the database, and give the number of rows added to a table."""
        job = Job.of(self, table, as_of, schema)
        with opened(db, writable=True) as database:
            binding = bind(job, database)
            warn_if_stale(binding)
            return write_into(binding, name, view, if_exists)

    def to_dbt(
        self,
        folder: str | PathLike[str],
        dialect: str,
        *,
        name: str = "features",
        table: RowSource | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> None:
        """Write a dbt model, NAME.sql, and its sources and column descriptions, NAME.yml."""
        write_dbt(Job.of(self, table, as_of, schema), dialects.named(dialect), Path(folder), name)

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
