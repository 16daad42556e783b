"""Reads CSV and TSV files as people and spreadsheets save them."""

import codecs
import csv
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from mlbuild.data.columns import Columns
from mlbuild.data.csv_layout import Layout, find_layout
from mlbuild.data.numerals import Numerals
from mlbuild.data.reading import Array, Field, Part, Request, Rows, Spot
from mlbuild.data.settings import Csv
from mlbuild.diagnostics import Place, listing, mistake, plural, warning

_LINES_FOR_LAYOUT = 100
_SKIP = "leave out all such rows with skip_incomplete = true"
_Line = tuple[int, list[str]]


def read(request: Request) -> Iterator[Rows]:
    columns = Columns(request)
    for part in request.parts:
        with _opened(part, request) as file:
            yield from _File(request, part).read(file, columns)


def first_rows(request: Request, count: int) -> tuple[Layout, list[_Line]]:
    """Of the first file, as text with their lines."""
    with _opened(part := request.parts[0], request) as file:
        layout, records = _File(request, part).cells(file)
        return layout, list(itertools.islice(records, count))


@contextmanager
def _opened(part: Part, request: Request) -> Iterator[Iterator[str]]:
    settings: Csv = request.settings
    try:
        name = codecs.lookup(settings.encoding).name
        "".encode(name)
    except LookupError:
        message, at = f"`{settings.encoding}` is not an encoding", (*request.key, "encoding")
        raise mistake("wrong-value", message, at, 'try "utf-8", "utf-16" or "cp1252"') from None
    try:
        with part.path.open(encoding="utf-8-sig" if name == "utf-8" else name, newline="") as file:
            yield file
    except UnicodeError:
        help = 'save it as "CSV UTF-8", or set encoding = "cp1252", "utf-16" or the like'
        message = f"this file is not {settings.encoding} text"
        raise mistake("encoding", message, Place(str(part.path)), help) from None


class _File:
    def __init__(self, request: Request, part: Part) -> None:
        self._request = request
        self._split = part.split
        self._name = str(part.path)

    def cells(self, lines: Iterator[str]) -> tuple[Layout, Iterator[_Line]]:
        start = list(itertools.islice(lines, _LINES_FOR_LAYOUT))
        layout = find_layout(start, self._request.settings, self._name)
        rest = itertools.chain(start[layout.lines_before_data :], lines)
        return layout, self._records(rest, layout)

    def read(self, lines: Iterator[str], columns: Columns) -> Iterator[Rows]:
        layout, records = self.cells(lines)
        assigned = columns.assign(layout.names, Place(self._name, layout.header_line))
        numerals = Numerals(self._request.settings.decimal, layout.delimiter)
        # A cell as text is far larger than a number.
        count = max(1, self._request.rows_at_once // 8)
        skips = self._request.settings.skip_incomplete and not self._request.is_for_prediction
        skipped: list[int] = []
        while batch := list(itertools.islice(records, count)):
            if skips:
                gaps = self._gaps(batch, assigned, numerals)
                skipped += [line for line, _ in itertools.compress(batch, gaps)]
                batch = list(itertools.compress(batch, ~gaps))
            if batch:
                yield self._rows(batch, layout.names, assigned, numerals)
        numerals.finish()
        if skipped:
            message = (
                f"left out {plural(len(skipped), 'incomplete row')}, at line {listing(skipped)}"
            )
            self._request.warn(warning("skipped-rows", message, Place(self._name)))

    def _gaps(
        self, batch: list[_Line], assigned: dict[str, list[int]], numerals: Numerals
    ) -> Array:
        """Whether each row lacks a name or a number that is needed."""

        def where(row: int) -> Spot:
            return Spot(Place(self._name, batch[row][0]), "this row")

        gaps = np.zeros(len(batch), bool)
        for field in self._request.fields:
            for column in assigned[field.name]:
                cells = [row[column] for _, row in batch]
                if field.takes_names or field.role == "group":
                    gaps |= [not cell.strip() for cell in cells]
                else:
                    gaps |= ~np.isfinite(numerals.read(cells, where))
        return gaps

    def _records(self, lines: Iterable[str], layout: Layout) -> Iterator[_Line]:
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
        first, end, line = (
            layout.margin,
            layout.margin + len(layout.names),
            layout.lines_before_data,
        )
        try:
            for cells in reader:
                number, line = line + 1, layout.lines_before_data + reader.line_num
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) < end or any(map(str.strip, cells[:first] + cells[end:])):
                    found = plural(len(cells) - first, "cell")
                    message = f"this row has {found}, but there are {len(layout.names)} columns"
                    help = f"mend or remove it; a cell with `{layout.delimiter}` needs quotes"
                    raise mistake("ragged-row", message, Place(self._name, number), help)
                if (
                    cells[first:end] == layout.names
                    and layout.lines_before_data >= layout.header_line
                ):
                    message, at = "this row repeats the header", Place(self._name, number)
                    raise mistake("ragged-row", message, at, "remove it")
                yield number, cells[first:end]
        except csv.Error as failure:
            message, at = f"cannot read this row: {failure}", Place(self._name, line + 1)
            raise mistake("syntax", message, at, "look for a quote that is not closed") from None

    def _rows(
        self,
        batch: list[_Line],
        names: list[str],
        assigned: dict[str, list[int]],
        numerals: Numerals,
    ) -> Rows:
        def where(field: str, row: int, index: int) -> Spot:
            column = assigned[field][index]
            words = f"column `{names[column]}`" if names[column] else f"column {column + 1}"
            return Spot(Place(self._name, batch[row][0]), words)

        def array(field: Field) -> Array:
            columns = assigned[field.name]
            cells = [row[column] for _, row in batch for column in columns]

            def spot(index: int) -> Spot:
                return where(field.name, *divmod(index, len(columns)))

            if field.role == "group":
                return np.array(cells, object)
            values = numerals.read(cells, spot)
            if field.takes_names and len(columns) != max(field.size, 2):
                # Text stays text, and so does `true`; numbers lose their spelling.
                pairs = zip(cells, values.tolist(), strict=True)
                mixed = [c if x != x or c.strip().isalpha() else x for c, x in pairs]
                return np.array(mixed, object).reshape(len(batch), -1)
            if not (is_number := np.isfinite(values)).all():
                first = int(is_number.argmin())
                way_out = "remove the row" if self._request.is_for_prediction else _SKIP
                if not cells[first].strip():
                    raise spot(first).mistake(
                        "missing-value", "is empty", f"fill it in, or {way_out}"
                    )
                help = f"correct it, list its column under `ignore`, or {way_out}"
                message = f"holds `{cells[first].strip()[:40]}`, which is not a number"
                raise spot(first).mistake("not-a-number", message, help)
            return values.reshape(len(batch), -1)

        return Rows(
            self._split, {field.name: array(field) for field in self._request.fields}, where
        )
