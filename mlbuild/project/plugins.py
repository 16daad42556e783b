"""Loads the plugins that a build needs, and no others: an unrelated install cannot affect it."""

import hashlib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pluggy
from msgspec.structs import replace

from mlbuild import hookspecs
from mlbuild.diagnostics import BuildError, Diagnostic, Key, Place, listing, mistake, suggest
from mlbuild.project.extensions import Backend, DataFormat, Extension, Layer, ModelFormat, Target
from mlbuild.references import resolve
from mlbuild.runtime import installed

E = TypeVar("E", bound=Extension)
_NOUNS: dict[type, str] = {
    Backend: "backend",
    Target: "kind of target",
    Layer: "layer",
    DataFormat: "data format",
    ModelFormat: "model format",
}
_HOOKS = [name for name in vars(hookspecs) if name.startswith("mlbuild_")]
_LOADING = threading.RLock()
_RETIRED = ("mxnet", "gluon", "caffe2")


class Plugins:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manager = pluggy.PluginManager("mlbuild")
        self._manager.add_hookspecs(hookspecs)
        self._provided: dict[tuple[type, str], tuple[Extension, str]] = {}
        self._register("mlbuild", lambda: importlib.import_module("mlbuild.builtin.plugin"), ())

    def load(self, name: str, at: Key) -> None:
        """By the name of its entry point, or the path of its file."""
        if name.endswith(".py"):
            self._register(name, lambda: load_file(self._folder / name, at), at)
            return
        points = sorted(self._entry_points.get(name, ()))
        if not points:
            help = f"install it, or name a .py file; {suggest(name, self._entry_points)}"
            raise mistake("unknown-plugin", f"no plugin `{name}` is installed", at, help)
        if len(points) > 1:
            message = f"several installed plugins are called `{name}`: {listing(points)}"
            raise mistake("plugin", message, at, "uninstall all but one")
        self._register(name, lambda: _imported(points[0]), at)

    def all(self, kind: type[E]) -> dict[str, E]:
        found = (extension for extension, _ in self._provided.values())
        return {extension.name: extension for extension in found if isinstance(extension, kind)}

    def get(self, kind: type[E], name: str, at: Key) -> E:
        """An installed plugin of the same name is loaded if no other provides it."""
        key = kind, name.lower()
        if key not in self._provided and name.lower() in self._entry_points:
            self.load(name.lower(), at)
        if isinstance(extension := self._provided.get(key, (None,))[0], kind):
            return extension
        raise self._unknown(kind, name, at)

    def call(self, hook: str, **arguments: Any) -> list[Any]:
        """All that the plugins return from a hook."""
        results: list[Any] = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            results += _called(implementation, arguments)
        return results

    def notify(self, **arguments: Any) -> Iterator[Diagnostic]:
        """Calls `mlbuild_event`. A listener that fails gives a warning, and the build goes on."""
        for implementation in self._manager.hook.mlbuild_event.get_hookimpls():
            try:
                _called(implementation, arguments)
            except BuildError as failure:
                yield from (replace(found, severity="warning") for found in failure.diagnostics)

    @cached_property
    def _entry_points(self) -> dict[str, set[str]]:
        points: dict[str, set[str]] = {}
        for name, value in installed.entry_points("mlbuild"):
            points.setdefault(name, set()).add(value)
        return points

    def _register(self, name: str, load: Callable[[], Any], at: Key) -> None:
        with _blamed(name, "to load", at):
            if self._manager.is_registered(module := load()):
                return
            self._check_hooks(module)
            self._manager.register(module, name)
            provided = list(getattr(module, "mlbuild_extensions", tuple)() or ())
            for extension in provided:
                for spelling in (extension.name, *getattr(extension, "aliases", ())):
                    key = type(extension), spelling.lower()
                    if key in self._provided:
                        what, first = f"the {_NOUNS[key[0]]} `{spelling}`", self._provided[key][1]
                        message = f"the plugins `{first}` and `{name}` both provide {what}"
                        raise mistake("plugin", message, at, "rename it, or use only one of them")
                    self._provided[key] = extension, name

    def _check_hooks(self, module: Any) -> None:
        for name in dir(module):
            is_hook = self._manager.parse_hookimpl_opts(module, name) is not None
            if is_hook and name not in _HOOKS:
                raise LookupError(f"there is no hook `{name}`; {suggest(name, _HOOKS)}")

    def _unknown(self, kind: type[E], name: str, at: Key) -> BuildError:
        """The build has failed by now, so every plugin may be loaded to find advice."""
        for other in sorted(self._entry_points):
            try:
                self.load(other, at)
            except BuildError:
                continue
        help = suggest(name, self.all(kind))
        if provider := self._provided.get((kind, name.lower())):
            help = f'add "{provider[1]}" to project.plugins'
        if kind is Backend and name.lower() in _RETIRED:
            choices = " or ".join(sorted(self.all(kind)))
            help = f"its makers have retired it; the same sources build with {choices}"
        if kind is ModelFormat and not provider:
            help = "convert it to .onnx; or load it in a function, and name that as net.py:build"
        return mistake("unknown-name", f"there is no {_NOUNS[kind]} `{name}`", at, help)


def _imported(value: str) -> Any:
    return resolve(value) if ":" in value else importlib.import_module(value)


def _called(implementation: pluggy.HookImpl, arguments: dict[str, Any]) -> list[Any]:
    """One plugin at a time, so that a failure can be laid at its door."""
    function: Any = implementation.function
    with _blamed(implementation.plugin_name, f"in {function.__name__}", None):
        return list(function(*(arguments[name] for name in implementation.argnames)) or ())


def load_file(path: Path, at: Key) -> ModuleType:
    """Imports a project's own file, under a name that follows from its content alone."""
    if not path.is_file():
        raise mistake("missing-file", f"{path.name} does not exist", at, f"looked for {path}")
    source = path.read_bytes()
    with _LOADING:
        return _module_of(source, path)


def _module_of(source: bytes, path: Path) -> ModuleType:
    name = f"mlbuild_local_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Python's own cache of bytecode can miss an edit made within the second.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _blamed(plugin: str, doing: str, at: Key | None) -> Iterator[None]:
    try:
        yield
    except BuildError:
        raise
    except Exception as failure:
        if plugin == "mlbuild":
            raise
        message = f"the plugin `{plugin}` failed {doing}: {type(failure).__name__}: {failure}"
        place = place_of(failure, plugin) or at
        raise mistake("plugin", message, place, "mend the plugin, or stop using it") from None


def place_of(failure: BaseException, file: str) -> Place | None:
    """The last line of `file` that an exception passed through."""
    import traceback

    if isinstance(failure, SyntaxError) and failure.filename:
        return Place(failure.filename, failure.lineno, failure.offset)
    frames = traceback.extract_tb(failure.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).name == Path(file).name]
    return Place(own[-1].filename, own[-1].lineno) if own else None
