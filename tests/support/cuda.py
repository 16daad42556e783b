"""Builds CUDA packages, for the CPU through the shim or for a GPU."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from mlbuild_c.cuda import tools
from mlbuild_c.cuda.package import emit
from mlbuild_c.cuda.runner import build_program
from mlbuild_c.cuda.settings import Settings
from support.builds import STRICT
from support.models import bundle_of
from support.tools import need_gpu, need_program

PLATFORMS = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]
"""One test serves both, so that what waits for a GPU is known to be sound."""


def need_nvcc():
    """This skips in CI too, where the toolkit may be missing."""
    return shutil.which(tools.compiler(Settings())[0]) or pytest.skip("nvcc is not installed")


def prepare(platform, monkeypatch, *flags, compiler="g++"):
    """`flags` are for the shim's compiler."""
    if platform == "gpu":
        need_gpu()
    else:
        monkeypatch.setenv("CXX", " ".join([need_program(compiler), *STRICT, *flags]))


def cuda_package(model, weights, folder, name="net", classes=None, **settings):
    bundle = replace(bundle_of(model, weights, name, classes), settings=Settings(**settings))
    (package := folder / f"{name}_cuda").mkdir()
    emit(bundle, package)
    return package


def built(packages, main, platform):
    """`main` is C."""
    (source := packages[0].parent / "main.c").write_text(main)
    return build_program(packages, source, Settings(platform=platform))


def run(program, **environment):
    return subprocess.run(
        ["env", *(f"{name}={value}" for name, value in environment.items()), program],
        capture_output=True,
        text=True,
    )
