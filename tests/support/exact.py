"""Runs the exact steps of a graph inside the test's process."""

import importlib
import sys
import types
from dataclasses import replace

import numpy as np

import mlbuild.runtime.framework
import mlbuild.runtime.primitives
from mlbuild.ir.exact.gradients import gradients
from mlbuild.ir.exact.lowering import lowered
from mlbuild.ir.exact.source import statements
from mlbuild.ir.exact.sums import total
from mlbuild.ir.exact.terms import ROWS, Program
from support.tools import need_module


def primitives_of(backend, monkeypatch):
    need_module(backend)
    plugin = importlib.import_module(f"mlbuild_{backend}")
    with monkeypatch.context() as patch:
        for name in "", ".framework", ".primitives":
            patch.setitem(sys.modules, f"runtime{name}", sys.modules[f"mlbuild.runtime{name}"])
        patch.syspath_prepend(f"{plugin.__path__[0]}/standalone")
        try:
            return importlib.import_module("exact").Primitives("cpu", 1)
        finally:
            if backend == "torch":
                sys.modules["torch"].set_flush_denormal(False)  # other tests share this process
            for name in "exact", "device":
                sys.modules.pop(name, None)


def function_of(trace, arrays, most_rows=4):
    """`trace` takes terms by name and gives some. The first axis is the batch where a name has no dot."""
    program = Program(most_rows)
    shapes = {n: x.shape if "." in n else (ROWS, *x.shape[1:]) for n, x in arrays.items()}
    results = trace(
        {name: program.given(f"given[{name!r}]", shape) for name, shape in shapes.items()}
    )
    lines = [*statements(program, [term.name for term in results.values()])]
    lines.append("return {" + ", ".join(f"{name!r}: {t.name}" for name, t in results.items()) + "}")
    module = types.ModuleType("steps")
    exec("def run(xp, rows, given):\n" + "".join(f"    {line}\n" for line in lines), vars(module))
    rows = len(next(x for name, x in arrays.items() if "." not in name))

    def run(xp=None):
        xp = xp or mlbuild.runtime.primitives.Primitives("cpu", 1)
        given = {name: xp.tensor(np.asarray(x, np.float32)) for name, x in arrays.items()}
        return {n: xp.array(y) for n, y in module.run(xp, rows, given).items()}

    return run


def training_pass(graph, weights, inputs, masks, slopes):
    """The outputs; the gradients of their sum, weighted by `slopes`; and the state."""

    def trace(terms):
        trained = {
            n: replace(terms[n].fixed, is_trained=True)
            for n, p in graph.parameters.items()
            if p.trainable
        }
        own = {name: terms[name] for name in weights} | trained
        outputs, state = lowered(
            graph, own, {p: terms[p] for p in inputs}, {n: terms[f"mask {n}"] for n in masks}
        )
        sums = (
            total(y * terms[f"slope {p}"], range(len(y.shape))).reshape()
            for p, y in outputs.items()
        )
        return outputs | state | gradients(sum(sums), trained)

    named = {f"mask {n}": x for n, x in masks.items()} | {
        f"slope {p}": x for p, x in slopes.items()
    }
    return function_of(trace, weights | inputs | named)
