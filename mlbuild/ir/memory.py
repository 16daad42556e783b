"""Places buffers in one arena, so that those which are never needed at once share space."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int
    """The steps that write and last read the buffer."""


def plan_memory(buffers: Mapping[str, Lifetime], alignment: int) -> tuple[dict[str, int], int]:
    """Each buffer's offset, and the size of the arena.

    Taking the largest first suits most graphs. A chain does best in running order, with its
    buffers at the two ends in turn.
    """
    padded = {n: b._replace(size=-(-b.size // alignment) * alignment) for n, b in buffers.items()}
    in_use: Counter[int] = Counter()
    for size, first, last in padded.values():
        in_use.update(dict.fromkeys(range(first, last + 1), size))
    plans = (
        _placed(sorted(padded.items(), key=lambda entry: -entry[1].size), 0),
        _placed(sorted(padded.items(), key=lambda e: e[1].first), max(in_use.values(), default=0)),
    )
    sizes = [max((own[name] + b.size for name, b in buffers.items()), default=0) for own in plans]
    return plans[sizes.index(min(sizes))], min(sizes)


def _placed(buffers: list[tuple[str, Lifetime]], top: int) -> dict[str, int]:
    """Each goes to the bottom if that is free, else to the `top`, else into the lowest gap."""
    offsets: dict[str, int] = {}
    taken_at: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for name, (size, first, last) in buffers:
        taken = sorted({span for step in range(first, last + 1) for span in taken_at[step]})
        offset = 0
        for start, end in taken:
            if offset + size <= start:
                break
            offset = max(offset, end)
        if offset and max(end for _, end in taken) <= top - size:
            offset = top - size
        offsets[name] = offset
        for step in range(first, last + 1):
            taken_at[step].append((offset, offset + size))
    return offsets
