"""What texts, JSON, structs and arrays hold: as computed columns, and as tables of words and members."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.summaries import TableQueries
from sqlfeat.engines import Database
from sqlfeat.errors import QueryError
from sqlfeat.features.constants import MIN_OCCURRENCES, Summary
from sqlfeat.inspection.documents import Path, fields_of, is_array, path_of
from sqlfeat.inspection.privacy import is_personal, is_private_value
from sqlfeat.inspection.sampling import Sampler
from sqlfeat.kinds.growing import GrowingSchema
from sqlfeat.kinds.items import Items, is_item, item_column, pieces
from sqlfeat.schema.model import Column, ColumnName, Role, Table, Type

_PHRASES = 100  # a category with more values than this may be a text, such as a shop's name
_FEWEST_SPACES = 0.3  # in the mean text: with fewer, it is a code
_FREELY_WRITTEN = 0.1  # distinct texts for each row. A stock phrase's length would only stand for the phrase.
_FILLED = 0.2  # the share of the rows that must have a field
_WORDS = 1_000  # that may be tried one by one
_RAREST_WORD = 0.003  # of the texts, that must hold it


@dataclass
class Unpacking:
    """Every figure comes from a sample of the rows that training could see."""

    db: Database
    grown: GrowingSchema
    cutoff: exp.Expr | None
    label_rows: pa.Table
    sensitive: set[ColumnName]
    summaries: dict[ColumnName, Summary] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def run(self) -> None:
        for table in self.grown.schema.tables:
            for column in filter(lambda column: self._may_hold_more(table, column), table.columns):
                try:
                    self._unpack(table, column)
                except QueryError as error:
                    self.warnings.append(
                        f"{table.name}.{column.name} is not read: the database said: {error}"
                    )

    def _may_hold_more(self, table: Table, column: Column) -> bool:
        if not table.traits.has_links:
            return False
        if (
            table.name == self.grown.schema.label.table
            and column.stored.name not in self.label_rows.column_names
        ):
            return False
        is_text = column.role is Role.TEXT or (column.role is Role.CATEGORY and column.type is Type.TEXT)
        is_target = (table.name, column.name) == (
            self.grown.schema.label.table,
            self.grown.schema.label.target,
        )
        return is_text and not (is_target or column.source or is_personal(column.name))

    def _unpack(self, table: Table, column: Column) -> None:
        if column.type is Type.OTHER:
            return self._nested(table, column)
        if column.type is not Type.TEXT or (column.role is Role.CATEGORY and column.distinct <= 1):
            return None
        [[filled, distinct, spaces, objects, arrays]] = self._ask(
            table, self._queries(table).text_shape(column)
        )
        if objects + arrays > 0.05 * filled:  # the words of a document would hold its secrets too
            return self._nested(table, column)
        if filled and (column.role is Role.TEXT or column.distinct > _PHRASES) and spaces >= _FEWEST_SPACES:
            if distinct > _FREELY_WRITTEN * filled:
                self._add(table, column.beside(f"{column.name}_length", Role.NUMBER, "length", Type.INTEGER))
            self._split(table, column, None, filled)
        return None

    def _nested(self, table: Table, column: Column) -> None:
        if not self.db.dialect.reads_json:
            return self.warnings.append(
                f"The fields of {table.name}.{column.name} are not read, since {self.db.dialect.name} "
                "cannot read JSON exactly. To use some, make them columns of a query under [tables]."
            )
        sampler, queries = Sampler(self.db, lambda: self.grown.schema), self._queries(table)
        sampler.held = {table.name: self.label_rows} if queries.is_given else {}
        for found in sampler.run(fields_of(queries, column, _FILLED)):
            self._add(table, found)
            if is_array(found):
                [[arrays, *_]] = self._ask(table, queries.json_shape(column, path_of(found)))
                self._split(table, column, path_of(found), arrays)
        return None

    def _add(self, table: Table, column: Column) -> None:
        added = self.grown.column(table.name, column)
        if column.source and (table.name, column.source.name) in self.sensitive:
            self.sensitive.add((table.name, added.name))

    def _split(self, table: Table, column: Column, path: Path | None, texts: int) -> None:
        queries = self._queries(table)
        for source, holder in self._holders(table, column):
            items = Items(source, holder, column.name, path)
            each, test = partial(pieces, path=path), is_item(sql.column("value"), path)
            asked = queries.frequent_pieces(holder, column.name, each, test, _WORDS)
            if not (found := self._ask(table, asked)):
                continue
            distinct, pairs, squares = found[0][2:]
            added = self.grown.table(items.table(self.grown, distinct, pairs, squares, queries.step))
            if (table.name, column.name) not in self.sensitive:
                least = max(MIN_OCCURRENCES, _RAREST_WORD * texts)
                frequent = (item for item, holders, *_ in found if holders >= least and "\0" not in item)
                common = tuple(item for item in frequent if not is_private_value(item))
                self.summaries[added.name, item_column(added)] = Summary(common[:2], kinds=common)

    def _holders(self, table: Table, column: Column) -> Iterator[tuple[str | None, str]]:
        """A label row's text stands for itself. Any other belongs to an entity that the label row names."""
        if table.name == self.grown.schema.label.table:
            yield from [(None, column.name)] * (not column.known_at)
            yield from [(table.name, column.name)] * self.grown.schema.label.is_source
            return
        for _, entity in self.grown.entities() if not table.valid_until else ():
            for owner, holder in [(entity, entity.key[0]), *self.grown.children(entity)]:
                yield from [(table.name, holder)] * (owner.name == table.name)

    def _queries(self, table: Table) -> TableQueries:
        schema = self.grown.schema
        return TableQueries(Context(schema), table, self.cutoff, table.name == schema.label.table)

    def _ask(self, table: Table, query: exp.Select) -> list[list[Any]]:
        rows = self.label_rows if table.name == self.grown.schema.label.table else None
        return [list(row.values()) for row in self.db.fetch(query, rows).to_pylist()]
