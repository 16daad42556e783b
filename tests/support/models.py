"""Turns EMADL text into the IR, a backend's model or compiled C, with no build around it."""

import importlib
import sys

import numpy as np

import mlbuild.runtime.framework
from mlbuild.diagnostics import Problems
from mlbuild.ir import ops
from mlbuild.lang.assembly import assemble
from mlbuild.lang.components import Elaborator
from mlbuild.lang.layers import BUILT_IN
from mlbuild.lang.sources import Sources
from mlbuild.lang.variants import flatten
from mlbuild.project.bundle import Bundle, Trained
from mlbuild_c.package import emit
from mlbuild_c.program import Program
from mlbuild_c.runner import Runner
from mlbuild_c.settings import Settings
from support.tools import need_module, need_program

BACKENDS = ("torch", "tensorflow")
_LAYERS = BUILT_IN | {"Unary": f"{__name__}:unary"}


def unary(net, x, *, function: str, alpha: float = 0.0):
    """A layer for the functions that only an imported network has."""
    return net.apply(ops.Unary(function, alpha), x)


def model_of(folder, text):
    """`text` is a component called Net."""
    (folder / "Net.emadl").write_text(text, "utf-8")
    problems = Problems()
    sources = Sources({folder: ["Net.emadl"]}, problems)
    root = Elaborator(sources, _LAYERS, lambda _: False, problems).root(
        sources.component("Net", None)
    )
    problems.raise_errors()
    leaves, results = flatten(root)
    return assemble(
        root, leaves, results, {leaf.path: leaf.variant.definition.name for leaf in leaves}
    )


def spelled(shape):
    return "^{" + ",".join(map(str, shape)) + "}" if shape else ""


def network_text(inputs, outputs, body):
    ports = [f"in Q{spelled(shape)} {name}" for name, shape in inputs.items()]
    ports += [f"out Q{spelled(shape)} {name}" for name, shape in outputs.items()]
    return f"component Net {{ ports {', '.join(ports)}; implementation CNN {{ {body} }} }}"


def graph_of(folder, shape, layers, result):
    text = network_text({"x": shape}, {"y": result}, f"x -> {layers} -> y;")
    return model_of(folder, text).networks["Net"].graph


def random_weights(graph, seed=0):
    random = np.random.default_rng(seed)
    weights = {}
    for name, parameter in graph.parameters.items():
        values = random.standard_normal(parameter.shape) / np.sqrt(np.prod(parameter.shape[1:]))
        weights[name] = (np.abs(values) + 0.1 if name.endswith("_var") else values).astype(
            np.float32
        )
    return weights


def adapter_for(backend, graph, folder, frozen=()):
    """Imports the generated files into this process."""
    need_module(backend)
    folder = folder / backend
    folder.mkdir(exist_ok=True)
    for name, text in (
        importlib.import_module(f"mlbuild_{backend}.rendering").render_model("Net", graph).items()
    ):
        (folder / name).write_text(text, "utf-8")
    sys.modules["runtime"], sys.modules["runtime.framework"] = (
        mlbuild.runtime,
        mlbuild.runtime.framework,
    )
    sys.path.insert(0, str(folder))
    was_writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        importlib.invalidate_caches()
        return importlib.import_module("adapter").Adapter("cpu", 1, frozen)
    finally:
        sys.dont_write_bytecode = was_writing
        sys.path.remove(str(folder))
        for name in ("adapter", "device", "model", "layers", "runtime", "runtime.framework"):
            sys.modules.pop(name, None)


def tensors(adapter, arrays):
    return {name: adapter.tensor(np.asarray(array, np.float32)) for name, array in arrays.items()}


def arrays(adapter, tensors):
    return {name: adapter.array(tensor) for name, tensor in tensors.items()}


def random_rows(graph, count, seed=1):
    random = np.random.default_rng(seed)
    return {
        port: (3 * random.standard_normal((count, *shape))).astype(np.float32)
        for port, shape in graph.inputs.items()
    }


def bundle_of(model, weights, name="net", classes=None, rows=None, **settings):
    """`weights` are by network. `rows` stand for the training split."""
    trained = {
        network: Trained(
            own, "", "", classes or {}, {}, rows or random_rows(model.networks[network].graph, 40)
        )
        for network, own in weights.items()
    }
    return Bundle(name, "1", model, trained, Settings(**settings))


def device_network(model, weights, **settings):
    """`Net` as the C code must compute it."""
    return Program(bundle_of(model, weights, **settings)).networks["Net"]


def package_of(model, weights, folder, name="net", classes=None, **settings):
    (folder / name).mkdir()
    emit(bundle_of(model, weights, name, classes, **settings), folder / name)
    return folder / name


def compiled(model, weights, folder, **settings):
    need_program("cc")
    return Runner(package_of(model, weights, folder, **settings), Settings(), folder)
