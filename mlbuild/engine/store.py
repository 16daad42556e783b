"""The cache: folders stored under the digest of their content, and records that map keys to them.

A folder or record appears by one rename, so it is whole or absent wherever a build is killed.
Nothing is trusted: a folder is hashed again before it is used.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from mlbuild.diagnostics import Diagnostic, warning
from mlbuild.engine.files import (
    Listing,
    digest_of,
    list_folder,
    locked,
    seal,
    unseal,
    write_atomically,
)

FORMAT = 1


class Record(Struct, frozen=True):
    """What one run of a task gave."""

    key: str
    files: Listing
    result: dict[str, Any]
    diagnostics: list[Diagnostic]


class Store:
    def __init__(self, folder: Path, report: Callable[[Diagnostic], None]) -> None:
        self._root = folder / f"v{FORMAT}"
        self._report = report
        self._verified: set[Path] = set()

    def lookup(self, key: str) -> Record | None:
        """The record for a key, if it and all its files are sound."""
        path = self._root / "records" / key
        try:
            record = unseal(path.read_bytes(), Record)
        except FileNotFoundError:
            return None
        if record is None or record.key != key:
            self._discard(path, path)
            return None
        return record if self.folder_of(record.files) else None

    def folder_of(self, files: Listing) -> Path | None:
        """The stored folder with this content, to be read and never written."""
        folder = self._folder(files)
        if folder not in self._verified:
            if not folder.is_dir():
                return None
            found = list_folder(folder)
            if damaged := [name for name in found | files if found.get(name) != files.get(name)]:
                self._discard(folder, folder / damaged[0])
                return None
            self._verified.add(folder)
        return folder

    @contextmanager
    def workplace(self, key: str) -> Iterator[Path]:
        """A folder for work on a key, one process at a time. It outlives only a failure."""
        folder = self._root / "work" / key
        with locked(self._root / "locks" / key):
            shutil.rmtree(folder / "output", ignore_errors=True)
            (folder / "output").mkdir(parents=True)
            (folder / "scratch").mkdir(exist_ok=True)
            yield folder
            shutil.rmtree(folder, ignore_errors=True)

    def take(self, folder: Path) -> Listing:
        """Move a folder of a workplace into the store."""
        files = list_folder(folder)
        if not self.folder_of(files):
            destination = self._folder(files)
            destination.parent.mkdir(exist_ok=True)
            try:
                folder.rename(destination)
            except OSError:
                if not self.folder_of(files):  # else another build stored the same content first
                    raise
            self._verified.add(destination)
        return files

    def remember(self, record: Record) -> None:
        write_atomically(self._root / "records" / record.key, seal(record))

    def _folder(self, files: Listing) -> Path:
        return self._root / "folders" / digest_of(files)

    def _discard(self, entry: Path, damaged: Path) -> None:
        self._report(warning("damaged-cache", f"{damaged} is damaged, and will not be used"))
        doomed = self._root / "work" / f"discarded-{os.urandom(6).hex()}"
        doomed.mkdir(parents=True)
        try:
            entry.rename(doomed / "entry")
        except FileNotFoundError:
            pass  # another build noticed it too
        finally:
            shutil.rmtree(doomed, ignore_errors=True)
