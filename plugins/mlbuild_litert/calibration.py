"""Finds the grids of an int8 network from its training rows."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mlbuild.api.packaging import GRIDDED, Array, apply, value_ranges
from mlbuild_litert.plan import Plan
from mlbuild_litert.quantization import grid_for, rounded
from mlbuild_litert.tensors import Grid

Arrays = Mapping[str, Array]


def calibrated(plan: Plan, weights: Arrays, rows: Arrays) -> dict[str, Grid]:
    """For each value whose range the plan uses."""
    names = plan.entries | set(plan.range_of.values())
    ranges = value_ranges(
        plan.graph, weights, rows, names, lambda r: partial(_simulated, plan, weights, _grids(r))
    )
    return _grids(ranges)


def _grids(ranges: Mapping[str, tuple[float, float]]) -> dict[str, Grid]:
    return {name: grid_for(*ends) for name, ends in ranges.items()}


def _simulated(plan: Plan, weights: Arrays, grids: Mapping[str, Grid], inputs: Arrays) -> Arrays:
    """What the grids do to the outputs. LiteRT's own results would depend on the processor."""
    values = {**weights, **inputs}
    with np.errstate(all="ignore"):
        for node in plan.graph.nodes:
            entering = plan.entries if node.name in plan.in_int8 and plan.rescales(node) else ()
            operands = [
                rounded(values[name], grids[name]) if name in entering else values[name]
                for name in node.inputs
            ]
            values[node.name] = apply(node.op, operands, GRIDDED)
            if node.name in plan.range_of:
                values[node.name] = rounded(values[node.name], grids[plan.range_of[node.name]])
    return {port: values[name] for port, name in plan.graph.outputs.items()}
