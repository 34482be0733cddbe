"""model.json: the final XGBoost model in XGBoost's own format, and predictions from it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pydantic

from sqlfeat.api.plan import Plan
from sqlfeat.engines import Database, opened
from sqlfeat.errors import InputError
from sqlfeat.execution.binding import bind
from sqlfeat.execution.freshness import warn_if_stale
from sqlfeat.execution.job import AsOf, Job, Namespaces, RowSource
from sqlfeat.features.model import Feature
from sqlfeat.features.names import Names
from sqlfeat.models.base import TargetKind
from sqlfeat.plan.file import FORMAT_VERSION, migrated
from sqlfeat.schema.model import Constant

if TYPE_CHECKING:
    import xgboost

    from sqlfeat.searching.outcome import Outcome

MODEL_FILE = "model.json"
_ATTRIBUTE = "sqlfeat"


class _Meaning(pydantic.BaseModel):
    """What the model's inputs and outputs are. It is stored as an attribute of the model."""

    format_version: Literal[2] = FORMAT_VERSION
    kind: TargetKind
    classes: tuple[Constant, ...]
    own: tuple[Feature, ...]  # the label row's own columns, which come before the plan's features
    features: tuple[Feature, ...]


def model_json(outcome: Outcome) -> str | None:
    """None where the model is an estimator of the user's, which only a pickle could hold."""
    if outcome.model.booster is None:
        return None
    features = tuple(outcome.plan.features.values())
    meaning = _Meaning(kind=outcome.kind, classes=outcome.classes, own=outcome.own, features=features)
    booster = outcome.model.booster.copy()
    booster.set_attr(**{_ATTRIBUTE: meaning.model_dump_json()})
    return booster.save_raw("json").decode()


def predict(
    run: str | PathLike[str],
    db: Any,
    table: RowSource | None = None,
    as_of: AsOf | None = None,
    schema: Namespaces | None = None,
) -> pa.Table:
    """Each row of the label table, or of `table`, followed by the prediction of a saved run's model."""
    predictor = Predictor.load(Path(run))
    job = Job.of(predictor.inputs, table, as_of, schema)
    with opened(db) as database, predictor.stream(job, database) as batches:
        return batches.read_all()


@dataclass(frozen=True)
class Predictor:
    booster: xgboost.Booster
    meaning: _Meaning
    inputs: Plan  # a feature for each of the model's columns

    @classmethod
    def load(cls, run: Path) -> Predictor:
        plan = Plan.load(run)
        path = (run if run.is_dir() else run.parent) / MODEL_FILE
        remedy = f"Fit a model to the plan with: sqlfeat score {run} DB --out DIR"
        import xgboost

        try:
            # XGBoost ends the whole process when it is given no bytes.
            booster = xgboost.Booster(model_file=bytearray(path.read_bytes() or b" "))
            meaning = _Meaning.model_validate(migrated(json.loads(booster.attr(_ATTRIBUTE) or "")))
        except OSError as error:
            raise InputError(f"model {path}: {error.strerror}. {remedy}") from error
        except ValueError as error:
            raise InputError(f"model {path}: it is not a model that sqlfeat saved. {remedy}") from error
        if set(meaning.features) != set(plan.features.values()):
            raise InputError(f"model {path}: it was fitted to other features than those of {run}. {remedy}")
        names = Names(plan.schema.label_table.by_name)
        inputs = {names.claim("sqlfeat_input"): feature for feature in (*meaning.own, *meaning.features)}
        return cls(booster, meaning, plan._with(inputs))

    @contextmanager
    def stream(self, job: Job, db: Database) -> Iterator[pa.RecordBatchReader]:
        binding = bind(job, db)
        warn_if_stale(binding)
        with binding.stream() as batches:
            schema = self._predicted(pa.RecordBatch.from_pylist([], batches.schema)).schema
            yield pa.RecordBatchReader.from_batches(schema, map(self._predicted, batches))

    def _predicted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        # A spare row, since XGBoost gives no shape to the predictions for none.
        x = np.full((len(batch) + 1, self.booster.num_features()), np.nan, np.float32)
        with np.errstate(over="ignore"):
            for position, name in enumerate(self.inputs.features):
                x[:-1, position] = batch[name].to_numpy(zero_copy_only=False)
        x[np.isinf(x)] = np.nan
        predicted = self.booster.inplace_predict(x)[:-1].astype(np.float64)
        if self.meaning.kind == "number":
            outputs = {"prediction": pa.array(predicted)}
        else:
            is_binary = self.meaning.kind == "binary"
            likeliest = (predicted >= 0.5).astype(int) if is_binary else predicted.argmax(axis=1)
            outputs = {
                "prediction": pa.array(self.meaning.classes).take(likeliest),
                "probability": pa.array(predicted if is_binary else predicted.max(axis=1)),
            }
        rows = batch.drop_columns(list(self.inputs.features))
        names = Names(rows.column_names)
        for title, column in outputs.items():
            rows = rows.append_column(names.claim(title), column)
        return rows
