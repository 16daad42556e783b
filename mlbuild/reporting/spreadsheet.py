"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable

# Where the separator is `;` or a tab, a cell starts after each of those too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[-+=@])")
_NUMBER = re.compile(r"[-+]?[0-9.]+")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")  # a file's name may be no UTF-8


def _cell(value: object) -> object:
    is_text = isinstance(value, str) and not _NUMBER.fullmatch(value)
    return _FORMULA.sub(r"\1'", str(value)) if is_text else value
