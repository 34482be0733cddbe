"""Trees into text. sqlglot's own layout gives every small part its own lines, so those are joined here."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from sqlglot import ErrorLevel, exp

_WIDTH, _LONGEST_LINE = 100, 140
OPTIONS: dict[str, Any] = {
    "max_text_width": _WIDTH,
    "comments": False,
    "unsupported_level": ErrorLevel.RAISE,
}


def printed(tree: exp.Expr, dialect: str, copy: bool = True) -> str:
    return tree.sql(dialect, copy=copy, **OPTIONS)


def laid_out(tree: exp.Expr, dialect: str) -> Iterator[str]:
    """A part at a time, since a long statement is slow. Comments stand above their steps and columns."""
    if not isinstance(tree, exp.Select) or tree.args.get("distinct"):
        yield _text(tree, dialect)
        return
    yield _remarks(tree)
    for place, step in enumerate(tree.ctes):
        yield (",\n\n" if place else "WITH\n") + _remarks(step) + _text(step, dialect)
    columns = [
        _remarks(column, "  ")
        + _text(exp.Select(expressions=[column.copy()]), dialect).removeprefix("SELECT\n")
        for column in tree.selects
    ]
    opening = "with_", "operation_modifiers", "expressions"
    rest = exp.Select(**{key: part for key, part in tree.args.items() if key not in opening})
    select = " ".join(["SELECT", *(word.name for word in tree.args.get("operation_modifiers") or ())])
    closing = _text(rest, dialect).removeprefix("SELECT")
    yield ("\n\n" if tree.ctes else "") + f"{select}\n" + ",\n".join(columns) + closing


def _remarks(node: exp.Expr, indent: str = "") -> str:
    comments = (" ".join(comment.split()) for comment in node.comments or ())
    lines = (line for comment in comments for line in wrap(comment, _WIDTH, break_long_words=False))
    return "".join(f"{indent}-- {line}\n" for line in lines)


def _text(tree: exp.Expr, dialect: str) -> str:
    def joined(node: exp.Expr) -> exp.Expr:
        lines = _short_lines(node, dialect)
        # A line break can only be inside a name or a value, which indenting would change.
        fits = lines and all(len(line) <= _LONGEST_LINE and "\n" not in line for line in lines)
        return exp.Var(this="\n".join(lines)) if fits else node

    return tree.transform(joined).sql(dialect, pretty=True, copy=False, **OPTIONS)


def _short_lines(node: exp.Expr, dialect: str) -> list[str]:
    """The node on fewer lines than sqlglot would give it, where that reads better."""
    if (
        isinstance(node, exp.Case)
        and node.this
        and len(arms := node.args["ifs"]) > 2
        and not node.args.get("default")
    ):
        tests = (
            f"  WHEN {printed(arm.this, dialect)} THEN {printed(arm.args['true'], dialect)}" for arm in arms
        )
        return [f"CASE {printed(node.this, dialect)}", *tests, "END"]
    is_branch = isinstance(node, exp.Select) and isinstance(node.parent, exp.Union)
    is_star = isinstance(node, exp.Column) and node.is_star
    is_test = isinstance(node, exp.Subquery) and isinstance(node.parent, exp.Predicate)
    return [printed(node, dialect)] if is_branch or is_star or is_test else []
