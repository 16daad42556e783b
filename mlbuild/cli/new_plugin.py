"""Writes the project of a new plugin from the templates beside this file."""

import importlib.util
import os
import re
from pathlib import Path

from mlbuild.diagnostics import Place, mistake
from mlbuild.hookspecs import API_VERSION
from mlbuild.runtime import installed

_TEMPLATES = Path(__file__).with_name("plugin_template")
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "plugin.py": "src/{module}/__init__.py",
    "layers.py": "src/{module}/layers.py",
    "test_plugin.py": "tests/test_plugin.py",
}
_LONGEST_NAME = 60


def write_plugin(given: str, directory: Path) -> Path:
    """Gives its folder. Nothing is written unless all of it can be."""
    from mlbuild.codegen import render

    if not directory.is_dir():
        raise mistake("missing-file", f"{directory} is not a folder", help="check -C")
    name = _plugin_name(given)
    module, folder = f"mlbuild_{name.replace('-', '_')}", directory.absolute() / name
    paths = {template: folder / path.format(module=module) for template, path in _FILES.items()}
    for path in paths.values():
        for each in (path, *path.parents):
            if os.path.lexists(each) and (each == path or not each.is_dir()):
                help = "move it away, or choose another name"
                raise mistake("file-exists", f"{each.name} is in the way", Place(str(each)), help)
    is_taken = name in ("mlbuild", *dict(installed.entry_points("mlbuild"))) or installed.version(
        module
    )
    if is_taken or importlib.util.find_spec(module):
        message = f"the name `{name}` is taken by something that is installed"
        raise mistake("wrong-value", message, help="choose another")
    for template, path in paths.items():
        text = render(_TEMPLATES / f"{template}.jinja", name=name, module=module, api=API_VERSION)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    return folder


def _plugin_name(given: str) -> str:
    """One that serves as a folder, an entry point, and the end of a module's name."""
    if len(given) > _LONGEST_NAME or not re.fullmatch(r"[A-Za-z0-9]+([-_. ]+[A-Za-z0-9]+)*", given):
        help = f"use up to {_LONGEST_NAME} of a to z and digits, with - between words"
        raise mistake("wrong-value", f"a plugin cannot be called `{given}`", help=help)
    return re.sub(r"[-_. ]+", "-", given.lower()).removeprefix("mlbuild-")
