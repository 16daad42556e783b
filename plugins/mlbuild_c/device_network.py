"""A network as the C code computes it: its plan, and its numbers once they are asked for."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

from msgspec.structs import replace

from mlbuild.api.graphs import Graph
from mlbuild.api.packaging import (
    ORDERED,
    Array,
    Network,
    Trained,
    evaluate,
    for_inference,
    value_ranges,
)
from mlbuild_c.integer_reference import evaluate_int8
from mlbuild_c.plan import Plan
from mlbuild_c.quantization import Quantized, Ranges


class DeviceNetwork:
    def __init__(
        self, network: Network, trained: Trained | None, plan_of: Callable[[Network, Graph], Plan]
    ) -> None:
        self.network = network
        graph, self.weights = for_inference(network.graph, trained.weights if trained else {})
        self.plan = plan_of(network, graph)
        self._rows = trained.inputs if trained else None

    @cached_property
    def quantized(self) -> Quantized:
        plan, weights = self.plan, self.weights
        outputs = {port: plan.original(name) for port, name in plan.graph.outputs.items()}
        graph = replace(plan.graph, outputs=outputs)
        names = set(map(plan.original, plan.in_bytes))

        def quantize(ranges: Ranges) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
            return partial(evaluate_int8, plan, Quantized(plan, weights, ranges), weights)

        ranges = value_ranges(graph, weights, self._rows or {}, names, quantize) if names else {}
        return Quantized(plan, weights, ranges)

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The bits that the C code must give."""
        if self.plan.is_int8:
            return evaluate_int8(self.plan, self.quantized, self.weights, inputs)
        return evaluate(self.plan.graph, self.weights, inputs, ORDERED)
