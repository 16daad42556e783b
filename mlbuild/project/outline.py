"""The task that reads the sources, and the summary of them from which the rest is planned.

Being a task, it is cached like any other, so a build with nothing to do parses nothing.
"""

from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from mlbuild.diagnostics import Place, Problems, mistake
from mlbuild.engine.task import Source, Task
from mlbuild.lang.data_location import DataLocation
from mlbuild.project.extensions import Layer
from mlbuild.project.manifest import Manifest
from mlbuild.project.plugins import Plugins
from mlbuild.references import spell

ELABORATION = "validate"
SOURCE_SUFFIXES = (".emadl", ".conf", ".tag", ".stream", "data_paths.txt")


class NetworkOutline(Struct, frozen=True):
    component: str
    """Its name in the sources and the manifest, without the values of its generics."""
    parameters: int
    outputs: dict[str, list[int]]
    needs_training: bool
    graph: str
    """A digest."""
    config: dict[str, Any]
    """All that can change the weights, with defaults filled in."""
    needs: dict[str, Any]
    metrics: list[str]
    headline: str | None
    context: str
    log_period: int
    checkpoint_period: int
    initial_weights: str | None
    data: DataLocation | None
    """What a tag or `data_paths.txt` names, if the manifest gives it no dataset."""


class StreamOutline(Struct, frozen=True):
    is_of_root: bool
    networks: list[str]
    images: dict[str, Place]
    """Each path as it is written, and where."""


class Outline(Struct, frozen=True):
    summary: str = ""
    networks: dict[str, NetworkOutline] = {}
    streams: dict[str, StreamOutline] = {}


def elaboration_task(
    manifest: Manifest, plugins: Plugins, root: str | None, only_describes: bool
) -> Task:
    """For the project's root, or for another component."""
    problems, inputs = Problems(), {}
    configs: dict[str, dict[str, Any]] = {}
    for index, folder in enumerate(manifest.project.source_folders):
        problems.add(*manifest.missing(folder, ("project", "sources")))
        inputs[f"sources {index + 1}"] = Source(manifest.relative(folder), SOURCE_SUFFIXES)
    sources = {name: source.path for name, source in inputs.items()}
    for name, component in manifest.components.items():
        config = component.config
        if isinstance(config, str):
            with problems.collecting():
                problems.add(*manifest.missing(config, ("components", name, "config")))
                config = manifest.relative(config)
                inputs |= {path: Source(path) for path in _config_files(manifest, name, config)}
        configs[name] = {"config": config, "overrides": manifest.overrides.get(name, [])}
        configs[name]["has_dataset"] = component.dataset is not None
        if component.dataset and (window := manifest.datasets[component.dataset].settings.window):
            configs[name]["window"] = window.length
    problems.raise_errors()
    layers = {name: spell(layer.function) for name, layer in plugins.all(Layer).items()}
    return Task(
        name=ELABORATION,
        phase="validate",
        action="mlbuild.project.elaboration:elaborate",
        params={
            "root": root or manifest.project.root,
            "is_whole_project": root is None,
            "only_describes": only_describes,
            "sources": sources,
            "components": configs,
            "layers": layers,
        },
        inputs=dict(inputs),
        uses=tuple(layers.values()),
    )


def _config_files(manifest: Manifest, name: str, config: str) -> list[str]:
    """The file, and those beside it that it could extend."""
    path, at = PurePosixPath(config), ("components", name, "config")
    if path.suffix.lower() not in (".conf", ".toml", ".yaml", ".yml"):
        raise mistake("wrong-value", f"cannot read {config}", at, "use .conf, .toml or .yaml")
    beside = (manifest.folder / path.parent).glob("*.conf") if path.suffix == ".conf" else ()
    return [config, *sorted(str(path.with_name(other.name)) for other in beside)]
