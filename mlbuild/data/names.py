"""Numbers the distinct labels or groups of a dataset, and remembers where each first stood."""

import unicodedata
from collections import Counter

import numpy as np

from mlbuild.data.checks import Where
from mlbuild.data.reading import Array, Spot


def name_of(value: object) -> str:
    """`3`, `3.0` and `" 3"` are one name, whichever format they come from."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else f"{value:.7g}"
    text = "" if value is None else " ".join(unicodedata.normalize("NFC", str(value)).split())
    if text.isascii() and text.isdigit() and len(text) < 16:
        return str(int(text))
    return text.lower() if text.lower() in ("true", "false") else text


class Names:
    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.spots: dict[str, Spot] = {}
        self.counts: Counter[str] = Counter()

    def encode(self, array: Array, where: Where) -> Array:
        flat = array.reshape(-1)
        if array.dtype.kind == "O":
            flat = np.array([name_of(value) for value in flat])
        values, firsts, inverse, counts = np.unique(flat, True, True, True)
        found = zip(firsts.tolist(), values.tolist(), counts.tolist(), strict=True)
        for first, value, count in sorted(found):  # codes follow the file, however it is read
            name = name_of(value)
            if name not in self.codes:
                self.codes[name] = len(self.codes)
                self.spots[name] = where(*divmod(first, flat.size // len(array)))
            if not name:
                raise self.spots[name].mistake(
                    "missing-value", "is empty", "fill it in, or remove the row"
                )
            self.counts[name] += count
        codes = [self.codes[name_of(value)] for value in values.tolist()]
        return np.array(codes, np.int32)[inverse].reshape(array.shape)
