"""What a target is given to package, and what it gives back to be verified."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from mlbuild.ir.arithmetic import Array
from mlbuild.ir.model import Model, Network
from mlbuild.project.legend import Legend, legend_markdown

FORMAT = 1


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
    legends: dict[str, Legend] = field(default_factory=dict)
    """For each port that a table or images fed."""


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

    def description(self) -> dict[str, Any]:
        """What the `model.json` of every package holds. A target may add to it."""
        networks = {}
        for name, network in self.model.networks.items():
            networks[name] = _ports(network) | {"parameters": network.graph.parameter_count}
            if trained := self.trained.get(name):
                networks[name] |= {"recipe": trained.recipe_hash, "weights": trained.weights_hash}
                networks[name] |= {"classes": trained.classes, "metrics": trained.metrics}
                networks[name] |= {"legends": msgspec.to_builtins(trained.legends)}
        head = {"format": FORMAT, "name": self.name, "version": self.version}
        return head | {"root": self.model.name} | _ports(self.model) | {"networks": networks}

    def legend(self, network: str) -> str:
        """Markdown for a README, on the columns, images and classes of a trained network."""
        trained = self.trained[network]
        return legend_markdown(self.model.networks[network], trained.legends, trained.classes)


def _ports(owner: Model | Network) -> dict[str, Any]:
    return {
        side: [
            {"name": port.name, "type": port.spell_type(), "dtype": port.dtype, "shape": port.shape}
            for port in ports
        ]
        for side, ports in (("inputs", owner.inputs), ("outputs", owner.outputs))
    }


class Runner(Protocol):
    """A package, ready to run. Arrays are named by port, and have the batch first."""

    def check(self) -> dict[str, Any]:
        """Runs the package's own tests. Returns facts for the report, or raises `BuildError`.

        `checked` among them says in a few words what was done, and where.
        """

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...

    def run_network(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]: ...
