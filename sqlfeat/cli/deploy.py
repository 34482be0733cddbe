"""The commands that put a plan to work: `apply`, `sql`, `dbt` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sqlfeat
from sqlfeat.cli import options
from sqlfeat.cli.console import printable
from sqlfeat.errors import InputError


def apply(
    plan_path: options.PlanPath,
    db: options.Db,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    path: Annotated[Path | None, Option("--out", metavar="FILE.parquet", help="Write to a file.")] = None,
    into: Annotated[str | None, Option(metavar="TABLE", help="Write to a new table in the database.")] = None,
    view: Annotated[bool, Option("--view", help="With --into: make a view, not a table.")] = False,
    replace: Annotated[bool, Option("--replace", help="With --into: replace it if it exists.")] = False,
    append: Annotated[bool, Option("--append", help="With --into: add the cutoffs that it lacks.")] = False,
    connections: options.Connections = 1,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Compute a plan's features, into a file or a table."""
    if (path is None) == (into is None):
        raise InputError("give either --out FILE.parquet or --into TABLE, and not both.")
    if into is None and (view or replace or append):
        raise InputError(f"--{'view' if view else 'replace' if replace else 'append'}: it goes with --into.")
    if replace and append:
        raise InputError("--replace and --append: they cannot be given together. Keep one.")
    plan = sqlfeat.Plan.load(plan_path)
    rows: dict[str, Any] = {"table": table, "as_of": as_of, "schema": options.namespaces(schema)}
    with sqlfeat.connect(
        db, writable=into is not None, connections=connections, work_mem=work_mem, encoding=encoding
    ) as database:
        if into is None:
            assert path
            count: int | None = plan.to_parquet(database, path, **rows)
        else:
            if_exists: Any = "replace" if replace else "append" if append else "fail"
            count = plan.to_table(database, into, view=view, if_exists=if_exists, **rows)
    done = "Made the view" if count is None else f"{'Added' if append else 'Wrote'} {_rows(count)} to"
    print(printable(f"{done} {path or into}"))


def sql(
    plan_path: options.PlanPath,
    dialect: options.SqlDialect,
    plain: Annotated[
        bool, Option("--plain", help="One short subquery a feature: slower, easier to read.")
    ] = False,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
) -> None:
    """Print a plan as one SELECT."""
    plan = sqlfeat.Plan.load(plan_path)
    print(plan.sql(dialect, plain=plain, table=table, as_of=as_of, schema=options.namespaces(schema)))


def dbt(
    plan_path: options.PlanPath,
    dialect: options.SqlDialect,
    folder: Annotated[Path, Option("--out", metavar="DIR", help="A folder among a dbt project's models.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="The model's name.")] = "features",
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
) -> None:
    """Write a plan as a dbt model, with sources and descriptions."""
    plan = sqlfeat.Plan.load(plan_path)
    plan.to_dbt(folder, dialect, name=name, table=table, as_of=as_of, schema=options.namespaces(schema))
    print(f"Wrote {folder / name}.sql and {name}.yml. Build it with: dbt run --select {name}")


def predict(
    run: options.RunPath,
    db: options.Db,
    path: Annotated[
        Path, Option("--out", metavar="FILE.parquet", help="The rows, each with its prediction.")
    ],
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    connections: options.Connections = 1,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score rows with a run's model."""
    from sqlfeat.api.predictor import Predictor
    from sqlfeat.execution.job import Job
    from sqlfeat.execution.parquet import check_destination, write_parquet
    from sqlfeat.models.boosting import import_without_scikit_learn

    import_without_scikit_learn()
    predictor = Predictor.load(run)
    job = Job.of(predictor.inputs, table, as_of, options.namespaces(schema))
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        check_destination(path, job, database)
        with predictor.stream(job, database) as batches:
            count = write_parquet(batches, path)
    print(f"Wrote {_rows(count)} to {path}")


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


COMMANDS = (apply, sql, dbt, predict)
