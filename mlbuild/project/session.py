"""One run of mlbuild: reads the manifest, asks the plugins for tasks, and runs them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from mlbuild.diagnostics import BuildError, Diagnostic, Key, Place, Problems, error, mistake
from mlbuild.engine.scheduler import Engine, TaskRun
from mlbuild.engine.target import TargetFolder
from mlbuild.engine.task import Event, Task
from mlbuild.hookspecs import PHASES
from mlbuild.project.build import Build
from mlbuild.project.manifest import Manifest, check_manifest
from mlbuild.project.options import Options
from mlbuild.project.outline import ELABORATION, Outline, elaboration_task
from mlbuild.project.overlays import Overlaid, find_folder, overlay
from mlbuild.project.plugins import Plugins

REPORT = "report.json"


class Session:
    def __init__(self, options: Options, listener: Callable[[Event], None]) -> None:
        self._options = options
        self._listener = listener
        self.directory = options.directory
        self._overlaid: Overlaid | None = None
        self._manifest_path: Path | None = None
        self._build: Build | None = None
        self.problems = Problems()
        self.outline = Outline()
        self.status = 0

    @cached_property
    def folder(self) -> Path:
        folder, self._manifest_path = find_folder(self._options)
        return folder

    @property
    def has_folder(self) -> bool:
        """Whether a project has been found."""
        return "folder" in vars(self)

    @cached_property
    def target(self) -> TargetFolder:
        options = self._options
        path = options.directory / options.output if options.output else self.folder / "target"
        return TargetFolder(Path(os.path.abspath(path)))  # noqa: PTH100

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.folder, self.target, cache_folder(), self.problems, self._emit)

    @property
    def manifest(self) -> Manifest:
        return self._checked[0]

    @property
    def plugins(self) -> Plugins:
        return self._checked[1]

    @property
    def runs(self) -> list[TaskRun]:
        return list(self.engine.runs.values()) if "engine" in vars(self) else []

    @contextmanager
    def failures_noted(self) -> Iterator[None]:
        """Expected failures end the block, and leave their diagnostics and status here."""
        try:
            yield
        except BuildError as failure:
            self.problems.add(*failure.diagnostics)
            self.status = failure.status
        except OSError as failure:
            where = f": {failure.filename}" if failure.filename else ""
            help = "check the free space and the permissions there, or set MLBUILD_CACHE_DIR or -o"
            self.problems.add(error("system", f"{failure.strerror or failure}{where}", help=help))
            self.status = 1
        except KeyboardInterrupt:
            help = "build again to go on from here"
            self.problems.add(error("interrupted", "the build was interrupted", help=help))
            self.status = 130

    def elaborate(self, root: str | None = None) -> None:
        """Reads the sources. Their mistakes are noted, and do not yet stop the build."""
        self.engine.run([elaboration_task(self.manifest, self.plugins, root)])
        self.outline = msgspec.convert(self.engine.runs[ELABORATION].result, Outline)

    def build(self, goal: str) -> Build:
        """Runs the phases up to `goal`. `target/` changes only if all of them succeed."""
        self.validate(goal)
        return self.finish()

    def validate(self, goal: str) -> None:
        """The first half of `build`."""
        self.elaborate()
        phases = PHASES[: PHASES.index(goal) + 1]
        self._build = Build(self.manifest, self.target.path, phases, self.outline.networks)
        self.engine.run(self._plan("validate", self._build), keep_going=True)
        self.stop_at_errors()

    def finish(self) -> Build:
        """The second half of `build`."""
        build = self._build
        assert build is not None
        tasks = [task for phase in build.phases[1:] for task in self._plan(phase, build)]
        self.stop_at_errors()
        self.engine.run(tasks)
        self.stop_at_errors()
        self.engine.publish(build.phases)
        return build

    def clean(self) -> None:
        self.target.clean([REPORT])

    def stop_at_errors(self) -> None:
        if self.problems.has_errors:
            failure = BuildError()
            failure.status = self.engine.status or 2
            raise failure

    def place(self, at: Place | Key | None) -> Place | None:
        """Where a diagnostic points, with a path that holds from any working directory."""
        if isinstance(at, tuple):
            at = self._overlaid.locate(at) if self._overlaid else None
        if at is None or at.file.startswith("<") or Path(at.file).is_absolute():
            return at
        return msgspec.structs.replace(at, file=str(self.folder / at.file))

    @cached_property
    def _checked(self) -> tuple[Manifest, Plugins]:
        self._overlaid = overlay(self.folder, self._manifest_path, self._options)
        return check_manifest(self._overlaid)

    def _plan(self, phase: str, build: Build) -> list[Task]:
        tasks = []
        for item in self.plugins.call(f"mlbuild_{phase}", build=build):
            if isinstance(item, Diagnostic):
                self.problems.add(item)
            elif isinstance(item, Task):
                tasks.append(msgspec.structs.replace(item, phase=phase))
            else:
                raise mistake("plugin", f"a plugin's mlbuild_{phase} gave {item!r}, not a Task")
        return tasks

    def _emit(self, event: Event) -> None:
        self._listener(event)
        if self._build:
            self.problems.add(*self.plugins.notify(build=self._build, event=event))


def cache_folder() -> Path:
    if chosen := os.environ.get("MLBUILD_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("mlbuild", appauthor=False)
