"""Puts the normalisation of inputs into the graph, so that a device takes raw values."""

from msgspec.structs import replace

from mlbuild.ir import ops
from mlbuild.ir.graph import Graph, Node, Parameter

_MOVES = (ops.Reshape, ops.Transpose, ops.Slice, ops.Concat)


def token_inputs(graph: Graph) -> list[str]:
    """The inputs whose values are looked up, and so must be neither scaled nor disturbed."""
    return [
        port
        for port in graph.inputs
        if any(isinstance(n.op, ops.Gather | ops.OneHot) for n in graph.first_uses(port, _MOVES))
    ]


def with_normalization(graph: Graph) -> Graph:
    """Adds a `Standardize` after each input but tokens. Training measures its two parameters."""
    names, parameters = set(graph.shapes()), {}
    added: dict[str, list[Node]] = {}
    tokens = token_inputs(graph)
    for port, shape in graph.inputs.items():
        if port in tokens or all(
            isinstance(n.op, ops.Fill) for n in graph.first_uses(port, _MOVES)
        ):
            continue
        layer = f"normalize{len(added) + 1}"
        while layer in names or layer in graph.outputs:
            layer += "0"
        # Two axes are {channels,length} to a convolution, and otherwise {time,features}.
        is_windowed = any(isinstance(n.op, ops.Conv | ops.Pool) for n in graph.readers()[port])
        axis = 1 if len(shape) == 2 and shape[1] > 1 and not is_windowed else 0
        size = shape[axis : axis + 1] or (1,)
        parameters[f"{layer}.mean"] = Parameter(size, "zeros", trainable=False)
        parameters[f"{layer}.scale"] = Parameter(size, "ones", trainable=False)
        statistics = (f"{layer}.mean", f"{layer}.scale")
        added[port] = [Node(layer, ops.Standardize(axis), (port, *statistics), shape, layer)]
        if not shape:
            added[port] = [
                Node(f"{layer}_input", ops.Reshape((1,)), (port,), (1,), layer),
                Node(
                    f"{layer}_1", ops.Standardize(0), (f"{layer}_input", *statistics), (1,), layer
                ),
                Node(layer, ops.Reshape(()), (f"{layer}_1",), (), layer),
            ]
    nodes = [node for chain in added.values() for node in chain]
    for node in graph.nodes:
        inputs = tuple(added[name][-1].name if name in added else name for name in node.inputs)
        nodes.append(replace(node, inputs=inputs))
    return replace(graph, parameters=parameters | graph.parameters, nodes=tuple(nodes))
