"""Runs steps.py with JAX, at the level `exact`: op by op, since XLA would fuse them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from device import configure
from runtime import primitives


class Primitives(primitives.Primitives):  # type: ignore[misc]
    xp = jnp

    def __init__(self, device: str, threads: int) -> None:
        self._device = configure(device, threads)

    def tensor(self, array: Any) -> Any:
        return jax.device_put(array.copy(), self._device)

    def compile(self, function: Callable[..., Any]) -> Any:
        return jax.enable_x64(True)(function)
