"""The commands that end in a run's folder: `demo`, `search`, `confirm` and `score`."""

from __future__ import annotations

import shlex
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import sqlfeat
from sqlfeat.cli import options
from sqlfeat.cli.console import complain, out, printable, progress
from sqlfeat.errors import InputError
from sqlfeat.passwords import masked

if TYPE_CHECKING:
    from sqlfeat.runs.finished import FinishedSearch

_OUT = Option("--out", metavar="DIR", help="The folder for the plan, its SQL and the report.")
RunFolder = Annotated[Path, _OUT]
TaskOfPlan = Annotated[
    Path | None, Option("--task", metavar="FILE", help="The task, if not the task.toml beside the plan.")
]
Seed = Annotated[int, Option(metavar="N", help="The same data and seed give the same plan.")]
SeedOfRun = Annotated[int | None, Option(metavar="N", help="The seed, if not that of the plan's run.")]
Budget = Annotated[float | None, Option(metavar="SECONDS", help="A limit on the whole command's time.")]
_DEMO_FOLDER, _DEMO_CANDIDATES = Path("sqlfeat-demo"), 500


def demo(
    folder: Annotated[
        Path, Option("--out", metavar="DIR", help="The folder for the data and the run.")
    ] = _DEMO_FOLDER,
    max_candidates: Annotated[int, Option(metavar="N", help="The most features to try.")] = _DEMO_CANDIDATES,
) -> None:
    """Search real data: which New York flights will leave late?"""
    from sqlfeat.demo import DATABASE, TASK, write_demo

    write_demo(folder)
    db, run = folder / DATABASE, folder / "run"
    out().print(f"An hour before a flight is due: will it leave late? The data is in {db}.", soft_wrap=True)
    search(str(db), run, folder / TASK, max_candidates=max_candidates)
    predict = ["predict", run, db, "--table", "upcoming", "--out", folder / "predictions.parquet"]
    out().print(f"\nNext, try: sqlfeat {shlex.join(map(str, predict))}", soft_wrap=True)


def search(
    db: options.Db,
    folder: Annotated[Path | None, _OUT] = None,
    task_file: options.TaskFile = None,
    table: options.LabelTable = None,
    target: options.TargetColumn = None,
    time: options.Time = None,
    split: options.SplitColumn = None,
    strategy: Annotated[str, Option(metavar="NAME", help="How to search: see docs/strategies.md.")] = "auto",
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of the strategy. Repeatable.")
    ] = None,
    seed: Seed = 0,
    max_features: Annotated[int, Option(metavar="N", help="The most features to keep.")] = 60,
    max_candidates: Annotated[int | None, Option(metavar="N", help="The most features to try.")] = None,
    budget: Budget = None,
    start: Annotated[Path | None, Option(metavar="PLAN", help="Begin with this plan's features.")] = None,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="TABLE[.COLUMN]", help="It never changes after a cutoff. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="SCHEMA", help="Read only this schema. Repeatable.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Read no column that nothing dates.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the first queries and their estimated rows, and stop.")
    ] = False,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Find features, and write the plan, its SQL and a report."""
    began = monotonic()  # the budget also pays for the imports
    from sqlfeat.models.boosting import import_without_scikit_learn
    from sqlfeat.operations.dry_run import first_queries
    from sqlfeat.operations.full_search import checked_settings, run_task

    task = options.task_of(task_file, table, target, time, split)
    task = task.model_copy(update={"fixed": (*task.fixed, *(fixed or ())), "only": tuple(only or task.only)})
    settings = checked_settings(
        strategy=strategy,
        seed=seed,
        max_features=max_features,
        max_candidates=max_candidates,
        budget=budget,
        strict=strict,
        options=options.pairs("--option", option),
    )
    plan = sqlfeat.Plan.load(start) if start else None
    if not dry_run:
        _check_folder(folder, db)
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        if dry_run or folder is None:
            print(first_queries(database, task, settings))
            return
        with progress() as show:
            import_without_scikit_learn()
            result = run_task(database, task, settings, start=plan, progress=show, began=began)
        _deliver(result, db, folder, None if fixed or only else task_file)


def score(
    plan_path: options.PlanPath,
    db: options.Db,
    folder: RunFolder,
    task_file: TaskOfPlan = None,
    seed: SeedOfRun = None,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score an edited plan, and write its SQL, model and report."""
    score_plan(
        sqlfeat.Plan.load(plan_path), plan_path, db, folder, task_file, seed, connections, work_mem, encoding
    )


def confirm(
    run: options.RunPath,
    db: options.Db,
    columns: Annotated[
        list[str], Argument(metavar="TABLE[.COLUMN]...", help="What never changes after a cutoff.")
    ],
    folder: RunFolder,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Answer a run's questions, and add the features that were waiting for that."""
    from sqlfeat.models.boosting import import_without_scikit_learn
    from sqlfeat.operations.full_search import run_confirmed

    _check_folder(folder, db)
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        with progress():
            import_without_scikit_learn()
            result = run_confirmed(run, database, columns)
        _deliver(result, db, folder, None)


def score_plan(
    plan: sqlfeat.Plan,
    plan_path: Path,
    db: str,
    folder: Path,
    task_file: Path | None,
    seed: int | None,
    connections: int | None,
    work_mem: str | None,
    encoding: str,
) -> None:
    from sqlfeat.models.boosting import import_without_scikit_learn
    from sqlfeat.operations.full_search import checked_settings, run_task
    from sqlfeat.runs.earlier import earlier_fact

    beside = (plan_path if plan_path.is_dir() else plan_path.parent) / "task.toml"
    if not task_file and not beside.exists():
        raise InputError(
            f"--task is missing, and there is no {beside}. Give the task.toml of the plan's run."
        )
    task = sqlfeat.Task.load(task_file or beside)
    if seed is None:  # another seed would hold out other rows, which the search may have seen
        seed = earlier_fact(beside.parent, "seed") or 0
    _check_folder(folder, db)
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        with progress():
            import_without_scikit_learn()
            result = run_task(database, task, checked_settings(seed=seed), start=plan, mode="score")
        _deliver(result, db, folder, task_file or beside)


def _check_folder(folder: Path | None, db: str) -> None:
    from sqlfeat.files import check_writable

    if folder is None:
        raise InputError("--out is missing. Name a folder for the plan, its SQL and the report.")
    if folder.resolve() == Path(db).expanduser().resolve():
        raise InputError(
            f"output {folder}: that is the database, which is never written. Name another folder."
        )
    check_writable(folder)


def _deliver(result: FinishedSearch, db: str, folder: Path, task_file: Path | None) -> None:
    from sqlfeat.report.summary import summary
    from sqlfeat.runs.earlier import would_spoil
    from sqlfeat.runs.saving import save_run

    verdict, asked = result.verdict, folder
    while would_spoil(verdict.outcome.stopped, folder):
        folder = folder.resolve().with_name(f"{folder.resolve().name}.stopped")
    # The run's own task file may have been edited and given back. It is kept as its author left it.
    is_own = task_file is not None and task_file.resolve() == (folder / "task.toml").resolve()
    written = save_run(result, folder, with_task=not is_own)
    for warning in verdict.warnings:
        complain("warning", warning)
    lines = [
        *summary(verdict, str(folder), db if masked(db) == db else "DB"),
        "",
        f"Open {folder / 'report.html'}",
        f"Beside it: {', '.join(written)}",
    ]
    for line in lines:
        out().print(printable(line), soft_wrap=True)
    if folder != asked:
        complain("warning", f"The search was cut short, so the finished run in {asked} was left as it is.")
    if verdict.outcome.stopped == "connection lost":
        raise Exit(1)
    if folder != asked:
        raise Exit(130)
