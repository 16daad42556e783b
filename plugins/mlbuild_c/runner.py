"""Compiles a package with a small driver, and runs it on arrays."""

import json
import math
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlbuild.api import BuildError, error
from mlbuild.api.graphs import render
from mlbuild.api.packaging import Array
from mlbuild_c.compiler import compile_program
from mlbuild_c.spelling import TYPES

_HELP = "do not ship it; check that CC holds no flag that changes floating-point arithmetic"


class Runner:
    """The driver is a process of its own, so a fault in it cannot take mlbuild down."""

    def __init__(self, folder: Path, settings: object, scratch: Path) -> None:
        self._model = json.loads((folder / "model.json").read_bytes())
        self._program = scratch / "driver"
        template = Path(__file__).parent / "templates/driver.c.jinja"
        driver = scratch / "driver.c"
        driver.write_text(render(template, model=self._model, types=TYPES, prod=math.prod), "utf-8")
        selftest = folder / "src" / f"{self._model['prefix']}_selftest.c"
        compile_program([driver, selftest], [folder / "include", folder / "src"], self._program)

    def check(self) -> dict[str, Any]:
        failed, _, kernels = self._call("selftest", b"").decode().strip().partition(" ")
        if failed != "0":
            message = f"the package's self-test fails, on its vector {failed}"
            raise BuildError(error("selftest-failed", message, help=_HELP))
        return {"kernels": kernels}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._exchange("run", self._model, inputs)

    def run_network(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        network = self._model["networks"][name]
        return self._exchange(network["function"], network, inputs)

    def _exchange(
        self, entry: str, ports: dict[str, Any], inputs: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Each row is a byte of 1 and the bytes of its inputs, and is answered by its outputs'."""
        count = len(next(iter(inputs.values()))) if inputs else 1
        rows = np.ones(count, [("more?", "u1"), *_fields(ports["inputs"])])
        for port in ports["inputs"]:
            rows[port["name"]] = inputs[port["name"]].reshape(count, *port["shape"])
        answer = self._call(entry, rows.tobytes())
        if not ports["outputs"]:
            return {}
        results: Any = np.frombuffer(answer, _fields(ports["outputs"]))
        return {port["name"]: np.array(results[port["name"]]) for port in ports["outputs"]}

    def _call(self, entry: str, given: bytes) -> bytes:
        run = subprocess.run([self._program, entry], input=given, capture_output=True, check=False)
        if run.returncode != 0:
            lines = run.stderr.decode(errors="replace").splitlines()[:20]
            message = "\n".join([f"the package crashed, with status {run.returncode}", *lines])
            raise BuildError(error("package-crashed", message, help=_HELP))
        return run.stdout


def _fields(ports: list[dict[str, Any]]) -> list[Any]:
    return [(port["name"], port["dtype"], tuple(port["shape"])) for port in ports]
