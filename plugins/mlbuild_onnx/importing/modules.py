"""Reads the `torch.nn.Module` that a function returns, by way of torch's own exporter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from mlbuild.api import Place, ProjectError, error, warning
from mlbuild.api.importing import Imported, Request, check_outputs, listing, sample_inputs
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
    work, given = request.scratch, sample_inputs(request.inputs.values())
    # torch looks tokens up by int64.
    np.savez(
        work / "inputs.npz",
        *(x.astype(np.int64) if x.dtype == np.int32 else x for x in given.values()),
    )
    command: list[str | Path] = [
        sys.executable,
        "-B",
        "-P",
        _SCRIPT,
        request.path,
        request.member,
        work,
        *given,
    ]
    run = subprocess.run(
        command,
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
    outcome = json.loads((work / "outcome.json").read_bytes())
    if "message" in outcome:
        at = Place(*outcome["at"]) if outcome["at"] else None
        raise ProjectError(error("function-failed", outcome["message"], at, outcome["help"]))
    if outcome["fixed"]:
        message = f"requires_grad is not carried over, for {listing(outcome['fixed'])}"
        request.warn(warning("unused-key", message, help="to fine-tune, name them in `freeze`"))
    model = onnx.load(work / "module.onnx", load_external_data=False)
    imported = network_of(model, work, request.inputs, request.warn)
    with np.load(work / "outputs.npz") as expected:
        check_outputs(imported, given, list(expected.values()), "PyTorch")
    return imported
