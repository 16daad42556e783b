"""Measures the range of each value of a network on real rows, the same on every machine."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from mlbuild.ir.arithmetic import GRIDDED, Array
from mlbuild.ir.graph import Graph, multiply_adds
from mlbuild.ir.reference import evaluate

_MOST_ROWS, _FEWEST_ROWS = 1024, 20
_MOST_MULTIPLY_ADDS = 10**10
_VALUES_AT_ONCE = 1 << 18
_USUAL_SHARE, _FENCE = 0.95, 2


def value_ranges(
    graph: Graph, weights: Mapping[str, Array], inputs: Mapping[str, Array]
) -> dict[str, tuple[float, float]]:
    """The ends of each input and result, with 0 between them. Only some of the rows are read."""
    shapes, total = graph.shapes(), len(next(iter(inputs.values())))
    work = 1 + sum(multiply_adds(node, shapes) for node in graph.nodes)
    count = min(total, _MOST_ROWS, max(_FEWEST_ROWS, _MOST_MULTIPLY_ADDS // work))
    rows = np.arange(count) * total // count
    step = max(1, _VALUES_AT_ONCE // max(math.prod(node.shape) for node in graph.nodes))
    extremes: defaultdict[str, list[Array]] = defaultdict(list)

    def observe(name: str, value: Array) -> None:
        flat = value.reshape(len(value), -1)
        extremes[name].append(np.stack([-flat.min(1), flat.max(1)]))

    for first in range(0, count, step):
        given = {port: inputs[port][rows[first : first + step]] for port in graph.inputs}
        given = {p: x.astype(np.float32).reshape(len(x), *shapes[p]) for p, x in given.items()}
        for port, value in given.items():
            observe(port, value)
        evaluate(graph, weights, given, GRIDDED, observe)
    ends = {name: np.concatenate(parts, 1) for name, parts in extremes.items()}
    return {name: (-_reach(below), _reach(above)) for name, (below, above) in ends.items()}


def _reach(peaks: Array) -> float:
    """The largest of the rows' peaks, leaving out any that is far beyond nearly all the others."""
    peaks = np.sort(peaks[np.isfinite(peaks) & (peaks > 0)]).astype(float)
    if not len(peaks):
        return 0.0
    usual = peaks[math.ceil(_USUAL_SHARE * len(peaks)) - 1]
    return float(peaks[peaks <= _FENCE * usual][-1])
