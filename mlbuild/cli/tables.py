"""Lays rows of text out in columns."""

from collections.abc import Iterator, Sequence


def table_lines(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """The columns after the first `text_columns` hold numbers, and stand to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield f"  {'   '.join(cells)}".rstrip()
