"""Makes a network, with its ports, of an ONNX model."""

from collections.abc import Callable, Mapping
from pathlib import Path

import onnx
from msgspec.structs import replace
from onnx import inliner, version_converter

from mlbuild.api import Diagnostic, ProjectError, error, warning
from mlbuild.api.graphs import Graph, LayerError, Namer, Value, ops
from mlbuild.api.importing import Imported, suggest
from mlbuild.api.packaging import Network, Port
from mlbuild_onnx.importing.idioms import simplified
from mlbuild_onnx.importing.net import Net
from mlbuild_onnx.importing.operands import Tensor
from mlbuild_onnx.importing.translation import translate

_OLDEST_OPSET = 13


def network_of(
    model: onnx.ModelProto,
    folder: Path,
    declared: Mapping[str, Port],
    warn: Callable[[Diagnostic], None],
) -> Imported:
    """`declared` has the ports that the manifest gives, by either spelling of their names."""
    model, opset = _current(model)
    inputs, identifier = fed_inputs(model.graph), Namer(())
    names = {each.name: identifier(each.name) for each in inputs}
    results = [identifier.fresh(each.name) for each in model.graph.output]
    if not inputs or not results:
        raise _mistake("missing-port", "the model needs an input and an output", "export it again")
    for name in sorted(declared.keys() - {*names, *names.values()}):
        raise _mistake("unknown-port", f"the model has no input `{name}`", suggest(name, names))

    ports, tensors, is_batched = [], {}, False
    for each in inputs:
        given = declared.get(each.name) or declared.get(names[each.name])
        port, tensors[each.name] = _input(each, names[each.name], given, warn)
        is_batched |= port.shape != tensors[each.name].shape
        ports.append(port)
    net = Net({port.name: port.shape for port in ports}, results)
    found = translate(net, model.graph, tensors, opset, folder)
    shapes = [y.shape[is_batched and y.shape[:1] == (1,) :] for y in found]
    values = dict(zip(results, map(net.value, found, shapes), strict=True))
    graph, weights = simplified(net.builder.finish(values), net.layers.weights)
    outputs = [
        _ranged(_port(name, y.dtype.name, shape), y.value.limit)
        for name, y, shape in zip(results, found, shapes, strict=True)
    ]
    ports = [_ranged(port, _table_rows(graph, port.name)) for port in ports]
    return Imported(Network(tuple(ports), tuple(outputs), graph), weights)


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their initializers as inputs too."""
    stored = {each.name for each in graph.initializer}
    return [each for each in graph.input if each.name not in stored]


def _current(model: onnx.ModelProto) -> tuple[onnx.ModelProto, int]:
    opset = max((e.version for e in model.opset_import if e.domain in ("", "ai.onnx")), default=0)
    if opset > onnx.defs.onnx_opset_version():
        message = f"the model has the opset {opset}, which onnx {onnx.__version__} does not know"
        raise _mistake("newer-format", message, "upgrade onnx, or export for an older opset")
    model = inliner.inline_local_functions(model) if model.functions else model
    if not 0 < opset < _OLDEST_OPSET:
        return model, opset
    try:
        return version_converter.convert_version(model, _OLDEST_OPSET), _OLDEST_OPSET
    except Exception as failure:  # its C++ raises every kind
        message = f"onnx cannot bring the model up from the opset {opset}: {failure}"
        help = f"export it for the opset {_OLDEST_OPSET} or a later one"
        raise _mistake("unsupported", message, help) from None


def _input(
    info: onnx.ValueInfoProto, name: str, given: Port | None, warn: Callable[[Diagnostic], None]
) -> tuple[Port, Tensor]:
    """The first axis is the batch if it is open or 1, or if the declared shape leaves it out."""
    kind = info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type or onnx.TensorProto.STRING)
    if dtype.kind not in "iubf" and dtype.name != "bfloat16":
        message = f"the input `{info.name}` is no tensor of plain numbers"
        raise _mistake("unsupported", message, "export the model with inputs of floats")
    sizes = [each.dim_value if each.dim_value > 0 else None for each in kind.shape.dim]
    spelled = "[" + ", ".join(str(size or "?") for size in sizes) + "]"
    example = f"inputs = {{ {name} = {[size or 32 for size in sizes[1:]]} }}"
    if given:
        is_batched = len(given.shape) != len(sizes) or not kind.HasField("shape")
        own = sizes[is_batched:] if kind.HasField("shape") else given.shape
        if len(own) != len(given.shape) or any(
            size not in (None, wanted) for size, wanted in zip(own, given.shape, strict=True)
        ):
            message = f"the input `{info.name}` is {spelled}, and cannot be {list(given.shape)}"
            raise _mistake("shape-mismatch", message, f"leave out the batch, as in {example}")
        port = replace(given, name=name)
        if port.domain == "Q" and port.low is port.high is None:  # only a shape was given
            port = _port(name, dtype.name, port.shape)
    else:
        is_empty = any(each.HasField("dim_value") and not each.dim_value for each in kind.shape.dim)
        if None in sizes[1:] or is_empty or not kind.HasField("shape"):
            message = f"the input `{info.name}` is {spelled}, and a network has fixed shapes"
            raise _mistake("missing-key", message, f"give the component, say, {example}")
        is_batched = sizes[:1] in ([None], [1])
        port = _port(name, dtype.name, tuple(filter(None, sizes[is_batched:])))
        if len(sizes) > 1 and not is_batched:
            message = f"the input `{info.name}` is {spelled}, and each run takes all of that"
            help = f"if its first axis is a batch, give {example}; if not, give the whole shape"
            warn(warning("fixed-batch", message, help=help))
    try:
        ops.check_size(port.shape)
    except LayerError as failure:
        raise _mistake("too-large", f"the input `{info.name}` {failure}", failure.help) from None
    return port, Tensor(Value(name, port.shape), (*[1] * is_batched, *port.shape), dtype)


def _port(name: str, dtype: str, shape: ops.Shape) -> Port:
    if dtype == "uint8":
        return Port(name, "Z", shape, 0, 255)
    return Port(name, "Q" if "float" in dtype else "B" if dtype == "bool" else "Z", shape)


def _ranged(port: Port, count: int | None) -> Port:
    is_open = port.domain == "Z" and port.low is port.high is None
    return replace(port, low=0, high=count - 1) if is_open and count else port


def _table_rows(graph: Graph, port: str) -> int | None:
    moves = ops.Reshape, ops.Transpose, ops.Slice, ops.Concat
    lookups = (node for node in graph.first_uses(port, moves) if isinstance(node.op, ops.Gather))
    return max((graph.parameters[node.inputs[1]].shape[0] for node in lookups), default=None)


def _mistake(code: str, message: str, help: str | None) -> ProjectError:
    return ProjectError(error(code, message, help=help))
