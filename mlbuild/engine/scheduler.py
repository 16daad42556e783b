"""Runs tasks in the order of their needs, and publishes their results when all have succeeded."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlbuild.diagnostics import BuildError, Diagnostic, Problems, error, mistake, suggest
from mlbuild.engine.runner import Runner
from mlbuild.engine.target import TargetFolder
from mlbuild.engine.task import RELATIONS, Event, Outcome, Task


@dataclass
class TaskRun:
    task: Task
    outcome: Outcome = "skipped"
    reasons: list[str] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0


class Engine:
    def __init__(
        self,
        project: Path,
        target: TargetFolder,
        cache: Path,
        problems: Problems,
        emit: Callable[[Event], None],
    ) -> None:
        self._target = target
        self._problems = problems
        self._emit = emit
        self._runner = Runner(project, target, cache, emit, problems.add)
        self.runs: dict[str, TaskRun] = {}
        self.status = 0
        """The exit status that the failures so far call for."""

    def run(self, tasks: Sequence[Task], keep_going: bool = False) -> None:
        """After a failure the rest are skipped, or with `keep_going` only those that need it."""
        ordered = list(self._in_order(tasks))
        self.runs |= {task.name: TaskRun(task) for task in ordered}
        for task in ordered:
            if (keep_going or not self.status) and task.needs <= self._runner.results.keys():
                self._run(self.runs[task.name])

    def folder_of(self, task: str) -> Path:
        """Where to read the files of a task that has run."""
        return self._runner.folder_of(task)

    def publish(self, phases: Collection[str]) -> None:
        results = self._runner.results
        has_news = any(run.outcome != "up-to-date" for run in self.runs.values())
        if has_news or not self._target.is_current(results, phases):
            self._target.publish(results, phases, self._runner.folder_of)

    def _run(self, run: TaskRun) -> None:
        task, start = run.task, time.monotonic()
        run.outcome = "failed"
        try:
            run.outcome = self._runner.update(task, run.reasons)
            record = self._runner.results[task.name].record
            run.result = record.result
            self._problems.add(*record.diagnostics)
            if unmet := list(_unmet_requirements(run)):
                raise BuildError(*unmet)
        except BuildError as failure:
            self._problems.add(*failure.diagnostics)
            self.status = max(self.status, failure.status)
        finally:
            run.seconds = time.monotonic() - start
            self._emit(Event("finished", task, {k: v for k, v in vars(run).items() if k != "task"}))

    def _in_order(self, tasks: Sequence[Task]) -> Iterator[Task]:
        done = set(self.runs)
        waiting: dict[str, Task] = {}
        for task in tasks:
            if task.name in waiting or task.name in done:
                raise mistake("duplicate-task", f"two plugins plan a task called {task.name}")
            waiting[task.name] = task
        while waiting:
            before = len(waiting)
            for task in list(waiting.values()):
                if task.needs <= done:
                    done.add(task.name)
                    yield waiting.pop(task.name)
            if len(waiting) == before:
                task = next(iter(waiting.values()))
                need = min(task.needs - done)
                fault = "waits for it in turn" if need in waiting else "is not planned before it"
                raise mistake("unknown-task", f"{task.name} needs {need}, which {fault}")


def _unmet_requirements(run: TaskRun) -> Iterator[Diagnostic]:
    for requirement in run.task.requirements:
        *path, name = requirement.value
        measured: Any = run.result
        for part in path:
            measured = measured.get(part, {})
        value = measured.get(name)
        if not isinstance(value, int | float):
            message = f"{run.task.name} does not measure `{name}`"
            yield error("requirement", message, requirement.at, suggest(name, measured))
        elif not RELATIONS[requirement.relation](value, requirement.bound):
            wanted = f"{requirement.relation} {requirement.bound:.10g}"
            message = f"{run.task.name}: {name} is {value:.10g}, but must be {wanted}"
            help = "improve the network, its configuration or its data, or relax the requirement"
            yield error("requirement", message, requirement.at, help)
