"""Trains a generated folder inside the test's process, where a framework is imported only once."""

import json

import msgspec
import safetensors.numpy

from mlbuild.lang.recipes import Recipe
from mlbuild.project.options import Options
from mlbuild.project.session import Session
from mlbuild.runtime.loop import Training
from support.models import adapter_for


def train_here(project, backend, *definitions):
    """Gives the weights, and the content of metrics.json."""
    session = Session(Options(project.folder, definitions=list(definitions)), lambda event: None)
    with session.failures_noted():
        (name,) = session.build("generate").networks
    assert not session.problems.has_errors, session.problems.diagnostics
    described = (session.engine.folder_of("validate") / f"networks/{name}.json").read_bytes()
    graph = msgspec.json.decode(described, type=Recipe).graph
    folder, output = project / f"target/generated/{name}", project / f"trained on {backend}"
    recipe = json.loads((folder / "recipe.json").read_text())
    frozen = {name.rpartition(".")[0] for name, p in recipe["parameters"].items() if "frozen" in p}
    training = Training(
        adapter_for(backend, graph, project.folder, frozen), recipe, folder, folder / "data", {}
    )
    training.run(output / "checkpoint", 0, lambda event: None)
    training.save(output)
    weights = safetensors.numpy.load_file(output / "weights.safetensors")
    return weights, json.loads((output / "metrics.json").read_text())
