"""Reads inputs to predict from, through the same readers and checks as training data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from mlbuild.data import windows
from mlbuild.data.checks import port_values
from mlbuild.data.names import Names
from mlbuild.data.reading import Array, Field, Reader, Request
from mlbuild.data.settings import Dataset, Table
from mlbuild.diagnostics import Place, ProjectError, mistake
from mlbuild.ir.ports import Port


def read_inputs(
    read: Reader, request: Request, ports: Sequence[Port], time_axes: dict[str, int]
) -> dict[str, Array]:
    """`request` has the file, the settings and any columns that training used, but no fields."""
    settings: Dataset = request.settings
    window = settings.window and msgspec.structs.replace(settings.window, horizon=0)
    steps = {p.name: windows.step_port(p, window, time_axes, request.key) for p in ports}
    if isinstance(settings, Table):
        columns = {name: tuple(request.columns[name]) for name in steps if request.columns}
        settings = msgspec.structs.replace(
            settings, label=None, group=None, ignore=(), columns=columns
        )
    group = request.settings.group if window else None
    request = replace(request, settings=settings, is_for_prediction=True)
    try:
        arrays, groups = _read(read, request, steps, group)
    except ProjectError as failure:
        if not group or failure.diagnostics[0].code not in ("unknown-column", "missing-array"):
            raise
        arrays, groups = _read(read, request, steps, None)  # the file is one recording
    rows = starts = np.arange(len(arrays[ports[0].name]) if arrays else 0)
    if window:
        rows, starts = windows.window_starts(rows, groups, window)
    if not len(starts):
        at = Place(str(request.parts[0].path))
        raise mistake("no-data", "this file has too few rows to predict from", at, "add some")
    if not window:
        return arrays
    return {n: windows.cut(x, rows, starts, window.length, time_axes[n]) for n, x in arrays.items()}


def _read(
    read: Reader, request: Request, ports: dict[str, Port], group: str | None
) -> tuple[dict[str, Array], Array | None]:
    fields = [*map(Field.for_input, ports.values()), *(Field(g, "group", ()) for g in [group] if g)]
    pieces: dict[str, list[Array]] = {}
    names, groups = Names(), []
    for rows in read(replace(request, fields=fields)):
        for name, port in ports.items():
            pieces.setdefault(name, []).append(port_values(rows, name, port).astype(port.dtype))
        if group:
            groups.append(names.encode(rows.arrays[group].reshape(-1), partial(rows.where, group)))
    arrays = {name: np.concatenate(each) for name, each in pieces.items()}
    return arrays, np.concatenate(groups) if groups else None
