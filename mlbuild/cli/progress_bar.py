"""The bar that shows training on a terminal."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn


class ProgressBar:
    def __init__(self, label: str) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[status]}"),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._progress.add_task(label.rstrip(), status="")
        self._progress.start()

    def update(self, step: dict[str, Any]) -> None:
        minutes, seconds = divmod(round(step["seconds_left"]), 60)
        status = f"loss {step['loss']:.4f}   {minutes}:{seconds:02} left"
        self._progress.update(
            self._task, completed=step["step"], total=step["steps"], status=status
        )

    def close(self) -> None:
        self._progress.stop()
