"""A manifest that has been checked, with the plugins that it calls for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from mlbuild.data.settings import SPLITS, Dataset, is_url
from mlbuild.diagnostics import Diagnostic, Key, Problems, error, mistake, suggest
from mlbuild.engine.files import walk
from mlbuild.project.extensions import Backend, DataFormat, Target
from mlbuild.project.overlays import Overlaid
from mlbuild.project.plugins import Plugins
from mlbuild.project.settings import (
    NAME_PATTERN,
    BackendSettings,
    ComponentSettings,
    ProjectSettings,
    Tables,
    TargetSettings,
)
from mlbuild.schema import convert

K = TypeVar("K")
S = TypeVar("S")


@dataclass(frozen=True)
class Configured(Generic[K, S]):
    """A table of the manifest, and the extension that it selects."""

    kind: K
    settings: S


@dataclass(frozen=True)
class Manifest:
    folder: Path
    project: ProjectSettings
    backend: Configured[Backend, BackendSettings]
    datasets: dict[str, Configured[DataFormat, Dataset]]
    components: dict[str, ComponentSettings]
    overrides: dict[str, list[dict[str, Any]]]
    targets: dict[str, Configured[Target, TargetSettings]]

    def relative(self, path: str) -> str:
        """One spelling of a path, from the project's folder wherever it lies below it."""
        full = Path(os.path.normpath(self.folder / Path(path.replace("\\", "/")).expanduser()))
        return (
            full.relative_to(self.folder) if full.is_relative_to(self.folder) else full
        ).as_posix()

    def missing(self, path: str, at: Key) -> Iterator[Diagnostic]:
        """An error if the path leads nowhere."""
        if not (full := self.folder / self.relative(path)).exists():
            help = f"paths start from the manifest's folder, {self.folder}"
            if full.parent.is_dir() and (names := [entry.name for entry in full.parent.iterdir()]):
                help = advice if (advice := suggest(full.name, names)).endswith("?") else help
            yield error("missing-file", f"{path} does not exist", at, help)


def check_manifest(overlaid: Overlaid) -> tuple[Manifest, Plugins]:
    """Goes as far as it can past each mistake, and raises them together."""
    data, problems, plugins = overlaid.data, Problems(), Plugins(overlaid.folder)
    with problems.collecting():
        tables = convert(data, Tables)
    names = _table(data, "project").get("plugins")
    for name in names if isinstance(names, list) else ():
        with problems.collecting():
            plugins.load(str(name), ("project", "plugins"))
    with problems.collecting():
        name = _table(data, "backend").get("name", BackendSettings().name)
        backend = plugins.get(Backend, str(name), ("backend", "name"))

    datasets, targets = {}, {}
    for name, table in _tables(data, "datasets"):
        with problems.collecting():
            datasets[name] = read_dataset(table, ("datasets", name), overlaid.folder, plugins)
    for name, table in _tables(data, "targets") or [("host", {})]:
        with problems.collecting():
            targets[name] = _target(name, table, plugins)
    for name, table in _tables(data, "components"):
        if isinstance(used := table.get("dataset"), str) and used not in _table(data, "datasets"):
            at, help = ("components", name, "dataset"), suggest(used, _table(data, "datasets"))
            problems.add(error("unknown-name", f"there is no [datasets.{used}]", at, help))
    problems.raise_errors()
    manifest = Manifest(
        folder=overlaid.folder,
        project=tables.project,
        backend=Configured(backend, tables.backend),
        datasets=datasets,
        components=tables.components,
        overrides=overlaid.overrides,
        targets=targets,
    )
    return manifest, plugins


def read_dataset(
    table: dict[str, Any], key: Key, folder: Path, plugins: Plugins
) -> Configured[DataFormat, Dataset]:
    given = [table[name] for name in ("path", *SPLITS) if name in table]
    if name := table.get("format", "python" if "function" in table else None):
        kind = plugins.get(DataFormat, str(name), (*key, "format"))
    elif given:
        kind = format_of(given[0], (*key, "path" if "path" in table else "train"), folder, plugins)
    else:
        kind = next(iter(plugins.all(DataFormat).values()))  # to name a misspelt `path`
    settings = convert(table, kind.settings, key)
    if (settings.path is None) == (settings.train is None):
        help = "give `path` for data that mlbuild splits, or else `train` and `test`"
        raise mistake("missing-key", "a dataset has either `path` or `train`", key, help)
    return Configured(kind, settings)


def format_of(location: Any, at: Key | None, folder: Path, plugins: Plugins) -> DataFormat:
    """By the end of a file's name, or for a folder by that of the first file known in it."""
    path = str(next(iter(location.values()), "") if isinstance(location, dict) else location)
    formats = plugins.all(DataFormat)
    full = folder / Path(path.replace("\\", "/")).expanduser()
    for name in walk(full) if full.is_dir() else [path.partition("?")[0]]:
        for kind in formats.values():
            is_possible = kind.reads_folders or not full.is_dir()
            if is_possible and name.lower().endswith(kind.suffixes):
                return kind
    if not full.exists() and not full.suffix and not is_url(path):
        raise mistake("missing-file", f"{path} does not exist", at, f"looked for {full}")
    help = f"set `format`; {suggest('', formats)}"
    raise mistake(
        "unknown-format", f"cannot tell the format of {full.name.partition('?')[0]}", at, help
    )


def _target(
    name: str, table: dict[str, Any], plugins: Plugins
) -> Configured[Target, TargetSettings]:
    key = ("targets", name)
    if not re.match(NAME_PATTERN, name):
        help = "it names a folder, so keep to letters, digits and . _ + -"
        raise mistake("wrong-value", f"a target cannot be called `{name}`", key, help)
    kind = plugins.get(Target, str(table.get("kind", TargetSettings().kind)), (*key, "kind"))
    return Configured(kind, convert(table, kind.settings, key))


def _table(data: dict[str, Any], name: str) -> dict[str, Any]:
    return table if isinstance(table := data.get(name), dict) else {}


def _tables(data: dict[str, Any], name: str) -> list[tuple[str, dict[str, Any]]]:
    return [(key, table) for key, table in _table(data, name).items() if isinstance(table, dict)]
