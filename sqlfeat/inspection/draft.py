"""A schema while it is being worked out, with the evidence for each part."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sqlfeat.engines import Database
from sqlfeat.errors import InputError, suggestion
from sqlfeat.inspection.probes import Probes
from sqlfeat.schema import limits
from sqlfeat.schema.model import Column, ColumnName, Link, Table, Type
from sqlfeat.schema.task import Match


class Draft:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.catalog = db.catalog()
        self.tables: dict[str, Table] = {}
        self.probes = Probes(db, lambda: self.tables.values())
        self.label: str | None = None
        self.links: dict[Link, str] = {}  # with the evidence for each
        self.matches: dict[Link, Match] = {}
        self.ignored: set[ColumnName] = set()
        self.sensitive: set[ColumnName] = set()
        # By table, so that they go when it turns out not to be linked to the labels.
        self.evidence = defaultdict[str, list[str]](list)
        self.doubts = defaultdict[str, list[str]](list)
        self.warnings: list[str] = []

    def add(self, table: Table) -> None:
        if len(table.columns) > limits.COLUMNS_IN_TABLE:
            raise InputError(
                f"table {table.name}: its {len(table.columns):,} columns are over the limit of "
                f"{limits.COLUMNS_IN_TABLE:,}. Use a view of fewer columns, or ignore the table."
            )
        self.tables[table.name] = table

    def change(self, name: str, **changes: Any) -> None:
        self.tables[name] = replace(self.tables[name], **changes)

    def change_column(self, table: str, column: str, **changes: Any) -> None:
        self.tables[table] = self.tables[table].with_columns([replace(self.tables[table][column], **changes)])

    def keep(self, names: Iterable[str]) -> None:
        kept = set(names)
        self.tables = {name: table for name, table in self.tables.items() if name in kept}
        self.links = {link: why for link, why in self.links.items() if {link.child, link.parent} <= kept}
        self.matches = {link: how for link, how in self.matches.items() if {link.child, link.parent} <= kept}

    @property
    def all_links(self) -> list[Link]:
        """The exact links, and those with a join operator."""
        return [*self.links, *self.matches]

    def caution(self, table: str) -> str:
        return self.catalog.cautions.get(self.catalog.full_name(table), "")

    def usable(self, table: Table) -> list[Column]:
        return [
            c for c in table.columns if c.type is not Type.OTHER and (table.name, c.name) not in self.ignored
        ]

    def linked_columns(self, table: str) -> set[str]:
        """The table's columns that refer to another row."""
        return {name for link in self.links if link.child == table for name in link.child_columns}

    def referenced_columns(self, table: str) -> set[str]:
        return {name for link in self.links if link.parent == table for name in link.parent_columns}

    def is_declared_unique(self, table: Table, columns: Iterable[str]) -> bool:
        if table.derivation:
            return False
        full_name = self.catalog.full_name(table.name)
        keys = [self.catalog.table(table.name).key, *self.catalog.unique.get(full_name, ())]
        return any(key and set(key) <= set(columns) for key in keys)

    def repetition(self, table: Table, columns: tuple[str, ...], quote: bool = False) -> str | None:
        """Why the columns are no key, if they are not. Only an error may `quote`: warnings are saved."""
        if self.is_declared_unique(table, columns) or not (found := self.probes.repeat(table, columns)):
            return None
        times, *value = found
        quote &= not any((table.name, column) in self.sensitive for column in columns)
        return f"{', '.join(value)[:60] if quote else 'a value'} appears {times:,} times"

    def rounding(self, link: Link) -> str | None:
        """Why the link would join wrong rows, if one end is a float that cannot tell its keys apart."""
        for ends in link.pairs:
            columns = [self.tables[table][name] for table, name in ends]
            if len({column.type for column in columns}) == 1 or all(
                c.type is not Type.FLOAT for c in columns
            ):
                continue
            digits = 24 if any(column.cast and column.type is Type.FLOAT for column in columns) else 53
            if any(self.probes.greatest_size(self.tables[table], name) >= 2**digits for table, name in ends):
                one, other = (
                    f"{'.'.join(end)} is of type {c.type}" for end, c in zip(ends, columns, strict=True)
                )
                return f"{one} and {other}, and a float cannot tell keys above 2^{digits} apart"
        return None


def column_of(table: Table, name: str, option: str) -> Column:
    if name not in table.by_name:
        raise InputError(f"{option}: {table.name} has no column {name}. {suggestion(name, table.by_name)}")
    return table[name]


def can_join(one: Column, other: Column) -> bool:
    are_numbers = one.type.is_number and other.type.is_number
    return are_numbers or (one.type is other.type and one.type is not Type.OTHER)


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
