"""Places buffers in one arena, so that those which are never needed at once share space."""

from collections.abc import Mapping
from typing import NamedTuple


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int
    """The steps that write and last read the buffer."""


def plan_memory(buffers: Mapping[str, Lifetime], alignment: int) -> tuple[dict[str, int], int]:
    """Each buffer's offset, and the size of the arena. The largest go first, at the lowest gap."""
    offsets: dict[str, int] = {}
    live_at: dict[int, list[str]] = {}
    for name in sorted(buffers, key=lambda name: -buffers[name].size):
        size, first, last = buffers[name]
        rivals = {rival for step in range(first, last + 1) for rival in live_at.get(step, ())}
        offset = 0
        for start, end in sorted((offsets[r], offsets[r] + buffers[r].size) for r in rivals):
            if offset + size <= start:
                break
            offset = max(offset, -(-end // alignment) * alignment)
        offsets[name] = offset
        for step in range(first, last + 1):
            live_at.setdefault(step, []).append(name)
    return offsets, max((offsets[name] + buffers[name].size for name in buffers), default=0)
