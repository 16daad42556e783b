"""Passes that simplify a trained graph for a device.

They use only operations that give the same bits everywhere, since their results are packaged.
"""

import math
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from mlbuild.ir import ops
from mlbuild.ir.arithmetic import Array
from mlbuild.ir.graph import Graph, Node, Parameter
from mlbuild.ir.layout import channels_last

Trained = tuple[Graph, dict[str, Array]]


def for_inference(graph: Graph, weights: Mapping[str, Array]) -> Trained:
    """The same function with channels last, and with no Dropout or ConvTranspose."""
    trained = _without_dropout(graph), dict(weights)
    trained = _expand_conv_transpose(*_fold_batch_norm(*trained))
    return _fold_flattening(channels_last(trained[0]), trained[1])


class _Editor:
    """Replaces nodes, and gives each changed weight a new name, as others may share the old."""

    def __init__(self, graph: Graph, weights: dict[str, Array]) -> None:
        self.nodes = {node.name: node for node in graph.nodes}
        self.shapes = graph.shapes()
        self.weights = dict(weights)
        self._graph = graph
        self._parameters = dict(graph.parameters)
        self._readers = graph.readers()
        self._replacements: dict[str, list[Node]] = {}

    def only_source(self, node: Node) -> Node | None:
        """The node that feeds this one and nothing else."""
        name = node.inputs[0]
        is_private = len(self._readers[name]) == 1 and name not in self._graph.outputs.values()
        return self.nodes.get(name) if is_private else None

    def store(self, node: Node, role: str, array: Array) -> str:
        name = f"{node.name}.{role}"
        while name in self._parameters:
            name += "_"
        self._parameters[name] = Parameter(array.shape, "zeros")
        self.weights[name] = np.ascontiguousarray(array, np.float32)
        self.shapes[name] = array.shape
        return name

    def put(self, old: Node, inputs: tuple[str, ...], *steps: ops.Op, layer: str = "") -> None:
        """Replace a node with a chain of ops, of which the first reads `inputs`."""
        chain = []
        for position, op in enumerate(steps, 1):
            name = old.name if position == len(steps) else f"{old.name}_step{position}"
            self.shapes[name] = op.result_shape(*(self.shapes[given] for given in inputs))
            chain.append(Node(name, op, inputs, self.shapes[name], layer or old.layer))
            inputs = (name,)
        self._replacements[old.name] = chain

    def finish(self) -> Trained:
        nodes = [
            new for old in self._graph.nodes for new in self._replacements.get(old.name, [old])
        ]
        graph = replace(self._graph, parameters=self._parameters, nodes=tuple(nodes)).pruned()
        return graph, {name: self.weights[name] for name in graph.parameters}


def _without_dropout(graph: Graph) -> Graph:
    source: dict[str, str] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(source.get(name, name) for name in node.inputs)
        if isinstance(node.op, ops.Dropout):
            source[node.name] = inputs[0]
        else:
            nodes.append(replace(node, inputs=inputs))
    outputs = {port: source.get(name, name) for port, name in graph.outputs.items()}
    return replace(graph, nodes=tuple(nodes), outputs=outputs)


def _fold_batch_norm(graph: Graph, weights: dict[str, Array]) -> Trained:
    editor = _Editor(graph, weights)
    for node in graph.nodes:
        if not isinstance(node.op, ops.BatchNorm) or not (source := editor.only_source(node)):
            continue
        is_dense = isinstance(source.op, ops.Linear) and len(source.shape) == 1
        if not (is_dense or isinstance(source.op, ops.Conv)):
            continue
        gamma, beta, mean, variance = (weights[name].astype(float) for name in node.inputs[1:])
        weight, *bias = (weights[name].astype(float) for name in source.inputs[1:])
        scale = gamma / np.sqrt(variance + node.op.epsilon)
        inputs = (
            source.inputs[0],
            editor.store(source, "weight", (weight.T * scale).T),
            editor.store(source, "bias", ((bias[0] if bias else 0) - mean) * scale + beta),
        )
        editor.put(node, inputs, source.op, layer=source.layer)
    return editor.finish()


def _expand_conv_transpose(graph: Graph, weights: dict[str, Array]) -> Trained:
    """A plain convolution gives each cell of a stride as a channel; these are then interleaved."""
    editor = _Editor(graph, weights)
    for node in graph.nodes:
        if not isinstance(op := node.op, ops.ConvTranspose):
            continue
        weight, *bias = (weights[name] for name in node.inputs[1:])
        depth, channels, *kernel = weight.shape
        rank = len(kernel)
        taps = [-(-k // s) for k, s in zip(kernel, op.stride, strict=True)]
        spare = [(0, t * s - k) for t, s, k in zip(taps, op.stride, kernel, strict=True)]
        split = [size for pair in zip(taps, op.stride, strict=True) for size in pair]
        weight = np.pad(weight, [(0, 0), (0, 0), *spare]).reshape(depth, channels, *split)
        weight = weight.transpose(1, *range(3, weight.ndim, 2), 0, *range(2, weight.ndim, 2))
        weight = np.flip(weight.reshape(-1, depth, *taps), tuple(range(2, 2 + rank)))
        inputs: tuple[str, ...] = (node.inputs[0], editor.store(node, "weight", weight))
        if bias:
            inputs += (editor.store(node, "bias", bias[0].repeat(math.prod(op.stride))),)

        extent = [n + t - 1 for n, t in zip(editor.shapes[node.inputs[0]][1:], taps, strict=True)]
        ones, padding = (1,) * rank, tuple((t - 1, t - 1) for t in taps)
        pairs = (axis for index in range(1, rank + 1) for axis in (rank + index, index))
        steps: list[ops.Op] = [
            ops.Conv(stride=ones, padding=padding, dilation=ones, groups=1),
            ops.Reshape((channels, *op.stride, *extent)),
            ops.Transpose((0, *pairs)),
            ops.Reshape((channels, *(n * s for n, s in zip(extent, op.stride, strict=True)))),
        ]
        for axis, (before, _) in enumerate(op.crop, 1):
            steps.append(ops.Slice(axis, before, before + node.shape[axis]))
        editor.put(node, inputs, *steps)
    return editor.finish()


def _fold_flattening(graph: Graph, weights: dict[str, Array]) -> Trained:
    """A dense layer after a transposition reads the values where they lie."""
    editor = _Editor(graph, weights)
    for node in graph.nodes:
        if not isinstance(node.op, ops.Linear) or len(node.shape) != 1:
            continue
        flat = editor.only_source(node)
        moved = editor.only_source(flat) if flat and isinstance(flat.op, ops.Reshape) else None
        if flat and moved and isinstance(moved.op, ops.Transpose):
            weight = weights[node.inputs[1]].reshape(-1, *moved.shape)
            back = (1 + moved.op.axes.index(axis) for axis in range(len(moved.shape)))
            weight = weight.transpose(0, *back).reshape(len(weight), -1)
            editor.put(flat, moved.inputs, flat.op)
            inputs = (flat.name, editor.store(node, "weight", weight), *node.inputs[2:])
            editor.put(node, inputs, node.op)
    return editor.finish()
