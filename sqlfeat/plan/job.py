"""A plan, with the rows, the time and the schemas that it is asked for. No database is needed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, TypeVar, cast, get_args

from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.relations import derived_query, read
from sqlfeat.compiler.sql import Dialect
from sqlfeat.compiler.statement import feature_query, needed_label_columns
from sqlfeat.engines.base import POSTGRES_BULK_SETTINGS
from sqlfeat.errors import InputError, suggestion
from sqlfeat.schema.derivations import Outcomes, Query
from sqlfeat.schema.model import Column, Schema, Table, Type

if TYPE_CHECKING:
    from sqlfeat.plan.model import Plan

AsOf = str | date | datetime | float
# One schema for all of a plan's tables, or a new one for each old one. "" stands for none.
Namespaces = str | Mapping[str, str]
Q = TypeVar("Q", bound=exp.Expr)

_MOVING_TIMES = ("now", "today")


@dataclass(frozen=True)
class Job:
    plan: Plan
    labels: Table | None  # in place of the plan's label table
    as_of: datetime | float | str | None
    moves: Mapping[str, str]

    @classmethod
    def of(cls, plan: Plan, table: str | None, as_of: AsOf | None, schema: Namespaces | None) -> Job:
        job = cls(plan, None, _parse_time(plan.schema, as_of), _parse_moves(plan.schema, schema))
        if table is None:
            return job
        if not table:
            raise InputError("table: the name is empty. Name the table whose rows need features.")
        needed = job.needed_columns
        columns = tuple(column for column in plan.schema.label_table.columns if column.name in needed)
        namespace = table.partition(".")[0] if "." in table else None
        labels = Table(table, columns, namespace, time=plan.schema.label_table.time)
        return replace(job, labels=replace(labels, derivation=_entities(plan.schema, table)))

    @property
    def label_name(self) -> str:
        return (self.labels or self.plan.schema.label_table).name

    @property
    def needed_columns(self) -> list[str]:
        """The columns that a table must have to get features."""
        names = needed_label_columns(self.plan.schema, self.plan.features.values())
        return [name for name in names if self.as_of is None or name != self.plan.schema.label_table.time]

    @property
    def source_names(self) -> set[str]:
        """Every table of the task, whether or not a feature reads it, in its old place and its new one."""
        names = {*self.plan.unread_tables, *(t.name for t in self.plan.schema.tables if not t.derivation)}
        places = {name.rpartition(".")[::2] for name in names}
        places |= {(table.db, table.name) for table in stored_tables(self.query("duckdb", plain=True))}
        places |= {(self.place(namespace, relation) or "", relation) for namespace, relation in places}
        return {".".join(filter(None, place)) for place in places}

    @property
    def reads_the_clock(self) -> bool:
        return self.as_of in _MOVING_TIMES

    def cutoff(self, dialect: Dialect) -> exp.Expr | None:
        """The cutoff that all rows share. "now" and "today" are read when the statement runs."""
        if not isinstance(self.as_of, str):
            return None if self.as_of is None else values.moment(self.as_of)
        zoned = values.instant(Column("now", Type.TIMESTAMPTZ), None, dialect)
        now = zoned.transform(lambda node: exp.CurrentTimestamp() if isinstance(node, exp.Column) else node)
        return now if self.as_of == "now" else sql.cast(values.date_of(now), values.NAIVE)

    def query(self, dialect: Dialect, plain: bool = False) -> exp.Select:
        plan, as_of = self.plan, self.cutoff(dialect)
        query = feature_query(
            plan.schema, plan.templates, plan.features, dialect, labels=self.labels, as_of=as_of, plain=plain
        )
        own = query.ctes[0].this.expressions
        if as_of and dialect == "duckdb" and isinstance(own[0], exp.Star):
            # The table may have a cutoff too. Other engines call that ambiguous; DuckDB takes the first.
            own[0] = _all_columns_but(own[1].alias)
        query.comments = self._heading(tuned_for_postgres=dialect == "postgres" and not plain)
        return self.moved(query)

    def _heading(self, tuned_for_postgres: bool) -> list[str]:
        schema = self.plan.schema
        lines = [
            f"Each row of {self.label_name}, with features for predicting {schema.label.target}. By sqlfeat."
        ]
        if schema.cutoff:
            lines.append(
                f"A feature sees only rows from strictly before the cutoff, label.{schema.cutoff.name}."
            )
        if tuned_for_postgres:
            settings = " ".join(f"SET {name} = {value};" for name, value in POSTGRES_BULK_SETTINGS.items())
            lines.append(f"For many rows, first run: {settings}")
        return lines

    def place(self, namespace: str | None, relation: str) -> str | None:
        """The namespace in which a table is to be found."""
        if (
            self.labels
            and namespace
            and (self.labels.namespace, self.labels.relation) == (namespace, relation)
        ):
            return namespace  # the user has just said where that one is
        return self.moves.get(namespace or "", namespace)

    def moved(self, query: Q) -> Q:
        """The query with its tables in their new namespaces, also those in SQL that the user wrote."""
        if self.moves:
            query = query.copy()
            for table in stored_tables(query):
                namespace = self.place(table.db, table.name)
                table.set("db", sql.name(namespace) if namespace else None)
        return query


def stored_tables(query: exp.Expr) -> Iterator[exp.Table]:
    """Each mention of a table or a view, as opposed to a CTE or a function."""
    for scope in traverse_scope(query):
        for table in scope.tables:
            named = isinstance(table.this, exp.Identifier) and table.name != sql.ROWS
            if named and (table.db or table.name not in scope.cte_sources):
                yield table


def _entities(schema: Schema, table: str) -> Query | None:
    """A recipe's table of entities, with its key also under the name that the label rows give it."""
    recipe = schema.label_table.derivation
    if not isinstance(recipe, Outcomes) or table != recipe.entity:
        return None
    entity = schema[table]
    names = zip(entity.key, schema.label_table.by_name, strict=False)
    if not (renamed := [sql.alias(sql.column(key), name) for key, name in names if key != name]):
        return None
    query = sql.select([exp.Star(), *renamed], read(schema, entity, "duckdb", entity.relation))
    return Query(sql.render(query, "duckdb"), "duckdb")


def _all_columns_but(name: str) -> exp.Expr:
    """Unlike EXCLUDE, this holds whether or not there is such a column."""
    differs = exp.NEQ(this=exp.Lower(this=sql.column("name")), expression=sql.literal(name.lower()))
    return sql.call("COLUMNS", exp.Lambda(this=differs, expressions=[sql.name("name")], colon=True))


def dialect_named(name: str) -> Dialect:
    if name not in get_args(Dialect):
        raise InputError(f"dialect {name}: there is no such dialect. {suggestion(name, get_args(Dialect))}")
    return cast(Dialect, name)


def _parse_time(schema: Schema, given: AsOf | None) -> datetime | float | str | None:
    if given is None:
        return None
    if schema.cutoff is None:
        raise InputError(f"as-of {given}: the plan's task has no time, so it has no cutoff. Leave it out.")
    try:
        if not schema.is_temporal:
            if not math.isfinite(number := float(str(given))):
                raise ValueError
            return number
        if isinstance(given, str) and given in _MOVING_TIMES:
            return given
        moment = given if isinstance(given, date) else datetime.fromisoformat(str(given).strip())
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time.min)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        form = "2024-03-01, 2024-03-01T09:30+01:00, now or today" if schema.is_temporal else "a number"
        raise InputError(
            f"as-of {given}: the cutoff {schema.cutoff.name} is of type {schema.cutoff.type}. Give {form}."
        ) from None


def _parse_moves(schema: Schema, given: Namespaces | None) -> Mapping[str, str]:
    known = {"", *(table.namespace or "" for table in schema.tables)}
    for table in schema.tables:
        if isinstance(table.derivation, Query):
            known |= {
                node.db for node in stored_tables(derived_query(table.derivation, table, schema, "duckdb"))
            }
    if isinstance(given, str):
        return dict.fromkeys(known, given)
    for old in given or ():
        if old not in known:
            raise InputError(f"schema {old}: the plan names no such schema. {suggestion(old, known - {''})}")
    return given or {}
