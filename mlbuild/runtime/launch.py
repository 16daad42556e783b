"""The command line of a generated `train.py`."""

import argparse
import json
import os
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

from . import machine


def main(folder: Path) -> int:
    backend = json.loads((folder / "backend.json").read_text("utf-8"))
    options = _options(folder, backend["device"])
    if options.events:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    found = machine.describe(backend["reproducibility"], backend["libraries"])
    if missing := [name for name, version in found.items() if version is None]:
        advice = f"{sys.executable} -m pip install -r {folder / 'requirements.txt'}"
        print(f"error: {', '.join(missing)} not installed\nhelp: {advice}", file=sys.stderr)
        return 2
    levels = backend["environment"]
    settings = levels.get(found["reproducibility"], levels[backend["reproducibility"]])
    machine.set_environment(settings, backend["threads"])
    machine.keep_freed_memory()

    # NumPy and the framework read the environment when they are first imported.
    from .framework import TrainingError
    from .loop import Training
    from .progress import reporter
    from .receipt import edited_files

    report = reporter(options.events)
    recipe = json.loads((folder / "recipe.json").read_text("utf-8"))
    setting = {
        "backend": backend["name"],
        "code": backend["code"],
        "device": options.device,
        "threads": backend["threads"],
    }
    try:
        # Under mlbuild, these files have just been checked.
        edited = [] if options.events else edited_files(folder, options.data)
        if edited:
            print(f"warning: {', '.join(edited)} changed, so mlbuild will not adopt these weights")
        origin = {"environment": setting | found, "edited": edited}
        framework = framework_for(backend, recipe, options.device)
        training = Training(framework, recipe, folder, options.data, origin)
        training.run(options.checkpoint, options.checkpoint_period, report)
        report({"kind": "result", **training.save(options.output)})
        options.checkpoint.unlink(missing_ok=True)
    except TrainingError as failure:
        report(
            {"kind": "error", "code": failure.code, "message": str(failure), "help": failure.help}
        )
        return 1
    except OSError as failure:
        help = "check that the data is there, and the free space and permissions of the output"
        report({"kind": "error", "code": "system", "message": str(failure), "help": help})
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def framework_for(backend: dict[str, Any], recipe: dict[str, Any], device: str) -> Any:
    from .primitives import Exact

    if backend["reproducibility"] == "exact":
        primitives = import_module("exact").Primitives(device, backend["threads"])
        return Exact(primitives, import_module("steps"))
    frozen = {name.rpartition(".")[0] for name, p in recipe["parameters"].items() if "frozen" in p}
    return import_module("adapter").Adapter(device, backend["threads"], frozen)


def _options(folder: Path, device: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Train this network. An interrupted run resumes.")
    parser.add_argument("--data", type=Path, default=folder / "data", help="the prepared data")
    parser.add_argument("--output", type=Path, default=folder / "trained", help="for the results")
    parser.add_argument("--device", default=device, help="cpu, cuda or cuda:N")
    parser.add_argument("--checkpoint", type=Path, help="a file; by default in the output folder")
    parser.add_argument("--checkpoint-period", type=int, default=5, metavar="EPOCHS")
    parser.add_argument("--events", action="store_true", help="print JSON lines; end with stdin")
    options = parser.parse_args()
    options.checkpoint = options.checkpoint or options.output / "checkpoint"
    return options


def _end_with_parent() -> None:
    """The pipe closes however the parent ends, even by kill -9."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)
