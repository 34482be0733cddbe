"""A plan as a dbt model, with its sources and a description of each column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml
from sqlglot import exp

from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.written import stored_tables
from sqlfeat.errors import InputError, suggestion
from sqlfeat.execution.export import SIGNATURE, exportable
from sqlfeat.execution.job import Job
from sqlfeat.files import staged_folder

_WORD = re.compile(r"[a-z_][a-z0-9_]*")
# Stands in the SQL for the braces of a call to dbt, while those in the user's names and values are escaped.
_OPEN = "\0"
_MODEL_NAME = re.compile(r"[\w -]+")

_Place = tuple[str, str]  # a table's namespace, and its name there


def write_dbt(job: Job, dialect: Dialect, folder: Path, name: str, refs: Iterable[str] = ()) -> None:
    """Each of `refs` is a table that another dbt model builds, as `TABLE` or `TABLE=MODEL`."""
    if not _WORD.fullmatch(name):
        raise InputError(f"name {name!r}: a dbt model's name is lower-case letters, digits and underscores.")
    query = exportable(job, dialect).copy()
    models = _models(stored_tables(query), dialect, refs)
    if name in map(str.lower, models.values()):
        raise InputError(f"name {name}: the model would read itself through ref(). Choose another.")
    sources = _read_through_dbt(query, dialect, name, models)
    if any(table["identifier"].lower() == name for source in sources for table in source["tables"]):
        raise InputError(f"name {name}: dbt would overwrite the source table of that name. Choose another.")
    label = job.plan.schema.label
    columns = [
        {"name": _escaped(column), "description": _escaped(text), "quote": True}
        for column, text in zip(job.outputs, job.output.descriptions(job.plan), strict=True)
    ]
    description = _escaped(job.output.heading(f"Each row of {job.label_table.name}", label.target))
    config: dict[str, Any] = {"materialized": "table"}
    if dialect.bulk_settings and not dialect.carried_settings:
        config["pre_hook"] = [f"SET LOCAL {key} = {value}" for key, value in dialect.bulk_settings.items()]
    model = {"name": name, "description": description, "config": config, "columns": columns}
    with staged_folder(folder, is_users=_is_edited) as stage:
        text = _escaped(dialect.render(query, pretty=True)).replace(_OPEN, "{{")
        (stage / f"{name}.sql").write_text(_with_checksum("--", text + "\n"), encoding="utf-8")
        properties = {"version": 2, **({"sources": sources} if sources else {}), "models": [model]}
        text = yaml.safe_dump(properties, sort_keys=False, allow_unicode=True, width=110)
        (stage / f"{name}.yml").write_text(_with_checksum("#", f"# {SIGNATURE}\n{text}"), encoding="utf-8")


def _with_checksum(comment_mark: str, text: str) -> str:
    return f"{comment_mark} Checksum {_checksum(text)}\n{text}"


def _is_edited(path: Path) -> bool:
    first, _, text = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return not first.endswith(_checksum(text))


def _checksum(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _models(read: list[exp.Table], dialect: Dialect, refs: Iterable[str]) -> dict[_Place, str]:
    """The model that builds each of the tables that `refs` name."""
    fold = str.lower if dialect.ignores_case else str
    places, models = {_place(table, dialect) for table in read}, {}
    for given in refs:
        table, _, model = given.partition("=")
        found = [place for place in places if fold(table) in (fold(place[1]), fold(".".join(place)))]
        if not found:
            names = (relation for _, relation in places)
            raise InputError(f"ref {table}: the SQL reads no such table. {suggestion(table, names)}")
        if len(found) > 1:
            raise InputError(
                f"ref {table}: it may be {' or '.join(sorted(map('.'.join, found)))}. Give its schema too."
            )
        models[found[0]] = model or found[0][1]
        if not _MODEL_NAME.fullmatch(models[found[0]]):
            raise InputError(f"ref {given}: no dbt model can have that name. Write {table}=MODEL.")
    return models


def _place(table: exp.Table, dialect: Dialect) -> _Place:
    return table.db or dialect.default_namespace, table.name


def _read_through_dbt(
    query: exp.Select, dialect: Dialect, model: str, models: Mapping[_Place, str]
) -> list[dict[str, Any]]:
    """Change each table into a call of `ref` or `source`. Give a source to declare for each namespace."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    names: dict[str, str] = {}
    for node in stored_tables(query):
        namespace, relation = _place(node, dialect)
        if built_by := models.get((namespace, relation)):
            call = f"ref('{built_by}')"
        else:
            source = names.setdefault(namespace, f"{model}_{_word(namespace, len(names))}")
            own = tables[namespace]
            call = f"source('{source}', '{own.setdefault(relation, _word(relation, len(own)))}')"
        # With --empty, dbt makes the call a subquery, under an alias in which it does not quote the name.
        as_it_is = "" if relation.isidentifier() else ".render()"
        node.replace(
            exp.Table(
                this=exp.Var(this=f"(SELECT * FROM {_OPEN} {call}{as_it_is} }}}})"),
                alias=node.args.get("alias") or exp.TableAlias(this=node.this),
                joins=node.args.get("joins"),
            )
        )
    return [
        {
            "name": source,
            "schema": _escaped(namespace) or "{{ target.schema }}",
            "tables": [
                {"name": word, "identifier": _escaped(name)}
                for name, word in sorted(tables[namespace].items())
            ],
        }
        for namespace, source in names.items()
    ]


def _word(name: str, position: int) -> str:
    return name if _WORD.fullmatch(name) else f"{re.sub('[^a-z0-9]+', '_', name.lower())}_{position}"


def _escaped(text: str) -> str:
    """dbt runs everything through Jinja, even comments, and that changes line endings."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text).replace("\r", "{{ '\\r' }}")
