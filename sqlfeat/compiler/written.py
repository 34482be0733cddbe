"""SQL that the user wrote."""

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope


def parse_read_only(sql: str, dialect: str) -> exp.Expr:
    """Raise ValueError unless the text is one query or expression."""
    try:
        statements = list(filter(None, sqlglot.parse(sql, dialect=dialect)))
    except sqlglot.errors.ParseError as error:
        near = next((f" near {found['highlight']!r}" for found in error.errors), "")
        raise ValueError(f"its SQL does not parse as {dialect}{near}.") from error
    except sqlglot.errors.SqlglotError as error:
        raise ValueError(
            f"its SQL does not parse as {dialect}: a quote or a comment is left open."
        ) from error
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Condition):
        raise ValueError("its SQL is not one expression or SELECT.")
    if statements[0].find(exp.DML, exp.Into):
        raise ValueError("its SQL writes to the database.")
    return statements[0]


def stored_tables(tree: exp.Expr) -> list[exp.Table]:
    """Each mention of a table or a view, as opposed to a CTE or a function."""
    queries = [node for node in tree.walk(prune=_is_query) if _is_query(node)]
    return [
        table
        for query in queries
        for scope in traverse_scope(query)
        for table in scope.tables
        if isinstance(table.this, exp.Identifier) and (table.db or table.name not in scope.cte_sources)
    ]


def _is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Select | exp.SetOperation)
