"""The `target/` folder: copies of the last good results, and a note of how they came about."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from msgspec import Struct

from mlbuild.diagnostics import Place, ProjectError, mistake
from mlbuild.engine.files import Listing, digest_of, is_inside, locked, write_atomically
from mlbuild.engine.hasher import Hasher
from mlbuild.engine.keys import Description
from mlbuild.engine.sealing import seal, unseal
from mlbuild.engine.store import Record
from mlbuild.engine.task import Task

_PRIVATE = ".mlbuild"


class Published(Struct, frozen=True):
    phase: str
    folder: str
    description: Description
    record: Record

    @property
    def files(self) -> Listing:
        return {f"{self.folder}/{name}": digest for name, digest in self.record.files.items()}


class _State(Struct):
    tasks: dict[str, Published] = {}
    leftovers: set[str] = set()
    """Files that an interrupted build may have left, which belong to no task."""


def folder_for(task: Task) -> str:
    return task.output or f"{_PRIVATE}/outputs/{digest_of(task.name)[:16]}"


class TargetFolder:
    """Writes and removes only files that it has listed, since users keep their own here too."""

    def __init__(self, path: Path, reports: Iterable[str], is_chosen: bool) -> None:
        """A folder that the user has chosen may hold their files under the names that tasks use."""
        self.path = path
        self._reports = set(reports)
        self._is_chosen = is_chosen
        self.private = path / _PRIVATE
        self.hasher = Hasher(self.private / "digests")
        self._state = self._read_state()
        if not self.private.is_dir():
            self._check_free(self._reports)

    @property
    def published(self) -> dict[str, Published]:
        return self._state.tasks

    def last(self, task: str) -> Published | None:
        return self._state.tasks.get(task)

    def altered(self, published: Published) -> list[str]:
        """The files that are no longer as they were published."""
        return [name for name, digest in published.files.items() if self._digest(name) != digest]

    def publish(
        self,
        results: dict[str, Published],
        phases: Iterable[str],
        folder_of: Callable[[str], Path],
    ) -> None:
        """Replace what `phases` last gave. `folder_of` finds a task's files in the cache."""
        with locked(self.private / "lock"):
            before = self._read_state()
            kept = {name: old for name, old in before.tasks.items() if old.phase not in phases}
            after = _State(kept | results)

            # All copying is done before the first file is replaced, so a full disk loses nothing.
            staging = self.private / "staging"
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                staged: dict[str, Path] = {}
                for task, published in results.items():
                    for name in self.altered(published):
                        staged[name] = staging / str(len(staged))
                        stored = folder_of(task) / name.removeprefix(f"{published.folder}/")
                        shutil.copyfile(stored, staged[name])
                self._check_free(staged.keys() - _owned(before))
                self._check_unblocked(staged, _owned(before))
                self._write_state(_State(before.tasks, before.leftovers | staged.keys()))
                self._remove(_owned(before) - _owned(after))
                for name, copy in staged.items():
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    copy.replace(self.path / name)
                self._write_state(after)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def is_current(self, results: dict[str, Published], phases: Iterable[str]) -> bool:
        """Whether the last build of these phases had these same tasks, and ended cleanly."""
        last = {name for name, old in self._state.tasks.items() if old.phase in phases}
        return last <= results.keys() and not self._state.leftovers

    def clean(self) -> None:
        if not self.private.is_dir():
            return
        with locked(self.private / "lock"):
            self._remove(_owned(self._read_state()) | self._reports)
        shutil.rmtree(self.private)
        with contextlib.suppress(OSError):
            self.path.rmdir()
        self._state = _State()

    def write_reports(self, reports: dict[str, bytes]) -> None:
        self.private.mkdir(parents=True, exist_ok=True)
        for name, content in reports.items():
            write_atomically(self.path / name, content, self.private)
        self.hasher.save()

    def _check_free(self, names: Iterable[str]) -> None:
        for name in sorted(names) if self._is_chosen else ():
            if (self.path / name).exists() and not name.startswith(_PRIVATE):
                raise _foreign(self.path / name)

    def _check_unblocked(self, names: Collection[str], owned: set[str]) -> None:
        """By a folder where a file belongs, or by a file where a folder does."""
        for name in sorted(set(names) - _folders_of(owned)):
            if (self.path / name).is_dir():
                raise _foreign(self.path / name)
        for name in sorted(_folders_of(names) - owned):
            if os.path.lexists(self.path / name) and not (self.path / name).is_dir():
                raise _foreign(self.path / name)

    def _digest(self, name: str) -> str | None:
        try:
            return self.hasher.digest(f"{self.path}/{name}")
        except OSError:
            return None

    def _remove(self, names: Iterable[str]) -> None:
        for name in filter(is_inside, names):
            if (self.path / name).is_file():
                (self.path / name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:
                shutil.rmtree(self.path / folder / "__pycache__", ignore_errors=True)
                with contextlib.suppress(OSError):  # it still holds files
                    (self.path / folder).rmdir()

    def _read_state(self) -> _State:
        path = self.private / "state"
        try:
            return unseal(path.read_bytes(), _State, path) or _State()
        except (FileNotFoundError, NotADirectoryError):
            return _State()

    def _write_state(self, state: _State) -> None:
        write_atomically(self.private / "state", seal(state))
        self._state = state


def _owned(state: _State) -> set[str]:
    return state.leftovers.union(*(published.files for published in state.tasks.values()))


def _folders_of(names: Iterable[str]) -> set[str]:
    return {folder.as_posix() for name in names for folder in Path(name).parents[:-1]}


def _foreign(path: Path) -> ProjectError:
    message = "mlbuild did not write this, and will not replace it"
    help = "move it, or choose another folder with -o"
    return mistake("foreign-file", message, Place(str(path)), help)
