"""What a view's text says about it, for the engines that give that text."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import sqlglot
from sqlglot import exp

from sqlfeat.compiler.written import stored_tables
from sqlfeat.errors import QueryError
from sqlfeat.schema.catalog import Catalog


def repeated_tables(definition: str, dialect: str) -> list[exp.Table]:
    """The tables of a view that only picks and renames their columns. Any other view has none."""
    try:
        return _repeated(sqlglot.parse_one(definition, dialect=dialect).expression)
    except sqlglot.errors.SqlglotError:
        return []


def _repeated(query: exp.Expr | None) -> list[exp.Table]:
    if not isinstance(query, exp.Select) or query.args.get("distinct") or query.args.get("with_"):
        return []
    values = (value.unalias() for select in query.find_all(exp.Select) for value in select.expressions)
    return (
        list(query.find_all(exp.Table)) if all(isinstance(v, exp.Column | exp.Star) for v in values) else []
    )


class Views:
    """Each view's query, by the view's full name. Its tables are named in full, and in their own case."""

    def __init__(self, definitions: Iterable[tuple[str, str]], dialect: str) -> None:
        self._queries: dict[str, exp.Expr] = {}
        for name, text in definitions:
            with suppress(sqlglot.errors.SqlglotError):
                self._queries[name] = sqlglot.parse_one(text, dialect=dialect)

    def noted_in(self, catalog: Catalog) -> Catalog:
        def adds_up(query: exp.Expr) -> bool:
            calls = query.find_all(exp.AggFunc)
            return bool(query.find(exp.Group)) or any(not call.find_ancestor(exp.Window) for call in calls)

        repeated = {name: _repeated(query) for name, query in self._queries.items()}
        return replace(
            catalog,
            summaries=frozenset(name for name, query in self._queries.items() if adds_up(query)),
            repeats={
                name: frozenset(f"{t.db}.{t.name}" for t in found)
                for name, found in repeated.items()
                if found
            },
        )

    def check_spares_sources(self, create: exp.Create, current: str) -> None:
        """A view finds its table by name, and so would read the new one in its place."""
        target, waiting, seen = (
            f"{create.this.db or current}.{create.this.name}",
            [create.expression],
            set[str](),
        )
        while waiting:
            read = {f"{table.db or current}.{table.name}" for table in stored_tables(waiting.pop())} - seen
            if target in read:
                raise QueryError(f"a view that the plan reads is made of {create.this.name}")
            seen |= read
            waiting += (self._queries[name] for name in read if name in self._queries)
