"""Names the layers of an imported network, and keeps their weights."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from mlbuild.api.graphs import Builder, Value, ops
from mlbuild.api.packaging import Array
from mlbuild_onnx.importing.operands import Constant

_WEIGHT = re.compile(r"([A-Za-z_][\w./]{0,60})[._](?:weight|gamma|kernel)\w*", re.ASCII)


class Layers:
    def __init__(self, builder: Builder, ports: Iterable[str]) -> None:
        self.weights: dict[str, Array] = {}
        self._builder = builder
        self._taken = set(ports)
        self._counts: dict[str, int] = {}
        self._shared: dict[object, str] = {}
        self._holding: set[str] = set()
        self._learning: set[str] = set()

    def enter(self, kind: str, source: str = "") -> None:
        """A layer is named after its weight, as `layer1.0.conv2.weight` is, or else its kind."""
        found = _WEIGHT.fullmatch(source)
        stem = re.sub(r"\W", "_", found[1]).lstrip("_") if found else ""
        if not stem[:1].isalpha():
            stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        # It ends in a number, so that no framework has an attribute like it.
        name, stem = (stem, f"{stem}_") if stem[-1].isdigit() else ("", stem)
        while not name or name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}{self._counts[stem]}"
        self._taken.add(name)
        self._builder.layer = name

    def apply(self, op: ops.Op, *inputs: Value, part: str = "") -> Value:
        result = self._builder.apply(op, *inputs, part=part)
        if any(value.name in self._learning for value in inputs):
            self._learning.add(result.name)
        return result

    def has_learned(self, value: Value) -> bool:
        """Whether it comes after a weight that is trained."""
        return value.name in self._learning

    def weighted(
        self, op: ops.Op, x: Value, kind: str, roles: dict[str, Constant], is_fixed: bool = False
    ) -> Value:
        """Ops alike that read the same initializers are one layer.

        Exporters merge initializers that are merely equal, as those of untrained norms are.
        """
        first = next(iter(roles.values()))
        arrays = {role: np.asarray(each.array, np.float32) for role, each in roles.items()}
        is_own = all(array.min() == array.max() for array in arrays.values())
        digests = [(x.shape, hashlib.sha256(x.tobytes()).digest()) for x in arrays.values()]
        outer, key = self._builder.layer, (op, first.source, *digests)
        if not is_own and (known := self._shared.get(key)):
            self._builder.layer = known
        else:
            self.hold(kind, first.source)
        self._shared[key] = self._builder.layer
        stored = [
            self.stored(role, array, not is_fixed and not role.startswith("running_"))
            for role, array in arrays.items()
        ]
        result = self.apply(op, x, *stored)
        self._builder.layer = outer
        return result

    def operand(self, array: Array, source: str, is_trained: bool) -> Value:
        """For an elementwise op."""
        self.hold("Operand", source)
        return self.stored("value", array, is_trained)

    def hold(self, kind: str, source: str) -> None:
        """Makes sure of a layer that can take the weights of one op."""
        if _WEIGHT.fullmatch(source) or self._builder.layer in self._holding:
            self.enter(kind, source)
        self._holding.add(self._builder.layer)

    def stored(self, role: str, array: Array, is_trained: bool) -> Value:
        value = self._builder.parameter(role, array.shape, "zeros", trainable=is_trained)
        self.weights[value.name] = np.array(array, np.float32, order="C")
        self._learning.update([value.name] * is_trained)
        return value
