"""Writes a trained network as one C function."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from mlbuild.api.graphs import Graph, Node, ops, owner
from mlbuild.api.packaging import Array, Network
from mlbuild_c import kernel_calls
from mlbuild_c.kernel_calls import Definitions
from mlbuild_c.loops import COUNTERS, View, dense_strides, for_each
from mlbuild_c.spelling import TYPES, Locals, block, real
from mlbuild_c.steps import Step, fuse, place

_UNARY: dict[ops.UnaryFunction, str] = {
    "leaky_relu": "ml_leaky_relu({x}, {alpha})",
    "elu": "ml_elu({x}, {alpha})",
    "scale": "{x} * {alpha}",
    "shift": "{x} + {alpha}",
}
_SIGNS: dict[ops.BinaryFunction, str] = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
}
_WEIGHTED = ("const float *x", "const float *weights", "const float *residual", "float *y")


@dataclass(frozen=True)
class Function:
    """A component in C. It takes a pointer for each port, inputs first, and then its `arenas`."""

    name: str
    code: str
    arenas: dict[str, int]
    """How many values it needs of each of the workspace's arrays."""


def network_function(
    name: str,
    network: Network,
    graph: Graph,
    weights: Mapping[str, Array],
    definitions: Definitions,
) -> Function:
    """`graph` and `weights` have been made ready for inference."""
    return _Writer(name, network, graph, weights, definitions).function()


class _Writer:
    def __init__(
        self,
        name: str,
        network: Network,
        graph: Graph,
        weights: Mapping[str, Array],
        definitions: Definitions,
    ) -> None:
        self._name = name
        self._network = network
        self._graph = graph = _with_real_inputs(graph, network)
        self._weights = weights
        self._definitions = definitions
        self._shapes = graph.shapes()
        self._steps = fuse(graph)
        self._memory = place(graph, self._steps)
        self._local = Locals(["arena", "time", *COUNTERS])

    def function(self) -> Function:
        network, memory, local = self._network, self._memory, self._local
        parameters = [f"const {TYPES[p.dtype]} *{local(p.name)}" for p in network.inputs]
        parameters += [f"float *{local(port.name)}" for port in network.outputs]
        parameters += ["float *arena"] * bool(memory.arena)
        steps = [step for step in self._steps if not isinstance(step.node.op, ops.Reshape)]
        read = {
            memory.buffers[name]
            for s in steps
            if not isinstance(s.node.op, ops.Fill)
            for name in s.reads
        }
        body = [f"(void){local(port.name)};" for port in network.inputs if port.name not in read]
        body += [
            f"float *const {local(n)} = arena + {offset};"
            for n, offset in sorted(memory.offsets.items())
        ]
        layer = None
        for step in steps:
            if step.node.layer != layer:
                layer = step.node.layer
                body += ["", f"/* {layer} */"]
            body += self._step(step)
        for port, value in self._graph.outputs.items():
            if memory.outputs.get(memory.buffers[value]) != port:
                size = (math.prod(self._shapes[value]),)
                views = [View(local(port), (1,)), View(self._pointer(value), (1,))]
                body += for_each(size, views, "{0} = {1};")
        identifier = self._definitions.names.fresh(f"net_{self._name}")
        code = "\n".join(block(f"static void {identifier}({', '.join(parameters)})", body))
        return Function(identifier, code, {"arena": memory.arena})

    def _step(self, step: Step) -> list[str]:
        node, op = step.node, step.node.op
        x, y = self._view(node.inputs[0]), self._view(step.result)
        source = self._shapes[node.inputs[0]]
        match op:
            case ops.Linear() | ops.Conv():
                return self._weighted(step)
            case ops.Pool():
                shape = kernel_calls.window(node, source, op.kernel)
                pointers = ("const float *x", "float *y")
                pool = self._definitions.kernel(
                    self._static(node), f"ml_{op.kind}_pool", shape, pointers
                )
                return _call(pool, x, y)
            case ops.Recurrent():
                return self._recurrent(step, op)
            case ops.MatMul():
                sizes = math.prod(source[:-2]), *source[-2:], node.shape[-1]
                return _call("ml_matmul", *sizes, x, self._pointer(node.inputs[1]), y)
            case ops.Softmax() | ops.Reduce():
                kernel = "softmax" if isinstance(op, ops.Softmax) else f"reduce_{op.function}"
                around = (
                    math.prod(source[: op.axis]),
                    source[op.axis],
                    math.prod(source[op.axis + 1 :]),
                )
                return _call(f"ml_{kernel}", *around, x, y)
            case ops.Standardize() | ops.BatchNorm():
                return self._normalization(node, op, x, y)
            case ops.Unary():
                form = _UNARY.get(op.function, f"ml_{op.function}({{x}})")
                value = form.format(x="{1}", alpha=real(op.alpha))
                return for_each(node.shape, [y, x], f"{{0}} = {value.removesuffix(' * 1.0f')};")
            case ops.Binary():
                views = [y, x, self._view(node.inputs[1])]
                return for_each(node.shape, views, f"{{0}} = {{1}} {_SIGNS[op.function]} {{2}};")
            case ops.Transpose():
                turned = View(x.pointer, tuple(x.strides[axis] for axis in op.axes))
                return for_each(node.shape, [y, turned], "{0} = {1};")
            case ops.Slice():
                part = x._replace(offset=op.start * x.strides[op.axis])
                return for_each(node.shape, [y, part], "{0} = {1};")
            case ops.Concat():
                lines, start = [], 0
                for name in node.inputs:
                    views = [y._replace(offset=start * y.strides[op.axis]), self._view(name)]
                    lines += for_each(self._shapes[name], views, "{0} = {1};")
                    start += self._shapes[name][op.axis]
                return lines
            case ops.Pad():
                offset = sum(
                    a * stride for (a, _), stride in zip(op.padding, y.strides, strict=True)
                )
                lines = for_each(node.shape, [y], "{0} = 0.0f;")
                return lines + for_each(source, [y._replace(offset=offset), x], "{0} = {1};")
            case ops.Gather():
                table, (rows, width) = self._pointer(node.inputs[1]), self._shapes[node.inputs[1]]
                return _call("ml_gather", math.prod(source), rows, width, x, table, y)
            case ops.OneHot():
                return _call("ml_one_hot", math.prod(source), op.size, x, y)
            case ops.Fill():
                return [f"{y.pointer}[0] = {real(op.value)};"]
            case ops.Reshape() | ops.Dropout() | ops.ConvTranspose():
                raise AssertionError(f"{op} needs no step at inference")
            case _:
                assert_never(op)

    def _weighted(self, step: Step) -> list[str]:
        node, x = step.node, self._shapes[step.node.inputs[0]]
        weight, *bias = (self._weights[name] for name in node.inputs[1:])
        shape = kernel_calls.window(node, x, weight.shape[2:])
        shape |= {"has_residual": int(bool(step.residual))}
        shape |= {"activation": step.activation and f"ML_{step.activation.upper()}"}
        if kernel_calls.is_depthwise(node, x):
            kernel, values = "ml_depthwise", kernel_calls.packed_depthwise(weight, [*bias, None][0])
        else:
            groups = node.op.groups if isinstance(node.op, ops.Conv) else 1
            kernel, values = "ml_conv", kernel_calls.packed(weight, [*bias, None][0], groups)
            if shape.get("is_padded"):
                shape["zeros"] = "net_zeros"
                self._definitions.zeros = max(self._definitions.zeros, weight.shape[1])
        function = self._definitions.kernel(self._static(node), kernel, shape, _WEIGHTED)
        weights = self._constant(f"{owner(node.inputs[1])}_weights", node.inputs[1:], values)
        residual = self._pointer(step.residual) if step.residual else "NULL"
        source, result = self._pointer(node.inputs[0]), self._pointer(step.result)
        return _call(function, source, weights, residual, result)

    def _recurrent(self, step: Step, op: ops.Recurrent) -> list[str]:
        node, scratch = step.node, self._pointer(step.scratch)
        (steps, units), features = node.shape, self._shapes[node.inputs[0]][1]
        gates = ops.GATES[op.cell] * units
        body = []
        sources = {
            "input": f"{self._pointer(node.inputs[0])} + time * {features}",
            "state": scratch,
        }
        for side, (role, source) in enumerate(sources.items()):
            names = node.inputs[1 + side], node.inputs[3 + side]
            weight, bias = (self._weights[name] for name in names)
            shape = kernel_calls.dense_window(1, weight.shape[1], gates)
            dense = self._definitions.kernel(
                f"{self._static(node)}_{role}", "ml_conv", shape, _WEIGHTED
            )
            values = self._constant(
                f"{node.name}_{role}_weights", names, kernel_calls.packed(weight, bias, 1)
            )
            body.append(
                f"{dense}({source}, {values}, NULL, {scratch} + {2 * units + side * gates});"
            )
        body.append(
            f"ml_{op.cell}_cell({units}, {scratch}, {self._pointer(step.result)} + time * {units});"
        )
        order = (
            f"time = {steps - 1}; time >= 0; time--"
            if op.reverse
            else f"time = 0; time < {steps}; time++"
        )
        start = for_each((2 * units,), [View(scratch, (1,))], "{0} = 0.0f;")
        return start + block(f"for (int32_t {order})", body)

    def _normalization(
        self, node: Node, op: ops.Standardize | ops.BatchNorm, x: View, y: View
    ) -> list[str]:
        vectors = [self._weights[name] for name in node.inputs[1:]]
        if isinstance(op, ops.BatchNorm):
            weight, bias, mean, variance = vectors
            vectors = [mean, weight / np.sqrt(variance + np.float32(op.epsilon)), bias]
        strides = tuple(int(axis == op.axis) for axis in range(len(node.shape)))
        views = [
            View(self._constant(f"{node.layer}_{role}", (role, *node.inputs[1:]), vector), strides)
            for role, vector in zip(("mean", "scale", "shift"), vectors, strict=False)
        ]
        value = "({1} - {2}) * {3}" + " + {4}" * (len(views) == 3)
        return for_each(node.shape, [y, x, *views], f"{{0}} = {value};")

    def _view(self, name: str) -> View:
        return View(self._pointer(name), dense_strides(self._shapes[name]))

    def _pointer(self, name: str) -> str:
        buffer = self._memory.buffers[name]
        if buffer in self._weights:
            return self._constant(buffer, (buffer,), self._weights[buffer])
        return self._local(self._memory.outputs.get(buffer, buffer))

    def _constant(self, name: str, parameters: tuple[str, ...], values: Array) -> str:
        return self._definitions.constant(
            f"net_{self._name}_{name}", (self._name, *parameters), values
        )

    def _static(self, node: Node) -> str:
        return f"net_{self._name}_{node.name}"


def _call(function: str, *arguments: object) -> list[str]:
    spelled = (each.pointer if isinstance(each, View) else str(each) for each in arguments)
    return [f"{function}({', '.join(spelled)});"]


def _with_real_inputs(graph: Graph, network: Network) -> Graph:
    """Converts each input that is not float, unless normalising it does that already."""
    nodes = list(graph.nodes)
    for port in network.inputs:
        readers = [node for node in nodes if port.name in node.inputs]
        if port.domain != "Q" and not all(
            isinstance(n.op, ops.Standardize | ops.Fill) for n in readers
        ):
            name = f"{port.name} as float"
            nodes = [
                Node(
                    n.name,
                    n.op,
                    tuple(name if i == port.name else i for i in n.inputs),
                    n.shape,
                    n.layer,
                )
                for n in nodes
            ]
            nodes.insert(
                0, Node(name, ops.Unary("scale", 1.0), (port.name,), port.shape, port.name)
            )
    return Graph(graph.inputs, graph.parameters, tuple(nodes), graph.outputs)
