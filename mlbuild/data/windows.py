"""Cuts a time series, one step a row, into the windows that a port takes."""

import itertools

import numpy as np
from msgspec.structs import replace

from mlbuild.data.reading import Array
from mlbuild.data.settings import Window
from mlbuild.diagnostics import Key, mistake
from mlbuild.ir.ops import spell_shape
from mlbuild.ir.ports import Port


def step_port(port: Port, window: Window | None, key: Key) -> Port:
    """What one row holds of a port."""
    if window is None:
        return port
    if window.length not in port.shape:
        message = (
            f"`{port.name}` is {spell_shape(port.shape)}, with no axis of {window.length} steps"
        )
        help = f"declare it as {{features,{window.length}}} or {{{window.length},features}}"
        raise mistake("shape-mismatch", message, (*key, "window"), help)
    axis = _time_axis(port, window)
    return replace(port, shape=(*port.shape[:axis], *port.shape[axis + 1 :]))


def window_starts(rows: Array, runs: Array, window: Window) -> Array:
    """Positions in `rows`. A window and its label lie within one stretch of equal `runs`."""
    edges = [0, *(np.flatnonzero(np.diff(runs)) + 1), len(rows)]
    span = window.length + window.horizon
    stretches = itertools.pairwise(edges)
    return np.concatenate([np.arange(a, b - span + 1, window.step) for a, b in stretches])


def cut(steps: Array, rows: Array, starts: Array, port: Port, window: Window) -> Array:
    taken = steps[rows[starts[:, None] + np.arange(window.length)]]
    return np.moveaxis(taken, 1, 1 + _time_axis(port, window))


def _time_axis(port: Port, window: Window) -> int:
    return max(axis for axis, size in enumerate(port.shape) if size == window.length)
