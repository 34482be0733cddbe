"""The arguments and options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sqlfeat
from sqlfeat.errors import InputError

if TYPE_CHECKING:
    from sqlfeat.execution.arguments import Namespaces

Db = Annotated[
    str,
    Argument(
        metavar="DB",
        help="A DuckDB or SQLite file, a folder of files, or a URL: postgresql, mysql, clickhouse or sc.",
    ),
]
PlanPath = Annotated[Path, Argument(metavar="PLAN", help="A plan.json, or the folder of a run.")]

RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder of a run, or a plan in it.")]
TaskFile = Annotated[Path | None, Option("--task", metavar="FILE", help="A task file.")]
LabelTable = Annotated[str | None, Option("--table", metavar="TABLE", help="The table of label rows.")]
TargetColumn = Annotated[str | None, Option("--target", metavar="COLUMN", help="The column to predict.")]
Time = Annotated[
    str | None,
    Option("--time", metavar="COLUMN", help="Each row's cutoff: features see only what came before."),
]
SplitColumn = Annotated[
    str | None, Option("--split", metavar="COLUMN", help="A column of train, valid and test.")
]
Only = Annotated[
    list[str] | None, Option("--only", metavar="SCHEMA", help="Seek tables in this schema alone. Repeatable.")
]

RowsTable = Annotated[
    str | None, Option("--table", metavar="TABLE", help="The rows that get features, if not the label table.")
]
AsOfTime = Annotated[
    str | None, Option("--as-of", metavar="TIME", help="The cutoff of every row: a time, now or today.")
]
Schemas = Annotated[
    list[str] | None,
    Option("--schema", metavar="[OLD=]NEW", help="The schema that holds the plan's tables now. Repeatable."),
]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Only the rows with this value. Repeatable.")
]
Eligible = Annotated[
    bool, Option("--eligible", help="Only the entities that the recipe would list at their cutoff.")
]
KeysOnly = Annotated[bool, Option("--keys-only", help="Of the rows' columns, only the keys and the cutoff.")]
Force = Annotated[bool, Option("--force", help="Go on even if a source is broken.")]
SqlDialect = Annotated[
    str, Option("--dialect", metavar="NAME", help="duckdb, postgres, mysql, mariadb, clickhouse or spark.")
]
Connections = Annotated[
    int | None, Option(metavar="N", help="Statements at once on a server. Up to 4 unless given.")
]
Encoding = Annotated[str, Option(metavar="NAME", help="Of CSV files, such as cp1252.")]
WorkMem = Annotated[str | None, Option(metavar="SIZE", help="Postgres: work_mem, 128MB unless given.")]


def task_of(
    task_file: Path | None, table: str | None, target: str | None, time: str | None, split: str | None
) -> sqlfeat.Task:
    options = {"table": table, "target": target, "time": time, "split": split}
    given = [name for name, value in options.items() if value is not None]
    if task_file and given:
        raise InputError(f"--{given[0]}: it cannot be given with --task. Set {given[0]} in {task_file}.")
    if task_file:
        return sqlfeat.Task.load(task_file)
    if missing := [name for name in ("table", "target") if name not in given]:
        raise InputError(f"--{missing[0]} is missing. Give --table and --target, or --task with a task file.")
    return sqlfeat.Task(**options)


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option} {text}: there is no = in it. Write NAME=VALUE.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} {name}: it is given twice. Keep one.")
    return found


def namespaces(given: list[str] | None) -> Namespaces | None:
    if given and len(given) == 1 and "=" not in given[0]:
        return given[0]
    return pairs("--schema", given) or None
