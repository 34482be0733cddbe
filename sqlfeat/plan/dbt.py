"""A plan as a dbt model, with its sources and a description of each column."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.sql import Dialect
from sqlfeat.engines.base import POSTGRES_BULK_SETTINGS
from sqlfeat.errors import InputError
from sqlfeat.plan.atomic import staged_folder
from sqlfeat.plan.job import Job, stored_tables

_DEFAULT_NAMESPACE = {"duckdb": "main", "postgres": "public", "spark": "default"}
_WORD = re.compile(r"[a-z_][a-z0-9_]*")
# Stands in the SQL for the braces of a call to dbt, while those in the user's names and values are escaped.
_OPEN = "\0"


def write_dbt(job: Job, dialect: Dialect, folder: Path, name: str) -> None:
    if not _WORD.fullmatch(name):
        raise InputError(f"name {name!r}: a dbt model's name is lower-case letters, digits and underscores.")
    query = job.query(dialect).copy()
    sources = _read_through_sources(query, dialect, name)
    if any(table["identifier"].lower() == name for source in sources for table in source["tables"]):
        raise InputError(f"name {name}: dbt would overwrite the source table of that name. Choose another.")
    label = job.plan.schema.label
    columns = [
        {"name": _escaped(feature), "description": _escaped(job.plan.describe(feature)), "quote": True}
        for feature in job.plan.features
    ]
    description = _escaped(
        f"Features for predicting {label.target}, one row for each row of {job.label_name}."
    )
    config: dict[str, Any] = {"materialized": "table"}
    if dialect == "postgres":
        config["pre_hook"] = [f"SET LOCAL {key} = {value}" for key, value in POSTGRES_BULK_SETTINGS.items()]
    model = {"name": name, "description": description, "config": config, "columns": columns}
    with staged_folder(folder) as stage:
        text = _escaped(sql.render(query, dialect, pretty=True)).replace(_OPEN, "{{")
        (stage / f"{name}.sql").write_text(text + "\n", encoding="utf-8")
        properties = {"version": 2, "sources": sources, "models": [model]}
        text = yaml.safe_dump(properties, sort_keys=False, allow_unicode=True, width=110)
        (stage / f"{name}.yml").write_text(text, encoding="utf-8")


def _read_through_sources(query: exp.Select, dialect: Dialect, model: str) -> list[dict[str, Any]]:
    """Change each table into a call of `source`, and give the sources to declare: one for each namespace."""
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    names: dict[str, str] = {}
    for node in list(stored_tables(query)):
        namespace = node.db or _DEFAULT_NAMESPACE[dialect]
        source = names.setdefault(namespace, f"{model}_{_word(namespace, len(names))}")
        own = tables[namespace]
        table = own.setdefault(node.name, _word(node.name, len(own)))
        node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
        node.set("this", exp.Var(this=f"{_OPEN} source('{source}', '{table}') }}}}"))
        node.set("db", None)
    return [
        {
            "name": source,
            "schema": _escaped(namespace),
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
    """dbt runs everything through Jinja, even comments."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
