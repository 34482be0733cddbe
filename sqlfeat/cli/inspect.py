"""`sqlfeat inspect`: what a search would assume about a database, and why."""

from __future__ import annotations

from pathlib import Path
from textwrap import TextWrapper
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sqlfeat
from sqlfeat.cli.console import complain, out, printable
from sqlfeat.cli.options import Db, Encoding, LabelTable, SplitColumn, TargetColumn, TaskFile, Time, task_of

if TYPE_CHECKING:
    from sqlfeat.inspection import Findings


def inspect(
    db: Db,
    table: LabelTable = None,
    target: TargetColumn = None,
    time: Time = None,
    split: SplitColumn = None,
    task_file: TaskFile = None,
    destination: Annotated[
        Path | None, Option("--out", metavar="FILE.toml", help="Write a task file, to correct and reuse.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Show the keys, links and times that a search would use."""
    from sqlfeat.inspection import resolve, survey
    from sqlfeat.inspection.preview import preview
    from sqlfeat.schema.task_file import check_destination, write

    given = (task_file, table, target, time, split)
    task = task_of(*given) if any(value is not None for value in given) else None
    if destination:
        check_destination(destination)
    with sqlfeat.connect(db, encoding=encoding) as database:
        if task:
            resolved = resolve(database, task)
            findings, task = resolved.findings, resolved.task
            labels = preview(database, resolved) if task.recipe else []
        else:
            findings, labels = survey(database), []
    if destination:
        write(findings.task_text(task), destination, is_users=lambda _: True)
    _show(findings, labels)
    if destination:
        step = "Correct it" if task else "Fill in its [task] section"
        out().print(printable(f"Wrote {destination}. {step}, then search with --task."), soft_wrap=True)


def _show(findings: Findings, labels: list[str]) -> None:
    console = out()
    wrapper = TextWrapper(max(console.width, 20), "  ", "    ", break_on_hyphens=False)
    for table in findings.tables:
        links = [f"link {link}: {why}" for link, why in findings.links.items() if link.child == table.name]
        lines = map(printable, [*findings.evidence[table.name], *links, *findings.roles(table)])
        console.print(printable(table.name), style="bold", soft_wrap=True)
        console.out("".join(f"{wrapper.fill(line)}\n" for line in lines))
    console.print(f"Tables: {len(findings.tables)}. Links: {len(findings.links)}.")
    for line in labels:
        console.print(printable(line), soft_wrap=True)
    for warning in findings.warnings:
        complain("warning", warning)
