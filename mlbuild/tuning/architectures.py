"""Two searches over a component's generics that start from the network as it is written."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from mlbuild.diagnostics import Key, mistake, suggest
from mlbuild.project.settings import Growth, Scaling
from mlbuild.tuning.search import Search
from mlbuild.tuning.space import Point
from mlbuild.tuning.trials import Trial

_DEPTH_FACTORS = (1.0, 1.2, 1.5, 2.0)


def grow(search: Search, growth: Growth, generics: Mapping[str, Any]) -> Trial | None:
    """As AdaNet: adds a block while the score, less a penalty for size, improves."""

    def merit(trial: Trial) -> float:
        return search.score(trial) - growth.penalty * math.log2(max(trial.parameters, 1))

    start = _counts(growth.generics, generics, ("tune", "grow", "generics"))
    leader = search.best(search.run([start]))
    for _ in range(growth.steps):
        if leader is None or search.has_met_goal(leader):
            break
        grown = search.run(leader.point | {key: leader.point[key] + 1} for key in start)
        better = [trial for trial in grown if merit(trial) > merit(leader)]
        if not (found := next(filter(search.fits, sorted(better, key=merit, reverse=True)), None)):
            break
        leader = found
    return leader


def scale(search: Search, scaling: Scaling, generics: Mapping[str, Any]) -> Trial | None:
    """As EfficientNet: finds the best way to double the work, and then repeats it."""
    depths = _counts(scaling.depth, generics, ("tune", "scale", "depth"))
    widths = _counts(scaling.width, generics, ("tune", "scale", "width"))

    def scaled(factor: float, steps: int) -> Point:
        """Work grows with the depth, and with the square of the width."""
        deeper, wider = factor**steps, (2 / factor) ** (steps / 2)
        return {key: math.ceil(count * deeper - 1e-9) for key, count in depths.items()} | {
            key: round(count * wider) for key, count in widths.items()
        }

    trials = search.run([depths | widths, *(scaled(factor, 1) for factor in _DEPTH_FACTORS)])
    factors = {search.propose(scaled(f, 1))[0]: f for f in reversed(_DEPTH_FACTORS)}
    if (doubled := search.best(factors)) and not search.has_met_goal(search.best(trials)):
        trials += search.run(scaled(factors[doubled], n) for n in range(2, scaling.steps + 1))
    return search.best(trials)


def _counts(names: Iterable[str], generics: Mapping[str, Any], at: Key) -> Point:
    whole = [name for name, value in generics.items() if type(value) is int]
    for name in names:
        if name not in whole:
            message = f"the component has no whole-number generic `{name}`"
            raise mistake("unknown-name", message, at, suggest(name, whole))
    return {("generics", name): generics[name] for name in names}
