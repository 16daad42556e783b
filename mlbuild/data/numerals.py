"""Reads the numbers of a text table, whose decimal mark may be a point or a comma."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from mlbuild.data.reading import Array, Spot

_WORDS = {"true": 1.0, "false": 0.0}
_DOUBTFUL = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(([1-9][0-9]{{0,2}}([{other} '][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}


class Numerals:
    """`1,234` is read as the file's other numbers show, and refused if none of them does."""

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        self._mark = decimal
        self._usual = None if delimiter == ";" else "."
        self._guesses: dict[str, tuple[str, Spot]] = {}

    def read(self, cells: Sequence[str], where: Callable[[int], Spot]) -> Array:
        """What is not a number becomes NaN."""
        text = "\n".join(cells)
        is_plain = "." not in text or self._mark == "."
        if is_plain and "_" not in text and text.isascii():
            try:
                return np.array(cells, float)
            except ValueError:
                pass
        return np.array([self._one(cell, index, where) for index, cell in enumerate(cells)])

    def finish(self) -> None:
        for mark, (cell, spot) in self._guesses.items():
            if mark != (self._mark or self._usual):
                values = f"{cell.replace(mark, '')} or {cell.replace(mark, '.')}"
                help = 'say which mark is the decimal one, with decimal = "." or decimal = ","'
                raise spot.mistake(
                    "ambiguous-number", f"holds `{cell}`, which may be {values}", help
                )

    def _one(self, cell: str, index: int, where: Callable[[int], Spot]) -> float:
        cell = " ".join(cell.split()).replace("\N{MINUS SIGN}", "-")
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(cell)]
        if not marks:
            return _WORDS.get(cell.lower(), math.nan)
        if self._mark is None and len(marks) == 1:
            self._mark = marks[0]
        mark = self._mark or "."
        if self._mark is None and (doubt := _DOUBTFUL.fullmatch(cell)):
            mark = doubt[1]
            if mark not in self._guesses:
                self._guesses[mark] = cell, where(index)
        if mark not in marks:
            message = f"holds `{cell}`, but the decimal mark of this file is `{mark}`"
            raise where(index).mistake(
                "ambiguous-number", message, "use one mark, and set `decimal`"
            )
        digits = re.sub(r"[ ',]" if mark == "." else r"[ '.]", "", cell)
        return float(digits.replace(",", "."))
