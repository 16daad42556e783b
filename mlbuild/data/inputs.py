"""Reads inputs to predict from, through the same readers and checks as training data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlbuild.data import windows
from mlbuild.data.checks import port_values
from mlbuild.data.columns import without_labels
from mlbuild.data.reading import Array, Field, Reader, Request
from mlbuild.data.settings import Dataset, Table
from mlbuild.diagnostics import Place, mistake
from mlbuild.ir.ports import Port


def read_inputs(read: Reader, request: Request, ports: Sequence[Port]) -> dict[str, Array]:
    """`request` has the file and the settings, and no fields yet."""
    settings: Dataset = request.settings
    window, path = settings.window, request.parts[0].path
    steps = {port.name: windows.step_port(port, window, request.key) for port in ports}
    if isinstance(settings, Table):
        settings = without_labels(settings, steps)
    fields = list(map(Field.for_input, steps.values()))
    request = replace(request, fields=fields, settings=settings, is_for_prediction=True)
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
