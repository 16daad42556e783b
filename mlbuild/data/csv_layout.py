"""Finds the delimiter and the header of a text table from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlbuild.data.columns import folded, named_columns
from mlbuild.data.settings import Csv
from mlbuild.diagnostics import Place, mistake

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"\s*[-+]?[0-9.,]+([eE][-+]?[0-9]+)?\s*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """Of the columns, less any empty ones at the edges."""
    margin: int
    """The number of empty columns on the left."""
    header_line: int
    lines_before_data: int


@dataclass(frozen=True)
class _Row:
    delimiter: str
    line: int
    end_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def find_layout(lines: Sequence[str], settings: Csv, file: str) -> Layout:
    """The header is the first of the widest rows that have the columns which the manifest names."""
    tables = {mark: _rows(lines, mark) for mark in settings.delimiter or _DELIMITERS}
    rows = [row for table in tables.values() for row in table]
    if not rows:
        raise mistake("no-data", "this file is empty", Place(file), "add a header and some rows")
    wanted = named_columns(settings) if settings.header is not False else set()
    found = [row for row in rows if wanted and wanted <= set(map(folded, row.cells))]
    header = max(found or rows, key=lambda row: row.filled)
    if not found:  # a header may leave a column unnamed, and so be narrower than the data
        near = [row for row in tables[header.delimiter] if row.filled >= max(header.filled - 1, 2)]
        header = near[0] if near else header
    table = tables[header.delimiter]
    at = Place(file, header.line)
    first, *second = (
        [bool(_NUMBER.fullmatch(c)) for c in row.cells] for row in table[table.index(header) :][:2]
    )
    if settings.header is None and not found and any(first) and second in ([], [first]):
        help = "set header = false and give columns by position, as in label = 1; or header = true"
        raise mistake(
            "no-header", "the first row looks like data, and not like names of columns", at, help
        )
    for row in table[: table.index(header)]:
        if row.filled >= max(header.filled, 3):
            message = f"this row looks like data, but the header is on line {header.line}"
            raise mistake("no-header", message, Place(file, row.line), "move the header to the top")

    used = [i for row in table[table.index(header) :] for i, c in enumerate(row.cells) if c.strip()]
    margin, width = min(used), min(max(used) + 1, len(header.cells))
    names = [cell.strip() for cell in header.cells[margin:width]]
    if settings.header is False:
        names = [str(position) for position in range(1, len(names) + 1)]
        return Layout(header.delimiter, names, margin, header.line, header.line - 1)
    return Layout(header.delimiter, names, margin, header.line, header.end_line)


def _rows(lines: Sequence[str], delimiter: str) -> list[_Row]:
    reader, rows, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], 1
    try:
        for cells in reader:
            rows.append(_Row(delimiter, line, reader.line_num, cells))
            line = reader.line_num + 1
    except csv.Error:
        pass  # the full reading reports it, if this is the delimiter
    return [row for row in rows if row.filled]
