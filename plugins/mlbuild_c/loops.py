"""Nests of loops over strided tensors, for the ops that only move or map values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mlbuild.api.graphs import ops
from mlbuild_c.spelling import block

COUNTERS = [f"i{depth}" for depth in range(16)]


class View(NamedTuple):
    """The element at (i0, i1, ...) is `pointer[offset + i0 * strides[0] + ...]`."""

    pointer: str
    strides: ops.Shape
    offset: int = 0


def dense_strides(shape: ops.Shape) -> ops.Shape:
    """Row-major. An axis of size 1 has the stride 0, so that it broadcasts."""
    return tuple(math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))


def for_each(shape: ops.Shape, views: Sequence[View], body: str) -> list[str]:
    """`body` has `{0}`, `{1}` and so on for the elements of the views."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(shape):
        strides = [view.strides[axis] for view in views]
        if axes and axes[-1][1] == [stride * size for stride in strides]:
            axes[-1] = axes[-1][0] * size, strides  # two axes that are one run in every view
        elif size > 1:
            axes.append((size, strides))

    def element(position: int, view: View) -> str:
        steps = ((COUNTERS[depth], strides[position]) for depth, (_, strides) in enumerate(axes))
        terms = [name if stride == 1 else f"{name} * {stride}" for name, stride in steps if stride]
        terms += [str(view.offset)] if view.offset or not terms else []
        return f"{view.pointer}[{' + '.join(terms)}]"

    lines = body.format(
        *(element(position, view) for position, view in enumerate(views))
    ).splitlines()
    for counter, (size, _) in reversed(list(zip(COUNTERS, axes, strict=False))):
        lines = block(f"for (int32_t {counter} = 0; {counter} < {size}; {counter}++)", lines)
    return lines
