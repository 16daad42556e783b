"""Spells where each value, table and kernel of one network is."""

import math
from collections.abc import Callable

from mlbuild.api.graphs import ops
from mlbuild.api.packaging import Array
from mlbuild_c.definitions import Definitions
from mlbuild_c.device_network import DeviceNetwork
from mlbuild_c.loops import COUNTERS, View, dense_strides
from mlbuild_c.memory import Memory
from mlbuild_c.spelling import Locals
from mlbuild_c.windows import Fields


class Operands:
    def __init__(
        self, name: str, network: DeviceNetwork, memory: Memory, definitions: Definitions
    ) -> None:
        self.network, self.plan = network, network.plan
        self.local = Locals(["arena", "time", *COUNTERS])
        self.layer = ""
        """The one that is being written, which new tables are counted for."""
        self.planar = {
            s.result for s in self.plan.steps if s.is_view and isinstance(s.node.op, ops.Transpose)
        }
        self._name, self._memory, self._definitions = name, memory, definitions

    def pointer(self, value: str) -> str:
        buffer = self._memory.buffers[value]
        if buffer in self.plan.graph.parameters:
            size = math.prod(self.plan.shapes[buffer])
            return self.constant(buffer, buffer, size, lambda: self.network.weights[buffer])
        return self.local(self._memory.outputs.get(buffer, buffer))

    def view(self, value: str, is_raw: bool = False) -> View:
        """A raw view leaves bytes as they are."""
        view = View(self.pointer(value), dense_strides(self.plan.shapes[value]))
        if is_raw or value not in self.plan.in_bytes:
            return view
        grid = self.constant(
            f"{value}_grid", (value, "grid"), 3, lambda: self.network.quantized.grids[value].numbers
        )
        return view._replace(grid=grid)

    def constant(
        self, name: str, key: object, size: int, make: Callable[[], Array], dtype: str = "float32"
    ) -> str:
        owner, name = (self._name, self.layer), f"net_{self._name}_{name}"
        return self._definitions.constant(owner, name, (self._name, key), dtype, size, make)

    def kernel(self, name: str, kernel: str, fields: Fields) -> str:
        return self._definitions.kernel(f"net_{self._name}_{name}", kernel, fields)
