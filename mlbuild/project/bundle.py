"""What a target is given to package, and what it gives back to be verified."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from mlbuild.ir.arithmetic import Array
from mlbuild.ir.model import Model


@dataclass(frozen=True)
class Trained:
    weights: dict[str, Array]
    weights_hash: str
    recipe_hash: str
    classes: dict[str, list[str]]
    """For each output that has them."""
    metrics: dict[str, float]
    """On the test split."""
    inputs: Mapping[str, Array] | None = None
    """The training split, memory-mapped, if the target quantises."""


@dataclass(frozen=True)
class Bundle:
    """A package must follow from this alone: no time, path, tool version or processor."""

    name: str
    version: str
    model: Model
    trained: dict[str, Trained]
    """For each network that has weights."""
    settings: Any
    """An instance of the target's own schema."""


class Runner(Protocol):
    """A package, ready to run. Arrays are named by port, and have the batch first."""

    def check(self) -> dict[str, Any]:
        """Runs the package's own tests. Returns facts for the report, or raises `BuildError`."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...

    def run_network(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]: ...
