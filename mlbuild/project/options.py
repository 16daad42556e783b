"""What the command line says about a project."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from mlbuild.engine.task import Runs


class Options(Struct, frozen=True):
    directory: Path
    profiles: list[str] = []
    definitions: list[str] = []
    """Each `key=value`."""
    over: dict[str, Any] = {}
    """Tables to lay over all of these."""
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
