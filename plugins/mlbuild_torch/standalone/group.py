"""Joins the workers of data-parallel training, by gloo on processors and by NCCL on GPUs."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, distributed


class Group:
    def __init__(self, device: str, rank: int, size: int, meeting: str) -> None:
        if device != "cpu":
            torch.cuda.set_device(device)
        store = distributed.FileStore(meeting, size)  # type: ignore[attr-defined]
        kind = "gloo" if device == "cpu" else "nccl"
        distributed.init_process_group(kind, store=store, rank=rank, world_size=size)
        self._size = size

    def sum(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        own = torch.cat([x.reshape(-1) for x in tensors])
        # all_reduce would add in an order that depends on how the machines are connected.
        everyones = [torch.empty_like(own) for _ in range(self._size)]
        distributed.all_gather(everyones, own)
        sums = torch.split(functools.reduce(torch.add, everyones), [x.numel() for x in tensors])
        return [total.reshape(x.shape) for total, x in zip(sums, tensors, strict=True)]

    def close(self) -> None:
        distributed.destroy_process_group()
