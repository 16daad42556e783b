"""Takes rows from a reader, and writes them in splits as `runtime/dataset.py` reads them."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mlbuild.data import splits, windows
from mlbuild.data.checks import port_values
from mlbuild.data.labels import Gathered, Labels
from mlbuild.data.names import Names
from mlbuild.data.needs import Needs
from mlbuild.data.reading import Array, Field, Rows
from mlbuild.data.reconstruction import reconstructed_inputs, rescaled
from mlbuild.data.settings import SPLITS, Dataset
from mlbuild.data.spool import Spool
from mlbuild.diagnostics import Diagnostic, Key, listing, mistake, plural, suggest, warning
from mlbuild.runtime.randomness import generator
from mlbuild.runtime.targets import IGNORED

_VALUES_AT_ONCE = 1 << 21


class Preparation:
    def __init__(self, needs: Needs, settings: Dataset, key: Key, scratch: Path) -> None:
        _check_file_names(needs, key)
        self._needs = needs
        self._settings = settings
        self._key = key
        self._sources = reconstructed_inputs(needs, settings, key)
        self._steps = {
            n: windows.step_port(p, settings.window, needs.time_axes, key)
            for n, p in needs.inputs.items()
        }
        self._inputs = {
            name: Spool(scratch / f"{name}.input", port.dtype if port.domain != "B" else np.uint8)
            for name, port in needs.inputs.items()
        }
        self._labels = {
            port: Labels(port, label, scratch)
            for port, label in needs.labels.items()
            if port not in self._sources
        }
        self._group_names, self._groups = Names(), Spool(scratch / "groups", np.int32)
        self._ranges: dict[str, list[Array]] = {}
        self._count = 0
        self.warnings: list[Diagnostic] = []

    @property
    def fields(self) -> list[Field]:
        fields = list(map(Field.for_input, self._steps.values()))
        for port in self._labels:
            label = self._needs.labels[port]
            fields.append(Field(f"{port}_label", "label", label.shape, label.kind != "values"))
        return fields + [Field(name, "group", ()) for name in [self._settings.group] if name]

    def gather(self, batches: Iterable[Rows]) -> None:
        for rows in batches:
            for name, spool in self._inputs.items():
                spool.add(port_values(rows, name, self._steps[name]))
            for port, labels in self._labels.items():
                labels.add(rows, f"{port}_label")
            if group := self._settings.group:
                names = rows.arrays[group].reshape(-1)
                self._groups.add(self._group_names.encode(names, partial(rows.where, group)))
            end = next(iter(self._inputs.values())).rows
            split = "train" if rows.split == "all" else rows.split
            self._ranges.setdefault(split, []).append(np.arange(self._count, end))
            self._count = end

    def write(self, folder: Path, given: set[str]) -> dict[str, Any]:
        """`given` are the splits with files of their own. Returns what `dataset.json` holds."""
        if empty := sorted({"train", *given} - self._ranges.keys()):
            raise mistake("no-data", f"there are no rows for `{empty[0]}`", self._key, "add some")
        labels = {port: each.finish(*self._classes(port)) for port, each in self._labels.items()}
        counts, fingerprints = {}, {}
        for split, rows in self._divided(labels).items():
            (folder / split).mkdir()
            fingerprints[split] = self._write_split(folder / split, rows, labels)
            counts[split] = len(fingerprints[split])
        if repeated := int(np.isin(fingerprints["test"], fingerprints["train"]).sum()):
            message = (
                f"{repeated:,} of the {plural(counts['test'], 'test row')} also occur in train"
            )
            help = (
                "the test metrics flatter the model; remove duplicates, or in a table set `group`"
            )
            self.warnings.append(warning("leaked-rows", message, self._key, help))
        for port, gathered in labels.items():
            if untested := _untested(folder, port, gathered):
                message = f"no test row has the class {listing(f'`{c}`' for c in untested)}"
                help = "the metrics say nothing of it; give `test` a larger share, or its own data"
                self.warnings.append(warning("untested-class", message, self._key, help))
        described = {
            port: {"file": f"{port}.label", "form": "values", "classes": []}
            | (
                {"form": labels[port].form, "classes": labels[port].classes}
                if port in labels
                else {}
            )
            for port in self._needs.labels
        }
        description = {"format": 1, "rows": counts, "inputs": [*self._inputs], "labels": described}
        (folder / "dataset.json").write_bytes(json.dumps(description, indent=1).encode() + b"\n")
        return description

    def _classes(self, port: str) -> tuple[tuple[str | int, ...] | None, Key]:
        classes, key = self._settings.classes, (*self._key, "classes")
        if not isinstance(classes, dict):
            kinds = {label.kind for label in self._needs.labels.values()}
            is_meant = self._needs.labels[port].kind != "values" or kinds == {"values"}
            return classes if is_meant else None, key
        for name in classes.keys() - self._labels.keys():
            message = f"the network has no output `{name}`"
            raise mistake("unknown-port", message, (*key, name), suggest(name, self._labels))
        return classes.get(port), (*key, port)

    def _divided(self, labels: dict[str, Gathered]) -> dict[str, Array]:
        settings = self._settings
        found = {split: np.concatenate(ranges) for split, ranges in self._ranges.items()}
        groups = self._groups.array() if settings.group else None
        if groups is not None:
            self._check_groups_apart({split: groups[rows] for split, rows in found.items()})
        rows = found["train"]
        per_row = [x for x in labels.values() if x.lookup is not None and x.stored[0].size == 1]
        # Windows overlap, so with no groups only a division in time keeps the sides apart.
        is_ordered = settings.split.ordered or (settings.window and groups is None)
        found |= splits.divide(
            rows,
            splits.shares(settings.split, set(found), self._key),
            per_row[0].take(rows).reshape(-1) if per_row else None,
            None if groups is None else groups[rows],
            None if is_ordered else generator(settings.seed, "split"),
            self._key,
        )
        return {split: found[split] for split in SPLITS if split in found}

    def _check_groups_apart(self, groups: dict[str, Array]) -> None:
        for one, other in itertools.combinations(groups, 2):
            if (shared := np.intersect1d(groups[one], groups[other])).size:
                name = list(self._group_names.codes)[shared[0]]
                message = f"holds the group `{name}`, which is in both {one} and {other}"
                raise self._group_names.spots[name].mistake(
                    "leaked-rows", message, "keep it on one side"
                )

    def _write_split(self, folder: Path, rows: Array, labels: dict[str, Gathered]) -> Array:
        """Returns a fingerprint of each sample's inputs."""
        window, starts = self._settings.window, np.arange(len(rows))
        if window:
            groups = self._groups.array() if self._settings.group else None
            rows, starts = windows.window_starts(rows, groups, window)
            if not len(starts):
                message = f"`{folder.name}` has no {window.length + window.horizon} rows in a row"
                raise mistake("no-data", message, (*self._key, "window"), "use a shorter window")

        def inputs(name: str, some: Array) -> Array:
            steps = self._inputs[name].array()
            if window:
                return windows.cut(steps, rows, some, window.length, self._needs.time_axes[name])
            return np.asarray(steps[rows[some]])

        def label(port: str, some: Array) -> Array:
            if source := self._sources.get(port):
                return rescaled(
                    inputs(source, some), self._needs.inputs[source], self._needs.labels[port]
                )
            return labels[port].take(
                rows[some + (window.length - 1 + window.horizon if window else 0)]
            )

        fingerprints = np.zeros(len(starts), np.uint64)
        for name, spool in self._inputs.items():
            path = folder / f"{name}.npy"
            for first, piece in _write(path, partial(inputs, name), starts, spool.narrow_type):
                fingerprints[first : first + len(piece)] ^= _fingerprints(name, piece)
        for port in self._needs.labels:
            dtype = labels[port].dtype if port in labels else np.float32
            for _ in _write(folder / f"{port}.label.npy", partial(label, port), starts, dtype):
                pass
        return fingerprints


def _untested(folder: Path, port: str, labels: Gathered) -> list[str]:
    """The classes that only training has, of an output with one class a row."""
    if labels.lookup is None or labels.stored[0].size > 1:
        return []
    trained, tested = (np.load(folder / f"{split}/{port}.label.npy") for split in ("train", "test"))
    return [labels.classes[index] for index in np.setdiff1d(trained, tested) if index != IGNORED]


def _check_file_names(needs: Needs, key: Key) -> None:
    """Each port has files of its name, and macOS and Windows would take two such for one."""
    for ports in needs.inputs, needs.labels:
        seen: dict[str, str] = {}
        for port in ports:
            if (other := seen.setdefault(port.lower(), port)) != port:
                message = f"the ports `{other}` and `{port}` differ only in case"
                raise mistake("duplicate-name", message, key, "rename one of them")


def _write(
    path: Path, take: Callable[[Array], Array], starts: Array, dtype: DTypeLike
) -> Iterator[tuple[int, Array]]:
    """Writes a `.npy` file a piece at a time, and yields each piece with its first row."""
    sample, stored = take(starts[:1]), np.dtype(dtype).newbyteorder("<")
    header = {
        "descr": stored.str,
        "fortran_order": False,
        "shape": (len(starts), *sample.shape[1:]),
    }
    count = max(1, _VALUES_AT_ONCE // sample.size)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for first in range(0, len(starts), count):
            piece = np.ascontiguousarray(take(starts[first : first + count]), stored)
            file.write(piece.data)
            yield first, piece


def _fingerprints(port: str, piece: Array) -> Array:
    rows = piece.reshape(len(piece), -1)
    digests = (hashlib.sha256(port.encode() + row.tobytes()).digest()[:8] for row in rows)
    return np.frombuffer(b"".join(digests), np.uint64)
