"""Shows a diagnostic with the line that it is about."""

import itertools
from pathlib import Path

from mlbuild.diagnostics import Diagnostic, Place

_WIDTH = 100
_COLOURS = {"error": "\x1b[1;31m", "warning": "\x1b[1;33m"}


def printable(text: str, line_break: str = " ") -> str:
    """Users' text must not steer the terminal, nor start a line that CI takes for a command."""
    if text.isprintable():
        return text
    shown = (c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)
    return "".join(shown).replace("\n", line_break)


def format_diagnostic(diagnostic: Diagnostic, place: Place | None, is_coloured: bool) -> str:
    lines = [f": {diagnostic.message}"]
    if place:
        path = Path(place.file)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        lines.append("  --> " + ":".join(str(p) for p in (shown, place.line, place.column) if p))
        lines += _excerpt(place)
    if diagnostic.help:
        lines.append(f"help: {diagnostic.help}")
    head = f"{diagnostic.severity}[{diagnostic.code}]"
    if is_coloured:
        head = f"{_COLOURS[diagnostic.severity]}{head}\x1b[0m"
    return head + "\n".join(printable(line, "\n   | ") for line in lines) + "\n"


def _excerpt(place: Place) -> list[str]:
    if place.line is None:
        return []
    try:
        with Path(place.file).open(encoding="utf-8-sig", errors="replace") as file:
            text = next(itertools.islice(file, place.line - 1, None), "").rstrip()
    except OSError:
        return []
    start = max(0, (place.column or 1) - _WIDTH + 20)
    shown = text[start : start + _WIDTH] + "..." * (len(text) > start + _WIDTH)
    gutter = " " * len(number := f"{place.line:2}")
    lines = [f"{gutter} |", f"{number} | {shown}"]
    if place.column:
        lines.append(f"{gutter} | {' ' * (place.column - 1 - start)}{'^' * min(place.length, 60)}")
    return lines
