"""Reads the `torch.nn.Module` that a function returns, by way of torch's own exporter."""

import dataclasses
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from mlbuild.api import Place, ProjectError, error, warning
from mlbuild.api.importing import Imported, Request, check_outputs, listing
from mlbuild.api.packaging import Array, random_inputs
from mlbuild_onnx.importing.networks import network_of

_SCRIPT = Path(__file__).with_name("torch_export.py")
_SAME_EVERYWHERE = {
    "ATEN_CPU_CAPABILITY": "default",  # torch's random numbers differ between its kernels
    "MKL_CBWR": "COMPATIBLE",
    "OMP_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "CUDA_VISIBLE_DEVICES": "",
}
_LOG_LINES = 15


def read(request: Request) -> Imported:
    if not request.member:
        help = f'write source = "{request.path.name}:build", where build() returns the module'
        raise ProjectError(error("wrong-value", "the source names no function", help=help))
    if not request.inputs or not all(map(str.isidentifier, request.inputs)):
        help = "add, say, inputs = { x = [3, 32, 32] }, with the names that `forward` has"
        raise ProjectError(error("missing-key", "a module needs named `inputs`", help=help))
    work, given = request.scratch, random_inputs(request.inputs.values(), 2)
    outcome = _exported(request, given)
    _check_reading(request, outcome)
    if "message" in outcome:
        at = Place(*outcome["at"]) if outcome["at"] else None
        raise ProjectError(error("function-failed", outcome["message"], at, outcome["help"]))
    model = onnx.load(work / "module.onnx", load_external_data=False)
    imported = network_of(model, work, request.inputs, request.warn, is_unmerged=True)
    for count in (n for n in (1, 2) if (work / f"outputs{n}.npz").is_file()):
        with np.load(work / f"outputs{count}.npz") as expected:
            rows = {port: x[:count] for port, x in given.items()}
            check_outputs(imported, rows, list(expected.values()), "PyTorch")
    caveats = [*imported.caveats, *_caveats(outcome)]
    return dataclasses.replace(imported, caveats=caveats, untrained=outcome["untrained"])


def _caveats(outcome: dict[str, Any]) -> Iterator[str]:
    if fixed := outcome["fixed"]:
        yield f"requires_grad is not carried over for {listing(fixed)}: name the layers in `freeze`"
    if outcome["dropping"]:
        yield f"the dropout of {listing(outcome['dropping'])} is left out"
    if outcome["draws"]:
        yield "what `forward` does at random, as by F.dropout, is left out: only nn.Dropout is kept"


def _exported(request: Request, given: dict[str, Array]) -> dict[str, Any]:
    work = request.scratch
    # torch looks tokens up by int64.
    arrays = (x.astype(np.int64) if x.dtype == np.int32 else x for x in given.values())
    np.savez(work / "inputs.npz", *arrays)
    arguments = map(str, (_SCRIPT, request.path, request.member, work, *given))
    run = subprocess.run(
        [sys.executable, "-B", "-P", *arguments],
        cwd=request.project,
        env=os.environ | _SAME_EVERYWHERE,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if not (work / "outcome.json").is_file():
        lines = run.stderr.decode(errors="replace").splitlines()[-_LOG_LINES:]
        message = "\n".join([f"exporting the module ended with status {run.returncode}", *lines])
        raise ProjectError(error("function-failed", message, help="run the function by itself"))
    return dict(json.loads((work / "outcome.json").read_bytes()))


def _check_reading(request: Request, outcome: dict[str, Any]) -> None:
    """What the function wanted, or used, beyond the files on which the import is keyed."""
    for name in outcome["missed"] if "message" not in outcome else ():
        message = (
            f"`{request.member}` looked for {name}, which is not among the component's `files`"
        )
        if (request.original / name).exists():
            raise ProjectError(error("missing-key", message, help="add it there"))
        request.warn(warning("not-tracked", message, help="add it there once it exists"))
    for path in map(Path, outcome["read"]):
        if path.is_relative_to(request.scratch.resolve()) or path.anchor != request.original.anchor:
            continue
        if not (request.project / os.path.relpath(path, request.original)).is_file():
            message = f"`{request.member}` read {path}, which is not among the component's `files`"
            help = "add it there, so that a change to it is noticed"
            if path.is_relative_to(request.original):
                raise ProjectError(error("missing-key", message, help=help))
            request.warn(warning("not-tracked", message, help=help))
    tracked_folders = request.original.resolve(), request.scratch.resolve()
    names = [
        name
        for name, file in outcome["modules"].items()
        if not any(map(Path(file).is_relative_to, tracked_folders))
    ]
    if names:
        message = f"a change to {listing(names)}, outside the project, will not be noticed"
        request.warn(warning("not-tracked", message, help="move that code into the project"))
