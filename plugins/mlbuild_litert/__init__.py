"""The LiteRT target: the root's networks as a .tflite file of built-in operators."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from mlbuild.api import Build, Diagnostic, ProjectError, Target, TargetSettings, error, hookimpl

_LIBRARY = "ai-edge-litert"


class Settings(TargetSettings, frozen=True, kw_only=True):
    precision: Literal["float32", "int8"] = "float32"


@hookimpl
def mlbuild_extensions() -> list[Target]:
    target = Target(
        name="litert",
        settings=Settings,
        emit="mlbuild_litert.package:emit",
        load="mlbuild_litert.runner:Runner",
        check="mlbuild_litert.limits:check",
        tools=lambda settings: {_LIBRARY: _library_version()},
        quantizes=lambda settings: settings.precision == "int8",
    )
    return [target]


@hookimpl
def mlbuild_validate(build: Build) -> Iterator[Diagnostic]:
    for name, target in build.manifest.targets.items():
        if not isinstance(target.settings, Settings):
            continue
        if target.settings.budget.ram is not None:
            message = "a .tflite file has no RAM of its own to measure: the runtime plans that"
            help = 'remove `ram` from the budget, or use kind = "c"'
            yield error("unsupported", message, ("targets", name, "budget", "ram"), help)
        try:
            _library_version()  # writing the file needs it too, and not only running it
        except ProjectError as failure:
            for found in failure.diagnostics:
                yield error(found.code, found.message, ("targets", name), found.help)


def _library_version() -> str:
    """By the name of its folder, since importlib.metadata would slow every build."""
    spec = importlib.util.find_spec("ai_edge_litert")
    if spec is None or spec.origin is None:
        message = f"a target of kind `litert` needs {_LIBRARY}, which is not installed"
        raise ProjectError(error("missing-tool", message, help=f"pip install {_LIBRARY}"))
    folders = Path(spec.origin).parents[1].glob("ai_edge_litert*.dist-info")
    return " ".join(sorted(folder.stem.rpartition("-")[2] for folder in folders))
