"""Words for the bodies that read a digest or a season. Their joins would tell a reader nothing."""

from dataclasses import replace
from typing import NamedTuple

from sqlfeat.features.canonical import canonical_body
from sqlfeat.features.model import LABEL, Body, Ref
from sqlfeat.features.nouns import Nouns
from sqlfeat.schema.derivations import Activity, Items, Net, Overdue, Records
from sqlfeat.schema.model import Schema, Table


class Gloss(NamedTuple):
    things: str  # in a sentence
    title: tuple[str, ...]  # in a name
    note: str = ""  # a sentence that defines a term


def gloss(nouns: Nouns, body: Body) -> Gloss | None:
    tables = [nouns.schema[name] for name in body.tables]
    for table in sorted(tables, key=lambda table: not isinstance(table.derivation, Records)):
        match made := table.derivation:
            case Records():
                return _records(nouns, body, made, next(other for other in tables if other is not table))
            case Items():
                return _items(nouns, body, table, made)
            case Net(source):
                things = f"{_this(nouns, body)}'s {nouns.rows(source)}"
                group = nouns.role(source, made.group)
                note = f"A net value is a row's own, minus the mean of the {group}'s {nouns.rows(source)}"
                return Gloss(
                    things,
                    (*_whose(nouns, body), nouns.table(source)),
                    note + " up to that row" * bool(table.time) + ".",
                )
            case Overdue(source):
                due = f"{nouns.rows(source)} due from {_this(nouns, body)} by their {made.due_at}"
                things = f"{due} and still without {nouns.rows(made.matches)}"
                return Gloss(
                    things,
                    (*_whose(nouns, body), nouns.table(source), f"without_{nouns.table(made.matches)}"),
                )
            case Activity():
                *others, last = map(nouns.rows, made.sources)
                things = f"{_this(nouns, body)}'s {', '.join(others)} and {last} (one per instant)"
                return Gloss(things, (*_whose(nouns, body), "activity"))
    return None


def season(schema: Schema, body: Body) -> tuple[Body, str, str] | None:
    """The body without its join on a place in a cycle, that place's name, and the label row's time."""
    for equal in body.equalities:
        own = [schema.label_table[ref.column] for ref in equal if ref.instance == LABEL]
        if own and (time := own[0].source):
            rest = tuple(other for other in body.equalities if other != equal)
            return canonical_body(replace(body, equalities=rest)), equal[-1].column, time.name
    return None


def _items(nouns: Nouns, body: Body, table: Table, items: Items) -> Gloss:
    column, plural = ".".join([items.column, *(items.path or ())]), f"{table.columns[1].name}s"
    within = "in" if items.path is None else "of"
    if items.source is None:
        return Gloss(f"{plural} {within} this row's {column}", (column, plural))
    if nouns.schema[items.source].key == (items.holder,):
        return Gloss(f"{plural} {within} {_this(nouns, body)}'s {column}", (column, plural))
    things = f"{plural} {within} the {column} of {_this(nouns, body)}'s {nouns.rows(items.source)}"
    return Gloss(things, (*_whose(nouns, body), nouns.table(items.source), column, plural))


def _records(nouns: Nouns, body: Body, records: Records, held: Table) -> Gloss:
    item = nouns.role(held.name, records.item)
    if isinstance(held.derivation, Items):
        things, title, _ = _items(nouns, body, held, held.derivation)
    elif held.key == (records.holder,):
        things, title = f"{_this(nouns, body)}'s {item}", (item,)
    else:
        things, title = (
            f"each {item} in {_this(nouns, body)}'s {nouns.rows(held.name)}",
            (nouns.table(held.name),),
        )
    holders = nouns.rows(nouns.parent(records.source, records.via) or records.source)
    note = (
        f"The lift of a {item} is how far {holders} with it are above the average, shrunk where they are few."
    )
    return Gloss(things, title, note)


def _key(nouns: Nouns, body: Body) -> str:
    return nouns.role(nouns.schema.label.table, body.label_columns[0])


def _this(nouns: Nouns, body: Body) -> str:
    return f"this {_key(nouns, body)}"


def _whose(nouns: Nouns, body: Body) -> tuple[str, ...]:
    """A name leaves it out where the label row is about one thing."""
    return (_key(nouns, body),) * (len(nouns.subjects) > 1)


def is_item(schema: Schema, body: Body, ref: Ref) -> bool:
    return isinstance(body.table(schema, ref.instance).derivation, Items)
