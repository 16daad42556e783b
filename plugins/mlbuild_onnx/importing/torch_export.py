"""A script that calls a user's function, and exports the module that it returns.

Its arguments are the file, the function, a folder to work in, and the names of the inputs.
"""

import contextlib
import importlib.util
import inspect
import json
import os
import random
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

_UNLISTED = (
    "the function sees only the modules that it plainly imports, and the component's `files`:"
    " list there the files that it reads, and the folder of any other code"
)
_LIBRARIES = {"site-packages", "dist-packages"}
_SYSTEM = (sysconfig.get_path("stdlib"), "/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_Tensors = tuple[torch.Tensor, ...]


class _WrongError(Exception):
    """Its arguments are a message and help."""


class _Flat(torch.nn.Module):
    """Takes its inputs by name where `forward` has those names, and else in their order."""

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.inner = module
        is_named = set(names) <= set(inspect.signature(module.forward).parameters)
        self._names = names if is_named else []

    def named(self, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        given = dict(zip(self._names, inputs, strict=False))
        result = self.inner(**given) if given else self.inner(*inputs)
        if hasattr(result, "_asdict"):
            result = result._asdict()
        elif isinstance(result, tuple | list):
            result = {f"output{index}": each for index, each in enumerate(result)}
        outputs = dict(result) if isinstance(result, Mapping) else {"output": result}
        if not outputs or not all(isinstance(y, torch.Tensor) for y in outputs.values()):
            help = "return a tensor, or a tuple or a dict of tensors"
            raise _WrongError("`forward` returns something other than tensors", help)
        return outputs

    def forward(self, *inputs: torch.Tensor) -> _Tensors:
        return tuple(self.named(*inputs).values())


def _built(file: Path, function: str, seed: int) -> torch.nn.Module:
    sys.path[:0] = [str(file.parent), str(Path.cwd())]
    parts = file.with_suffix("").relative_to(Path.cwd()).parts if Path.cwd() in file.parents else ()
    # By its full name, so that it can import relative to itself.
    name = ".".join(parts) if parts and all(map(str.isidentifier, parts)) else ""
    spec = importlib.util.spec_from_file_location(f"{name or 'source'}_for_mlbuild", file)
    assert spec is not None
    assert spec.loader is not None
    code = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
    spec.loader.exec_module(code)
    if not callable(build := getattr(code, function, None)):
        raise _WrongError(f"{file.name} has no function `{function}`", "correct `source`")
    if not isinstance(module := build(), torch.nn.Module):
        message = f"`{function}` returned a {type(module).__name__}, not a torch.nn.Module"
        raise _WrongError(message, "return the module itself")
    return module


def _export(flat: _Flat, pair: _Tensors, names: list[str], work: Path) -> None:
    """`pair` has two rows of each input."""
    flat.eval()
    inputs = tuple(x[:1].clone() for x in pair)
    with torch.no_grad():
        outputs = flat.named(*inputs)
        np.savez(work / "outputs1.npz", *(y.numpy() for y in outputs.values()))
        with contextlib.suppress(RuntimeError):  # it may be written for one row
            np.savez(work / "outputs2.npz", *(y.numpy() for y in flat(*pair)))
    for layer in flat.modules():  # so that they are still there for fine-tuning
        if type(layer) is torch.nn.Dropout:
            layer.train()
    # Optimising would fold batch norm away, and merge weights that happen to be equal.
    program = torch.onnx.export(
        flat, inputs, input_names=names, output_names=list(outputs), dynamo=True, optimize=False
    )
    assert program is not None
    program.save(work / "module.onnx", external_data=True)
    model = onnx.load(work / "module.onnx", load_external_data=False)
    _tidy(model.graph, {name for name, _ in flat.named_parameters(remove_duplicate=False)})
    (work / "module.onnx").write_bytes(model.SerializeToString())


def _tidy(graph: onnx.GraphProto, parameters: set[str]) -> None:
    """Only parameters stay initializers, under the module's own names. Dropout is off again."""
    stored, nodes = list(graph.initializer), list(graph.node)
    renamed = {name: name.removeprefix("inner.") for name in parameters if name.count(".") > 1}
    del graph.initializer[:], graph.node[:]
    for tensor in stored:
        if tensor.name in parameters:
            tensor.name = renamed.get(tensor.name, tensor.name)
            tensor.dims[:] = tensor.dims or [1]  # with no axis, it would be taken for a number
            graph.initializer.append(tensor)
        else:
            graph.node.append(onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    for node in nodes:
        inputs = node.input[:2] if node.op_type == "Dropout" else node.input
        node.input[:] = [renamed.get(name, name) for name in inputs]
    graph.node.extend(nodes)


def _failure(failure: BaseException, doing: str) -> dict[str, Any]:
    if isinstance(failure, _WrongError):
        return {"message": failure.args[0], "help": failure.args[1], "at": None}
    while isinstance(failure, torch.onnx.OnnxExporterError) and failure.__cause__:
        failure = failure.__cause__
    frames = [(f.filename, f.lineno) for f in traceback.extract_tb(failure.__traceback__)]
    frames += [(failure.filename or "", failure.lineno)] if isinstance(failure, SyntaxError) else []
    own = [(name, line) for name, line in frames if Path.cwd() in Path(name).parents]
    at = (Path(own[-1][0]).relative_to(Path.cwd()).as_posix(), own[-1][1]) if own else None
    text = " ".join(str(failure).replace(f"{Path.cwd()}{os.sep}", "").split())[:400]
    help = (
        "check `inputs`, which leave out the batch; and `forward` must take one path for all values"
    )
    if doing.startswith("`"):
        help = _UNLISTED if isinstance(failure, OSError | ImportError) else "mend the function"
    return {"message": f"{doing} failed: {type(failure).__name__}: {text}", "help": help, "at": at}


@contextlib.contextmanager
def _watching(outcome: dict[str, Any]) -> Iterator[None]:
    """Notes files that are looked for in vain or read elsewhere, and modules not installed."""
    stat, known, missed, read = os.stat, set(sys.modules), set[Path](), set[Path]()

    def watched(path: Any, **options: Any) -> os.stat_result:
        if isinstance(path, str | Path):
            missed.add(Path(path).absolute())
        return stat(path, **options)

    def opened(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and os.stat is watched and isinstance(arguments[0], str):
            missed.add(path := Path(arguments[0]).absolute())
            read.update([] if arguments[2] & os.O_WRONLY else [path])

    sys.addaudithook(opened)
    os.stat = watched
    try:
        yield
    finally:
        os.stat = stat
    own = (p for p in missed if Path.cwd() in p.parents and p.suffix != ".pyc" and not p.exists())
    outcome["missed"] = sorted(path.relative_to(Path.cwd()).as_posix() for path in own)
    outcome["read"] = sorted(os.path.normpath(path) for path in read if _is_data(path))
    for name in sorted(name for name in sys.modules.keys() - known if "." not in name):
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        is_installed = name in sys.stdlib_module_names or _LIBRARIES & set(file.parts)
        if file.is_file() and not is_installed:
            outcome["modules"][name] = str(file.resolve())


def _is_data(path: Path) -> bool:
    """Whether it is a file of the user's, and neither code nor the system's."""
    is_installed = _LIBRARIES & set(path.parts) or any(map(path.is_relative_to, _SYSTEM))
    return path.is_file() and path.suffix not in (".py", ".pyc") and not is_installed


def _loses_dropout(layer: torch.nn.Module) -> bool:
    if isinstance(layer, torch.nn.modules.dropout._DropoutNd):
        return type(layer) is not torch.nn.Dropout and layer.p > 0
    return isinstance(layer, torch.nn.RNNBase | torch.nn.MultiheadAttention) and layer.dropout > 0


def _draws_in_training(flat: _Flat, pair: _Tensors) -> bool:
    """Whether more than its layers of dropout is random then. It may change the module's state."""
    for layer in flat.train().modules():
        if isinstance(layer, torch.nn.Dropout) or _loses_dropout(layer):
            layer.eval()
    before = torch.get_rng_state()
    for inputs in pair, tuple(x[:1] for x in pair):  # it may be written for one row
        with torch.no_grad(), contextlib.suppress(Exception):  # or need labels in training
            flat(*inputs)
    return not torch.equal(before, torch.get_rng_state())


def _untrained(module: torch.nn.Module, file: Path, function: str) -> list[str]:
    """The parameters that another seed changes."""
    try:
        other = dict(_built(file, function, 1).named_parameters())
    except Exception:  # it may be written to run once
        return []
    return [name for name, p in module.named_parameters() if not torch.equal(p, other.get(name, p))]


def main(file: str, function: str, work: str, *names: str) -> None:
    outcome: dict[str, Any] = {"missed": [], "read": [], "modules": {}}
    doing = f"`{function}`"
    try:
        with _watching(outcome):
            module, doing = _built(Path(file), function, 0), "exporting the module"
        with np.load(Path(work, "inputs.npz")) as arrays:
            pair = tuple(map(torch.from_numpy, arrays.values()))
        flat = _Flat(module, list(names))
        _export(flat, pair, list(names), Path(work))
        outcome["fixed"] = [name for name, p in module.named_parameters() if not p.requires_grad]
        outcome["dropping"] = [name for name, m in module.named_modules() if _loses_dropout(m)]
        outcome["untrained"] = _untrained(module, Path(file), function)
        outcome["draws"] = _draws_in_training(flat, pair)
    except (Exception, SystemExit) as failure:
        outcome |= _failure(failure, doing)
    Path(work, "outcome.json").write_text(json.dumps(outcome), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
