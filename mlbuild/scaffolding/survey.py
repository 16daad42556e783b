"""What `init` learns from a dataset: enough to shape a network for it."""

from dataclasses import dataclass
from typing import Any

from mlbuild.diagnostics import Place, mistake, plural

DATASET = ("datasets", "data")


@dataclass(frozen=True)
class Survey:
    rows: int
    shape: tuple[int, ...]
    """Of an input: a number of features, or an image."""
    keys: dict[str, Any]
    """For the dataset's table."""
    classes: int = 0
    """If there are none, the label is a number, with this mean and deviation."""
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def summary(self) -> str:
        given = f"{plural(self.rows, 'row')} of {plural(self.shape[0], 'feature')}"
        if self.is_image:
            given = f"{plural(self.rows, 'image')}, fitted to {self.shape[2]} x {self.shape[1]}"
        return (
            f"{given}; {plural(self.classes, 'class') if self.classes else 'a number to predict'}"
        )


def check_classes(count: int, at: Place, help: str) -> None:
    if count < 2:
        raise mistake(
            "wrong-label", "every label is the same, so there is nothing to learn", at, help
        )
