"""Shows a diagnostic with the line that it is about."""

import itertools
from pathlib import Path

from mlbuild.diagnostics import Diagnostic, Place
from mlbuild.reporting.layout import wrapped

_MOST_SHOWN = 100
_COLOURS = {"error": "\x1b[1;31m", "warning": "\x1b[1;33m"}


def printable(text: str, line_break: str = " ") -> str:
    """Users' text must not steer the terminal, nor start a line that CI takes for a command."""
    if text.isprintable():
        return text
    shown = (c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)
    return "".join(shown).replace("\n", line_break)


def format_diagnostic(
    diagnostic: Diagnostic, place: Place | None, is_coloured: bool, width: int
) -> str:
    def prose(text: str) -> str:
        return wrapped(printable(text, "\n   | "), width)

    head = f"{diagnostic.severity}[{diagnostic.code}]"
    lines = [prose(f"{head}: {diagnostic.message}")]
    if is_coloured:
        lines[0] = lines[0].replace(head, f"{_COLOURS[diagnostic.severity]}{head}\x1b[0m", 1)
    if place:
        path = Path(place.file)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        where = "  --> " + ":".join(str(p) for p in (shown, place.line, place.column) if p)
        lines += map(printable, [where, *_excerpt(place, min(max(width - 12, 24), _MOST_SHOWN))])
    if diagnostic.help:
        lines.append(prose(f"help: {diagnostic.help}"))
    return "\n".join([*lines, ""])


def _excerpt(place: Place, width: int) -> list[str]:
    if place.line is None:
        return []
    try:
        with Path(place.file).open(encoding="utf-8-sig", errors="replace") as file:
            text = next(itertools.islice(file, place.line - 1, None), "").rstrip()
    except OSError:
        return []
    start = max(0, (place.column or 1) - width + 20)
    shown = text[start : start + width] + "..." * (len(text) > start + width)
    gutter = " " * len(number := f"{place.line:2}")
    lines = [f"{gutter} |", f"{number} | {shown}"]
    if place.column:
        indent = place.column - 1 - start
        lines.append(f"{gutter} | {' ' * indent}{'^' * min(place.length, 60, width - indent)}")
    return lines
