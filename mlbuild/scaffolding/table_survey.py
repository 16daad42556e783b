"""Finds a CSV file's features, and whether its label is a class or a number."""

import dataclasses
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from mlbuild.data import csv_reader
from mlbuild.data.checks import Where
from mlbuild.data.columns import Columns, folded
from mlbuild.data.csv_layout import Layout
from mlbuild.data.names import Names
from mlbuild.data.numerals import Numerals
from mlbuild.data.reading import Array, Field, Request, Spot
from mlbuild.diagnostics import Place, listing, mistake, warning
from mlbuild.scaffolding.column_checks import (
    ROWS_FOR_A_CLASS,
    class_doubts,
    doubts,
    is_numeric,
    why_unfit,
)
from mlbuild.scaffolding.survey import Survey, check_classes

_ROWS_LOOKED_AT = 2000
_MOST_NUMBERED_CLASSES = 30
_MOST_CLASSES = 1000
_FEW_CLASSES = 5


def survey_table(request: Request) -> Survey:
    layout, rows = csv_reader.first_rows(request, _ROWS_LOOKED_AT)
    at = Place(str(request.parts[0].path), layout.header_line)
    if request.settings.label is None:
        help = f"add --label COLUMN, with one of {listing(layout.names, most=20)}"
        raise mistake("usage", "a table needs the column that is to be predicted", at, help)
    if not rows:
        raise mistake("no-data", "this file has no rows below its header", at, "add some")
    columns = Columns(request)
    label = columns.find(request.settings.label, layout.names, at)[0]
    ignored = set(columns.find(request.settings.ignore, layout.names, at)) - {label}
    group = columns.find(request.settings.group or (), layout.names, at)
    values, features = list(_numbers(request, layout, rows)), []
    for index, name in enumerate(layout.names):
        if index in {label, *ignored, *group}:
            continue
        if fault := why_unfit(name, values[index], [cells[index] for _, cells in rows]):
            ignored.add(index)
            message = f"column {f'`{name}`' if name else index + 1} is left out, since it {fault}"
            request.warn(warning("unused-column", message, Place(at.file)))
        else:
            features.append(name)
            for doubt in doubts(name, values[index], at.file, [line for line, _ in rows]):
                request.warn(doubt)
    if not features:
        raise mistake("no-data", "no column of numbers is left to learn from", at, "add one")

    ignore = tuple(_reference(index, layout.names) for index in sorted(ignored))
    keys = {"label": _reference(label, layout.names)} | ({"ignore": ignore} if ignore else {})
    unread = (*ignore, *(index + 1 for index in group))
    settings = replace(request.settings, label=keys["label"], ignore=unread)
    request, window = dataclasses.replace(request, settings=settings), settings.window
    shape = (len(features), window.length) if window else (len(features),)
    start = Survey(0, shape, keys, features=features, step=window.step if window else 1)
    is_counted = _are_codes(values[label])
    if is_counted or not is_numeric(values[label]):
        survey = _with_classes(start, request, at, may_be_number=is_counted)
        if survey is not None:
            return survey
    return _with_number(start, request, at)


def _are_codes(values: Array) -> bool:
    """Whole numbers that are few or lie close together, unlike a level in steps of 5."""
    distinct = np.unique(values[np.isfinite(values)])
    if not is_numeric(values) or (distinct != np.floor(distinct)).any():
        return False
    return len(distinct) <= _FEW_CLASSES or bool(np.median(np.diff(distinct)) == 1)


def _numbers(
    request: Request, layout: Layout, rows: list[tuple[int, list[str]]]
) -> Iterator[Array]:
    """For each column, with NaN for what is no number."""
    for index, name in enumerate(layout.names):

        def where(row: int, name: str = name) -> Spot:
            return Spot(Place(str(request.parts[0].path), rows[row][0]), f"column `{name}`")

        numerals = Numerals(request.settings.decimal, layout.delimiter)
        yield numerals.read([cells[index] for _, cells in rows], where)


def _reference(index: int, names: list[str]) -> str | int:
    """By position if its name would not find it alone."""
    is_unique = list(map(folded, names)).count(folded(names[index])) == 1
    return names[index] if names[index] and is_unique else index + 1


def _labels(survey: Survey, request: Request, takes_names: bool) -> Iterator[tuple[Array, Where]]:
    """As a build will read them."""
    fields = [
        Field("features", "input", survey.shape[:1]),
        Field("y_label", "label", (1,), takes_names),
    ]
    for rows in csv_reader.read(dataclasses.replace(request, fields=fields, columns={})):
        yield rows.arrays["y_label"], partial(rows.where, "y_label")


def _with_classes(
    survey: Survey, request: Request, at: Place, may_be_number: bool
) -> Survey | None:
    names, most = Names(), _MOST_NUMBERED_CLASSES if may_be_number else _MOST_CLASSES
    for labels, where in _labels(survey, request, takes_names=True):
        names.encode(labels, where)
        if len(names.codes) > most:
            break
    count, rows = len(names.codes), names.counts.total()
    if count > min(most, max(2, rows // ROWS_FOR_A_CLASS)):
        if may_be_number:
            return None
        message = f"{count:,} labels in {rows:,} rows are too many to be classes"
        raise mistake("wrong-label", message, at, "choose another column, or add rows")
    check_classes(count, at, "choose another column")
    for doubt in class_doubts(names):
        request.warn(doubt)
    return dataclasses.replace(survey, rows=rows, classes=dict(names.counts))


def _with_number(survey: Survey, request: Request, at: Place) -> Survey:
    labels = np.concatenate([each for each, _ in _labels(survey, request, takes_names=False)])
    check_classes(len(np.unique(labels)), at, "choose another column")
    mean, deviation = float(labels.mean()), float(labels.std())
    return dataclasses.replace(survey, rows=len(labels), mean=mean, deviation=deviation)
