"""What the command line says about a project."""

from dataclasses import dataclass, field
from pathlib import Path

from mlbuild.engine.task import Runs


@dataclass(frozen=True)
class Options:
    directory: Path
    profiles: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    """Each `key=value`."""
    backend: str | None = None
    device: str | None = None
    python: str | None = None
    models: str | None = None
    root: str | None = None
    output: str | None = None
    training: Runs = "if-needed"
    jobs: int = 1
    locked: bool = False
    cache: Path | None = None
    """In place of the user's cache and the remote one."""
