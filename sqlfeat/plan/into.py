"""Features into a table or a view, in one transaction. The rows never leave the database."""

import warnings
from typing import Literal, get_args
from uuid import uuid4

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.errors import InputError, QueryError, SqlfeatError, suggestion
from sqlfeat.plan.binding import Binding, count_rows
from sqlfeat.plan.validation import MAX_NAME_BYTES

IfExists = Literal["fail", "replace", "append"]


def write_into(binding: Binding, name: str, view: bool, if_exists: IfExists) -> int | None:
    """Give the number of rows written, or None for a view."""
    target = _target(name)
    if if_exists not in get_args(IfExists):
        raise InputError(f"if_exists: found {if_exists!r}. {suggestion(if_exists, get_args(IfExists))}")
    if if_exists == "append" and (view or not binding.labels.time):
        reason = (
            "a view holds no rows" if view else "the plan's task has no time, so there are no new cutoffs"
        )
        raise InputError(f"into {name}: cannot append, since {reason}. Use --replace.")

    existing = _existing(binding, name)
    kind, rows_before = "VIEW" if view else "TABLE", 0
    if existing is None:
        statements = [_create(target, kind, binding.query)]
    elif if_exists == "replace":
        statements = _replacing(binding, target, kind)
    elif if_exists == "append":
        statements, rows_before = _appending(binding, target, existing), count_rows(binding.db, target)
    else:
        raise InputError(
            f"into {name}: it already exists. Choose another name, or add --replace or --append."
        )
    try:
        with binding.db.expecting(binding.label_rows):
            binding.db.write(statements)
    except QueryError as error:
        # The catalog does not list empty schemas, so a misspelt one could not be refused sooner.
        is_unknown = target.db not in {"", *(table.namespace for table in binding.catalog.tables)}
        failure = InputError if is_unknown else SqlfeatError
        raise failure(f"into {name}: nothing was written: {error}") from error
    if existing and if_exists == "append":
        _warn_of_late_rows(binding, target, name)
    return None if view else count_rows(binding.db, target) - rows_before


def _target(name: str) -> exp.Table:
    *namespace, relation = parts = name.split(".")
    if len(parts) > 2 or not all(0 < len(part.encode()) <= MAX_NAME_BYTES for part in parts):
        raise InputError(f"into {name!r}: give TABLE or SCHEMA.TABLE, each of 1 to {MAX_NAME_BYTES} bytes.")
    return sql.table(relation, namespace=next(iter(namespace), None))


def _existing(binding: Binding, name: str) -> str | None:
    """The full name of the table or view that this name finds, unless that is one of the sources."""
    catalog = binding.catalog
    fold = str if binding.db.dialect == "postgres" else str.lower
    known = {
        fold(short): table.name for table in catalog.tables for short in [catalog.short_name(table.name)]
    }
    known |= {fold(table.name): table.name for table in catalog.tables}
    existing = known.get(fold(name))
    if existing and existing in {known.get(fold(source)) for source in binding.job.source_names}:
        raise InputError(f"into {name}: that is a source table, which is never written. Choose another name.")
    return existing


def _create(target: exp.Table, kind: str, query: exp.Select) -> exp.Expr:
    return exp.Create(this=target, kind=kind, expression=query)


def _replacing(binding: Binding, target: exp.Table, kind: str) -> list[exp.Expr]:
    drop = exp.Drop(tables=[target], kind=kind)
    if binding.db.dialect != "postgres" or kind == "VIEW":
        # Dropping comes first, so that the statement fails if a source is a view of the old table.
        return [drop, _create(target, kind, binding.query)]
    # Dropping comes last, since it locks out readers. Postgres refuses it if a view depends on the table.
    draft = sql.table(f"sqlfeat_{uuid4().hex}", namespace=target.db or _namespace(binding, target))
    rename = exp.Alter(this=draft, kind="TABLE", actions=[exp.AlterRename(this=sql.table(target.name))])
    return [_create(draft, kind, binding.query), drop, rename]


def _namespace(binding: Binding, target: exp.Table) -> str | None:
    return binding.catalog.table(binding.catalog.full_name(target.name)).namespace


def _appending(binding: Binding, target: exp.Table, existing: str) -> list[exp.Expr]:
    names, cutoff = binding.column_names, binding.labels.time
    assert cutoff
    if differing := sorted(binding.catalog.table(existing).by_name.keys() ^ set(names)):
        raise InputError(
            f"into {existing}: its columns are not this plan's ({differing[0]} is in only one of the two). "
            "Choose another name, or use --replace."
        )
    new, old = sql.column(cutoff, "candidate"), sql.column(cutoff, "written")
    written = sql.table(target.name, "written", target.db)

    def none_written(test: exp.Expr) -> exp.Expr:
        return exp.Not(this=exp.Exists(this=sql.select([sql.literal(1)], written, where=[test])))

    # The first step holds the label rows. Narrowing it spares computing the features of old cutoffs.
    query = binding.query
    labels = query.ctes[0]
    is_new = [
        none_written(sql.equal(old, new)),
        sql.any_of([sql.not_null(new), none_written(sql.is_null(old))]),
    ]
    labels.set("this", sql.select([exp.Star()], sql.subquery(labels.this, "candidate"), where=is_new))
    insert = exp.Insert(
        this=exp.Schema(this=target, expressions=list(map(sql.name, names))), expression=query
    )
    if binding.db.dialect != "postgres":
        return [insert]
    # Without it, two runs at once would each find the same cutoffs missing.
    lock = exp.Command(
        this="LOCK", expression=f"{sql.render(target, 'postgres')} IN SHARE ROW EXCLUSIVE MODE"
    )
    return [lock, insert]


def _warn_of_late_rows(binding: Binding, target: exp.Table, name: str) -> None:
    """A cutoff is appended once, so label rows that came to it later have no features."""
    assert binding.labels.time
    cutoff, labels = sql.column(binding.labels.time), sql.subquery(binding.query.ctes[0].this, "asked")
    written = count_rows(binding.db, target, [sql.among([cutoff], sql.select([cutoff], labels))])
    if (late := count_rows(binding.db, labels, [sql.not_null(cutoff)]) - written) > 0:
        warnings.warn(
            f"{binding.labels.name} has {late:,} more row{'s' * (late > 1)} than {name} at cutoffs that were "
            f"appended before. To add them, delete those cutoffs from {name} and append again.",
            stacklevel=4,
        )
