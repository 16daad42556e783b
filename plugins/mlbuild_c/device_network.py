"""A network as the C code computes it: its plan, and its numbers once they are asked for."""

from collections.abc import Mapping
from functools import cached_property

from mlbuild.api.packaging import ORDERED, Array, Network, Trained, evaluate, for_inference
from mlbuild_c.integer_reference import evaluate_int8
from mlbuild_c.plan import plan_of
from mlbuild_c.quantization import Quantized


class DeviceNetwork:
    def __init__(self, network: Network, trained: Trained | None, is_int8: bool) -> None:
        self.network = network
        graph, self.weights = for_inference(network.graph, trained.weights if trained else {})
        self.plan = plan_of(network, graph, is_int8)
        self._rows = trained.inputs if trained else None

    @cached_property
    def quantized(self) -> Quantized:
        return Quantized(self.plan, self.weights, self._rows or {})

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The bits that the C code must give."""
        if self.plan.is_int8:
            return evaluate_int8(self.plan, self.quantized, self.weights, inputs)
        return evaluate(self.plan.graph, self.weights, inputs, ORDERED)
