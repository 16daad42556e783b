"""Passes a gradient back from a loss, by the rule that each term has for each of its operands."""

import heapq
from collections.abc import Mapping

from mlbuild.ir.exact.sums import total
from mlbuild.ir.exact.terms import Term


def gradients(loss: Term, weights: Mapping[str, Term]) -> dict[str, Term]:
    """Later terms come first, so each has all of its gradient before it passes that on."""
    program = loss.program
    found, waiting = {loss: program.constant(1.0).broadcast(loss.shape)}, [(-loss.time, loss)]
    while waiting:
        term = heapq.heappop(waiting)[1]
        program.layer = f"back through {term.layer}"
        for source, rule in term.sources:
            gradient = _summed_to(rule(found[term]).fixed, source)
            if source not in found:
                heapq.heappush(waiting, (-source.time, source))
            found[source] = found[source] + gradient if source in found else gradient
    return {name: found.get(weight) or weight.fixed * 0.0 for name, weight in weights.items()}


def _summed_to(gradient: Term, source: Term) -> Term:
    """Undoes broadcasting."""
    sizes = (*[1] * (len(gradient.shape) - len(source.shape)), *source.shape)
    axes = [axis for axis, size in enumerate(sizes) if size == 1]
    return total(gradient, axes).reshape(*source.shape)
