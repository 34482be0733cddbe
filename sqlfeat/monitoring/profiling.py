"""Making a run's profile."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.execution.binding import Binding
from sqlfeat.execution.model import matrix
from sqlfeat.models.base import Floats, random_stream
from sqlfeat.monitoring.drift import grows, profile_of
from sqlfeat.monitoring.history import POOLED, History
from sqlfeat.monitoring.profile import Profile
from sqlfeat.monitoring.samples import inputs_of, latest_cutoff, latest_rows
from sqlfeat.schema.model import ColumnName, Schema

_ROWS = 20_000


def make_profile(
    binding: Binding,
    schema: Schema,
    sensitive: Collection[ColumnName],
    known: pa.Table | None,
    before: float | None = None,
    timeout: float | None = None,
) -> Profile:
    """`binding` is a model's, to the label table. `known` has the label rows, and then the plan's features.

    With `before`, the periods that lead up to that moment are left out.
    """
    end, spared = latest_cutoff(binding, timeout), 0
    if end is not None and before is not None:
        end, spared = min(end, before), POOLED
    has_label = sql.not_null(sql.column(binding.job.plan.schema.label.target, LABEL_ALIAS))
    labelled = end if binding.job.recipe else latest_cutoff(binding, timeout, [has_label])
    history = History(binding, schema, sensitive, end, labelled, spared, timeout)
    model, plan = binding.job.model, binding.job.plan
    assert model
    x, own = _inputs(binding, known), len(model.meaning.own)
    features = zip(x.T[own:], model.meaning.features, strict=True)
    return Profile(
        sources=tuple(history.sources()),
        label_rows=history.label_rows(),
        features=tuple(profile_of(values, grows(plan.templates, feature)) for values, feature in features),
        prediction=profile_of(watched(model.predict(x))),
    )


def watched(predicted: Floats) -> Floats:
    """One number for each prediction."""
    return predicted if predicted.ndim == 1 else predicted.max(axis=1)


def _inputs(binding: Binding, known: pa.Table | None) -> Floats:
    """For some label rows, in the order of their cutoffs. What is known is not computed again."""
    model, plan = binding.job.model, binding.job.plan
    assert model
    if known is None:
        return inputs_of(binding, plan, latest_rows(binding, (), _ROWS))
    rows = known.take(random_stream(0, "profile").permutation(len(known))[:_ROWS])
    if cutoff := plan.schema.cutoff:
        rows = rows.sort_by(cutoff.stored.name)
    features = rows.column_names[rows.num_columns - len(model.meaning.features) :]
    own = replace(plan, features=dict(list(plan.features.items())[: len(model.meaning.own)]))
    computed = [inputs_of(binding, own, rows.drop_columns(features))] if own.features else []
    return np.hstack([*computed, matrix(rows, features)])
