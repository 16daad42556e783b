"""Lays out a whole model in C: its structs, its components, and the calls that join them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlbuild.api.packaging import Bundle, Network, Port, Wire
from mlbuild_c.definitions import Definitions
from mlbuild_c.device_network import DeviceNetwork
from mlbuild_c.maths import math_function
from mlbuild_c.networks import Function, network_function
from mlbuild_c.platforms import described
from mlbuild_c.spelling import TYPES, Identifiers, prefix_of

_MOST_BYTES_ON_STACK = 4096
_PUBLIC = ("run", "selftest", "kernels", "inputs", "outputs", "workspace", "H", "HPP", "VERSION")


@dataclass(frozen=True)
class Member:
    """A field of one of the package's structs."""

    name: str
    port: Port

    @property
    def declaration(self) -> str:
        sizes = " * ".join(map(str, self.port.shape))
        return f"{TYPES[self.port.dtype]} {self.name}{f'[{sizes}]' if sizes else ''};"

    def address(self, struct: str) -> str:
        return f"{'' if self.port.shape else '&'}{struct}{self.name}"


class Program:
    def __init__(self, bundle: Bundle) -> None:
        model = self.model = bundle.model
        self.prefix = prefix_of(bundle.name)
        public = [f"{self.prefix}_{name}" for name in _PUBLIC]
        self.definitions = Definitions(Identifiers(public))
        self.is_int8 = bundle.settings.precision == "int8"
        has_caches = not described(bundle.settings).is_microcontroller
        self.networks: dict[str, DeviceNetwork] = {}
        self.functions: dict[str, Function] = {}
        for name, component in model.components.items():
            short = self.short_name(name)
            if isinstance(component, Network):
                network = DeviceNetwork(component, bundle.trained.get(name), self.is_int8)
                self.networks[name] = network
                self.functions[name] = network_function(
                    short, network, self.definitions, has_caches
                )
            else:
                self.functions[name] = math_function(short, component, self.definitions.names)

        # The C++ class has all ports as members, beside its methods.
        port_name = Identifiers(["init", "execute", "workspace_", self.prefix, *public])
        self.inputs = [Member(port_name(port.name), port) for port in model.inputs]
        self.outputs = [Member(port_name(port.name), port) for port in model.outputs]
        self.results = {model.results[member.port.name]: member for member in self.outputs}
        wire_name = Identifiers(["arena", "integers", "selftest", "unused", *public])
        self.wires = {
            wire: Member(wire_name(f"{instance.name}.{port.name}"), port)
            for instance in model.instances
            for port in model.components[instance.component].outputs
            if (wire := Wire(instance.name, port.name)) not in self.results
        }
        self.arenas = [
            Member(name, Port(name, "Q" if name == "arena" else "Z", (size,)))
            for name in ("arena", "integers")
            if (size := max((f.arenas.get(name, 0) for f in self.functions.values()), default=0))
        ]
        self.tests_in_workspace = struct_size(self.outputs) > _MOST_BYTES_ON_STACK
        """Whether the self-test's outputs are too large for the stack."""

    def short_name(self, component: str) -> str:
        """Without its package, where that leaves it unique."""
        last = [name.rpartition(".")[2] for name in self.model.components]
        short = component.rpartition(".")[2]
        return short if last.count(short) == 1 and short[:1].isupper() else component

    def calls(self) -> list[tuple[str, str]]:
        """For each instance in running order, its name and the call that runs it."""
        places = {Wire("", member.port.name): member.address("in->") for member in self.inputs}
        places |= {wire: member.address("out->") for wire, member in self.results.items()}
        places |= {wire: member.address("workspace->") for wire, member in self.wires.items()}
        calls = []
        for instance in self.model.instances:
            component, function = (
                self.model.components[instance.component],
                self.functions[instance.component],
            )
            arguments = [places[instance.inputs[port.name]] for port in component.inputs]
            arguments += [places[Wire(instance.name, port.name)] for port in component.outputs]
            arguments += [f"workspace->{name}" for name, size in function.arenas.items() if size]
            calls.append((instance.name, f"{function.name}({', '.join(arguments)});"))
        return calls

    @property
    def sizes(self) -> dict[str, int]:
        """In bytes, leaving out the code and the stack."""
        return {
            "flash": sum(constant.byte_count for constant in self.definitions.constants.values()),
            "ram": self.workspace_bytes + struct_size(self.inputs) + struct_size(self.outputs),
        }

    @property
    def workspace_bytes(self) -> int:
        fields = _fields([*self.arenas, *self.wires.values()])
        if self.tests_in_workspace:
            fields.append(("selftest", np.dtype(_fields(self.outputs), align=True)))
        return np.dtype(fields, align=True).itemsize or 1


def struct_size(members: list[Member]) -> int:
    return np.dtype(_fields(members), align=True).itemsize or 1


def _fields(members: list[Member]) -> list[Any]:
    return [(member.name, member.port.dtype, member.port.shape) for member in members]
