"""Writes a network as one C function."""

import math
from dataclasses import dataclass, field

from mlbuild.api.graphs import ops
from mlbuild_c.definitions import Definitions
from mlbuild_c.device_network import DeviceNetwork
from mlbuild_c.loops import View, for_each
from mlbuild_c.memory import Memory, place
from mlbuild_c.operands import Operands
from mlbuild_c.spelling import TYPES, block
from mlbuild_c.statements import statements

_CACHE_LINE = 16  # floats


@dataclass(frozen=True)
class Function:
    """A component in C. It takes a pointer for each port, inputs first, and then its `arenas`."""

    name: str
    code: str
    arenas: dict[str, int]
    """How many values it needs of each of the workspace's arrays."""
    ram: dict[str, int] = field(default_factory=dict)
    """The bytes of the arena that are in use while each layer runs."""


def network_function(
    name: str, network: DeviceNetwork, definitions: Definitions, has_caches: bool
) -> Function:
    plan, ports = network.plan, network.network
    memory = place(plan, _CACHE_LINE if has_caches else 1)
    at = Operands(name, network, memory, definitions)
    parameters = [f"const {TYPES[p.dtype]} *{at.local(p.name)}" for p in ports.inputs]
    parameters += [f"float *{at.local(port.name)}" for port in ports.outputs]
    parameters += ["float *arena"] * bool(memory.arena)

    reading = (s for s in plan.steps if not (s.is_view or isinstance(s.node.op, ops.Fill)))
    read = {memory.buffers[value] for step in reading for value in step.reads}
    body = [f"(void){at.local(port.name)};" for port in ports.inputs if port.name not in read]
    slack = _CACHE_LINE - 1 if has_caches and memory.arena else 0
    body += ["arena = ml_aligned(arena);"] * bool(slack) + _declarations(at, memory)
    ram: dict[str, int] = {}
    for step, in_use in zip(plan.steps, memory.in_use, strict=False):
        if not step.is_view:
            body += ["", f"/* {step.node.layer} */"] * (step.node.layer != at.layer)
            at.layer = step.node.layer
            body += statements(at, step)
            ram[at.layer] = max(ram.get(at.layer, 0), 4 * in_use)
    for port, value in plan.graph.outputs.items():
        if memory.outputs.get(memory.buffers[value]) != port:
            views = [View(at.local(port), (1,)), View(at.pointer(value), (1,))]
            body += for_each((math.prod(plan.shapes[value]),), views, "{1}")
    identifier = definitions.names.fresh(f"net_{name}")
    code = "\n".join(block(f"static void {identifier}({', '.join(parameters)})", body))
    return Function(identifier, code, {"arena": memory.arena + slack}, ram)


def _declarations(at: Operands, memory: Memory) -> list[str]:
    places = {name: f"arena + {offset}" for name, offset in memory.offsets.items()}
    places |= {name: at.local(port) for name, port in memory.borrowed.items()}
    return [
        f"uint8_t *const {at.local(name)} = (uint8_t *)({where});"
        if name in at.plan.in_bytes
        else f"float *const {at.local(name)} = {where};"
        for name, where in sorted(places.items())
    ]
