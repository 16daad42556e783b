"""Cuts a time series, one step a row, into the windows that a port takes."""

import itertools

import numpy as np
from msgspec.structs import replace

from mlbuild.data.reading import Array
from mlbuild.data.settings import Window
from mlbuild.diagnostics import Key, mistake
from mlbuild.ir.ops import spell_shape
from mlbuild.ir.ports import Port


def step_port(port: Port, window: Window | None, time_axes: dict[str, int], key: Key) -> Port:
    """What one row holds of a port."""
    if window is None:
        return port
    if window.length not in port.shape:
        message = (
            f"`{port.name}` is {spell_shape(port.shape)}, with no axis of {window.length} steps"
        )
        help = f"declare it as {{features,{window.length}}} or {{{window.length},features}}"
        raise mistake("shape-mismatch", message, (*key, "window"), help)
    axis = time_axes[port.name]
    return replace(port, shape=(*port.shape[:axis], *port.shape[axis + 1 :]))


def window_starts(rows: Array, groups: Array | None, window: Window) -> tuple[Array, Array]:
    """The rows with each group's together, and where in them each window starts.

    A window and its label lie within one group, whose rows may alternate with another's.
    """
    edges = [0, len(rows)]
    if groups is not None:
        rows = rows[np.argsort(groups[rows], kind="stable")]
        edges[1:1] = (np.flatnonzero(np.diff(groups[rows])) + 1).tolist()
    span = window.length + window.horizon
    starts = [np.arange(a, b - span + 1, window.step) for a, b in itertools.pairwise(edges)]
    return rows, np.concatenate(starts)


def cut(steps: Array, rows: Array, starts: Array, length: int, time_axis: int) -> Array:
    return np.moveaxis(steps[rows[starts[:, None] + np.arange(length)]], 1, 1 + time_axis)
