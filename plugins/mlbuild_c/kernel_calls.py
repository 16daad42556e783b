"""Specialises the kernels of `kernels/` for each shape, and packs weights as they read them."""

import math
from collections.abc import Sequence

import numpy as np

from mlbuild.api.graphs import Node, ops
from mlbuild.api.packaging import Array
from mlbuild_c.spelling import Identifiers, block, initializer

PANEL = 64
"""Output channels whose weights lie together; `ML_PANEL` in conv.h."""
_WIDEST_VECTOR = 16


class Definitions:
    """The constants and the specialised kernels of a package, each defined once."""

    def __init__(self, names: Identifiers) -> None:
        self.names = names
        self.constants: list[str] = []
        self.kernels: list[str] = []
        self.constant_bytes = 0
        self.zeros = 0
        """How many zeros the widest padded convolution reads."""
        self._known: dict[object, str] = {}

    def constant(self, name: str, key: object, values: Array) -> str:
        if key not in self._known:
            identifier = self._known[key] = self.names.fresh(name)
            flat = values.reshape(-1).astype(np.float32)
            self.constants.append(
                f"static const float {identifier}[{flat.size}] = {initializer(flat)};"
            )
            self.constant_bytes += flat.nbytes
        return self._known[key]

    def kernel(
        self, name: str, kernel: str, shape: dict[str, object], parameters: Sequence[str]
    ) -> str:
        """A function that calls a kernel with a constant shape, for the compiler to unroll."""
        key = kernel, *shape.items()
        if key not in self._known:
            identifier = self._known[key] = self.names.fresh(name)
            fields = [f".{field} = {value}," for field, value in shape.items() if value]
            rows = [" ".join(fields[first : first + 4]) for first in range(0, len(fields), 4)]
            arguments = ", ".join(parameter.rpartition("*")[2] for parameter in parameters)
            body = [*block("const ml_window shape =", rows), f"{kernel}(shape, {arguments});"]
            body[-2] += ";"
            head = f"ML_LAYER void {identifier}({', '.join(parameters)})"
            self.kernels.append("\n".join(block(head, body)))
        return self._known[key]


def window(node: Node, x: ops.Shape, kernel: ops.Shape) -> dict[str, object]:
    """The fields of `ml_window`. A series has height 1, and a dense layer a kernel of 1."""
    op = node.op
    if not isinstance(op, ops.Conv | ops.Pool):
        return dense_window(math.prod(x[:-1]), x[-1], node.shape[-1])
    pairs = {
        ("height", "width"): x[:-1],
        ("out_height", "out_width"): node.shape[:-1],
        ("kernel_height", "kernel_width"): kernel,
        ("stride_y", "stride_x"): op.stride,
        ("dilation_y", "dilation_x"): op.dilation if isinstance(op, ops.Conv) else (1,),
    }
    fields: dict[str, object] = {"depth": x[-1], "channels": node.shape[-1]}
    for names, sizes in pairs.items():
        fields |= dict(zip(names, (1, *sizes)[-2:], strict=True))
    fields |= dict(
        zip(("top", "left"), (0, *(before for before, _ in op.padding))[-2:], strict=True)
    )
    fields["is_padded"] = int(any(map(any, op.padding)))
    return fields | {"groups": op.groups if isinstance(op, ops.Conv) else 0}


def dense_window(rows: int, depth: int, channels: int) -> dict[str, object]:
    ones = "height out_height kernel_height kernel_width stride_y stride_x"
    ones += " dilation_y dilation_x groups"
    sizes = {"depth": depth, "channels": channels, "width": rows, "out_width": rows}
    return {**sizes, **dict.fromkeys(ones.split(), 1)}


def is_depthwise(node: Node, x: ops.Shape) -> bool:
    return isinstance(node.op, ops.Conv) and node.op.groups == x[-1] == node.shape[-1] > 1


def packed(weight: Array, bias: Array | None, groups: int) -> Array:
    """For each group its biases, then panels of [kernel cell][input channel][output channel]."""
    bias = np.zeros(len(weight)) if bias is None else bias
    parts = []
    for own, own_bias in zip(np.split(weight, groups), np.split(bias, groups), strict=True):
        columns = np.moveaxis(own, 1, -1).reshape(len(own), -1).T
        parts += [
            own_bias,
            *(columns[:, c : c + PANEL].reshape(-1) for c in range(0, len(own), PANEL)),
        ]
    # The last vector of a row may reach past it. Those lanes are computed and never stored.
    spare = -(len(weight) // groups) % _WIDEST_VECTOR
    return np.concatenate([*parts, np.zeros(spare)])


def packed_depthwise(weight: Array, bias: Array | None) -> Array:
    """The biases, then [kernel cell][channel]."""
    bias = np.zeros(len(weight)) if bias is None else bias
    return np.concatenate([bias, weight.reshape(len(weight), -1).T.reshape(-1)])
