"""Measures the range of each value of a network on real rows, the same on every machine."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from mlbuild.ir import ops
from mlbuild.ir.arithmetic import GRIDDED, Array
from mlbuild.ir.graph import Graph, multiply_adds
from mlbuild.ir.reference import evaluate

_MOST_ROWS, _FEWEST_ROWS = 1024, 20
_MOST_MULTIPLY_ADDS = 10**10
_VALUES_AT_ONCE = 1 << 18
_USUAL_SHARE, _FENCE = 0.95, 2

Ranges = dict[str, tuple[float, float]]
Arrays = Mapping[str, Array]


def value_ranges(
    graph: Graph,
    weights: Arrays,
    inputs: Arrays,
    names: Collection[str],
    quantize: Callable[[Ranges], Callable[[Arrays], Arrays]],
) -> Ranges:
    """The ends of the named values, with 0 between them. Only some of the rows are read.

    Rows far beyond the others may be glitches, or the very events that the network must find.
    So where there are any, the network that `quantize` makes is tried with and without them.
    """
    extremes: defaultdict[str, list[Array]] = defaultdict(list)

    def observe(name: str, value: Array) -> None:
        if name in names:
            flat = value.reshape(len(value), -1)
            extremes[name].append(np.stack([-flat.min(1), flat.max(1)]))

    expected: list[Arrays] = []
    for given in _batches(graph, inputs):
        for port, value in given.items():
            observe(port, value)
        expected.append(evaluate(graph, weights, given, GRIDDED, observe))
    ends = {name: np.concatenate(parts, 1) for name, parts in extremes.items()}
    usual, full = (
        {n: (-_reach(below, fence), _reach(above, fence)) for n, (below, above) in ends.items()}
        for fence in (_FENCE, math.inf)
    )

    def harm(ranges: Ranges) -> float:
        found = list(map(quantize(ranges), _batches(graph, inputs)))
        return math.fsum(_harm(graph, port, expected, found) for port in graph.outputs)

    return usual if usual == full else min(usual, full, key=harm)


def _batches(graph: Graph, inputs: Arrays) -> Iterator[Arrays]:
    shapes, total = graph.shapes(), len(next(iter(inputs.values())))
    work = 1 + sum(multiply_adds(node, shapes) for node in graph.nodes)
    count = min(total, _MOST_ROWS, max(_FEWEST_ROWS, _MOST_MULTIPLY_ADDS // work))
    rows = np.arange(count) * total // count
    step = max(1, _VALUES_AT_ONCE // max(math.prod(node.shape) for node in graph.nodes))
    for first in range(0, count, step):
        given = {port: inputs[port][rows[first : first + step]] for port in graph.inputs}
        yield {p: x.astype(np.float32).reshape(len(x), *shapes[p]) for p, x in given.items()}


def _reach(peaks: Array, fence: float) -> float:
    """The largest of the rows' peaks that is within `fence` times nearly all the others."""
    peaks = np.sort(peaks[np.isfinite(peaks) & (peaks > 0)]).astype(float)
    if not len(peaks):
        return 0.0
    usual = peaks[math.ceil(_USUAL_SHARE * len(peaks)) - 1]
    return float(peaks[peaks <= fence * usual][-1])


def _harm(graph: Graph, port: str, expected: list[Arrays], found: list[Arrays]) -> float:
    """The mean squared error, in units of the output's usual spread. None counts for over 1."""
    want, have = (np.concatenate([batch[port] for batch in each]) for each in (expected, found))
    last = next((node.op for node in graph.nodes if node.name == graph.outputs[port]), None)
    is_probability = isinstance(last, ops.Softmax) or last == ops.Unary("sigmoid")
    with np.errstate(all="ignore"):
        spread = 1 if is_probability else np.median(np.abs(want - np.median(want, 0)), 0)
        errors = np.where(want == have, 0, np.fmin(np.abs(want - have) / spread, 1))
    return float(np.rint(np.square(errors) * 2**24).astype(np.int64).sum() / errors.size)
