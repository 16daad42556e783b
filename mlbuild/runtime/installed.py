"""Finds installed distributions by the names of their folders.

importlib.metadata would take a third of the time of a build that has nothing to do.
"""

import functools
import os
import re
import sys
from collections.abc import Iterator


def version(distribution: str) -> str | None:
    """Of the first that is installed among `a|b`."""
    for name in distribution.split("|"):
        if folder := _folders(*sys.path).get(_normal(name)):
            if folder.endswith(".dist-info"):
                return folder.removesuffix(".dist-info").rpartition("-")[2]
            import importlib.metadata

            return importlib.metadata.version(name)
    return None


def entry_points(group: str) -> Iterator[tuple[str, str]]:
    """Each name, and the object that it stands for."""
    for folder in _folders(*sys.path).values():
        try:
            with open(f"{folder}/entry_points.txt", encoding="utf-8") as file:  # noqa: PTH123
                section = file.read().partition(f"[{group}]\n")[2].partition("\n[")[0]
        except (OSError, ValueError):
            continue
        yield from re.findall(r"^\s*([\w.-]+)\s*=\s*([\w.:]+)", section, re.MULTILINE)


@functools.cache
def _folders(*path: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in path:
        for name in sorted(os.listdir(entry)) if os.path.isdir(entry) else ():  # noqa: PTH112, PTH208
            if name.endswith((".dist-info", ".egg-info")):
                found.setdefault(
                    _normal(name.rpartition(".")[0].partition("-")[0]), f"{entry}/{name}"
                )
    return found


def _normal(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
