"""A component with values for its generics, and the flat list of instances that it stands for."""

import graphlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from mlbuild.diagnostics import Place, mistake
from mlbuild.ir.graph import Graph
from mlbuild.ir.model import Wire
from mlbuild.ir.procedures import Procedure
from mlbuild.lang.constants import Scope
from mlbuild.lang.interfaces import Interface
from mlbuild.lang.sources import Definition


@dataclass(eq=False)
class Variant:
    definition: Definition
    scope: Scope
    interface: Interface
    body: Graph | Procedure | None = None
    """None for a composite."""
    parts: dict[str, "Variant"] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    """Where each part is declared."""
    links: dict[Wire, Wire] = field(default_factory=dict)
    """The source of each input of a part, and of each of the composite's own outputs."""
    size: int = 1
    """How many instances it stands for, itself included."""
    is_sound: bool = True

    @property
    def has_only_networks(self) -> bool:
        if self.body is not None:
            return isinstance(self.body, Graph)
        return bool(self.parts) and all(part.has_only_networks for part in self.parts.values())


@dataclass(frozen=True)
class Leaf:
    """An instance that has an implementation."""

    path: str
    variant: Variant
    owners: tuple[str, ...]
    """The components around it, outermost first."""
    place: Place
    inputs: dict[str, Wire] = field(default_factory=dict)


def flatten(root: Variant) -> tuple[list[Leaf], dict[str, Wire]]:
    """The leaves in running order, and the source of each of the root's outputs."""
    name, at = root.definition.node.name, root.definition.node.place
    links: dict[Wire, Wire] = {}
    path = "" if root.body is None else name[:1].lower() + name[1:]
    leaves = {leaf.path: leaf for leaf in _leaves(root, path, (), at, links)}
    if path:
        links |= {Wire(path, port.name): Wire("", port.name) for port in root.interface.inputs}
        links |= {Wire("", port.name): Wire(path, port.name) for port in root.interface.outputs}

    def source(end: Wire) -> Wire:
        for _ in range(len(links)):
            if (end := links[end]) not in links:
                return end
        message = f"`{end.instance}.{end.port}` is connected in a circle, and has no source"
        raise mistake("cycle", message, at, "connect it to an input or to a result")

    for leaf in leaves.values():
        ports = leaf.variant.interface.inputs
        leaf.inputs.update({port.name: source(Wire(leaf.path, port.name)) for port in ports})
    results = {port.name: source(Wire("", port.name)) for port in root.interface.outputs}
    return _in_running_order(leaves), results


def _leaves(
    variant: Variant, path: str, owners: tuple[str, ...], place: Place, links: dict[Wire, Wire]
) -> Iterator[Leaf]:
    if variant.body is not None:
        yield Leaf(path, variant, owners, place)
        return

    def inner(name: str) -> str:
        return ".".join(filter(None, (path, name)))

    for end, start in variant.links.items():
        links[Wire(inner(end.instance), end.port)] = Wire(inner(start.instance), start.port)
    for name, part in variant.parts.items():
        around = (*owners, variant.definition.name)
        yield from _leaves(part, inner(name), around, variant.places[name], links)


def _in_running_order(leaves: dict[str, Leaf]) -> list[Leaf]:
    sorter = graphlib.TopologicalSorter(dict.fromkeys(leaves, ()))
    for path, leaf in leaves.items():
        sorter.add(path, *(wire.instance for wire in leaf.inputs.values() if wire.instance))
    try:
        return [leaves[path] for path in sorter.static_order()]
    except graphlib.CycleError as failure:
        cycle = failure.args[1]
        help = "remove one of these connectors; to feed a result back, pass it out and in again"
        message = f"the connectors form a cycle: {' -> '.join(cycle)}"
        raise mistake("cycle", message, leaves[cycle[0]].place, help) from None
