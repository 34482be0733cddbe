"""The commands that put a run to work: `apply`, `sql`, `dbt`, `predict` and `recommend`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sqlfeat
from sqlfeat.cli import options
from sqlfeat.cli.console import printable
from sqlfeat.errors import InputError

OutFile = Annotated[Path | None, Option("--out", metavar="FILE.parquet", help="Write to a file.")]
Into = Annotated[str | None, Option(metavar="TABLE", help="Write to a new table in the database.")]
View = Annotated[bool, Option("--view", help="With --into: make a view, not a table.")]
Replace = Annotated[bool, Option("--replace", help="With --into: replace it if it exists.")]
Append = Annotated[bool, Option("--append", help="With --into: add the rows that it lacks.")]
Predict = Annotated[bool, Option("--predict", help="Give the run's predictions in place of its features.")]
Top = Annotated[
    int | None, Option(metavar="K", help="Give each entity's K likeliest items, as `recommend` does.")
]
Threshold = Annotated[
    float | None, Option(metavar="P", help="Predict the positive class from this probability, not from 0.5.")
]
NewOnly = Annotated[
    bool, Option("--new-only", help="Recommend only items that the entity has had no event with.")
]


@dataclass(frozen=True)
class _Destination:
    path: Path | None
    into: str | None
    view: bool
    replace: bool
    append: bool
    force: bool

    def __post_init__(self) -> None:
        if (self.path is None) == (self.into is None):
            raise InputError("give either --out FILE.parquet or --into TABLE, and not both.")
        flags = [flag for flag in ("view", "replace", "append") if getattr(self, flag)]
        if self.into is None and flags:
            raise InputError(f"--{flags[0]}: it goes with --into.")
        if self.replace and self.append:
            raise InputError("--replace and --append: they cannot be given together. Keep one.")

    def write(
        self, what: sqlfeat.Plan | sqlfeat.Predictor, db: str, rows: dict[str, Any], **connecting: Any
    ) -> None:
        with sqlfeat.connect(db, writable=self.into is not None, **connecting) as database:
            if self.into is None:
                assert self.path
                count: int | None = what.to_parquet(database, self.path, force=self.force, **rows)
            else:
                if_exists: Any = "replace" if self.replace else "append" if self.append else "fail"
                count = what.to_table(
                    database, self.into, view=self.view, if_exists=if_exists, force=self.force, **rows
                )
        done = "Made the view"
        if count is not None:
            done = f"{'Added' if self.append else 'Wrote'} {count:,} row{'s' * (count != 1)} to"
        run = f", from run {what.run_id}" if isinstance(what, sqlfeat.Predictor) else ""
        print(printable(f"{done} {self.path or self.into}{run}"))


def apply(
    plan_path: options.PlanPath,
    db: options.Db,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    where: options.Where = None,
    eligible: options.Eligible = False,
    keys_only: options.KeysOnly = False,
    path: OutFile = None,
    into: Into = None,
    view: View = False,
    replace: Replace = False,
    append: Append = False,
    force: options.Force = False,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Compute a plan's features, into a file or a table."""
    destination = _Destination(path, into, view, replace, append, force)
    plan, rows = sqlfeat.Plan.load(plan_path), _rows(table, as_of, schema, eligible, keys_only, where)
    destination.write(plan, db, rows, connections=connections, work_mem=work_mem, encoding=encoding)


def predict(
    run: options.RunPath,
    db: options.Db,
    threshold: Threshold = None,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    where: options.Where = None,
    eligible: options.Eligible = False,
    keys_only: options.KeysOnly = False,
    path: OutFile = None,
    into: Into = None,
    view: View = False,
    replace: Replace = False,
    append: Append = False,
    force: options.Force = False,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score rows with a run's model, into a file or a table."""
    from sqlfeat.models.boosting import import_without_scikit_learn

    destination = _Destination(path, into, view, replace, append, force)
    predictor = sqlfeat.Predictor.load(run, threshold=threshold)
    rows = _rows(table, as_of, schema, eligible, keys_only, where)
    if path:
        import_without_scikit_learn()
    destination.write(predictor, db, rows, connections=connections, work_mem=work_mem, encoding=encoding)


def recommend(
    run: options.RunPath,
    db: options.Db,
    as_of: Annotated[str, Option("--as-of", metavar="TIME", help="The cutoff: a time, now or today.")],
    top: Annotated[int, Option(metavar="K", help="The items for each entity.")] = 10,
    new_only: NewOnly = False,
    schema: options.Schemas = None,
    where: options.Where = None,
    path: OutFile = None,
    into: Into = None,
    view: View = False,
    replace: Replace = False,
    force: options.Force = False,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Rank each entity's likeliest items inside the database, into a file or a table."""
    destination = _Destination(path, into, view, replace, append=False, force=force)
    ranker, rows = _loaded(run, True, top, new_only), _rows(None, as_of, schema, False, False, where)
    destination.write(ranker, db, rows, connections=connections, work_mem=work_mem, encoding=encoding)


def sql(
    plan_path: options.PlanPath,
    dialect: options.SqlDialect,
    predict: Predict = False,
    threshold: Threshold = None,
    top: Top = None,
    new_only: NewOnly = False,
    plain: Annotated[
        bool, Option("--plain", help="One short subquery a feature: slower, easier to read.")
    ] = False,
    parameters: Annotated[
        bool, Option("--parameters", help="A statement to prepare, whose parameters are one row.")
    ] = False,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    eligible: options.Eligible = False,
    keys_only: options.KeysOnly = False,
) -> None:
    """Print a plan, or a run's predictions, as one SELECT."""
    what = _loaded(plan_path, predict, top, new_only, threshold)
    rows = _rows(table, as_of, schema, eligible, keys_only)
    print(what.sql(dialect, plain=plain, parameters=parameters, **rows))


def dbt(
    plan_path: options.PlanPath,
    dialect: options.SqlDialect,
    folder: Annotated[Path, Option("--out", metavar="DIR", help="A folder among a dbt project's models.")],
    predict: Predict = False,
    threshold: Threshold = None,
    top: Top = None,
    new_only: NewOnly = False,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The model's name, if not features or predictions.")
    ] = None,
    ref: Annotated[
        list[str] | None,
        Option(
            "--ref",
            metavar="TABLE[=MODEL]",
            help="Read this table through ref(), as another model builds it. Repeatable.",
        ),
    ] = None,
    table: options.RowsTable = None,
    as_of: options.AsOfTime = None,
    schema: options.Schemas = None,
    eligible: options.Eligible = False,
    keys_only: options.KeysOnly = False,
) -> None:
    """Write a plan, or a run's predictions, as a dbt model with sources and descriptions."""
    what = _loaded(plan_path, predict, top, new_only, threshold)
    if name is None:
        name = "recommendations" if top else "predictions" if predict else "features"
    what.to_dbt(folder, dialect, name=name, ref=ref or (), **_rows(table, as_of, schema, eligible, keys_only))
    print(f"Wrote {folder / name}.sql and {name}.yml. Build it with: dbt run --select {name}")


def _loaded(
    path: Path, predict: bool, top: int | None, new_only: bool, threshold: float | None = None
) -> sqlfeat.Plan | sqlfeat.Predictor:
    if threshold is not None and (top is not None or not predict):
        raise InputError("--threshold: it goes with --predict, and not with --top.")
    if top is not None:
        return sqlfeat.Predictor.load(path).top(top, new_only=new_only)
    if new_only:
        raise InputError("--new-only: it goes with --top.")
    return sqlfeat.Predictor.load(path, threshold=threshold) if predict else sqlfeat.Plan.load(path)


def _rows(
    table: str | None,
    as_of: str | None,
    schema: list[str] | None,
    eligible: bool,
    keys_only: bool,
    where: list[str] | None = None,
) -> dict[str, Any]:
    return {
        "table": table,
        "as_of": as_of,
        "schema": options.namespaces(schema),
        "where": options.pairs("--where", where),
        "eligible": eligible,
        "keys_only": keys_only,
    }


COMMANDS = (apply, sql, dbt, predict, recommend)
