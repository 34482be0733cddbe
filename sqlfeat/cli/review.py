"""The commands that read and edit a plan."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import sqlfeat
from sqlfeat.cli import find, options
from sqlfeat.cli.console import out, printable
from sqlfeat.errors import InputError

FeatureName = Annotated[str, Argument(metavar="FEATURE", help="A feature's name.")]
FeatureNames = Annotated[list[str], Argument(metavar="FEATURE...", help="Features' names.")]
Kept = Annotated[
    list[str] | None, Option("--keep", metavar="FEATURE[=NOTE]", help="Note why it stays. Repeatable.")
]
Rejected = Annotated[
    list[str] | None, Option("--reject", metavar="FEATURE[=NOTE]", help="Remove it for good. Repeatable.")
]
Edited = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Where to save the edited plan, if not in its own place."),
]


def list_(plan_path: options.PlanPath) -> None:
    """List a plan's features, in English, with what dates each."""
    from sqlfeat.features.provenance import provenance
    from sqlfeat.plan.data import note_on

    plan = sqlfeat.Plan.load(plan_path)
    for name in plan.features:
        dating = f" [{provenance(plan.schema, plan.features[name])}]" if plan.schema.cutoff else ""
        print(f"{printable(name)}\n    {printable(plan.describe(name))}{dating}")
        if (note := note_on(plan, name)) is not None:
            print(printable(f"    Kept{f': {note}' if note else '.'}"))
    if not plan.features:
        print("The plan has no features.")
    for each in plan.decisions:
        if each.verdict == "reject":
            print(printable(f"Rejected {each.name}{f': {each.note}' if each.note else '.'}"))


def explain(
    plan_path: options.PlanPath,
    db: options.Db,
    feature: FeatureName,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Picks the label row: the latest match. Repeatable."),
    ] = None,
    limit: Annotated[int, Option(metavar="N", help="The most source rows to show.")] = 20,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Show a feature's value for one row, and the rows behind it."""
    from rich.table import Table

    from sqlfeat.features.feature import codes_of

    plan, tests = sqlfeat.Plan.load(plan_path), options.pairs("--where", where)
    with sqlfeat.connect(db, encoding=encoding) as database:
        found = plan.explain(
            database, feature, tests, limit=limit, table=table, as_of=as_of, schema=options.namespaces(schema)
        )
    row = ", ".join(f"{name} = {_cell(value)}" for name, value in found.label_row.items())
    among = f" (the latest of {found.matches:,}; pick another with --where)" if found.matches > 1 else ""
    codes = dict[object, object](enumerate(codes_of(plan.features[feature]), start=1))
    meaning = f" ({_cell(codes[found.value])})" if found.value in codes else ""
    for line in (
        f"{feature} = {_cell(found.value)}{meaning}",
        found.description,
        "",
        f"Label row{among}:",
        f"  {row}",
    ):
        print(printable(line))
    for evidence in found.evidence:
        if len(found.evidence) > 1:
            print(f"\n{printable(evidence.description)}", end="")
        shown = f", of which the latest {len(evidence.rows)}" if evidence.total > len(evidence.rows) else ""
        print(f"\nRows behind it: {evidence.total:,}{shown}")
        grid = Table(box=None, padding=(0, 0, 0, 2))
        for name in evidence.rows.column_names:
            grid.add_column(printable(name), overflow="fold")
        for cells in evidence.rows.to_pylist():
            grid.add_row(*map(_cell, cells.values()))
        if evidence.total:
            out().print(grid)


def audit(
    run: options.RunPath,
    db: options.Db,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Say what can be proved of a run's features, and whether its score rests on the rest."""
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        found = sqlfeat.audit(run, database)
    for line in found.lines():
        print(printable(line))
    if not found.passed:
        raise Exit(3)


def drop(plan_path: options.PlanPath, features: FeatureNames, path: Edited = None) -> None:
    """Remove features from a plan."""
    _save(sqlfeat.Plan.load(plan_path).drop(*features), plan_path, path)


def keep(plan_path: options.PlanPath, features: FeatureNames, path: Edited = None) -> None:
    """Remove all but these features from a plan."""
    _save(sqlfeat.Plan.load(plan_path).keep(*features), plan_path, path)


def rename(
    plan_path: options.PlanPath,
    feature: FeatureName,
    name: Annotated[str, Argument(metavar="NEW_NAME", help="Its new name.")],
    path: Edited = None,
) -> None:
    """Rename a feature."""
    _save(sqlfeat.Plan.load(plan_path).rename(feature, name), plan_path, path)


def add(
    plan_path: options.PlanPath,
    feature: FeatureName,
    sql: Annotated[
        str,
        Argument(metavar="SQL", help="An expression or a one-value SELECT, where `label` is the label row."),
    ],
    dialect: options.SqlDialect = "duckdb",
    fixed: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A table, TABLE.COLUMN or function that it reads, and that is the same at every cutoff. "
            "Repeatable.",
        ),
    ] = None,
    path: Edited = None,
) -> None:
    """Add a feature of your own, written in SQL. It sees each table as it was at the cutoff."""
    _save(sqlfeat.Plan.load(plan_path).add(feature, sql, dialect, fixed=fixed or ()), plan_path, path)


def decide(
    plan_path: options.PlanPath,
    db: options.Db,
    folder: find.RunFolder,
    path: Annotated[
        Path | None, Option("--decisions", metavar="FILE", help="The decisions.json that the report saves.")
    ] = None,
    kept: Kept = None,
    rejected: Rejected = None,
    task_file: find.TaskOfPlan = None,
    seed: find.SeedOfRun = None,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Keep and reject features, with notes, and score what is left."""
    from sqlfeat.plan.decisions import read_decisions

    if not (path or kept or rejected):
        raise InputError("there is nothing to decide. Give --decisions, --keep or --reject.")
    plan = sqlfeat.Plan.load(plan_path)
    to_keep, to_reject = read_decisions(path) if path else ({}, {})
    plan = plan.decide({**to_keep, **_notes(plan, kept)}, {**to_reject, **_notes(plan, rejected)})
    find.score_plan(plan, plan_path, db, folder, task_file, seed, connections, work_mem, encoding)


def _notes(plan: sqlfeat.Plan, given: list[str] | None) -> dict[str, str]:
    """A name may have an = in it too, so the longest name that fits is the one that is meant."""
    notes = {}
    for text in given or ():
        fitting = (name for name in plan.features if f"{text}=".startswith(f"{name}="))
        name = max(fitting, key=len, default=text.partition("=")[0])
        notes[name] = text[len(name) + 1 :]
    return notes


def _save(plan: sqlfeat.Plan, source: Path, path: Path | None) -> None:
    source = source / "plan.json" if source.is_dir() else source
    if path is None and source.name == "plan.json" and source.with_name("result.json").exists():
        raise InputError(
            f"plan {source}: it belongs to a run, whose SQL, model and report would no longer match it. "
            f"Save the edit beside it: --out {source.with_name('edited.json')}"
        )
    path = path or source
    plan.save(path)
    print(f"Saved {path}, features: {len(plan.features)}. Score it with: sqlfeat score {path} DB --out DIR")


def _cell(value: object) -> str:
    return "NULL" if value is None else f"{value:.10g}" if isinstance(value, float) else printable(str(value))


COMMANDS = (list_, explain, audit, drop, keep, rename, add, decide)
