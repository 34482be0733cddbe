"""A plan: named features, and as much of the schema as they read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlfeat.compiler.sql import render
from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.english import describe
from sqlfeat.features.model import Feature, aggregates
from sqlfeat.features.templates import Templates, builtin_templates
from sqlfeat.plan.atomic import staged_file
from sqlfeat.plan.binding import bind, opened
from sqlfeat.plan.custom import custom_feature
from sqlfeat.plan.dbt import write_dbt
from sqlfeat.plan.explanation import Explanation, explain
from sqlfeat.plan.file import FORMAT_VERSION, REMEDY, NamedFeature, PlanFile, read_plan
from sqlfeat.plan.freshness import warn_if_stale
from sqlfeat.plan.into import IfExists, write_into
from sqlfeat.plan.job import AsOf, Job, Namespaces, dialect_named
from sqlfeat.plan.parquet import check_destination, write_parquet
from sqlfeat.plan.reach import pruned
from sqlfeat.plan.validation import check_names, check_references
from sqlfeat.schema.model import Schema


@dataclass(frozen=True, repr=False)
class Plan:
    """Features that can be computed on any engine. A plan never changes: each edit returns a new one."""

    schema: Schema
    templates: Templates
    features: Mapping[str, Feature]
    # The task's tables that no feature reads, each with its time column. `to_table` never replaces them,
    # and `add` knows which of them could show the future.
    unread_tables: Mapping[str, str | None]

    @classmethod
    def build(cls, schema: Schema, templates: Templates, features: Mapping[str, Feature]) -> Plan:
        """The plan of these features, without the tables, columns and aggregates that they do not use."""
        used = {aggregate.function for feature in features.values() for aggregate in aggregates(feature)}
        kept = pruned(schema, features.values())
        unread = {t.name: t.time for t in schema.tables if t.name not in kept.by_name and not t.derivation}
        own = {name: templates[name] for name in sorted(used - builtin_templates().keys())}
        return cls(kept, {**builtin_templates(), **own}, dict(features), dict(sorted(unread.items())))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Plan:
        """Read a plan.json, or the one in a run's folder."""
        path = Path(path)
        path = path / "plan.json" if path.is_dir() else path
        content = read_plan(path)
        templates = {**builtin_templates(), **{template.name: template for template in content.aggregates}}
        features = {feature.name: feature.definition for feature in content.features}
        try:
            check_references(content.reads, templates, features)
            check_names(content.reads, [feature.name for feature in content.features])
        except ValueError as error:
            raise InputError(f"plan {path}: {error} {REMEDY}") from error
        return cls(content.reads, templates, features, content.unread_tables)

    def save(self, path: str | PathLike[str]) -> None:
        with staged_file(Path(path)) as staged:
            staged.write_bytes(self._json())

    def _json(self) -> bytes:
        content = PlanFile(
            format_version=FORMAT_VERSION,
            features=[NamedFeature(name=name, definition=each) for name, each in self.features.items()],
            aggregates=[each for name, each in self.templates.items() if name not in builtin_templates()],
            reads=self.schema,
            unread_tables=dict(self.unread_tables),
        )
        return content.model_dump_json(indent=1).encode() + b"\n"

    def sql(
        self,
        dialect: str,
        *,
        plain: bool = False,
        table: str | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> str:
        """One SELECT that returns what `transform` does. It needs no database."""
        dialect = dialect_named(dialect)
        return render(Job.of(self, table, as_of, schema).query(dialect, plain), dialect, pretty=True)

    def transform(
        self, db: Any, table: str | None = None, as_of: AsOf | None = None, schema: Namespaces | None = None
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
        table: str | None = None,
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
        table: str | None = None,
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
        table: str | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> None:
        """Write a dbt model, NAME.sql, and its sources and column descriptions, NAME.yml."""
        write_dbt(Job.of(self, table, as_of, schema), dialect_named(dialect), Path(folder), name)

    def explain(
        self,
        db: Any,
        feature: str,
        where: Mapping[str, object] | None = None,
        *,
        limit: int = 20,
        table: str | None = None,
        as_of: AsOf | None = None,
        schema: Namespaces | None = None,
    ) -> Explanation:
        """A feature's value for the latest label row that matches `where`, and the rows behind it."""
        job = Job.of(self.keep(feature), table, as_of, schema)
        with opened(db) as database:
            return explain(bind(job, database), where or {}, limit)

    def _feature(self, name: str) -> Feature:
        if name not in self.features:
            raise InputError(
                f"feature {name}: the plan has no such feature. {suggestion(name, self.features)}"
            )
        return self.features[name]

    def describe(self, name: str) -> str:
        """The feature as an English sentence."""
        return describe(self.schema, self.templates, self._feature(name))

    def keep(self, *names: str) -> Plan:
        wanted = {name: self._feature(name) for name in names}
        return self._with({name: wanted[name] for name in self.features if name in wanted})

    def drop(self, *names: str) -> Plan:
        unwanted = self.keep(*names).features
        return self.keep(*(name for name in self.features if name not in unwanted))

    def rename(self, old: str, new: str) -> Plan:
        self._feature(old)
        names = [new if name == old else name for name in self.features]
        check_names(self.schema, names)
        return replace(self, features=dict(zip(names, self.features.values(), strict=True)))

    def add(self, name: str, sql: str, dialect: str = "duckdb") -> Plan:
        """Add your own feature: a SQL expression or a one-value SELECT, where `label` is the label row."""
        dialect = dialect_named(dialect)
        check_names(self.schema, [*self.features, name])
        times = {**self.unread_tables, **{table.name: table.time for table in self.schema.tables}}
        return self._with({**self.features, name: custom_feature(self.schema, times, name, sql, dialect)})

    def _with(self, features: Mapping[str, Feature]) -> Plan:
        plan = Plan.build(self.schema, self.templates, features)
        return replace(plan, unread_tables=dict(sorted({**self.unread_tables, **plan.unread_tables}.items())))

    def _repr_html_(self) -> str:
        cell = '<td style="text-align: left">'
        rows = (
            f"<tr>{cell}<code>{escape(name)}</code>{cell}{escape(self.describe(name))}"
            for name in self.features
        )
        return f"<table>{''.join(rows)}</table>" if self.features else "<p>The plan has no features.</p>"

    def __repr__(self) -> str:
        label = self.schema.label
        lines = [f"  {name}: {self.describe(name)}" for name in self.features]
        return "\n".join([f"Plan for {label.table}.{label.target}, features: {len(lines)}", *lines])
