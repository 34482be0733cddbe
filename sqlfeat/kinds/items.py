"""The words of texts, and the members of arrays, as rows. `searching.unpacking` finds the columns."""

from __future__ import annotations

import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import beginning, nested
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.known_rows import KNOWN, known_rows
from sqlfeat.features.feature import Body, Feature
from sqlfeat.features.templates import COUNT
from sqlfeat.kinds.growing import GrowingSchema, chain, copied, named_apart
from sqlfeat.kinds.kind import Offer, TableKind
from sqlfeat.schema.model import Column, ColumnName, KeySize, Role, Schema, Table, Type
from sqlfeat.wording.nouns import Nouns, Paraphrase

# Engines and locales agree on no wider idea of a letter, or of its case.
_BETWEEN_WORDS = string.punctuation + "\t\n\r"
_SHORTEST_WORD, _LONGEST_ITEM = 2, 40
_FIRST_TRIED = 240  # the rarer items follow if many of these tell
_HOLDER, _ITEM = sql.column("holder"), sql.column("item")


class Holding(NamedTuple):
    """Pairs of a holder and an item."""

    table: Table
    holder: str
    item: str


@dataclass(frozen=True)
class Items(TableKind):
    """The distinct words of a text, or members of an array, for each value of `holder`.

    The table's columns are the holder, the item and, if the source's rows have times, when that was known.
    With no `source`, the texts are those of whichever label rows are getting features.
    """

    source: str | None
    holder: str
    column: str
    path: tuple[str, ...] | None = None  # the keys that lead to an array. None for words.
    kind: Literal["items"] = "items"
    has_windows = False
    lists_members = True

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,) if self.source else ()

    def table(self, grown: GrowingSchema, distinct: int, pairs: float, squares: float, step: int) -> Table:
        """The figures are of one row in `step`: the items, their holders' sum and the sum of its squares."""
        source = grown.schema[self.source or grown.schema.label.table]
        noun = "word" if self.path is None else "member"
        item = Column(noun, Type.TEXT, role=Role.CATEGORY, distinct=round(distinct * step**0.5))
        is_timed = self.source and (grown.is_timed(source) or source[self.column].known_at)
        known = [grown.instant("known_at")] * bool(is_timed and grown.schema.cutoff)
        holder, item, *known = named_apart(copied(source[self.holder]), item, *known)
        rows, holders = round(pairs * step), holder.distinct or source.rows
        owner = source.relation if self.source else "own"
        return Table(
            "_".join([owner, self.column, *(self.path or ()), f"{noun}s"]),
            (holder, item, *known),
            time=known[0].name if known else None,
            rows=rows,
            lifespan=source.lifespan,
            key_sizes=(
                KeySize((holder.name,), holders, max(round(rows / max(holders, 1)), 4), 1, 0),
                KeySize((item.name,), item.distinct, round(step * squares / pairs), 1, source.lifespan),
            ),
            derivation=self,
        )

    @classmethod
    def propose(cls, grown: GrowingSchema) -> Iterator[Body]:
        for key, entity in grown.entities():
            for table, holder, _ in items_of(grown, entity):
                yield chain(key, [(table.name, holder, "")])
        for table, holder, _ in item_tables(grown, None):
            yield chain(holder, [(table.name, holder, "")])

    @classmethod
    def candidates(cls, offer: Offer, body: Body) -> Iterator[Feature | None]:
        graph = offer.graph
        yield graph.aggregate(COUNT, body)
        for tests in graph.kinds(body):
            yield from (
                graph.aggregate("exists", replace(body, conditions=(test,))) for test in tests[:_FIRST_TRIED]
            )

    def query(self, table: Table, context: Context, read: Reader) -> exp.Query:
        each = partial(pieces, path=self.path)
        if self.source:
            source = context.schema[self.source]
            rows = known_rows(context, read, source, {"holder": self.holder}, {"item": (self.column, each)})
        else:
            column, cte = context.label_column(self.column), context.label_cte
            labels = sql.table(cte, "texts") if cte else read(context.schema.label_table, "texts")
            both = [
                sql.alias(values.typed(column, "texts"), "holder"),
                sql.alias(each(column, "texts"), "item"),
            ]
            rows = sql.select(both, labels)
        first = [exp.Min(this=sql.column(KNOWN))] if table.time else []
        return sql.select(
            map(sql.alias, [_HOLDER, _ITEM, *first], table.stored),
            sql.subquery(rows, "pieces"),
            where=[is_item(_ITEM, self.path)],
            group=[_HOLDER, _ITEM],
        )

    def inputs(self, schema: Schema, column: str) -> list[ColumnName]:
        return [(self.source or schema.label.table, self.column)]

    def watched(self, name: str, source: str | None, rows: Table) -> Iterator[Column]:
        """An array's length stands in for its members."""
        if self.source == source and self.path and self.column in rows.by_name:
            yield rows[self.column].beside(name, Role.UNUSED, "json_length", Type.INTEGER, *self.path)

    def paraphrase(self, nouns: Nouns, table: str, body: Body) -> Paraphrase:
        column, plural = ".".join([self.column, *(self.path or ())]), f"{item_column(nouns.schema[table])}s"
        within = "in" if self.path is None else "of"
        if self.source is None:
            return Paraphrase(f"{plural} {within} this row's {column}", (column, plural))
        if nouns.schema[self.source].key == (self.holder,):
            return Paraphrase(f"{plural} {within} {nouns.this(body)}'s {column}", (column, plural))
        things = f"{plural} {within} the {column} of {nouns.this(body)}'s {nouns.rows(self.source)}"
        return Paraphrase(things, (*nouns.whose(body), nouns.table(self.source), column, plural))


def item_column(table: Table) -> str:
    _holder, item, *_ = table.columns
    return item.name


def item_tables(grown: GrowingSchema, source: str | None, holder: str | None = None) -> Iterator[Holding]:
    for table in grown.schema.tables:
        items = table.derivation
        if isinstance(items, Items) and items.source == source and holder in (None, items.holder):
            yield Holding(table, items.holder, item_column(table))


def items_of(grown: GrowingSchema, entity: Table) -> Iterator[Holding]:
    """The words and members in the entity's own row, and in those of its children."""
    for table, holder in [(entity, entity.key[0]), *grown.children(entity)]:
        if table.name != grown.schema.label.table:
            yield from item_tables(grown, table.name, holder)


def pieces(column: Column, alias: str | None, path: tuple[str, ...] | None) -> exp.Expr:
    """A row for each word, or for each member of the array at the end of the path."""
    if path is not None:
        return sql.native("json_members", nested(column, alias, path))
    these = string.ascii_uppercase + _BETWEEN_WORDS
    text = sql.native("plain_spaces", beginning(values.typed(column, alias)))
    plain = sql.translate(text, these, string.ascii_lowercase.ljust(len(these)))
    return sql.native("split", plain, sql.literal(" "))


def is_item(piece: exp.Expr, path: tuple[str, ...] | None) -> exp.Expr:
    return sql.between(exp.Length(this=piece), _SHORTEST_WORD if path is None else 1, _LONGEST_ITEM)
