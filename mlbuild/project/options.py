"""What the command line says about a project."""

from dataclasses import dataclass, field
from pathlib import Path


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
