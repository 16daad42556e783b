"""Groups a graph's ops into the steps that C takes, and gives every value its place in memory."""

import math
from dataclasses import dataclass, field
from typing import Literal

from mlbuild.api.graphs import Graph, Node, ops
from mlbuild.api.packaging import Lifetime, plan_memory

_ALIGNMENT = 16  # floats; a cache line


@dataclass
class Step:
    """An op, with what its kernel does to each result before storing it."""

    node: Node
    result: str
    residual: str | None = None
    activation: Literal["relu", "relu6"] | None = None

    @property
    def reads(self) -> list[str]:
        return [*self.node.inputs, *filter(None, [self.residual])]

    @property
    def scratch(self) -> str:
        return f"{self.result} scratch"


def fuse(graph: Graph) -> list[Step]:
    readers, shapes = graph.readers(), graph.shapes()
    steps: dict[str, Step] = {}

    def producer(name: str) -> Step | None:
        step = steps.get(name)
        is_private = len(readers[name]) == 1 and name not in graph.outputs.values()
        is_kernel = step and isinstance(step.node.op, ops.Conv | ops.Linear)
        return step if step and is_private and is_kernel and not step.activation else None

    for node in graph.nodes:
        step = None
        match node.op:
            case ops.Unary("relu" | "relu6" as function) if step := producer(node.inputs[0]):
                step.activation = function
            case ops.Binary("add") if shapes[node.inputs[0]] == shapes[node.inputs[1]]:
                for own, other in node.inputs, node.inputs[::-1]:
                    if not step and (found := producer(own)) and not found.residual:
                        step, found.residual = found, other
        if step:
            del steps[step.result]  # it moves here, where all that it reads is ready
            step.result = node.name
        steps[node.name] = step or Step(node, node.name)
    return list(steps.values())


@dataclass
class Memory:
    """A buffer is an input, an output or a stretch of the arena, and is named after a value."""

    buffers: dict[str, str] = field(default_factory=dict)
    """The buffer of each value."""
    outputs: dict[str, str] = field(default_factory=dict)
    """For a buffer that is an output, that port."""
    offsets: dict[str, int] = field(default_factory=dict)
    arena: int = 0


def place(graph: Graph, steps: list[Step]) -> Memory:
    shapes = graph.shapes()
    memory = Memory({name: name for name in (*graph.inputs, *graph.parameters)})
    buffers = memory.buffers
    last_read: dict[str, int] = {}
    for index, step in enumerate(steps):
        is_alias = isinstance(step.node.op, ops.Reshape)
        buffers[step.result] = buffers[step.node.inputs[0]] if is_alias else step.result
        last_read |= {buffers[name]: index for name in step.reads}
    for port, value in graph.outputs.items():
        last_read[buffers[value]] = len(steps)
        if buffers[value] not in graph.inputs:
            memory.outputs.setdefault(buffers[value], port)

    lifetimes: dict[str, Lifetime] = {}
    reused: dict[str, str] = {}
    for index, step in enumerate(steps):
        name, size = step.result, math.prod(shapes[step.result])
        if scratch := scratch_size(step.node):
            buffers[step.scratch], lifetimes[step.scratch] = (
                step.scratch,
                Lifetime(scratch, index, index),
            )
        if buffers[name] != name or name in memory.outputs:
            continue
        source = buffers[step.node.inputs[0]]
        home = reused.get(source, source)
        is_free = home in lifetimes and last_read[source] == index and lifetimes[home].size == size
        if is_free and _works_in_place(step.node, shapes):
            reused[name], lifetimes[home] = home, lifetimes[home]._replace(last=last_read[name])
        else:
            lifetimes[name] = Lifetime(size, index, last_read[name])
    memory.offsets, memory.arena = plan_memory(lifetimes, _ALIGNMENT)
    memory.offsets |= {name: memory.offsets[home] for name, home in reused.items()}
    return memory


def scratch_size(node: Node) -> int:
    """A recurrent op keeps its state, its memory, and two sets of gates."""
    return (
        (2 + 2 * ops.GATES[node.op.cell]) * node.shape[1]
        if isinstance(node.op, ops.Recurrent)
        else 0
    )


def _works_in_place(node: Node, shapes: dict[str, ops.Shape]) -> bool:
    if isinstance(node.op, ops.Binary):
        return shapes[node.inputs[0]] == node.shape
    return isinstance(node.op, ops.Unary | ops.Standardize | ops.BatchNorm | ops.Softmax)
