"""Finds the modules of a project that its plugins and data functions import, by reading them."""

import ast
import importlib.util
from collections.abc import Iterator
from pathlib import Path

from mlbuild.engine.files import walk


def imported_modules(start: Path, project: Path) -> dict[str, dict[str, Path]]:
    """The Python files of each top-level module that `start` reaches, by their names."""
    modules: dict[str, dict[str, Path]] = {}
    waiting = [] if _is_installed(start) else [(start, start.parent)]
    while waiting:
        file, folder = waiting.pop()
        names = set(_imported_names(file))
        if "" in names and project in file.parent.parents:  # it imports from its own package
            names.add(file.relative_to(project).parts[0])
        for name in sorted(names - modules.keys() - {"mlbuild", ""}):
            for root in (folder, project, *_roots_on_path(name, project)):
                if found := _files_of(name, root):
                    modules[name] = found
                    waiting += [(each, root) for each in found.values()]
                    break
    return modules


def imported_names(start: Path, project: Path) -> set[str]:
    """The top-level names that it, and the modules of the project that it reaches, import."""
    files = (file for own in imported_modules(start, project).values() for file in own.values())
    return {name for file in (start, *files) for name in _imported_names(file) if name}


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # whatever imports the file will report this
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "" if node.level else str(node.module).partition(".")[0]


def _roots_on_path(name: str, project: Path) -> Iterator[Path]:
    """A folder of the project that Python searches, such as the `src` of an editable install."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a module that was made at run time
        return
    for location in (spec.submodule_search_locations or [spec.origin or ""]) if spec else ():
        if (root := Path(location).parent).is_relative_to(project) and not _is_installed(root):
            yield root


def _files_of(name: str, root: Path) -> dict[str, Path]:
    names = walk(root / name, prefix=f"{name}/") if (root / name).is_dir() else ()
    files = {each: root / each for each in (f"{name}.py", *names) if each.endswith(".py")}
    return {each: path for each, path in files.items() if path.is_file()}


def _is_installed(path: Path) -> bool:
    """A virtual environment often lies inside the project."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
