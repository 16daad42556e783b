"""The bars that show training on a terminal, one for each network."""

import sys
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn


class ProgressBar:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[status]}"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._tasks: dict[str, TaskID] = {}
        self._progress.start()

    def update(self, label: str, step: dict[str, Any]) -> None:
        if label not in self._tasks:
            self._tasks[label] = self._progress.add_task(label.rstrip(), status="")
        minutes, seconds = divmod(round(step["seconds_left"]), 60)
        status = f"loss {step['loss']:.4f}   {minutes}:{seconds:02} left"
        self._progress.update(
            self._tasks[label], completed=step["step"], total=step["steps"], status=status
        )

    def remove(self, label: str) -> int:
        """Returns how many bars are left."""
        if label in self._tasks:
            self._progress.remove_task(self._tasks.pop(label))
        return len(self._tasks)

    def close(self) -> None:
        self._progress.stop()
