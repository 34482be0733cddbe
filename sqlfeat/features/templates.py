"""Aggregates, read from `.sql` files. docs/own-sql.md describes the format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import pydantic
import sqlglot
from sqlglot import exp

from sqlfeat.errors import InputError
from sqlfeat.resources import SQL_TEMPLATES

# How a column is read: as a number, as the code of a category, as something only compared for
# equality, or as a time in days (in its own units where times are numbers).
Reading = Literal["number", "code", "item", "time"]

COUNT = "count"  # the one aggregate that the graph knows by name: a condition is first tried with it
COUNT_DISTINCT = "count_distinct"

ROW_VARIABLES = frozenset({"value", "age"})
VARIABLES = ROW_VARIABLES | {"cutoff", "span"}


@dataclass(frozen=True)
class Template:
    __pydantic_config__ = pydantic.ConfigDict(extra="forbid")

    name: str
    sql: str
    says: str
    single: str | None = None  # what it says of a look-up, if that is something else
    takes: tuple[Reading, ...] = ()
    empty: float | None = None
    # The same value, from partial states that can be merged.
    merged: str | None = None
    on: tuple[tuple[str, str], ...] = ()  # dialects that need another formula for it, each with that
    # `one` is for look-ups and `any` suits them too. `latest` sees only the latest row. `span` needs one.
    rows: Literal["all", "any", "one", "latest", "span"] = "all"
    # What the result is measured in. The search compares only features of one unit.
    unit: Literal["value", "total", "count", "time", "none"] = "value"
    # `first` is for what is cheap and often tells: every join's first statement asks for it.
    tried: Literal["first", "later"] = "later"

    def __hash__(self) -> int:
        return hash(self.sql)

    @property
    def definition(self) -> exp.Expr:
        return _parse(self.sql)

    @property
    def mergeable_form(self) -> exp.Expr | None:
        return _parse(self.merged) if self.merged else None

    @cached_property
    def needs_clock(self) -> bool:
        return self.rows in ("latest", "span") or "age" in variables(self.definition)

    @property
    def needs_cutoff(self) -> bool:
        return self.needs_clock or "time" in self.takes


Templates = Mapping[str, Template]


def variables(expression: exp.Expr) -> set[str]:
    return {column.name for column in expression.find_all(exp.Column)}


@cache
def builtin_templates() -> Templates:
    return _read_folder(SQL_TEMPLATES / "aggregates")


def load_templates(folder: Path | None) -> Templates:
    """The built-in aggregates, and those in a user's folder."""
    if folder is None:
        return builtin_templates()
    if not folder.is_dir() or not (own := _read_folder(folder)):
        raise InputError(f"aggregates: {folder} is not a folder of .sql files.")
    if taken := sorted(own.keys() & builtin_templates().keys()):
        raise InputError(f"aggregates: {folder / taken[0]}.sql has a built-in aggregate's name. Rename it.")
    return {**builtin_templates(), **own}


def _read_folder(folder: Path) -> dict[str, Template]:
    paths = sorted((path for path in folder.iterdir() if path.name.endswith(".sql")), key=lambda p: p.name)
    return {template.name: template for template in map(_read, paths)}


def _read(path: Path) -> Template:
    try:
        text = path.read_text(encoding="utf-8-sig")
        header = dict(re.findall(r"^--[ \t]*([a-z]+):[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))
        sql = re.sub(r"^--.*$", "", text, flags=re.MULTILINE).strip().removesuffix(";")
        takes = re.findall(r"\w+", header.pop("takes", ""))
        others = re.findall(r"^--[ \t]*on ([a-z, ]+):[ \t]*(.*?)[ \t]*$", text, re.MULTILINE)
        on = [(dialect, formula) for names, formula in others for dialect in re.findall(r"\w+", names)]
        fields = {**header, "name": path.name.removesuffix(".sql"), "sql": sql, "takes": takes, "on": on}
        template = pydantic.TypeAdapter(Template).validate_python(fields)
        check_template(template)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"aggregate {path}: `-- {first['loc'][0]}:` {first['msg'].lower()}.") from error
    except ValueError as error:
        raise InputError(f"aggregate {path}: {error}") from error
    return template


def check_template(template: Template) -> None:
    """Raise ValueError unless the template is one aggregate expression over the known variables."""
    allowed = VARIABLES - (set() if template.takes else {"value"})
    allowed -= set() if template.rows == "span" else {"span"}
    for sql in filter(None, (template.sql, template.merged, *dict(template.on).values())):
        try:
            expression = _parse(sql)
        except sqlglot.errors.SqlglotError as error:
            raise ValueError(f"{sql!r} is not a SQL expression.") from error
        if unknown := sorted(variables(expression) - allowed):
            raise ValueError(f"{unknown[0]} is not a variable here. Use: {', '.join(sorted(allowed))}.")
        if expression.find(exp.Query, exp.Window, exp.Block) or not expression.find(exp.AggFunc):
            raise ValueError("write one expression over aggregate functions, such as MAX(value).")
        for column in expression.find_all(exp.Column):
            if column.name in ROW_VARIABLES and not column.find_ancestor(exp.AggFunc, exp.WithinGroup):
                raise ValueError(f"{column.name} belongs to one row, so it must be inside an aggregate.")


@cache
def _parse(sql: str) -> exp.Expr:
    return sqlglot.parse_one(sql, dialect="duckdb")
