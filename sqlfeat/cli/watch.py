"""The commands that judge a run over time: `backtest`, `monitor` and `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import sqlfeat
from sqlfeat.cli import options
from sqlfeat.cli.console import printable


def backtest(
    run: options.RunPath,
    db: options.Db,
    periods: Annotated[int, Option(metavar="N", help="How many periods to score.")] = 5,
    folder: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write the scores and a page here.")
    ] = None,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Fit a run's features at past dates, and score the period after each."""
    from sqlfeat.files import check_writable
    from sqlfeat.models.boosting import import_without_scikit_learn

    if folder:
        check_writable(folder)
    import_without_scikit_learn()
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        found = sqlfeat.backtest(run, database, periods)
    _show(found.lines())
    if folder:
        _show([f"Open {found.save(folder)}"])


def monitor(
    run: options.RunPath,
    db: options.Db,
    table: Annotated[
        str | None,
        Option("--table", metavar="TABLE", help="The rows to score, if not the latest label rows."),
    ] = None,
    as_of: Annotated[
        str | None, Option("--as-of", metavar="TIME", help="The time of the check: a time, now or today.")
    ] = None,
    schema: options.Schemas = None,
    folder: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write a page with plots here.")
    ] = None,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Check today's data against a run's profile. Exit with 3 on an alarm."""
    from sqlfeat.files import check_writable
    from sqlfeat.models.boosting import import_without_scikit_learn

    if folder:
        check_writable(folder)
    import_without_scikit_learn()
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        health = sqlfeat.monitor(run, database, table, as_of, options.namespaces(schema))
    _show(health.lines())
    if folder:
        _show([f"Open {health.save(folder)}"])
    if health.alarms:
        raise Exit(3)


def compare(
    old: Annotated[Path, Argument(metavar="RUN", help="The folder of the run in use.")],
    new: Annotated[Path, Argument(metavar="RUN", help="The folder of the run that may replace it.")],
    db: options.Db,
    schema: options.Schemas = None,
    connections: options.Connections = None,
    work_mem: options.WorkMem = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Compare two runs' features, and their scores on rows that neither has seen."""
    from sqlfeat.models.boosting import import_without_scikit_learn

    import_without_scikit_learn()
    with sqlfeat.connect(db, connections=connections, work_mem=work_mem, encoding=encoding) as database:
        _show(sqlfeat.compare(old, new, database, options.namespaces(schema)).lines())


def _show(lines: list[str]) -> None:
    print("\n".join(map(printable, lines)))


COMMANDS = (backtest, monitor, compare)
