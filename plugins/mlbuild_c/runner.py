"""Compiles a package with a small driver, and runs it on arrays."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlbuild.api import BuildError, error
from mlbuild.api.graphs import render
from mlbuild.api.packaging import Array
from mlbuild_c.linking import compile_object, link_program, linked_sizes
from mlbuild_c.platforms import Platform, execute, platform_of
from mlbuild_c.settings import Settings
from mlbuild_c.spelling import TYPES

_HELP = "do not ship it; check that the compiler has no flag that changes floating-point arithmetic"
_SELFTEST, _MODEL, _FIRST_NETWORK = range(3)


class Runner:
    """The driver is a process of its own, so a fault in it cannot take mlbuild down."""

    def __init__(self, folder: Path, settings: Settings | Platform, scratch: Path) -> None:
        self._model = json.loads((folder / "model.json").read_bytes())
        self._platform = settings if isinstance(settings, Platform) else platform_of(settings)
        template = Path(__file__).parent / "templates/driver.c.jinja"
        driver, folder = scratch.absolute() / "mlbuild_driver.c", folder.absolute()
        driver.write_text(render(template, model=self._model, types=TYPES, prod=math.prod), "utf-8")
        self._code = compile_object(self._platform, driver, [folder / "include", folder / "src"])
        self._program = link_program(self._platform, self._code)

    def check(self) -> dict[str, Any]:
        answer = self._call(_SELFTEST, b"")
        if not (found := re.fullmatch(rb"(\d+) (\d+) ([ -~]+)\n", answer)):
            raise self._garbled(answer)
        if failed := int(found[1]):
            message = f"the package's self-test fails, on its vector {failed}"
            raise BuildError(error("selftest-failed", message, help=_HELP))
        sizes = linked_sizes(self._platform, self._code, f"{self._model['prefix']}_run")
        ram = self._model["ram"] + sizes.get("ram", 0) + int(found[2])
        return {
            "kernels": found[3].decode(),
            "linked": sizes | {"ram": ram, "stack": int(found[2])},
        }

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._exchange(_MODEL, self._model, inputs)

    def run_network(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        networks = self._model["networks"]
        return self._exchange(_FIRST_NETWORK + list(networks).index(name), networks[name], inputs)

    def _exchange(
        self, entry: int, ports: dict[str, Any], inputs: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Each row is a byte of 1 and the bytes of its inputs, and is answered by its outputs'."""
        count = len(next(iter(inputs.values()))) if inputs else 1
        rows = np.ones(count, [("more?", "u1"), *_fields(ports["inputs"])])
        for port in ports["inputs"]:
            rows[port["name"]] = inputs[port["name"]].reshape(count, *port["shape"])
        answer, row = self._call(entry, rows.tobytes()), np.dtype(_fields(ports["outputs"]))
        if len(answer) != count * row.itemsize:
            raise self._garbled(answer)
        results: Any = np.frombuffer(answer, row) if answer else {}
        return {port["name"]: np.array(results[port["name"]]) for port in ports["outputs"]}

    def _call(self, entry: int, given: bytes) -> bytes:
        """A byte of 0 ends the rows, since a serial line has no end of file."""
        command, given = self._platform.command(self._program), entry.to_bytes(4, "little") + given
        run = execute(command, self._code.parent, given + b"\0")
        if run.returncode != 0:
            lines = run.stderr.decode(errors="replace").splitlines()[:20]
            message = f"running the package ended with status {run.returncode}"
            help = "do not ship it; the fault lies in the target, the compiler or the emulator"
            if self._platform.is_custom:
                help = "check `run`, `link` and the stack's size, and list in `files` all they need"
            raise BuildError(error("package-crashed", "\n".join([message, *lines]), help=help))
        return run.stdout

    def _garbled(self, answer: bytes) -> BuildError:
        message = (
            f"`{self._platform.run[0]}` did not give the program's answer, but {answer[:60]!r}"
        )
        help = "`run` must pass the program's standard input and output on, byte for byte"
        return BuildError(error("package-crashed", message, help=help))


def _fields(ports: list[dict[str, Any]]) -> list[Any]:
    return [(port["name"], port["dtype"], tuple(port["shape"])) for port in ports]
