"""The named steps (CTEs) of one statement."""

from collections.abc import Hashable, Iterable

from sqlglot import exp

from sqlfeat.compiler import relations, sql
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Table


class Steps:
    def __init__(self, context: Context, labels: exp.Select, label_rows: int, taken: Iterable[str]) -> None:
        self.context = context
        self.label_rows = label_rows
        self.ctes: list[exp.CTE] = []
        # A step would hide a table of the same name.
        self._names = Names(
            [*taken, *(table.relation for table in context.schema.tables if not table.derivation)]
        )
        self._shared: dict[Hashable, str] = {}
        self.labels = sql.table(self.add(LABEL_ALIAS, labels), LABEL_ALIAS)

    def add(self, title: str, query: exp.Expr, comment: str = "") -> str:
        """Append a step, and give the name that it got."""
        name = self._names.claim(title)
        step = exp.CTE(this=query, alias=exp.TableAlias(this=sql.name(name)))
        step.comments = [comment] if comment else None
        self.ctes.append(step)
        return name

    def keep_apart(self, name: str) -> None:
        """Have the engine compute a step by itself, before the steps that read it."""
        next(step for step in self.ctes if step.alias == name).set("materialized", True)

    def shared(self, key: Hashable, title: str, query: exp.Expr, comment: str = "") -> str:
        """Like `add`, but a step is written once for each key."""
        if key not in self._shared:
            self._shared[key] = self.add(title, query, comment)
        return self._shared[key]

    def read(self, table: Table, alias: str) -> exp.Expr:
        if table.derivation is None:
            return relations.read(None, table, self.context.dialect, alias)
        query = relations.derived_query(table.derivation, table, self.context.schema, self.context.dialect)
        return sql.table(self.shared(table.name, table.relation, query), alias)
