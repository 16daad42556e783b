"""The tasks that package the root for each target, and verify the packages."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mlbuild.api import Build, Diagnostic, Output, ProjectError, Source, Task
from mlbuild.builtin import requirements
from mlbuild.engine.task import Requirement
from mlbuild.project.outline import ELABORATION
from mlbuild.references import spell


def check(build: Build) -> Iterator[Diagnostic]:
    measured = {name for network in build.trained.values() for name in network.metrics} - {"loss"}
    for name, target in build.manifest.targets.items():
        if build.networks:
            at = ("targets", name, "require")
            yield from requirements.unknown_metrics(target.settings.require, measured, at)
        if "verify" in build.phases:
            try:
                target.kind.tools(target.settings)
            except ProjectError as failure:
                for found in failure.diagnostics:
                    yield msgspec.structs.replace(found, at=found.at or ("targets", name))


def package_task(build: Build, name: str) -> Task:
    target = build.manifest.targets[name]
    return Task(
        name=f"package:{name}",
        action="mlbuild.builtin.package:package",
        params=emit_params(build, name),
        inputs={"model": build.model} | trained_inputs(build, build.trained),
        uses=(spell(target.kind.emit),),
        is_shared=True,
        output="packages",
        report=("packages", name),
        requirements=tuple(
            requirements.on_sizes(target.settings.budget, ("targets", name, "budget"))
        ),
    )


def verify_task(build: Build, name: str) -> Task:
    target, at = build.manifest.targets[name], ("targets", name, "require")
    inputs: dict[str, Source | Output] = {
        "model": build.model,
        "package": Output(f"package:{name}", name),
    }
    bounds: list[Requirement] = []
    for network, outline in build.trained.items():
        inputs[f"outputs of {network}"] = Output(
            f"train:{network}", "outputs.safetensors", derived=True
        )
        inputs[f"recipe of {network}"] = Output(
            ELABORATION, f"networks/{network}.json", derived=True
        )
        inputs[f"data of {network}"] = Output(f"prepare:{network}")
        require = {m: bound for m, bound in target.settings.require.items() if m in outline.metrics}
        bounds += requirements.on_metrics(require, ("metrics", network), at)
    return Task(
        name=f"verify:{name}",
        action="mlbuild.builtin.verify:verify",
        params={"load": spell(target.kind.load)} | _target_params(build, name),
        inputs=inputs,
        tools=target.kind.tools(target.settings),
        uses=(spell(target.kind.load),),
        report=("packages", name),
        requirements=tuple(bounds),
    )


def trained_inputs(build: Build, networks: Iterable[str]) -> dict[str, Source | Output]:
    inputs: dict[str, Source | Output] = {}
    for network in (name for name in networks if name in build.trained):
        inputs[f"trained/{network}"] = Output(f"train:{network}")
        inputs[f"classes of {network}"] = Output(f"prepare:{network}", "dataset.json", derived=True)
    return inputs


def emit_params(build: Build, name: str) -> dict[str, Any]:
    project, emit = build.manifest.project, spell(build.manifest.targets[name].kind.emit)
    return {"name": project.name, "version": project.version, "emit": emit} | _target_params(
        build, name
    )


def _target_params(build: Build, name: str) -> dict[str, Any]:
    """Bounds are checked outside the task, so changing one packages nothing."""
    target = build.manifest.targets[name]
    table = msgspec.to_builtins(target.settings)
    settings = {key: value for key, value in table.items() if key not in ("require", "budget")}
    return {"target": name, "schema": spell(target.kind.settings), "settings": settings}
