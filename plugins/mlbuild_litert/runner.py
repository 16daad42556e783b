"""Runs the files of a package in LiteRT."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mlbuild.api import BuildError, error
from mlbuild.api.packaging import Array
from mlbuild_litert import Settings

_HELP = "do not ship it; the fault lies in the target, or in this version of ai-edge-litert"
_MOST_LINES = 10


class Runner:
    """LiteRT has a process of its own, which keeps its log and any crash from the build."""

    def __init__(self, folder: Path, settings: Settings, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._model = json.loads((folder / "model.json").read_bytes())

    def check(self) -> dict[str, Any]:
        """The root's file loads and runs, with the ports that `model.json` gives it."""
        found = self.run({p["name"]: np.zeros((1, *p["shape"])) for p in self._model["inputs"]})
        promised = {p["name"]: (p["dtype"], (1, *p["shape"])) for p in self._model["outputs"]}
        if {port: (y.dtype.name, y.shape) for port, y in found.items()} != promised:
            message = f"the outputs of {self._model['file']} are not those in model.json"
            raise BuildError(error("selftest-failed", message, help=_HELP))
        return {"checked": "ran in LiteRT"}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._run(self._model, inputs)

    def run_network(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        found = self._run(self._model["networks"][name], inputs)
        return {port: y.astype(np.float32) for port, y in found.items()}

    def _run(self, part: dict[str, Any], inputs: Mapping[str, Array]) -> dict[str, Array]:
        source, destination = self._scratch / "inputs", self._scratch / "outputs"
        given = {
            p["name"]: np.ascontiguousarray(inputs[p["name"]], p["dtype"]).reshape(-1, *p["shape"])
            for p in part["inputs"]
        }
        safetensors.numpy.save_file(given, source)
        program = sys.executable, "-P", Path(__file__).with_name("worker.py")
        command = *program, self._folder / part["file"], source, destination
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if run.returncode != 0:
            message = f"LiteRT ended with status {run.returncode} on {part['file']}"
            log = [line for line in run.stderr.splitlines() if not line.startswith("INFO:")]
            lines = "\n".join([message, *log[-_MOST_LINES:]])
            raise BuildError(error("package-crashed", lines, help=_HELP))
        found = safetensors.numpy.load_file(destination)
        order = [port["name"] for port in part["outputs"]]
        return {port: found[port] for port in (*order, *found) if port in found}
