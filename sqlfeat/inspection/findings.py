"""What inspection found, with its evidence, and as a task file."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import wrap

from sqlfeat.inspection.doubts import SUBJECTS, Doubt, as_warnings
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.derivations import Query
from sqlfeat.schema.model import ColumnName, Link, Role, Table
from sqlfeat.schema.task import LinkOptions, Match, TableOptions, Task, TimeFormat


@dataclass(frozen=True)
class Findings:
    tables: tuple[Table, ...]
    links: Mapping[Link, str]  # with the evidence for each
    matches: Mapping[Link, Match]
    evidence: Mapping[str, tuple[str, ...]]  # by table
    warnings: tuple[str, ...]
    formats: Mapping[ColumnName, TimeFormat]

    @staticmethod
    def roles(table: Table) -> list[str]:
        by_role = {role: [column.name for column in table.columns if column.role is role] for role in Role}
        return [f"{role} columns: {', '.join(names)}" for role, names in by_role.items() if names]

    def table_options(self) -> dict[str, TableOptions]:
        return {
            table.name: TableOptions(
                query=table.derivation.sql if isinstance(table.derivation, Query) else None,
                key=table.key,
                time=table.time,
                loaded_at=table.loaded_at,
                valid_until=table.valid_until,
                known_at={column.name: column.known_at for column in table.columns if column.known_at},
                formats={name: form for (owner, name), form in self.formats.items() if owner == table.name},
                after=table.after or None,
                universal=table.universal,
            )
            for table in self.tables
        }

    def link_options(self) -> dict[Link, LinkOptions]:
        return {
            link: LinkOptions.model_validate(
                {
                    "from": [f"{link.child}.{name}" for name in link.child_columns],
                    "to": [f"{link.parent}.{name}" for name in link.parent_columns],
                    "match": self.matches.get(link, "exact"),
                }
            )
            for link in [*self.links, *self.matches]
        }

    def task_text(self, task: Task | None = None) -> str:
        """With no task, a file of tables and links whose [task] section is left to fill in."""
        links = self.link_options()
        notes: dict[str | int | None, list[str]] = {
            None: [f"Warning: {warning}" for warning in self.warnings]
        }
        notes |= {table.name: [*self.evidence[table.name], *self.roles(table)] for table in self.tables}
        if task is None:
            task = Task.model_construct(tables=self.table_options(), links=tuple(links.values()))
            notes[None] += [
                'table = "the label table"',
                'target = "its column to predict"',
                'time = "its cutoff"',
            ]
        elif task.table not in (task.tables or ()):
            notes[None] += notes[task.table]
        evidence = {links[link]: why for link, why in self.links.items()}
        notes |= {at: [evidence[link]] for at, link in enumerate(task.links or ()) if link in evidence}
        wrapped = {
            place: [part for line in lines for part in wrap(line, 108, subsequent_indent="  ")]
            for place, lines in notes.items()
        }
        return task._text(wrapped)


def findings_of(draft: Draft) -> Findings:
    cautions = [
        Doubt(f"{SUBJECTS}: {draft.caution(name)}", subject=name)
        for name in draft.tables
        if draft.caution(name)
    ]
    doubts = [doubt for name in (None, *draft.tables) for doubt in draft.doubts[name]]
    return Findings(
        tuple(draft.tables.values()),
        dict(sorted(draft.links.items())),
        dict(draft.matches),
        {name: tuple(draft.evidence[name]) for name in draft.tables},
        as_warnings([*cautions, *doubts]),
        dict(draft.formats),
    )


def completed_task(draft: Draft, task: Task) -> Task:
    """The task that gives this schema with nothing left to infer."""
    found = findings_of(draft)
    given = task.tables or {}
    tables = {
        name: options.model_copy(update=_kept(given.get(name, TableOptions()), options))
        for name, options in found.table_options().items()
    }
    # A listed label table is a source too. Rows with an identity of their own are records, not just labels.
    is_record = task._infers_tables and bool(draft.tables[task.table].key)
    is_record |= any(link.parent == task.table for link in draft.links)
    formats = {} if task.recipe else tables[task.table].formats
    if task.table in given or (is_record and not task.recipe):
        tables[task.table] = tables[task.table].model_copy(
            update={"time": None, "query": None, "formats": {}}
        )
    else:
        del tables[task.table]
    links = tuple(
        options
        for link, options in found.link_options().items()
        if not (task.recipe and link.child == task.table)
    )
    return task.model_copy(update={"tables": tables, "links": links, "formats": formats, "infer": False})


def _kept(given: TableOptions, found: TableOptions) -> dict[str, object]:
    after = found.after if given.after is None else given.after
    return {"roles": given.roles, "fixed": given.fixed, "never": given.never, "after": after}
