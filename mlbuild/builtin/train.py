"""The action that runs a generated `train.py`, in a process of its own."""

import json
import subprocess
from pathlib import Path
from typing import Any

from mlbuild.api import BuildError, Context, error
from mlbuild.builtin.adoption import read_receipt, trained_result

_SECONDS_TO_SAVE = 10
_LOG_LINES = 25


def train(context: Context) -> dict[str, Any]:
    command = [
        *(context.hints["python"], "-B", context.inputs["generated"] / "train.py", "--events"),
        *("--data", context.inputs["data"], "--output", context.output),
        *("--checkpoint", context.scratch / "checkpoint"),
        *("--checkpoint-period", str(context.hints["checkpoint_period"])),
    ]
    log, pipe = context.scratch / "log", subprocess.PIPE
    last: dict[str, Any] = {}
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors) as run,
    ):
        assert run.stdout is not None
        try:
            for line in run.stdout:
                if line.startswith(b'{"kind": '):  # a framework may print as well
                    last = json.loads(line)
                    context.progress(last | _scalars(last))
            run.wait()
        finally:
            _stop(run)
    if run.returncode == 130:
        raise KeyboardInterrupt
    if last.get("kind") == "error":
        raise BuildError(error(last["code"], last["message"], help=last["help"]))
    if run.returncode != 0 or last.get("kind") != "result":
        raise _crash(run.returncode, log)
    receipt = read_receipt(context.output)
    for name, planned in context.hints["environment"].items():
        if (used := receipt.environment.get(name)) != planned:
            message = f"training ran with {name} {used}, but the build began with {planned}"
            help = "build again, and install nothing meanwhile"
            raise BuildError(error("input-changed", message, help=help))
    return trained_result(context.output, receipt)


def _scalars(event: dict[str, Any]) -> dict[str, Any]:
    """The event's numbers under the names by which trackers plot them."""
    groups: dict[str, dict[str, float]] = {
        "batch": {"loss": event["loss"]} if event["kind"] == "step" else {},
        "train": {"loss": event["loss"]} if event["kind"] == "epoch" else {},
        "validation": event.get("validation", {}),
        "test": event.get("metrics", {}),
    }
    scalars = {f"{group}/{name}": x for group, each in groups.items() for name, x in each.items()}
    return {"scalars": scalars} if scalars else {}


def _stop(run: subprocess.Popen[bytes]) -> None:
    """Gives it time to save a checkpoint. If mlbuild itself is killed, the closing pipe ends it."""
    run.terminate()
    try:
        run.wait(_SECONDS_TO_SAVE)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        run.kill()


def _crash(status: int, log: Path) -> BuildError:
    lines = log.read_text("utf-8", errors="replace").splitlines()[-_LOG_LINES:]
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    help = "if memory ran out, lower batch_size; the next build resumes from the last checkpoint"
    return BuildError(error("training-failed", "\n".join([f"training {how}", *lines]), help=help))
