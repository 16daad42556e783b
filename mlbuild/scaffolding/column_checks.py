"""What `init` can tell from a column's values: that it is no feature, or that it looks wrong."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from mlbuild.data.columns import folded
from mlbuild.data.names import Names
from mlbuild.data.reading import Array
from mlbuild.diagnostics import Diagnostic, Place, warning

ROWS_FOR_A_CLASS = 3
_COUNTER = re.compile(
    r"(^|[^a-z])(id|idx|index|no|nr|row|run|sample|time|timestamp|date)([^a-z]|$)|^#?$"
)
_ROWS_FOR_A_TREND = 30
_FAR = 50
"""Times the spread of most values."""


def is_numeric(values: Array) -> bool:
    """If most cells are numbers, the others are mistakes that the user should hear of."""
    return bool(np.isfinite(values).mean() > 0.5)


def why_unfit(name: str, values: Array, cells: Sequence[str]) -> str | None:
    if not is_numeric(values):
        texts = [cell.strip() for cell in itertools.compress(cells, ~np.isfinite(values))]
        is_text = 2 * sum(map(bool, texts)) >= len(texts)
        return (
            f"is text, such as `{next(filter(None, texts))[:40]}`" if is_text else "is mostly empty"
        )
    name = folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    is_counter = _COUNTER.search(name) and _only_grows(values)
    is_key = re.search(r"(^|[^a-z])id$|^$", name)
    return "only names or counts the rows" if is_counter or is_key else None


def doubts(name: str, values: Array, file: str, lines: Sequence[int]) -> Iterator[Diagnostic]:
    """About a column that is kept."""
    if len(values) >= _ROWS_FOR_A_TREND and _only_grows(values):
        message = f"column `{name}` never falls, as a time or the number of a run would"
        help = "if it is one, the test metrics flatter the model: list it under `ignore`"
        yield warning("suspect-column", message, Place(file), help)
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = np.nanpercentile(values, [5, 95])
    distances = np.nan_to_num(np.maximum(low - values, values - high))
    if high > low and distances[row := distances.argmax()] > _FAR * (high - low):
        message = f"column `{name}` holds {values[row]:g}, but is mostly {low:.4g} to {high:.4g}"
        help = "one such value drowns the rest; if it stands for no reading, empty those cells"
        yield warning("outlier", message, Place(file, lines[row]), help)


def class_doubts(names: Names) -> Iterator[Diagnostic]:
    commonest = {name.casefold(): name for name, _ in reversed(names.counts.most_common())}
    for name, times in names.counts.items():
        fault = "has too few rows to be learned and tested" * (times < ROWS_FOR_A_CLASS)
        if (usual := commonest[name.casefold()]) != name:
            fault = f"differs only in case from `{usual}`"
        if fault:
            help = "if it is misspelt, correct it and run init again"
            yield warning(
                "rare-class", f"the class `{name}` {fault}", names.spots[name].place, help
            )


def _only_grows(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool((steps >= 0).all() and (steps > 0).sum() > 1)
