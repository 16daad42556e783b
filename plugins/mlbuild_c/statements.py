"""Writes one step of a network as C statements."""

import math
from functools import partial
from typing import assert_never

import numpy as np

from mlbuild.api.graphs import Node, ops
from mlbuild.api.packaging import Array
from mlbuild_c import kernel_calls
from mlbuild_c.loops import View, for_each
from mlbuild_c.operands import Operands
from mlbuild_c.plan import COPY
from mlbuild_c.spelling import call, real
from mlbuild_c.steps import Step

_UNARY: dict[ops.UnaryFunction, str] = {
    "leaky_relu": "ml_leaky_relu({x}, {alpha})",
    "elu": "ml_elu({x}, {alpha})",
    "scale": "{x} * {alpha}",
    "shift": "{x} + {alpha}",
    "at_least": "ml_at_least({x}, {alpha})",
    "at_most": "ml_at_most({x}, {alpha})",
}


def statements(at: Operands, step: Step) -> list[str]:
    node, op, shapes = step.node, step.node.op, at.plan.shapes
    source = shapes[node.inputs[0]]
    match op:
        case ops.Linear() | ops.Conv():
            return kernel_calls.weighted(at, step)
        case ops.Pool():
            return kernel_calls.pool(at, step, op)
        case ops.Recurrent():
            return kernel_calls.recurrent(at, step, op)
        case ops.Unary() | ops.Binary() | ops.Standardize() | ops.BatchNorm():
            return _map(at, step, op)
        case ops.Transpose() | ops.Slice() | ops.Concat() | ops.Pad():
            return _move(at, step, op)
        case ops.MatMul():
            kernel, sizes = "matmul", (math.prod(source[:-2]), *source[-2:], node.shape[-1])
        case ops.Softmax() | ops.Reduce():
            kernel = "softmax" if isinstance(op, ops.Softmax) else f"reduce_{op.function}"
            sizes = math.prod(source[: op.axis]), source[op.axis], math.prod(source[op.axis + 1 :])
        case ops.Gather():
            kernel, sizes = "gather", (math.prod(source), *shapes[node.inputs[1]])
        case ops.OneHot():
            kernel, sizes = "one_hot", (math.prod(source), op.size)
        case ops.Fill():
            return [f"{at.pointer(step.result)}[0] = {real(op.value)};"]
        case ops.Reshape() | ops.Dropout() | ops.ConvTranspose():
            raise AssertionError(f"{op} needs no step at inference")
        case _:
            assert_never(op)
    return call(f"ml_{kernel}", *sizes, *map(at.pointer, (*node.inputs, step.result)))


def _map(
    at: Operands, step: Step, op: ops.Unary | ops.Binary | ops.Standardize | ops.BatchNorm
) -> list[str]:
    node = step.node
    views = [at.view(step.result), at.view(node.inputs[0])]
    if isinstance(op, ops.Unary):
        form = "{x}" if op == COPY else _UNARY.get(op.function, f"ml_{op.function}({{x}})")
        value = form.format(x="{1}", alpha=real(op.alpha))
    elif isinstance(op, ops.Binary):
        views, value = [*views, at.view(node.inputs[1])], f"{{1}} {op.sign} {{2}}"
    else:
        strides = tuple(int(axis == op.axis) for axis in range(len(node.shape)))
        roles = ["mean", "scale", *["shift"] * isinstance(op, ops.BatchNorm)]
        for index, role in enumerate(roles):
            name, key, size = f"{node.layer}_{role}", (role, *node.inputs[1:]), node.shape[op.axis]
            views.append(
                View(at.constant(name, key, size, partial(_statistic, at, node, index)), strides)
            )
        value = "({1} - {2}) * {3}" + " + {4}" * (len(roles) == 3)
    return for_each(
        node.shape, views, f"ml_{step.activation}({value})" if step.activation else value
    )


def _statistic(at: Operands, node: Node, index: int) -> Array:
    """The mean, the scale or the shift."""
    vectors = [at.network.weights[name] for name in node.inputs[1:]]
    if isinstance(node.op, ops.BatchNorm):
        weight, bias, mean, variance = vectors
        vectors = [mean, weight / np.sqrt(variance + np.float32(node.op.epsilon)), bias]
    return vectors[index]


def _move(
    at: Operands, step: Step, op: ops.Transpose | ops.Slice | ops.Concat | ops.Pad
) -> list[str]:
    node, shapes, is_raw = step.node, at.plan.shapes, at.plan.keeps_scale(step)
    x, y = at.view(node.inputs[0], is_raw), at.view(step.result, is_raw)
    match op:
        case ops.Transpose():
            turned = x._replace(strides=tuple(x.strides[axis] for axis in op.axes))
            return for_each(node.shape, [y, turned], "{1}")
        case ops.Slice():
            part = x._replace(offset=op.start * x.strides[op.axis])
            return for_each(node.shape, [y, part], "{1}")
        case ops.Concat():
            lines, start = [], 0
            for name in node.inputs:
                views = [y._replace(offset=start * y.strides[op.axis]), at.view(name)]
                lines += for_each(shapes[name], views, "{1}")
                start += shapes[name][op.axis]
            return lines
        case ops.Pad():
            offset = sum(a * stride for (a, _), stride in zip(op.padding, y.strides, strict=True))
            lines = for_each(node.shape, [at.view(step.result)], "0.0f")
            return lines + for_each(shapes[node.inputs[0]], [y._replace(offset=offset), x], "{1}")
