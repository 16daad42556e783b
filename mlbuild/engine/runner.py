"""Brings one task up to date: from `target/`, from the cache, or by running its action."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from mlbuild.diagnostics import BuildError, Diagnostic, Place, error
from mlbuild.engine.files import Listing
from mlbuild.engine.keys import Describer, Description, part_of
from mlbuild.engine.reasons import reasons
from mlbuild.engine.store import Record, Store
from mlbuild.engine.target import Published, TargetFolder, folder_for
from mlbuild.engine.task import Context, Event, Outcome, Source, Task
from mlbuild.references import resolve


class Runner:
    def __init__(
        self,
        project: Path,
        target: TargetFolder,
        cache: Path,
        emit: Callable[[Event], None],
        report: Callable[[Diagnostic], None],
    ) -> None:
        self._project = project
        self._target = target
        self._store = Store(cache, report)
        self._describer = Describer(project, target.hasher, skip={str(target.path), str(cache)})
        self._emit = emit
        self._files: dict[str, Listing] = {}
        self.results: dict[str, Published] = {}

    def update(self, task: Task, why: list[str]) -> Outcome:
        """The task's record is then in `results`. `why` is filled first, in case it fails."""
        description = self._describer.describe(task, self._files)
        key, folder, last = description.key, folder_for(task), self._target.last(task.name)
        record: Record | None
        outcome: Outcome = "up-to-date"
        if last is None or last.record.key != key:
            why += reasons(task, last.description if last else None, description)
        elif last.folder != folder:
            why.append(f"output: {last.folder} -> {folder}")
        elif altered := self._target.altered(last):
            why.append(f"{self._target.path.name}/{altered[0]} was changed or removed")
        if last is not None and not why:
            record = last.record
        elif record := self._store.lookup(key):
            outcome = "from-cache"
        else:
            self._emit(Event("started", task))
            outcome, record = self._execute(task, description)
        self._files[task.name] = record.files
        self.results[task.name] = Published(task.phase, folder, description, record)
        return outcome

    def folder_of(self, task: str) -> Path:
        """A finished task's files, verified. If the cache has lost them, `target/` has a copy."""
        published = self.results[task]
        files = published.record.files
        if folder := self._store.folder_of(files):
            return folder
        with self._store.workplace(published.record.key) as work:
            if not self._target.altered(published):
                for name in files:
                    copy = work / "output" / name
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self._target.path / published.folder / name, copy)
                self._store.take(work / "output")
        if folder := self._store.folder_of(files):
            return folder
        message = f"the files of {task} were changed or removed during the build"
        raise BuildError(
            error("output-changed", message, help="run `mlbuild clean` and build again")
        )

    def _execute(self, task: Task, description: Description) -> tuple[Outcome, Record]:
        key = description.key
        inputs: dict[str, Path] = {}
        files: dict[str, list[str]] = {}
        for name, given in task.inputs.items():
            if isinstance(given, Source):
                inputs[name] = self._project / given.path
                files[name] = self._describer.files_of(given)
            else:
                inputs[name] = self.folder_of(given.task) / given.path
                files[name] = sorted(filter(None, part_of(self._files[given.task], given)))

        with self._store.workplace(key) as work:
            if record := self._store.lookup(key):  # another build did it while this one waited
                return "from-cache", record
            context = Context(
                params=_as_stored(task.params, order="sorted"),  # order is not in the key
                hints=task.hints,
                inputs=inputs,
                files=files,
                digests={name: content.digest for name, content in description.inputs.items()},
                output=work / "output",
                scratch=work / "scratch",
                progress=lambda data: self._emit(Event("progress", task, data)),
            )
            try:
                result = resolve(task.action)(context) or {}
            except BuildError as failure:
                raise type(failure)(*context.diagnostics, *failure.diagnostics) from None
            self._describer.check_unchanged(task)
            diagnostics = [self._portable(diagnostic) for diagnostic in context.diagnostics]
            record = Record(key, self._store.take(context.output), _as_stored(result), diagnostics)
            self._store.remember(record)
        return "executed", record

    def _portable(self, diagnostic: Diagnostic) -> Diagnostic:
        """Other checkouts share the record, so it must not hold this one's path."""
        at = diagnostic.at
        if not isinstance(at, Place) or not Path(at.file).is_relative_to(self._project):
            return diagnostic
        file = Path(at.file).relative_to(self._project).as_posix()
        return msgspec.structs.replace(diagnostic, at=msgspec.structs.replace(at, file=file))


def _as_stored(table: object, order: Literal["sorted"] | None = None) -> dict[str, object]:
    """As it will be read back, so that a fresh result and a cached one cannot differ."""
    return msgspec.json.decode(msgspec.json.encode(table, order=order), type=dict[str, object])
