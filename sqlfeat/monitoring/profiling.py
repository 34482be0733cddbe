"""Making a run's profile."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sqlfeat.execution.binding import Binding
from sqlfeat.execution.stored_model import matrix
from sqlfeat.features.people import is_personal, may_show
from sqlfeat.models.fitting import Floats, random_stream
from sqlfeat.monitoring.drift import grows, profile_of
from sqlfeat.monitoring.history import History
from sqlfeat.monitoring.profile import Profile, TableProfile
from sqlfeat.monitoring.samples import bound_to, cutoff_range, inputs_of, latest_rows
from sqlfeat.monitoring.watched import makes_its_rows
from sqlfeat.schema.model import ColumnName, Schema

_ROWS = 10_000


def make_profile(
    binding: Binding,
    schema: Schema,
    sensitive: Collection[ColumnName],
    known: pa.Table | None,
    names: Sequence[str],
    *,
    labelled: float | None = None,
    judged_at: float | None = None,
) -> Profile:
    """`binding` is a model's, to the label table. `known` has the label rows, and the features as `names`.

    `labelled` is the latest cutoff that the model learnt from. With `judged_at`, the periods that lead up to
    that moment are left out.
    """

    def is_sensitive(table: str, column: str) -> bool:
        return (table, column) in sensitive or is_personal(schema, table, column)

    model, plan = binding.job.model, binding.job.plan
    assert model
    recipe = binding.job.labelling
    # A recipe with regular cutoffs has no row without a label, so it need not be run again.
    is_all_labelled = bool(recipe and not recipe.main_source) and labelled is not None
    end = labelled if is_all_labelled else cutoff_range(binding)[1]
    if end is not None and judged_at is not None:
        end = min(end, judged_at)
    history = History(binding, schema, is_sensitive, end, labelled, is_judged=judged_at is not None)
    rows, x = _sample(binding, known, names)
    features = zip(x.T[len(model.signature.own) :], model.signature.features, strict=True)
    return Profile(
        sources=tuple(history.sources()),
        label_rows=_label_rows(history, rows),
        features=tuple(
            profile_of(values, grows(plan.templates, feature), may_show(plan.schema, feature, sensitive))
            for values, feature in features
        ),
        prediction=profile_of(watched(model.predict(x))),
    )


def watched(predicted: Floats) -> Floats:
    """One number for each prediction."""
    return predicted if predicted.ndim == 1 else predicted.max(axis=1)


def _label_rows(history: History, sample: pa.Table) -> TableProfile | None:
    """A recipe's rows are costly to make again, and have columns of their own only if they are copies."""
    binding = history.binding
    if not makes_its_rows(binding.job):
        return history.label_rows(binding)
    if binding.labels.traits.main_source:
        return history.label_rows(bound_to(binding, binding.job.plan, sample))
    return None


def _sample(binding: Binding, known: pa.Table | None, features: Sequence[str]) -> tuple[pa.Table, Floats]:
    """Some label rows in the order of their cutoffs, and their inputs, which may be known already."""
    model, plan = binding.job.model, binding.job.plan
    assert model
    if known is None:
        rows = latest_rows(binding, (), _ROWS)
        return rows, inputs_of(binding, plan, rows)
    rows = known.take(random_stream(0, "profile").permutation(len(known))[:_ROWS])
    if cutoff := plan.schema.cutoff:
        rows = rows.sort_by(cutoff.stored.name)
    x, rows = matrix(rows, features), rows.drop_columns(features)
    own = replace(plan, features=dict(list(plan.features.items())[: len(model.signature.own)]))
    return rows, np.hstack([inputs_of(binding, own, rows), x]) if own.features else x
