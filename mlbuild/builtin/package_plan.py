"""The tasks that package the root for each target, and verify the packages."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

import msgspec

from mlbuild.api import Build, Diagnostic, Output, ProjectError, Source, Task, error
from mlbuild.builtin import requirements
from mlbuild.engine.task import Requirement
from mlbuild.project.outline import ELABORATION
from mlbuild.references import spell


def check(build: Build) -> Iterator[Diagnostic | Task]:
    measured = {name for network in build.trained.values() for name in network.metrics} - {"loss"}
    for name, target in build.manifest.targets.items():
        if build.networks:
            at = ("targets", name, "require")
            yield from requirements.unknown_metrics(target.settings.require, measured, at)
        if target.kind.check and build.is_elaborated:
            yield _check_task(build, name, spell(target.kind.check))
        if target.kind.estimate and _budget(build, name) and build.is_elaborated:
            yield _size_task(build, name, spell(target.kind.estimate))
        for path in target.kind.files(target.settings):
            if PurePath(path).anchor or ".." in PurePath(path).parts:
                message, help = f"`{path}` is outside the project", "move it into the project"
                yield error("wrong-value", message, ("targets", name), help)
            else:
                yield from build.manifest.missing(path, ("targets", name))
        if "verify" in build.phases:
            try:
                target.kind.tools(target.settings)
            except ProjectError as failure:
                for found in failure.diagnostics:
                    yield msgspec.structs.replace(found, at=found.at or ("targets", name))


def _check_task(build: Build, name: str, check: str) -> Task:
    return Task(
        name=f"check:{name}",
        action="mlbuild.builtin.package:check",
        params=emit_params(build, name) | {"check": check},
        inputs={"model": build.model},
        uses=(check,),
    )


def _size_task(build: Build, name: str, estimate: str) -> Task:
    return Task(
        name=f"size:{name}",
        action="mlbuild.builtin.package:estimate",
        params=emit_params(build, name) | {"estimate": estimate},
        inputs={"model": build.model},
        uses=(estimate,),
        requirements=_budget(build, name),
    )


def _budget(build: Build, name: str, *result: str) -> tuple[Requirement, ...]:
    budget = build.manifest.targets[name].settings.budget
    return tuple(requirements.on_sizes(budget, result, ("targets", name, "budget")))


def package_task(build: Build, name: str) -> Task:
    target = build.manifest.targets[name]
    return Task(
        name=f"package:{name}",
        action="mlbuild.builtin.package:package",
        params=emit_params(build, name),
        inputs={"model": build.model} | trained_inputs(build, name, build.trained),
        uses=(spell(target.kind.emit),),
        is_shared=True,
        output="packages",
        report=("packages", name),
        requirements=_budget(build, name),
    )


def verify_task(build: Build, name: str) -> Task:
    target, at = build.manifest.targets[name], ("targets", name, "require")
    inputs: dict[str, Source | Output] = {
        "model": build.model,
        "package": Output(f"package:{name}", name),
    }
    inputs |= running_inputs(build, name)
    bounds = list(_budget(build, name, "linked") if target.kind.estimate else ())
    for network, outline in build.trained.items():
        inputs[f"outputs of {network}"] = Output(
            f"train:{network}", "outputs.safetensors", derived=True
        )
        inputs[f"recipe of {network}"] = Output(
            ELABORATION, f"networks/{network}.json", derived=True
        )
        inputs[f"data of {network}"] = Output(f"prepare:{network}")
        if target.kind.quantizes(target.settings):
            inputs[f"metrics of {network}"] = Output(
                f"train:{network}", "metrics.json", derived=True
            )
        require = {m: bound for m, bound in target.settings.require.items() if m in outline.metrics}
        bounds += requirements.on_metrics(require, ("metrics", network), at)
    return Task(
        name=f"verify:{name}",
        action="mlbuild.builtin.verify:verify",
        params=running_params(build, name) | _target_params(build, name),
        inputs=inputs,
        tools=target.kind.tools(target.settings),
        uses=(spell(target.kind.load),),
        report=("packages", name),
        requirements=tuple(bounds),
    )


def running_params(build: Build, name: str) -> dict[str, Any]:
    target = build.manifest.targets[name]
    return {"load": spell(target.kind.load), "files": list(target.kind.files(target.settings))}


def running_inputs(build: Build, name: str) -> dict[str, Source | Output]:
    paths = running_params(build, name)["files"]
    return {f"file {path}": Source(build.manifest.relative(path)) for path in paths}


def trained_inputs(build: Build, name: str, networks: Iterable[str]) -> dict[str, Source | Output]:
    target = build.manifest.targets[name]
    inputs: dict[str, Source | Output] = {}
    for network in (each for each in networks if each in build.trained):
        inputs[f"trained/{network}"] = Output(f"train:{network}")
        inputs[f"classes of {network}"] = Output(f"prepare:{network}", "dataset.json", derived=True)
        if target.kind.quantizes(target.settings):
            inputs[f"data of {network}"] = Output(f"prepare:{network}", derived=True)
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
