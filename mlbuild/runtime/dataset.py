"""Reads prepared data: a folder for each split, with a memory-mapped `.npy` file for each port."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .framework import Array, Arrays, Json

_VALUES_AT_ONCE = 1 << 20


class Split:
    def __init__(self, folder: Path, description: Json) -> None:
        def mapped(name: str) -> Array:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

        self.inputs = {port: mapped(port) for port in description["inputs"]}
        self.labels = {port: mapped(label["file"]) for port, label in description["labels"].items()}

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def take(self, rows: Array | slice) -> tuple[Arrays, Arrays]:
        """The inputs as float32, and the labels as they are stored."""
        inputs = {port: array[rows].astype(np.float32) for port, array in self.inputs.items()}
        return inputs, {port: array[rows] for port, array in self.labels.items()}

    def batches(self, size: int) -> Iterator[tuple[Arrays, Arrays]]:
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))


class Dataset:
    def __init__(self, folder: Path) -> None:
        description = json.loads((folder / "dataset.json").read_text("utf-8"))
        self.labels: dict[str, Json] = description["labels"]
        """For each output: the `form` of its labels, and the names of any `classes`."""
        self.splits = {name: Split(folder / name, description) for name in description["rows"]}


def pieces(array: Array) -> Iterator[Array]:
    """Consecutive rows, few enough to copy."""
    rows = max(1, _VALUES_AT_ONCE * len(array) // max(array.size, 1))
    return (array[first : first + rows] for first in range(0, len(array), rows))
