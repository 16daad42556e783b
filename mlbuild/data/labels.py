"""Gathers an output's labels in whatever form they come, and settles the order of its classes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from mlbuild.data.checks import numeric, port_values, refuse, shaped
from mlbuild.data.names import Names, name_of
from mlbuild.data.needs import Label
from mlbuild.data.reading import Array, Rows
from mlbuild.data.spool import Spool, narrow_type
from mlbuild.diagnostics import Key, listing, mistake, plural, suggest
from mlbuild.ir.ports import Port
from mlbuild.runtime.targets import IGNORED


@dataclass(frozen=True)
class Gathered:
    form: Literal["index", "flags", "values"]
    classes: list[str]
    stored: Array
    dtype: DTypeLike
    lookup: Array | None = None
    """If given, what each stored code stands for."""

    def take(self, rows: Array) -> Array:
        return self.stored[rows] if self.lookup is None else self.lookup[self.stored[rows]]


class Labels:
    def __init__(self, port: str, label: Label, scratch: Path) -> None:
        self._port = port
        self._label = label
        self._dense = Spool(scratch / f"{port}.dense", np.float32)
        self._codes = Spool(scratch / f"{port}.codes", np.int32)
        self._names = Names()
        self._is_binary = True
        self._is_single = math.prod(label.shape) == 1
        self._index_shape = (*label.shape[: label.axis], *label.shape[label.axis + 1 :])
        self._count = 2 if self._is_single else label.shape[label.axis]
        self._rows = 0

    def add(self, rows: Rows, field: str) -> None:
        label, array, where = self._label, rows.arrays[field], partial(rows.where, field)
        self._rows += len(array)
        if label.kind == "values":
            port = Port(self._port, "Q", label.shape, label.low, label.high)
            self._dense.add(port_values(rows, field, port))
        elif self._is_single:
            self._add_single(shaped(array, label.shape, self._port, where), rows, field)
        elif array[0:1].size != math.prod(label.shape):
            array = shaped(array, self._index_shape, self._port, where)
            self._codes.add(self._names.encode(array, where))
        else:
            self._add_dense(rows, field)

    def finish(self, classes: Sequence[str | int] | None, key: Key) -> Gathered:
        """`key` is where `classes` is, or would be, in the manifest."""
        label, given = self._label, [name_of(name) for name in classes or ()]
        if classes is not None and (label.kind == "values" or len(set(given)) != self._count):
            wanted = 0 if label.kind == "values" else self._count
            message = (
                f"`{self._port}` has {plural(wanted, 'class')}, but this lists {len(set(given))}"
            )
            raise mistake("wrong-value", message, key, "list each class once, in the order wanted")
        if self._codes.rows == self._rows:
            order = given or self._order()
            positions = {name: index for index, name in enumerate(order)}
            is_one_hot = self._dense.rows and not self._is_single
            if is_one_hot or not any(
                name.isdecimal() or name in self._names.codes for name in order
            ):
                positions = {
                    str(index): index for index in range(self._count)
                }  # `classes` names them
            lookup = np.array([self._index(name, positions) for name in self._names.codes])
            form: Literal["flags", "index"] = "flags" if self._is_single else "index"
            dtype = narrow_type(int(lookup.min()), self._count - 1)
            return Gathered(form, order, self._codes.array(), dtype, lookup)
        if self._dense.rows != self._rows:
            message = f"the labels of `{self._port}` are partly classes and partly shares"
            raise mistake("wrong-label", message, key[:2], "give every row one form of label")
        values, dtype = self._dense.array(), self._dense.narrow_type
        is_flags = label.kind == "flags" and self._is_binary
        numbered = (
            [str(i) for i in range(self._count)] if is_flags or label.kind == "classes" else []
        )
        return Gathered("flags" if is_flags else "values", given or numbered, values, dtype)

    def _add_single(self, array: Array, rows: Rows, field: str) -> None:
        """One of two classes, unless some label turns out to be a fraction."""
        is_number = all(isinstance(item, int | float) for item in array.reshape(-1).tolist())
        values = numeric(array, partial(rows.where, field)) if is_number else None
        if values is None or (values == np.floor(values.astype(float))).all():
            self._codes.add(self._names.encode(array, partial(rows.where, field)))
            if values is None or not np.isin(values, (0, 1)).all():
                return
        self._add_dense(rows, field)

    def _add_dense(self, rows: Rows, field: str) -> None:
        label, where = self._label, partial(rows.where, field)
        array = shaped(numeric(rows.arrays[field], where), label.shape, self._port, where)
        if label.kind == "flags" and np.isin(array, (-1, 1)).all():
            array = array > 0
        fault, help = f"`{self._port}` cannot give", "scale the labels to lie from 0 to 1"
        refuse((array < 0) | (array > 1), array, where, "wrong-label", fault, help)
        self._dense.add(array)
        self._is_binary = self._is_binary and bool(np.isin(array, (0, 1)).all())
        if label.kind == "classes":
            totals = array.sum(label.axis + 1, dtype=float)
            if (is_wrong := np.abs(totals - 1) > 0.01).any():
                row = int(np.argwhere(is_wrong)[0, 0])
                message = f"starts a label that adds up to {totals[is_wrong][0]:.4g}, not 1"
                help = "mark one class in each row; for several at once, end in Sigmoid()"
                raise where(row, 0).mistake("wrong-label", message, help)
            if self._is_binary:
                self._codes.add(self._names.encode(array.argmax(label.axis + 1), where))

    def _order(self) -> list[str]:
        """Numbers from 0 stand for themselves. Other labels are sorted, numbers by value."""
        names = [name for name in self._names.codes if name not in self._label.ignore]
        numbered = [str(index) for index in range(self._count)]
        strays = set(names) - set(numbered)
        if not strays:
            return numbered
        if len(names) == self._count:
            is_numeric = all(
                re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", name) for name in names
            )
            return sorted(names, key=float) if is_numeric else sorted(names)
        rarest = min(sorted(strays), key=lambda name: self._names.counts[name])
        found = f"the data has {plural(len(names), 'label')}: {listing(sorted(names), most=12)}"
        message = (
            f"holds the label `{rarest}`, but `{self._port}` has {self._count} classes and {found}"
        )
        help = (
            f"correct the label; or give `{self._port}` and its last layer a size of {len(names)};"
            " or list all classes under `classes`"
        )
        raise self._names.spots[rarest].mistake("wrong-label", message, help)

    def _index(self, name: str, positions: dict[str, int]) -> int:
        if name in self._label.ignore:
            return IGNORED
        if name not in positions:
            message = f"holds the label `{name}`, which is not among `classes`"
            raise self._names.spots[name].mistake("wrong-label", message, suggest(name, positions))
        return positions[name]
