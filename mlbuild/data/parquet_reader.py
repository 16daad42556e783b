"""Reads Parquet tables. A column of lists stands for the columns `name_0`, `name_1` and so on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mlbuild.data.columns import Columns
from mlbuild.data.named_arrays import reading
from mlbuild.data.reading import Array, Request, Rows, Spot
from mlbuild.diagnostics import Place


def read(request: Request) -> Iterator[Rows]:
    columns = Columns(request)
    for part in request.parts:
        with reading(part.path, pa.ArrowException), pq.ParquetFile(part.path) as file:
            first = 0
            widths: dict[str, int] = {}
            for batch in file.iter_batches(request.rows_at_once, use_threads=False):
                table = dict(_columns(batch, widths, part.path, first))
                names = list(table)
                assigned = columns.assign(names, Place(str(part.path)))
                chosen = {field: [names[i] for i in each] for field, each in assigned.items()}
                yield _rows(table, chosen, part.split, part.path, first)
                first += len(batch)


def _columns(
    batch: pa.RecordBatch, widths: dict[str, int], path: Path, first: int
) -> Iterator[tuple[str, pa.Array]]:
    """`widths` keeps the length of each column's lists, as its first row gave it."""
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if name.startswith("__index_level_"):  # pandas saves its row numbers like this
            continue
        if not hasattr(column, "flatten") or pa.types.is_struct(column.type):
            yield name, column
            continue
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width = widths.setdefault(name, int(lengths[0]))
        if (lengths != width).any():
            row = int((lengths != width).argmax())
            message = f"has {lengths[row]} values, where the first row has {width}"
            raise _spot(path, first + row, name).mistake("ragged-row", message, "pad the lists")
        values = column.flatten()
        yield from ((f"{name}_{index}", values[index::width]) for index in range(width))


def _rows(
    table: dict[str, pa.Array], chosen: dict[str, list[str]], split: str, path: Path, first: int
) -> Rows:
    arrays = {}
    for field, names in chosen.items():
        values = [_values(table[name]) for name in names]
        is_mixed = any(column.dtype.kind == "O" for column in values)
        arrays[field] = np.stack(values, 1, dtype=object if is_mixed else None)
    return Rows(split, arrays, lambda field, row, i: _spot(path, first + row, chosen[field][i]))


def _values(column: pa.Array) -> Array:
    """Numbers, with NaN for a missing one; or else Python objects."""
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.fromiter(column.to_pylist(), object)


def _spot(path: Path, row: int, column: str) -> Spot:
    return Spot(Place(str(path)), f"row {row + 1:,} of column `{column}`")
