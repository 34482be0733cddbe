"""A run's folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import pydantic_core

import sqlfeat
from sqlfeat.errors import ConnectionLostError, InputError, QueryError, SqlfeatError
from sqlfeat.plan import Plan
from sqlfeat.plan.atomic import staged_folder
from sqlfeat.plan.binding import bind, opened
from sqlfeat.plan.job import Job
from sqlfeat.plan.parquet import write_parquet
from sqlfeat.report.findings import Findings
from sqlfeat.report.page import report_html
from sqlfeat.result.predictor import MODEL_FILE, model_json

_FEATURES_FILE = "features.parquet"


def save_run(findings: Findings, db: Any, folder: Path, with_task: bool = True) -> list[str]:
    """Give the names of the files that were written beside the report."""
    outcome, plan = findings.outcome, findings.outcome.plan
    texts = {
        "features.sql": plan.sql(findings.dialect) + "\n",
        "result.json": pydantic_core.to_json(_facts(findings), indent=1, inf_nan_mode="null").decode() + "\n",
        "report.html": report_html(findings),
        "task.toml": findings.resolved.task_text() if with_task else None,
        MODEL_FILE: model_json(outcome),
    }
    failure = None
    # An earlier run's file must not be taken for this one's, where this one has no such file.
    with staged_folder(folder, obsolete=[_FEATURES_FILE, MODEL_FILE]) as stage:
        (stage / "plan.json").write_bytes(plan._json())
        for name, text in texts.items():
            if text is not None:
                (stage / name).write_bytes(text.encode())
        if outcome.table is not None:
            pq.write_table(outcome.table, stage / _FEATURES_FILE, compression="zstd")
        elif outcome.stopped != "connection lost":
            failure = _stream_features(plan, db, stage / _FEATURES_FILE)
        written = sorted(path.name for path in stage.iterdir() if path.name != "report.html")
    if failure:
        raise SqlfeatError(f"{folder} has the plan, but no {_FEATURES_FILE}: {failure}") from failure
    return written


def _stream_features(plan: Plan, db: Any, path: Path) -> SqlfeatError | None:
    """A failure of the database is handed back, since it should not cost the whole search."""
    try:
        with opened(db) as database, bind(Job.of(plan, None, None, None), database).stream() as batches:
            write_parquet(batches, path)
    except (InputError, QueryError, ConnectionLostError) as error:
        return error
    return None


def _facts(findings: Findings) -> dict[str, Any]:
    outcome = findings.outcome
    return {
        "sqlfeat_version": sqlfeat.__version__,
        "strategy": outcome.strategy,
        "seed": outcome.seed,
        "seconds": round(findings.seconds, 3),
        "stopped": outcome.stopped,
        "candidates_evaluated": outcome.candidates_evaluated,
        "features": len(outcome.plan.features),
        **asdict(outcome.scores),
        "kind": outcome.kind,
        "classes": outcome.classes,
        "rows": outcome.rows,
        "warnings": findings.warnings,
        "importance": dict(outcome.importance),
        "score_alone": dict(outcome.alone),
        "profile": asdict(outcome.profile) | {"slowest_statements": findings.slowest_statements},
        "suggested_indexes": findings.indexes,
        "arms": dict(outcome.arms),
        "skipped": outcome.skipped,
        "trace": outcome.trace,
    }
