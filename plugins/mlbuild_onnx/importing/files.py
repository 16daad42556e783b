"""Reads a `.onnx` file."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError

from mlbuild.api import ProjectError, error, warning
from mlbuild.api.importing import Imported, Request, check_outputs, sample_inputs
from mlbuild.api.packaging import Array
from mlbuild_onnx.importing.networks import fed_inputs, network_of
from mlbuild_onnx.runtime import session_for


def read(request: Request) -> Imported:
    if request.member:
        message = f"an ONNX file has no `{request.member}` to choose"
        raise ProjectError(error("wrong-value", message, help="end `source` with .onnx"))
    model = _load(request.path)
    try:
        imported = network_of(model, request.path.parent, request.inputs, request.warn)
    except (OSError, ValueError, TypeError, onnx.checker.ValidationError) as failure:
        message, help = f"cannot read the model's weights: {failure}", "export or copy it again"
        raise ProjectError(error("unreadable-file", message, help=help)) from None
    given = sample_inputs(imported.network.inputs)
    try:
        expected = _in_onnx_runtime(model, list(given.values()), request.path.parent)
    except Exception as failure:  # its errors have no common class
        reason = str(failure).partition("\n")[0][:200]
        message = f"the import was not compared with ONNX Runtime, which cannot run it: {reason}"
        request.warn(warning("not-checked", message, help="check it with `mlbuild predict`"))
    else:
        check_outputs(imported, given, expected, "ONNX Runtime")
    return imported


def external_files(path: Path) -> list[str]:
    names = {
        entry.value
        for tensor in _tensors(_load(path).graph)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for name in sorted(names):
        parts = PurePosixPath(name.replace("\\", "/"))
        if parts.anchor or ".." in parts.parts or not parts.parts or ":" in parts.parts[0]:
            message = f"the model keeps weights in `{name}`, which is outside its folder"
            raise ProjectError(error("wrong-value", message, help="save it with them beside it"))
    return sorted(names)


def _load(path: Path) -> onnx.ModelProto:
    content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
        if model.graph.output:
            return model
    except DecodeError:
        pass
    help = "export it again, and copy it whole, as a binary file"
    if content.startswith(b"version https://git-lfs"):
        help = "it is a pointer of Git LFS: fetch the file with `git lfs pull`"
    raise ProjectError(error("unreadable-file", "this is not an ONNX model", help=help))


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        yield attribute.t
        yield from _tensors(attribute.g) if attribute.HasField("g") else ()


def _in_onnx_runtime(model: onnx.ModelProto, rows: list[Array], folder: Path) -> list[Array]:
    """With the shapes that were imported, whatever batch the file has."""
    given = {}
    for info, row in zip(fed_inputs(model.graph), rows, strict=True):
        kind = info.type.tensor_type
        has_batch = len(kind.shape.dim) == row.ndim or not kind.HasField("shape")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        given[info.name] = (row if has_batch else row[0, ...]).astype(dtype)
    for info in (*fed_inputs(model.graph), *model.graph.output):
        info.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    return list(session_for(model.SerializeToString(), folder).run(None, given))
