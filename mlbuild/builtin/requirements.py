"""Turns the manifest's `require` and `budget` into bounds on the results of tasks."""

import re
from collections.abc import Collection, Iterator, Mapping

from mlbuild.api import Diagnostic, error
from mlbuild.diagnostics import Key, suggest
from mlbuild.engine.task import Requirement
from mlbuild.project.settings import REQUIREMENT_PATTERN, SIZE_PATTERN, Budget

_BYTES = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def unknown_metrics(
    require: Mapping[str, str], known: Collection[str], at: Key
) -> Iterator[Diagnostic]:
    for name in require:
        if name not in known:
            message = f"`{name}` is not measured here"
            yield error("unknown-name", message, (*at, name), suggest(name, known))


def on_metrics(
    require: Mapping[str, str], result: tuple[str, ...], at: Key
) -> Iterator[Requirement]:
    for name, text in require.items():
        ((relation, bound),) = re.findall(REQUIREMENT_PATTERN, text)
        yield Requirement((*result, name), relation, float(bound), (*at, name))


def on_sizes(budget: Budget, at: Key) -> Iterator[Requirement]:
    for name, size in ("flash", budget.flash), ("ram", budget.ram):
        if isinstance(size, str):
            ((count, unit),) = re.findall(SIZE_PATTERN, size)
            size = int(float(count) * _BYTES[unit])
        if size is not None:
            yield Requirement((name,), "<=", size, (*at, name))
