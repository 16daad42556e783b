"""Every op agrees between the reference, torch, TensorFlow and compiled C."""

import typing
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

from mlbuild.ir import ops
from mlbuild.ir.arithmetic import ORDERED, fma
from mlbuild.ir.inference import for_inference
from mlbuild.ir.reference import evaluate
from mlbuild.lang.normalization import with_normalization
from support.cases import KINDS, case_model
from support.models import (
    BACKENDS,
    adapter_for,
    arrays,
    compiled,
    random_rows,
    random_weights,
    tensors,
)


class Case:
    def __init__(self, kind, folder, first=""):
        self.model, self.streams = case_model(kind, folder, first)
        network = self.model.networks["Net"]
        self.graph = with_normalization(network.graph) if kind == "normalization" else network.graph
        self.model.components["Net"] = type(network)(network.inputs, network.outputs, self.graph)
        self.weights = random_weights(self.graph)
        self.inputs = random_rows(self.graph, 3)

    def assert_matches_reference(self, found):
        expected = evaluate(self.graph, self.weights, self.inputs)
        for stream, (port, values) in zip(self.streams, expected.items(), strict=True):
            assert found[port].shape == values.shape, stream
            np.testing.assert_allclose(found[port], values, rtol=1e-4, atol=1e-4, err_msg=stream)


@pytest.fixture(params=KINDS)
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def test_the_cases_cover_every_op(tmp_path):
    used = {type(node.op) for kind in KINDS for node in Case(kind, tmp_path).graph.nodes}
    assert used == set(typing.get_args(ops.Op))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_matches_the_reference(case, backend, tmp_path):
    adapter = adapter_for(backend, case.graph, tmp_path)
    outputs = adapter.predict(tensors(adapter, case.weights), tensors(adapter, case.inputs))
    case.assert_matches_reference(arrays(adapter, outputs))


def test_compiled_c_matches_the_reference_and_its_ordered_form_to_the_bit(case, tmp_path):
    runner = compiled(case.model, {"Net": case.weights}, tmp_path)
    runner.check()
    found = runner.run(case.inputs)
    case.assert_matches_reference(found)
    exact = evaluate(*for_inference(case.graph, case.weights), case.inputs, ORDERED)
    for port, values in exact.items():
        np.testing.assert_array_equal(found[port], values)


@pytest.mark.parametrize("kind", KINDS)
def test_the_backends_agree_on_gradients_and_state(kind, tmp_path):
    case = Case(kind, tmp_path, first="LayerNorm() -> ")  # so that every op passes a gradient back
    graph, random = case.graph, np.random.default_rng(2)
    trainable = [name for name, parameter in graph.parameters.items() if parameter.trainable]
    slopes = {port: random.standard_normal(graph.shapes()[v]) for port, v in graph.outputs.items()}
    masks = {
        n.name: random.random((3, *n.shape)) for n in graph.nodes if isinstance(n.op, ops.Dropout)
    }
    results = []
    for backend in BACKENDS:
        adapter = adapter_for(backend, graph, tmp_path)

        def loss(outputs, fw=adapter):
            own = tensors(fw, slopes)
            return sum(fw.sum(y * own[port], range(len(y.shape))) for port, y in outputs.items())

        weights, inputs, given = (
            tensors(adapter, each) for each in (case.weights, case.inputs, masks)
        )
        _, gradients, state = adapter.gradients(weights, trainable, inputs, given, loss)
        results.append(arrays(adapter, state | gradients))
    for name, values in results[0].items():
        tolerance = 1e-3 * max(1, np.abs(values).max())
        np.testing.assert_allclose(results[1][name], values, atol=tolerance, err_msg=name)


def test_fma_rounds_once():
    a, b = float.fromhex("0x1.000002p0"), float.fromhex("0x1.fffffcp-25")
    assert fma(a, b, a).view(np.uint32) == 0x3F800001

    random = np.random.default_rng(0)
    scales = np.float32(2) ** random.integers(-70, 3, (3, 3000))
    a, b, c = ((1 + random.integers(0, 4, (3, 3000)) * 2.0**-23) * scales).astype(np.float32)
    for x, y, z, found in zip(a, b, c * c, fma(a, b, c * c), strict=True):
        exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        others = (np.nextafter(found, np.float32(side)) for side in (-np.inf, np.inf))
        assert all(
            abs(Fraction(float(found)) - exact) <= abs(Fraction(float(o)) - exact) for o in others
        )


@pytest.mark.parametrize(
    ("name", "peer", "x", "absolute"),
    [
        ("exp", np.exp, np.linspace(-87, 88, 9999), 0),
        ("log", np.log, np.geomspace(1e-44, 3e38, 9999), 1e-7),
        (
            "tanh",
            np.tanh,
            np.concatenate([np.linspace(-12, 12, 9999), np.geomspace(1e-30, 1, 99)]),
            0,
        ),
        ("erf", special.erf, np.linspace(-6, 6, 9999), 5e-7),
    ],
)
def test_the_ordered_functions_are_accurate(name, peer, x, absolute):
    x = x.astype(np.float32)
    np.testing.assert_allclose(
        getattr(ORDERED, name)(x), peer(x.astype(float)), rtol=6e-7, atol=absolute
    )
