"""The labelled rows that some runs' models have never seen."""

from collections.abc import Sequence

from sqlfeat.api.predictor import Predictor
from sqlfeat.api.saved import SavedRun
from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.errors import InputError
from sqlfeat.execution.binding import Binding
from sqlfeat.execution.job import Job
from sqlfeat.execution.selection import key_columns
from sqlfeat.monitoring.performance import Labelled
from sqlfeat.monitoring.samples import cutoff_of, latest_rows
from sqlfeat.schema.questions import question_of

_ROWS_READ = 1_000_000


def unseen_rows(
    labels: Binding, runs: Sequence[tuple[SavedRun, Predictor]], most: int, until: float | None = None
) -> Labelled:
    """The latest of them. With `until`, only those whose label was known by then."""
    job, (first, predictor) = labels.job, runs[0]
    planned, target = job.plan.schema.label_table, job.plan.schema.label.target
    if target not in labels.labels.stored:
        raise InputError(f"table {planned.name}: it has no column {target}, which is the run's target.")
    keys = key_columns(job.plan, labels.labels)
    wanted = [target, *keys, *filter(None, [first.weight])]
    for run, each in runs:
        table = run.plan.schema.label_table
        wanted += [
            *run.telling_columns,
            *(table[name].stored.name for name in Job.of(each._inputs).needed_columns),
        ]
    where = [sql.not_null(sql.column(target, LABEL_ALIAS))]
    if until is not None and (cutoff := cutoff_of(labels)):
        delay = question_of(job.labelling).delay if job.labelling else planned[target].delay
        where.append(sql.at_most(cutoff, sql.double(until - delay)))
    rows = labelled = latest_rows(labels, wanted, _ROWS_READ, where)
    for run, _ in runs:
        rows = run.unseen(rows, labelled)
    return Labelled.of(rows.slice(0, most), predictor._model, target, first.weight, keys)
