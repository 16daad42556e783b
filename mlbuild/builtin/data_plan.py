"""The built-in data formats, and the task that checks and prepares each network's data."""

from collections.abc import Iterator

import msgspec

from mlbuild.api import Build, DataFormat, Diagnostic, Source, Task, error, warning
from mlbuild.builtin.environment import library_versions
from mlbuild.data import settings
from mlbuild.references import spell

FORMATS = (
    DataFormat(
        name="csv",
        read="mlbuild.data.csv_reader:read",
        suffixes=(".csv", ".tsv", ".txt"),
        settings=settings.Csv,
    ),
    DataFormat(
        name="hdf5",
        read="mlbuild.data.named_arrays:read_hdf5",
        suffixes=(".h5", ".hdf5"),
        reads_folders=True,
        settings=settings.Arrays,
    ),
    DataFormat(
        name="npz",
        read="mlbuild.data.named_arrays:read_npz",
        suffixes=(".npz",),
        settings=settings.Arrays,
    ),
)


def has_data(build: Build, network: str) -> bool:
    return build.settings_of(network).dataset is not None


def plan(build: Build) -> Iterator[Diagnostic | Task]:
    manifest, usable = build.manifest, set()
    used = {component.dataset for component in manifest.components.values()}
    for name, dataset in manifest.datasets.items():
        locations = dataset.settings.locations().items()
        missing = [
            d for key, path in locations for d in manifest.missing(path, ("datasets", name, *key))
        ]
        if name not in used:
            help = f'give a component `dataset = "{name}"`, or remove it'
            yield warning("unused-key", f"no component uses `{name}`", ("datasets", name), help)
        elif missing:
            yield from missing
        else:
            usable.add(name)
    for name, network in build.trained.items():
        if (dataset_name := build.settings_of(name).dataset) is None:
            complain = error if "train" in build.phases else warning
            table = f'[components."{network.component}"]'
            help = f'add a [datasets.NAME], and `dataset = "NAME"` to {table}'
            at = ("components", network.component)
            yield complain("no-data", f"{name} has no data to train on", at, help)
        elif dataset_name in usable:
            yield _prepare_task(build, name, dataset_name)


def _prepare_task(build: Build, network: str, name: str) -> Task:
    manifest, dataset = build.manifest, build.manifest.datasets[name]
    read, locations = spell(dataset.kind.read), dataset.settings.locations()
    table = msgspec.to_builtins(dataset.settings)
    return Task(
        name=f"prepare:{network}",
        action="mlbuild.builtin.prepare:prepare",
        params={
            "dataset": name,
            "read": read,
            "schema": spell(dataset.kind.settings),
            "needs": build.networks[network].needs,
            **{key: value for key, value in table.items() if key not in ("path", *settings.SPLITS)},
        },
        inputs={".".join(key): Source(manifest.relative(path)) for key, path in locations.items()},
        tools=library_versions(("numpy", *dataset.kind.libraries)),
        uses=(read,),
        output=f"generated/{network}/data",
        report=("components", network),
    )
