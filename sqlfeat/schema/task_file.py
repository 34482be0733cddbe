"""The task as TOML."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit
from tomlkit.items import Table

from sqlfeat.errors import InputError, suggestion
from sqlfeat.schema import limits
from sqlfeat.schema.task import LinkOptions, Task

SECTIONS = ("recipe", "tables", "links")
_HEADING = (
    "A sqlfeat task. The comments give the evidence for what was inferred; correct whatever is wrong.",
    'A table takes key, time, loaded_at, valid_until, known_at and roles = { COLUMN = "category" }.',
    "To keep a table or a column out of all features, list it under [task] in ignore = [...].",
)

# Comments for a task file, by table name, by link, and for its top under None.
Comments = Mapping[str | LinkOptions | None, Sequence[str]]


def read_task(path: Path) -> Task:
    try:
        document = _parse(path)
        options = document.pop("task", None)
        for name in document:
            if name not in SECTIONS:
                hint = "Move it under [task]." if name in Task.model_fields else ""
                raise InputError(
                    f"{name}: there is no such section. {hint or suggestion(name, ['task', *SECTIONS])}"
                )
        if not isinstance(options, dict):
            raise InputError("there is no [task] section. Add one, with table and target.")
        if twice := options.keys() & document.keys():
            raise InputError(f"{min(twice)} is given both inside [task] and as a section. Keep one.")
        task = Task(**options, **document)
    except InputError as error:
        raise InputError(f"task file {path}: {error}") from None
    if task.aggregates:
        return task.model_copy(update={"aggregates": (path.parent / task.aggregates).absolute()})
    return task


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.TASK_FILE_BYTES + 1)
        if len(content) > limits.TASK_FILE_BYTES:
            raise InputError(
                f"it is over the limit of {limits.TASK_FILE_BYTES:,} bytes. "
                "Check the path, or list fewer tables."
            )
        text = content.decode("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}. {_line_at_fault(text, error)}") from None
    except RecursionError:
        raise InputError("its lists nest too deeply. A task needs no list within a list.") from None


def _line_at_fault(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quoted with escapes, which show the curly quotes and no-break spaces of pasted text."""
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1 if number else -1].rstrip("\r")
    return f"Correct {line!a:.120}." if line.strip() else "Check for a quote or a bracket that is left open."


def check_destination(path: Path) -> None:
    """A slip of the keyboard must not put a task file in place of a database."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"cannot write {path}: a task file's name ends in .toml. Choose another path.")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Choose another path.")


def write_task(text: str, path: Path) -> None:
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".sqlfeat-") as folder:
            draft = Path(folder, "task.toml")
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another path.") from None


def task_text(task: Task, comments: Comments | None = None) -> str:
    comments = comments or {}
    options = task.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    recipe, tables, links = (options.pop(name, None) for name in SECTIONS)
    if task.aggregates:
        options["aggregates"] = str(task.aggregates.absolute())
    if task.recipe and task.recipe.start is not None:
        recipe["start"] = task.recipe.start  # TOML has dates of its own
    if links == []:
        options["links"] = []
    document = tomlkit.document()
    for line in _HEADING if comments else ():
        document.add(tomlkit.comment(line))
    document["task"] = _section(options, comments.get(None, ()))
    if recipe:
        document["recipe"] = _section(recipe, ())
    if tables is not None:
        document["tables"] = tomlkit.table(is_super_table=bool(tables))
        for name, table in tables.items():
            document["tables"][name] = _section(table, comments.get(name, ()))
    if links:
        sections = tomlkit.aot()
        for link, ends in zip(task.links or (), links, strict=True):
            plain = {end: names[0] for end, names in ends.items() if end != "match" and len(names) == 1}
            sections.append(_section(ends | plain, comments.get(link, ())))
        document["links"] = sections
    return tomlkit.dumps(document)


def _section(options: Mapping[str, Any], comments: Sequence[str]) -> Table:
    section = tomlkit.table(is_super_table=False)
    for comment in comments:
        section.add(tomlkit.comment("".join(c if c.isprintable() else " " for c in comment)))
    for name, value in options.items():
        is_prose = isinstance(value, str) and "\n" in value and "\r" not in value and value[0] != "\n"
        section[name] = tomlkit.string(value, multiline=True) if is_prose else value
    return section
