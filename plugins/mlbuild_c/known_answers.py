"""Inputs for the self-test, and the exact bits that the C code must give for them.

The inputs are made up, so a package holds none of the user's data.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlbuild.api.graphs import multiply_adds, ops
from mlbuild.api.packaging import Array, Port, Wire, random_inputs, run_wires
from mlbuild_c.components import Components, Member, struct_size

_MOST_VECTORS = 3
_MOST_BYTES = 2048
_MOST_MULTIPLY_ADDS = 10**8


@dataclass(frozen=True)
class KnownAnswers:
    count: int
    inputs: dict[str, Array]
    """By field."""
    expected: list[tuple[Wire, Member, Array]]
    """The values of each result. Wires count too: an output can hide much."""


def known_answers(program: Components) -> KnownAnswers:
    model = program.model
    work = 1
    for instance in model.instances:
        if network := program.networks.get(instance.component):
            plan = network.plan
            work += sum(multiply_adds(node, plan.shapes) for node in plan.graph.nodes)
    size = struct_size([*program.inputs, *program.outputs]) + struct_size([*program.wires.values()])
    count = max(1, min(_MOST_VECTORS, _MOST_BYTES // size, _MOST_MULTIPLY_ADDS // work))

    def run_network(name: str, given: Mapping[str, Array]) -> dict[str, Array]:
        return program.networks[name].evaluate(given)

    inputs = random_inputs(model.inputs, count) | _usual_inputs(program, count)
    values = run_wires(model, inputs, run_network)
    count = count if inputs else 1
    members = program.wires | program.results
    expected = [(wire, member, values[wire].reshape(count, -1)) for wire, member in members.items()]
    return KnownAnswers(count, {m.name: inputs[m.port.name] for m in program.inputs}, expected)


def _usual_inputs(program: Components, count: int) -> dict[str, Array]:
    """For inputs that are normalised. Far from their mean, a network answers all alike."""
    inputs, ports = {}, {Wire("", port.name): port for port in program.model.inputs}
    for instance in program.model.instances:
        network = program.networks.get(instance.component)
        for name, wire in instance.inputs.items():
            if network and (port := ports.get(wire)) and port.domain != "B":
                for node in network.plan.graph.first_uses(name, (ops.Reshape,)):
                    if isinstance(node.op, ops.Standardize):
                        mean, scale = (network.weights[each] for each in node.inputs[1:])
                        later = (1,) * (len(node.shape) - node.op.axis - 1)
                        x = random_inputs([Port(port.name, "Q", node.shape)], count)[port.name]
                        x = x / scale.reshape(-1, *later) + mean.reshape(-1, *later)
                        x = np.clip(x if port.domain == "Q" else np.rint(x), *port.bounds)
                        inputs[port.name] = x.astype(port.dtype).reshape(count, *port.shape)
    return inputs
