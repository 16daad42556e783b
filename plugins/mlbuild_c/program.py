"""Lays out a whole model in C: its workspace, and the calls that join its components."""

import numpy as np

from mlbuild.api.graphs import Graph
from mlbuild.api.packaging import Bundle, Network
from mlbuild_c.components import Components, arenas_for, struct_fields, struct_size
from mlbuild_c.device_network import DeviceNetwork
from mlbuild_c.networks import Function, network_function
from mlbuild_c.plan import Plan, plan_of
from mlbuild_c.platforms import described
from mlbuild_c.spelling import prefix_of

_MOST_BYTES_ON_STACK = 4096
_PUBLIC = ("run", "selftest", "kernels", "inputs", "outputs", "workspace", "H", "HPP", "VERSION")


class Program(Components):
    def __init__(self, bundle: Bundle) -> None:
        self.is_int8 = bundle.settings.precision == "int8"
        super().__init__(bundle, prefix_of(bundle.name), _PUBLIC)
        self.arenas = arenas_for(self.functions.values())
        self.tests_in_workspace = struct_size(self.outputs) > _MOST_BYTES_ON_STACK
        """Whether the self-test's outputs are too large for the stack."""

    def plan(self, network: Network, graph: Graph) -> Plan:
        return plan_of(network, graph, self.is_int8)

    def network_function(self, name: str, network: DeviceNetwork) -> Function:
        has_caches = not described(self.bundle.settings).is_microcontroller
        return network_function(name, network, self.definitions, has_caches)

    def calls(self) -> list[tuple[str, str]]:
        """For each instance in running order, its name and the call that runs it."""
        places = {wire: member.address("in->") for wire, member in self.input_wires.items()}
        places |= {wire: member.address("out->") for wire, member in self.results.items()}
        places |= {wire: member.address("workspace->") for wire, member in self.wires.items()}
        calls = []
        for instance in self.model.instances:
            function = self.functions[instance.component]
            arguments = [places[wire] for wire in self.wires_of(instance)]
            arguments += [f"workspace->{name}" for name, size in function.arenas.items() if size]
            calls.append((instance.name, f"{function.name}({', '.join(arguments)});"))
        return calls

    @property
    def sizes(self) -> dict[str, int]:
        """In bytes, leaving out the code and the stack."""
        return {
            "flash": self.weight_bytes,
            "ram": self.workspace_bytes + struct_size(self.inputs) + struct_size(self.outputs),
        }

    @property
    def workspace_bytes(self) -> int:
        fields = struct_fields([*self.arenas, *self.wires.values()])
        if self.tests_in_workspace:
            fields.append(("selftest", np.dtype(struct_fields(self.outputs), align=True)))
        return np.dtype(fields, align=True).itemsize or 1
