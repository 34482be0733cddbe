"""CSV files as tables.

DuckDB's reader splits the cells, and each column is then typed by all of its values. DuckDB's own guess would
read 01/02/2024 one way without a word, and turn a column into text for one stray value.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.csv_layout import Layout, layout_of
from sqlfeat.engines.duckdb import DuckDB
from sqlfeat.errors import InputError, QueryError

_LINES, _CELLS = "sqlfeat_lines", "sqlfeat_cells"
_NUMBERS, _TIMES = ("decimal_point", "decimal_comma"), ("day_first", "month_first")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


class NoRowsError(Exception):
    """Unlike a damaged file, this one can be passed over without losing a row."""


@dataclass(frozen=True)
class _Census:
    """A column's distinct values: see duckdb_csv_columns.sql."""

    name: str
    cells: int = 0
    boolean: int = 0
    integer: int = 0
    decimal_point: int = 0
    decimal_comma: int = 0
    day_first: int = 0
    month_first: int = 0
    time_like: int = 0
    ambiguous: str | None = None
    is_whole_by_point: bool = False
    is_whole_by_comma: bool = False
    has_clock: bool = False
    has_comma: bool = False
    has_codes: bool = False
    is_two_letters: bool = False

    def accepted(self, reading: str) -> int:
        return int(getattr(self, reading))

    def fitting(self, readings: Sequence[str]) -> list[str]:
        return [reading for reading in readings if self.accepted(reading) == self.cells > 0]


def load_csv(db: DuckDB, name: str, source: Path, files: Sequence[Path]) -> list[str]:
    """Make the table from the files of `source`, a file or a folder. Return what its user should be told."""
    place = source
    try:
        layouts = []
        for place in files:
            layouts.append(layout_of(place))
            if set(layouts[-1].names.values()) != set(layouts[0].names.values()):
                raise InputError(f"its columns are not those of {files[0].name}. Move it to another folder.")
            _add_cells(
                db, place, layouts[-1], _partition(place.relative_to(source)), is_first=len(layouts) == 1
            )
        place = source
        typing = _Typing(db, layouts[0].separator)
        if not typing.rows:
            raise NoRowsError(f"{place} has a header and no rows, so its columns' types are unknown.")
        db.write([_create(name, sql.select(typing.columns(), sql.table(_CELLS)))])
        return typing.cautions
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except QueryError as error:
        raise InputError(f"{place}: {_reason(error)}") from None
    finally:
        db.write([exp.Drop(tables=[sql.table(each)], kind="TABLE", exists=True) for each in (_LINES, _CELLS)])


def _create(name: str, rows: exp.Query) -> exp.Expr:
    return exp.Create(this=sql.table(name), kind="TABLE", expression=rows, replace=True)


def _partition(path: Path) -> dict[str, str]:
    """The columns in the names of Hive's folders: `year=2024/part-0.csv`."""
    pairs = (part.partition("=") for part in path.parts[:-1] if "=" in part)
    return {name: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, _, value in pairs}


def _reason(error: QueryError) -> str:
    details = str(error.__context__)
    line = re.search(r"CSV Error on Line: (\d+)", details)
    causes = {
        "Invalid unicode": 'is not UTF-8 text. Save the file as "CSV UTF-8"',
        "Expected Number of Columns": "has more cells than the header. Put values with a separator in quotes",
        "unterminated quote": 'has a stray quote. Close it, or write it twice ("") within a quoted value',
        "Maximum line size": "is too long. Check it for a quote that is left open",
    }
    if "invalid state" in details:
        return "it mixes kinds of line ending, or has a stray quote. Open it and save it again."
    cause = next((cause for sign, cause in causes.items() if sign in details), None)
    return f"line {line[1]} {cause}." if line and cause else f"{str(error).rstrip('.')}. Export it again."


def _add_cells(db: DuckDB, file: Path, layout: Layout, partition: dict[str, str], is_first: bool) -> None:
    # One more column than the header has takes the empty cell after a separator that ends each row.
    raw = [sql.column(f"c{position}") for position in range(layout.width + 1)]
    cells = [sql.call("TRIMMED", column) for column in raw]
    types = [exp.PropertyEQ(this=sql.name(column.name), expression=sql.literal("VARCHAR")) for column in raw]
    options: dict[str, bool | str] = {
        "auto_detect": False,
        "header": False,
        "hive_partitioning": False,
        "delim": layout.separator,
        "quote": '"',
        "escape": '"',
        # An empty cell stays empty, so that NULL marks a cell that a short row lacks.
        "nullstr": "\x01",
        "null_padding": True,
        "parallel": False,
        "strict_mode": not layout.has_mixed_line_ends,
    }
    reader = sql.call(
        "READ_CSV",
        sql.literal(escape(str(file.absolute()))),
        sql.equal(sql.column("columns"), exp.Struct(expressions=types)),
        *(sql.equal(sql.column(option), sql.literal(value)) for option, value in options.items()),
    )
    lines = sql.select(
        [exp.Star()], exp.Table(this=reader), where=[sql.not_null(sql.call("COALESCE", *cells))]
    )
    lines.set("offset", exp.Offset(expression=sql.literal(layout.rows_above_data)))
    db.write([_create(_LINES, lines)])

    last = max(layout.names)
    faults = {
        "fewer cells than the header. Complete it, or remove it if it is a note": sql.is_null(raw[last]),
        "more cells than the header. Put values with a separator in quotes": sql.not_null(
            sql.call("COALESCE", *cells[last + 1 :])
        ),
    }
    for fault, test in faults.items():
        if found := _first(db, _LINES, test, raw[0]):
            raise InputError(
                f"row {found[0] + 1:,} below the header, which begins {found[1]!r:.40}, has {fault}."
            )

    named = [sql.alias(cells[position], name) for position, name in layout.names.items()]
    named += [
        sql.alias(sql.call("TRIMMED", sql.literal(value)), name)
        for name, value in partition.items()
        if name not in layout.names.values()
    ]
    # Files that were joined end to end repeat their header.
    same = [exp.NullSafeEQ(this=cells[at], expression=sql.literal(name)) for at, name in layout.names.items()]
    is_filled = sql.any_of([exp.Not(this=sql.call("IS_PLACEHOLDER", cells[at])) for at in layout.names])
    is_data = [exp.Not(this=sql.parenthesised(sql.all_of(same))), is_filled]
    rows = sql.select(named, sql.table(_LINES), where=is_data)
    db.write(
        [
            _create(_CELLS, rows)
            if is_first
            else exp.Insert(this=sql.table(_CELLS), expression=rows, by_name=True)
        ]
    )


def _first(db: DuckDB, table: str, test: exp.Expr, shown: exp.Expr) -> tuple[Any, ...] | None:
    """The position of the first row that passes, and a value of it."""
    position = sql.column("rowid")
    query = sql.select(
        [position, shown], sql.table(table), where=[test], order=[sql.ascending(position)], limit=1
    )
    found = db.fetch(query)
    return tuple(column[0].as_py() for column in found.columns) if len(found) else None


class _Typing:
    def __init__(self, db: DuckDB, separator: str) -> None:
        self.db, self.separator = db, separator
        self.cautions: list[str] = []
        counted = {row[0]: _Census(*row) for row in db.facts("duckdb_csv_columns")}
        names = [column.name for column in db.describe(sql.select([exp.Star()], sql.table(_CELLS)))]
        self.censuses = [counted.get(name, _Census(name)) for name in names]
        self.rows = db.fetch(sql.select([exp.Count(this=exp.Star())], sql.table(_CELLS)))[0][0].as_py()

    def columns(self) -> list[exp.Expr]:
        is_last = sql.equal(sql.column("rowid"), sql.literal(self.rows - 1))
        cells = [sql.column(census.name) for census in self.censuses]
        last = _first(self.db, _CELLS, is_last, exp.Array(expressions=cells))
        if last and None in last[1] and _TOTAL.fullmatch(next(filter(None, last[1]), "")):
            raise InputError("its last row is a total. Remove that row.")
        return [sql.alias(self._typed(census), census.name) for census in self.censuses]

    def _typed(self, census: _Census) -> exp.Expr:
        cell = sql.column(census.name)
        if plain := census.fitting(["boolean", "integer"]):
            return sql.call(f"AS_{plain[0]}", cell)
        if census.fitting(_TIMES):
            time = sql.call(f"AS_{self._choose(census, _TIMES)}", cell)
            return time if census.has_clock else sql.cast(time, "date")
        if census.fitting(_NUMBERS) and not census.has_codes:
            reading = self._choose(census, _NUMBERS)
            is_whole = census.is_whole_by_point if reading == "decimal_point" else census.is_whole_by_comma
            number = sql.call(f"AS_{reading}", cell)
            return sql.cast(number, "bigint") if is_whole else number
        self._report_strays(census)
        missing = [sql.call("IS_NULL_WORD", cell)]
        if not census.is_two_letters:  # among such codes, NA is one of them
            missing.append(sql.equal(cell, sql.literal("NA")))
        return sql.when([sql.any_of(missing)], exp.Null(), cell)

    def _choose(self, census: _Census, readings: tuple[str, str]) -> str:
        """Where a column can be read in two ways, the file's other columns may settle it."""
        fitting = census.fitting(readings)
        if len(fitting) == 1 or census.ambiguous is None:
            return fitting[0]
        settled = {found[0] for other in self.censuses if len(found := other.fitting(readings)) == 1}
        if len(settled) == 1:
            return settled.pop()
        if readings == _NUMBERS and self.separator != ";" and not census.has_comma:
            return "decimal_point"
        doubt = "day first or month first. Write dates as 2024-01-31"
        if readings == _NUMBERS:
            doubt = "a fraction or thousands. Save it with commas between cells, and numbers as 1234.5"
        raise InputError(f"column {census.name}: {census.ambiguous!r} could be {doubt}.")

    def _report_strays(self, census: _Census) -> None:
        """A column of times that is left as text would leave its rows with no time, and so leak them."""
        is_time = census.time_like > census.cells / 2
        reading = max(_TIMES if is_time else _NUMBERS, key=census.accepted)
        if not is_time and (census.has_codes or census.accepted(reading) <= census.cells / 2):
            return
        cell = sql.column(census.name)
        excused = [sql.call(test, cell) for test in ("IS_NULL_WORD", "IS_PLACEHOLDER")]
        is_stray = [sql.is_null(sql.call(f"AS_{reading}", cell)), exp.Not(this=sql.any_of(excused))]
        row, value = _first(self.db, _CELLS, sql.all_of(is_stray), cell) or (0, "")
        stray = f"column {census.name}: {value!r:.40}, in row {row + 1:,} below the header,"
        if is_time:
            raise InputError(
                f"{stray} cannot be read as a time like the others. Write it as 2024-01-31 09:30."
            )
        if row in (0, self.rows - 1) and census.accepted(reading) == census.cells - 1 > 10:
            raise InputError(
                f"{stray} is not a number. Remove that row if it holds units, a note or a total."
            )
        self.cautions.append(  # which is saved with the run, and so quotes no value
            f"column {census.name} is read as text, since row {row + 1:,} below the header holds no number."
        )
