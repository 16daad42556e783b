"""Small ONNX files, and projects that import them."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

from mlbuild_onnx.runtime import session_for

CLASSIFIER = """
    (float[N,2] point) => (float[N,2] scores) {
        sums = MatMul(point, w)
        logits = Add(sums, b)
        scores = Softmax(logits)
    }
"""
WEIGHTS = {"w": [[-1.5, 1.5], [0.25, 0.5]], "b": [0.125, -0.25]}


def onnx_bytes(text, opset=17, **weights):
    """`text` is a graph in ONNX's own syntax, less its name. A tuple is the shape of random weights."""
    head = f'<ir_version: 8, opset_import: ["" : {opset}, "com.acme" : 1]> net'
    model, random = parser.parse_model(f"{head} {text}"), np.random.default_rng(0)
    for name, given in weights.items():
        array = random.standard_normal(given) if isinstance(given, tuple) else np.array(given)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name.replace("__", ".")))
    return model.SerializeToString()


def importing(project, content, lines="", source="net.onnx"):
    """`lines` follow the component's `source`."""
    manifest = f'[project]\nname = "own"\nroot = "Net"\n[components.Net]\nsource = "{source}"\n'
    return project.write(source.partition(":")[0], content).write("mlbuild.toml", manifest + lines)


def predicted(project, *options, **inputs):
    np.savez(project / "in.npz", **inputs)
    project.build("predict", "in.npz", "--output", "out.npz", *options)
    return dict(np.load(project / "out.npz"))


def in_onnx_runtime(path, **inputs):
    session = session_for(path, path.parent)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)
