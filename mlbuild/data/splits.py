"""Divides rows into train, validation and test, the same way on every machine."""

import numpy as np

from mlbuild.data.reading import Array
from mlbuild.data.settings import SPLITS, Split
from mlbuild.diagnostics import Key, listing, mistake, plural

_USUAL_SHARE = 0.1


def shares(split: Split, given: set[str], key: Key) -> dict[str, float]:
    """The share of the training rows that each split takes. `given` have files of their own."""
    wanted = {name: share for name in SPLITS if (share := getattr(split, name)) is not None}
    if twice := sorted(wanted.keys() & given - {"train"}):
        message = f"`{twice[0]}` has data of its own, and a share too"
        raise mistake("wrong-value", message, (*key, "split", twice[0]), "remove one of them")
    if "train" in wanted and "test" not in wanted:
        open_splits = [name for name in ("test", "validation") if name not in {*wanted, *given}]
        wanted |= dict.fromkeys(open_splits[:1], max(0.0, round(1 - sum(wanted.values()), 9)))
    elif "train" not in wanted:
        if "test" not in {*wanted, *given}:
            wanted = {n: _USUAL_SHARE for n in ("validation", "test") if n not in given} | wanted
        wanted["train"] = max(0.0, 1 - sum(wanted.values()))
    if abs(sum(wanted.values()) - 1) > 1e-6:
        message = f"the shares add up to {sum(wanted.values()):.6g}"
        raise mistake("wrong-value", message, (*key, "split"), "make them add up to 1")
    if not wanted["train"] or not (wanted.get("test") or "test" in given):
        message = "this leaves no rows to train on, or none to test on"
        raise mistake("wrong-value", message, (*key, "split"), "give `train` and `test` a share")
    return {name: wanted[name] for name in SPLITS if wanted.get(name)}


def divide(
    rows: Array,
    wanted: dict[str, float],
    strata: Array | None,
    groups: Array | None,
    random: np.random.Generator | None,
    key: Key,
) -> dict[str, Array]:
    """Each split keeps the rows in their order. With no `random`, train has the first of them."""
    if len(wanted) == 1:
        return {"train": rows}
    units = np.arange(len(rows)) if groups is None else _numbered_by_appearance(groups)
    _, firsts, sizes = np.unique(units, return_index=True, return_counts=True)
    if len(sizes) < len(wanted):
        found = plural(len(sizes), "row" if groups is None else "group")
        message = f"{found} cannot be divided into {listing(wanted)}"
        raise mistake("no-data", message, key, "add data, or use fewer splits")
    order = np.arange(len(sizes)) if random is None else random.permutation(len(sizes))
    if random is not None and strata is not None:
        order = _spread_evenly(order, strata[firsts][order])

    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    split_of_unit, start, share = np.empty(len(sizes), int), 0, 0.0
    for index, name in enumerate(wanted):
        share += wanted[name]
        end = int(np.searchsorted(middles, share * len(rows)))
        end = min(max(end, start + 1), len(sizes) - (len(wanted) - 1 - index))  # none is empty
        split_of_unit[order[start:]], start = index, end
    return {name: rows[split_of_unit[units] == index] for index, name in enumerate(wanted)}


def _numbered_by_appearance(groups: Array) -> Array:
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(firsts, kind="stable"), kind="stable")[inverse])


def _spread_evenly(order: Array, strata: Array) -> Array:
    """Reorders so that any stretch has each stratum in proportion."""
    _, stratum, counts = np.unique(strata, return_inverse=True, return_counts=True)
    by_stratum = np.argsort(stratum, kind="stable")
    rank = np.empty(len(order))
    rank[by_stratum] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(order[np.argsort((rank + 0.5) / counts[stratum], kind="stable")])
