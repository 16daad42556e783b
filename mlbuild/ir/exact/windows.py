"""Convolutions and pooling, with channels last, from slices and exact sums."""

import functools
import math
import operator

import numpy as np

from mlbuild.ir import ops
from mlbuild.ir.exact.sums import largest, product, size_of, total
from mlbuild.ir.exact.terms import ROWS, Term, concat

Cells = list[dict[int, range]]
"""For each cell of a window, the slice that holds that cell of every window."""


def _cells(kernel: ops.Shape, stride: ops.Shape, dilation: ops.Shape, extent: ops.Shape) -> Cells:
    """`extent` counts the windows."""
    return [
        {
            axis: range(k * d, k * d + (n - 1) * s + 1, s)
            for axis, (k, d, n, s) in enumerate(zip(cell, dilation, extent, stride, strict=True), 1)
        }
        for cell in np.ndindex(*kernel)
    ]


def _padded(x: Term, borders: ops.Borders, value: float = 0.0) -> Term:
    return x.pad(((0, 0), *borders, (0, 0)), value)


def _added(terms: list[Term]) -> Term:
    return functools.reduce(operator.add, terms)


def conv(op: ops.Conv, x: Term, weight: Term, bias: Term | None, extent: ops.Shape) -> Term:
    (channels, depth, *kernel), groups = weight.shape, op.groups
    cells, pixels = _cells((*kernel,), op.stride, op.dilation, extent), ROWS * math.prod(extent)
    if groups == channels > 1 == depth:  # so few terms are added in their order
        x, taps = _padded(x, op.padding), weight.reshape(channels, len(cells)).transpose(1, 0)
        y = _added([x.slice(c) * taps.slice({0: range(k, k + 1)}) for k, c in enumerate(cells)])
        return y + bias if bias else y

    def windows(x: Term) -> Term:
        x, shape = _padded(x, op.padding), (ROWS, *extent, len(cells) * depth * groups)
        parts = concat([x.slice(cell) for cell in cells], len(x.shape) - 1)
        if len(cells) > 1:
            template = f"xp.windows({{0}}, {(*kernel,)}, {op.stride}, {op.dilation})"
            parts = x.call(template, shape=shape, is_view=True).derived(*parts.sources)
        if groups == 1:
            return parts.reshape(pixels, shape[-1])
        parts = parts.reshape(pixels, len(cells), groups, depth).transpose(2, 0, 1, 3)
        return parts.reshape(groups, pixels, len(cells) * depth)

    each, outer = channels // groups, [groups] * (groups > 1)
    weight = weight.reshape(groups, each, depth, len(cells)).transpose(0, 3, 2, 1)
    weight = weight.reshape(*outer, len(cells) * depth, each)
    y = product(x, weight, bias.reshape(*outer, 1, each) if bias else None, windows)
    return (y.transpose(1, 0, 2) if outer else y).reshape(ROWS, *extent, channels)


def conv_transpose(op: ops.ConvTranspose, x: Term, weight: Term, bias: Term | None) -> Term:
    (depth, channels, *kernel), extent = weight.shape, x.shape[1:-1]
    cells = _cells((*kernel,), op.stride, (1,) * len(kernel), extent)
    full = [(n - 1) * s + k for n, s, k in zip(extent, op.stride, kernel, strict=True)]
    weight = weight.reshape(depth, channels, len(cells)).transpose(0, 2, 1)
    shares = product(
        x.reshape(ROWS * math.prod(extent), depth), weight.reshape(depth, len(cells) * channels)
    )
    y = _added(
        [
            shares.slice({1: range(k * channels, (k + 1) * channels)})
            .reshape(ROWS, *extent, channels)
            .spread(cell, (ROWS, *full, channels))
            for k, cell in enumerate(cells)
        ]
    )
    ends = enumerate(zip(full, op.crop, strict=True), 1)
    y = y.slice({axis: range(before, size - after) for axis, (size, (before, after)) in ends})
    return y + bias if bias else y


def pool(op: ops.Pool, x: Term, extent: ops.Shape) -> Term:
    if op.kernel == x.shape[1:-1] and not any(map(any, op.padding)):
        flat = x.reshape(ROWS, math.prod(op.kernel), x.shape[-1])
        y = largest(flat, 1) if op.kind == "max" else total(flat, [1]) / size_of(flat, [1])
        return y.reshape(ROWS, *extent, x.shape[-1])
    cells = _cells(op.kernel, op.stride, (1,) * len(extent), extent)
    if op.kind == "max":
        return _max_pool(op, _padded(x, op.padding, -math.inf), cells)
    inside = x.program.constant(1.0).broadcast((1, *x.shape[1:-1], 1))
    sums, counts = (_added([_padded(v, op.padding).slice(c) for c in cells]) for v in (x, inside))
    return sums / counts


def _max_pool(op: ops.Pool, x: Term, cells: Cells) -> Term:
    """The gradient goes to the first cell that holds the maximum."""
    values = [x.fixed.slice(cell) for cell in cells]
    result = functools.reduce(Term.maximum, values)

    def back(left: Term) -> Term:
        shares = []
        for value in values[:-1]:
            shares.append(value.equal(result) * left)
            left = left - shares[-1]
        shares.append(left)
        if op.kernel != op.stride:
            return _added([g.spread(c, x.shape) for g, c in zip(shares, cells, strict=True)])
        tiled = _interleaved(shares, op.kernel)
        return tiled.pad([(0, n - have) for n, have in zip(x.shape, tiled.shape, strict=True)])

    return result.derived((x, back))


def _interleaved(parts: list[Term], kernel: ops.Shape) -> Term:
    """The cells of windows that do not overlap, put back in their places."""
    for axis, size in reversed(list(enumerate(kernel, 1))):
        before, after = parts[0].shape[: axis + 1], parts[0].shape[axis + 1 :]
        rows = [part.reshape(math.prod(before), math.prod(after)) for part in parts]
        parts = [
            concat(rows[first : first + size], 1).reshape(*before[:-1], before[-1] * size, *after)
            for first in range(0, len(rows), size)
        ]
    return parts[0]
