"""Finds a CSV file's features, and whether its label is a class or a number."""

import dataclasses
import re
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
from mlbuild.scaffolding.survey import Survey, check_classes

_ROWS_LOOKED_AT = 2000
_MOST_NUMBERED_CLASSES = 30
_MOST_CLASSES = 1000
_ROWS_FOR_A_CLASS = 3
_COUNTER = re.compile(
    r"(^|[^a-z])(id|idx|index|no|nr|row|sample|time|timestamp|date)([^a-z]|$)|^#?$"
)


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
    values = list(_numbers(request, layout, rows))
    for index, name in enumerate(layout.names):
        if index not in {label, *ignored} and (fault := _unfit(name, values[index])):
            ignored.add(index)
            message = f"column {f'`{name}`' if name else index + 1} is left out, since it {fault}"
            request.warn(warning("unused-column", message, Place(at.file)))
    if not (count := len(layout.names) - len(ignored) - 1):
        raise mistake("no-data", "no column of numbers is left to learn from", at, "add one")

    ignore = tuple(_reference(index, layout.names) for index in sorted(ignored))
    keys = {"label": _reference(label, layout.names)} | ({"ignore": ignore} if ignore else {})
    request = dataclasses.replace(request, settings=replace(request.settings, **keys))
    start = Survey(0, (count,), keys)
    is_whole = (values[label] == np.floor(values[label])).all()
    if is_whole or not _is_numeric(values[label]):
        survey = _with_classes(start, request, at, may_be_number=bool(is_whole))
        if survey is not None:
            return survey
    return _with_number(start, request, at)


def _numbers(
    request: Request, layout: Layout, rows: list[tuple[int, list[str]]]
) -> Iterator[Array]:
    """For each column, with NaN for what is no number."""
    for index, name in enumerate(layout.names):

        def where(row: int, name: str = name) -> Spot:
            return Spot(Place(str(request.parts[0].path), rows[row][0]), f"column `{name}`")

        numerals = Numerals(request.settings.decimal, layout.delimiter)
        yield numerals.read([cells[index] for _, cells in rows], where)


def _is_numeric(values: Array) -> bool:
    """If most cells are numbers, the others are mistakes that the user should hear of."""
    return bool(np.isfinite(values).mean() > 0.5)


def _unfit(name: str, values: Array) -> str | None:
    if not _is_numeric(values):
        return "is text, or mostly empty"
    name = folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    is_counter = _COUNTER.search(name) and (np.diff(values) > 0).all()
    is_key = re.search(r"(^|[^a-z])id$|^$", name)
    return "only names or counts the rows" if is_counter or is_key else None


def _reference(index: int, names: list[str]) -> str | int:
    """By position if its name would not find it alone."""
    is_unique = list(map(folded, names)).count(folded(names[index])) == 1
    return names[index] if names[index] and is_unique else index + 1


def _labels(survey: Survey, request: Request, takes_names: bool) -> Iterator[tuple[Array, Where]]:
    """As a build will read them."""
    fields = [
        Field("features", "input", survey.shape),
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
    if count > min(most, max(2, rows // _ROWS_FOR_A_CLASS)):
        if may_be_number:
            return None
        message = f"{count:,} labels in {rows:,} rows are too many to be classes"
        raise mistake("wrong-label", message, at, "choose another column, or add rows")
    check_classes(count, at, "choose another column")
    for name, times in names.counts.items():
        if times < _ROWS_FOR_A_CLASS:
            message = f"the class `{name}` has too few rows to be learned and tested"
            help = "if it is misspelt, correct it and run init again"
            request.warn(warning("rare-class", message, names.spots[name].place, help))
    return dataclasses.replace(survey, rows=rows, classes=count)


def _with_number(survey: Survey, request: Request, at: Place) -> Survey:
    labels = np.concatenate([each for each, _ in _labels(survey, request, takes_names=False)])
    check_classes(len(np.unique(labels)), at, "choose another column")
    mean, deviation = float(labels.mean()), float(labels.std())
    return dataclasses.replace(survey, rows=len(labels), mean=mean, deviation=deviation)
