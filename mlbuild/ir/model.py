"""A root component with its composites flattened: instances in running order, and their wires."""

from msgspec import Struct

from mlbuild.ir.graph import Graph
from mlbuild.ir.ports import Port
from mlbuild.ir.procedures import Procedure


class Network(Struct, frozen=True, tag_field="is", tag="network"):
    """Its inputs are turned into float32 on entry, and its outputs are float32."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    graph: Graph


class Wire(Struct, frozen=True):
    """An output of an instance, or with no instance an input of the model."""

    instance: str
    port: str


class Instance(Struct, frozen=True):
    name: str
    component: str
    inputs: dict[str, Wire]
    """A wire has the type and the size of the port that it feeds."""


class Model(Struct, frozen=True):
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    components: dict[str, Network | Procedure]
    instances: tuple[Instance, ...]
    results: dict[str, Wire]
    """For each output, the output of an instance. No two share one."""

    @property
    def networks(self) -> dict[str, Network]:
        return {name: c for name, c in self.components.items() if isinstance(c, Network)}
