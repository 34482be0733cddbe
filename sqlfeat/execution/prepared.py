"""A plan as a prepared statement, and Python's values as the rows that it takes."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.engines import Database
from sqlfeat.engines.base import Prepared
from sqlfeat.errors import InputError
from sqlfeat.execution.binding import POSITION, bind
from sqlfeat.execution.job import Job, Namespaces
from sqlfeat.models.base import Floats
from sqlfeat.plan.model import PlanData
from sqlfeat.schema.model import Column, Type

_INSTANT = pa.timestamp("us")
_ARROW_TYPES = {
    Type.BOOLEAN: pa.bool_(),
    Type.INTEGER: pa.int64(),
    Type.DECIMAL: pa.decimal128(38, 12),
    Type.FLOAT: pa.float64(),
    Type.DATE: pa.date32(),
    Type.TIMESTAMP: _INSTANT,
    Type.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Type.INTERVAL: pa.month_day_nano_interval(),
}


class PreparedPlan:
    """It gives a row of features for each row, with NaN for NULL."""

    def __init__(self, plan: PlanData, db: Database, schema: Namespaces | None) -> None:
        labels = plan.schema.label_table
        columns = [labels[name] for name in Job.of(plan).needed_columns]
        self._width, self._cutoff = len(plan.features), labels.time or ""
        self._stored = {column.stored.name: column.stored for column in columns}
        stored = {name: _ARROW_TYPES.get(column.type, pa.string()) for name, column in self._stored.items()}
        # A cutoff may be any instant, even where the label table holds dates, numbers or text.
        decoded = dict(stored)
        if (cutoff := plan.schema.cutoff) and cutoff.type.is_temporal and cutoff.name in stored:
            decoded[cutoff.name] = _INSTANT
            stored = decoded if cutoff.stored.type.is_temporal else stored
        schemas = [pa.schema({POSITION: pa.int64(), **types}) for types in (stored, decoded)]
        self._as_stored, self._as_instant = schemas
        self._statements = {form: _prepared(plan, db, form, schema) for form in dict.fromkeys(schemas)}
        self.of_frame(self._as_stored.empty_table())  # the database plans it now, or refuses it

    def of_row(self, row: Mapping[str, Any]) -> Floats:
        if self._cutoff in self._stored and row.get(self._cutoff, 0) is None:
            raise InputError(f"row: its cutoff {self._cutoff} is None. Give the time of the prediction.")
        return self._of({name: _array(name, row[name]) for name in self._stored if name in row}, 1)

    def of_frame(self, frame: pa.Table) -> Floats:
        return self._of(
            {name: frame[name] for name in self._stored if name in frame.schema.names}, len(frame)
        )

    def _of(self, given: Mapping[str, pa.Array], count: int) -> Floats:
        if missing := [name for name in self._stored if name not in given]:
            raise InputError(f"row: it has no {missing[0]}. The model reads {', '.join(self._stored)}.")
        is_instant = self._cutoff in given and pa.types.is_temporal(given[self._cutoff].type)
        schema = self._as_instant if is_instant else self._as_stored
        columns = [_converted(given[name], schema.field(name).type, self._stored[name]) for name in given]
        found = self._statements[schema](pa.table([np.arange(count), *columns], schema=schema))
        values = np.array(found, np.float64).reshape(count, 1 + self._width)
        return values[values[:, 0].argsort(), 1:]


def _prepared(plan: PlanData, db: Database, rows: pa.Schema, schema: Namespaces | None) -> Prepared:
    job = bind(Job.of(plan, rows.empty_table(), None, schema), db).job
    query = job.query(db.dialect, own=[sql.column(POSITION, LABEL_ALIAS)], few=True)
    return db.prepare(query, rows)


def _array(name: str, value: Any) -> pa.Array:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, UUID):
        value = str(value)
    if isinstance(value, list | tuple | dict | np.ndarray):
        raise InputError(f"row: its {name} is a {type(value).__name__}. Give one value, or a frame of rows.")
    try:
        return pa.array([None if isinstance(value, date | float) and value != value else value])
    except (pa.ArrowException, OverflowError):
        raise InputError(f"row: its {name} is a {type(value).__name__} that no column could hold.") from None


def _converted(values: pa.Array, kind: pa.DataType, column: Column) -> pa.Array:
    """Times with no zone are UTC. Nothing is rounded but nanoseconds."""
    try:
        if isinstance(values.type, pa.BaseExtensionType) and column.type is Type.UUID:
            return pa.array([value and str(value) for value in values.to_pylist()], kind)
        if values.null_count == len(values):
            return pa.nulls(len(values), kind)
        if pa.types.is_timestamp(kind) and values.type in (pa.string(), pa.large_string()):
            return pa.array([text and datetime.fromisoformat(text) for text in values.to_pylist()], kind)
        if pa.types.is_temporal(kind) and (
            pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        ):
            raise ValueError
        if pa.types.is_interval(kind) and pa.types.is_duration(values.type):
            spans = values.cast(pa.duration("ns")).cast(pa.int64()).to_pylist()
            return pa.array([None if span is None else (0, 0, span) for span in spans], kind)
        return values.cast(kind, safe=not pa.types.is_timestamp(kind))
    except (pa.ArrowException, ValueError):
        raise InputError(
            f"row: its {column.name} is of type {values.type}, and cannot be read as the {column.type} "
            "that the plan was made for."
        ) from None
