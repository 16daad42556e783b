"""Reads inputs to predict from, through the same readers and checks as training data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlbuild.data import windows
from mlbuild.data.checks import port_values
from mlbuild.data.columns import without_labels
from mlbuild.data.reading import Array, Field, Part, Reader, Request
from mlbuild.data.settings import Dataset, Table
from mlbuild.diagnostics import Place, mistake
from mlbuild.ir.ports import Port


def read_inputs(
    read: Reader, settings: Dataset, path: Path, files: list[str], ports: Sequence[Port]
) -> dict[str, Array]:
    window = settings.window
    steps = {port.name: windows.step_port(port, window, ()) for port in ports}
    if isinstance(settings, Table):
        settings = without_labels(settings, steps)
    fields = [Field(name, "input", port.shape) for name, port in steps.items()]
    request = Request(
        [Part("all", {"": path}, files)], fields, settings, (), is_for_prediction=True
    )
    pieces: dict[str, list[Array]] = {name: [] for name in steps}
    for rows in read(request):
        for name, port in steps.items():
            pieces[name].append(port_values(rows, name, port).astype(port.dtype))
    count = sum(map(len, pieces[ports[0].name]))
    if count < (window.length if window else 1):
        raise mistake("no-data", "this file has too few rows to predict from", Place(str(path)))
    arrays = {name: np.concatenate(each) for name, each in pieces.items()}
    if window is None:
        return arrays
    every, starts = np.arange(count), np.arange(0, count - window.length + 1, window.step)
    return {p.name: windows.cut(arrays[p.name], every, starts, p, window) for p in ports}
