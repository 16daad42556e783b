"""Runs steps.py with NumPy."""

from runtime import primitives
from runtime.framework import TrainingError


class Primitives(primitives.Primitives):  # type: ignore[misc]
    def __init__(self, device: str, threads: int) -> None:
        if device != "cpu":
            help = "train with --device cpu, or with another backend: the weights will be the same"
            raise TrainingError("no-gpu", f"NumPy cannot use {device}", help)
