"""All that an interrupted run needs in order to end with the same bits as an unbroken one."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.numpy

from .framework import Arrays, Json


@dataclass
class State:
    weights: Arrays
    slots: Arrays
    best: Arrays = field(default_factory=dict)
    """The weights after the best epoch, when they are to be kept."""
    step: int = 0
    epoch_loss: float = 0.0
    """The sum over the samples of the current epoch so far."""
    history: list[Json] = field(default_factory=list)


def save(path: Path, state: State, identity: Json) -> None:
    groups = {"weights": state.weights, "slots": state.slots, "best": state.best}
    arrays = {f"{group}:{name}": x for group, each in groups.items() for name, x in each.items()}
    progress = {name: value for name, value in vars(state).items() if name not in groups}
    header = json.dumps({"identity": identity, "progress": progress}).encode()
    content = header + b"\n" + safetensors.numpy.save(arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.writelines([hashlib.sha256(content).digest(), content])
    partial.replace(path)


def load(path: Path, identity: Json) -> State | None:
    """Nothing if the file is missing, damaged or from another run: training then starts anew."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        checksum, content = file.read(32), file.read()
    if hashlib.sha256(content).digest() != checksum:
        return None
    header, _, tensors = content.partition(b"\n")
    saved = json.loads(header)
    if saved["identity"] != identity:
        return None
    groups: dict[str, Arrays] = {"weights": {}, "slots": {}, "best": {}}
    for key, array in safetensors.numpy.load(tensors).items():
        group, _, name = key.partition(":")
        groups[group][name] = array
    return State(groups["weights"], groups["slots"], groups["best"], **saved["progress"])
