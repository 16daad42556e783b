"""The bundled backends and targets, under the kit that any plugin gets."""

import numpy as np
import pytest

from mlbuild.ir.arithmetic import ORDERED
from mlbuild.ir.inference import for_inference
from mlbuild.ir.reference import evaluate
from mlbuild.testing import BackendChecks, TargetChecks
from support.tools import need_module, need_program


@pytest.fixture(autouse=True)
def _tools(request):
    if request.cls.name == "c":
        need_program("cc")
    else:
        need_module(request.cls.name)


class TestTorch(BackendChecks):
    name = "torch"


class TestTensorFlow(BackendChecks):
    name = "tensorflow"


class TestJax(BackendChecks):
    name = "jax"


class TestC(TargetChecks):
    name = "c"

    def _compare(self, case, found):
        """It also has the bits of the reference's ordered form."""
        super()._compare(case, found)
        exact = evaluate(*for_inference(case.graph, case.weights), case.inputs, ORDERED)
        for port, values in exact.items():
            np.testing.assert_array_equal(found[port], values, err_msg=case.describe(port))


class TestOnnx(TargetChecks):
    name = "onnx"
