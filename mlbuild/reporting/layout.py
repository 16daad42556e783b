"""Fits text and tables to the terminal. For a file or a pipe, lines stay whole."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TextIO


def width_of(stream: TextIO) -> int:
    if not stream.isatty():
        return sys.maxsize
    chosen = os.environ.get("COLUMNS", "")
    width = int(chosen) if chosen.isdecimal() else os.get_terminal_size(stream.fileno()).columns
    return width or sys.maxsize


def wrapped(text: str, width: int) -> str:
    """A long line goes on under its second column. No word is cut, so paths can be copied."""
    lines = []
    for line in text.split("\n"):
        if len(line) <= width:
            lines.append(line)
            continue
        import textwrap

        label = re.match(r" *(\S+ {2,})?", line)
        indent = " " * min(max(label.end() if label else 0, 2), width // 3)
        lines += textwrap.wrap(
            line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    return "\n".join(lines)


def table_lines(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """The columns after the first `text_columns` hold numbers, and stand to the right.

    Those that do not fit follow in another table, with the first column again.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    groups, room = [[0]], width_of(sys.stdout)
    for index in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[i] + 3 for i in (*groups[-1], index)) - 1 > room:
            groups.append([0])
        groups[-1].append(index)
    for group in groups:
        yield from [""] * (group is not groups[0])
        for row in rows:
            cells = (f"{row[i]:{'<' if i < text_columns else '>'}{widths[i]}}" for i in group)
            yield f"  {'   '.join(cells)}".rstrip()
