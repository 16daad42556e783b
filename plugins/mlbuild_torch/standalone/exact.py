"""Runs steps.py with PyTorch, at the level `exact`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from device import configure
from runtime import primitives
from torch import Tensor

Sizes = tuple[int, ...]


class Primitives(primitives.Primitives):  # type: ignore[misc]
    xp = torch

    def __init__(self, device: str, threads: int) -> None:
        self._device = configure(device, threads)
        torch.set_flush_denormal(True)  # they are slow

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self._device)

    def array(self, tensor: Tensor) -> Any:
        return np.array(tensor.cpu().numpy(), order="C")

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return torch.inference_mode()(function)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(torch, dtype))

    def bitcast(self, x: Tensor, dtype: str) -> Tensor:
        return x.view(getattr(torch, dtype))

    def sqrt(self, x: Tensor) -> Tensor:
        return x.sqrt() if x.is_cuda else torch.as_tensor(np.sqrt(x.numpy()))

    def at_least(self, x: Tensor, number: float) -> Tensor:
        return x.clamp(min=number)

    def at_most(self, x: Tensor, number: float) -> Tensor:
        return x.clamp(max=number)

    def greater(self, x: Tensor, number: float) -> Tensor:
        return torch.gt(x, number, out=torch.empty_like(x))

    def equal(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.eq(x, y, out=x.new_empty(np.broadcast_shapes(x.shape, y.shape)))

    def max(self, x: Tensor, axis: int) -> Tensor:
        return x.amax(axis, keepdim=True)

    def largest(self, x: Tensor) -> Tensor:
        low, high = x.aminmax()
        return torch.maximum(-low, high)

    def add_rows(self, values: Tensor, rows: Tensor, count: int) -> Tensor:
        return values.new_zeros(count, values.shape[1]).index_add_(0, rows, values)

    def transpose(self, x: Tensor, order: Sizes) -> Tensor:
        return x.permute(order)

    def pad(self, x: Tensor, borders: Sequence[tuple[int, int]], value: float) -> Tensor:
        return F.pad(x, [cells for border in reversed(borders) for cells in border], value=value)

    def windows(self, x: Tensor, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Tensor:
        for axis, (cells, step, gap) in enumerate(zip(kernel, stride, dilation, strict=True), 1):
            x = x.unfold(axis, (cells - 1) * gap + 1, step)[..., ::gap]
        return x.movedim(len(kernel) + 1, -1).flatten(len(kernel) + 1)
