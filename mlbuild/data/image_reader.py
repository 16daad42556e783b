"""Reads a folder of images for each class, fitted to the input's shape."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mlbuild.data.checks import FOR_CLASSES
from mlbuild.data.reading import Array, Field, Part, Request, Rows, Spot
from mlbuild.data.settings import IMAGE_SUFFIXES, SPLITS
from mlbuild.diagnostics import Diagnostic, Place, ProjectError, listing, mistake, plural, warning
from mlbuild.ir.ops import spell_shape

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SPLIT_FOLDERS = {name: name for name in SPLITS} | {"val": "validation", "valid": "validation"}
_CLUTTER = ("thumbs.db", "desktop.ini")
_MOST_FAULTS = 20


class _Item(NamedTuple):
    path: Path
    label: str


def read(request: Request) -> Iterator[Rows]:
    image, *others = request.fields
    is_image = len(image.shape) == 2 or (len(image.shape) == 3 and image.shape[0] in _MODES)
    if not is_image or len(others) > 1 or not all(field.takes_names for field in others):
        found = listing(f"`{field.port}` {spell_shape(field.shape)}" for field in request.fields)
        help = f"declare one input of {{1,H,W}} or {{3,H,W}}, and one output; {FOR_CLASSES}"
        raise mistake(
            "shape-mismatch", f"a folder of images cannot feed {found}", request.key, help
        )
    for part in request.parts:
        splits = by_split(part, request, needs_labels=bool(others))
        try:
            for split, items in splits.items():
                for first in range(0, len(items), request.rows_at_once):
                    yield _rows(split, items[first : first + request.rows_at_once], request)
        except ProjectError:
            check_readable(item.path for items in splits.values() for item in items)
            raise


def check_readable(paths: Iterable[Path]) -> None:
    """Names many broken files in one run."""
    faults: list[Diagnostic] = []
    for path in paths:
        try:
            with opened(path) as image:
                image.load()
        except ProjectError as failure:
            faults += failure.diagnostics
            if len(faults) == _MOST_FAULTS:
                break
    if faults:
        raise ProjectError(*faults)


def by_split(part: Part, request: Request, needs_labels: bool) -> dict[str, list[_Item]]:
    """The folder holds a folder for each class, or `train` and `test` folders that do."""
    if not part.path.is_dir():
        return {part.split: [_Item(part.path, "")]}
    # One order on every system, however it spells an accent.
    names = sorted(part.files, key=lambda name: unicodedata.normalize("NFC", name))
    images = [PurePosixPath(name) for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    if strays := [n for n in names if not n.lower().endswith((*IMAGE_SUFFIXES, *_CLUTTER))]:
        message = (
            f"left out {plural(len(strays), 'file')} of no known image type: {listing(strays, 3)}"
        )
        request.warn(warning("stray-files", message, Place(str(part.path)), "convert or move them"))
    tops = {image.parts[0].lower() for image in images}
    is_split = part.split == "all" and "train" in tops and tops <= _SPLIT_FOLDERS.keys()
    splits: dict[str, list[_Item]] = {}
    for image in images:
        split = _SPLIT_FOLDERS[image.parts[0].lower()] if is_split else part.split
        above = image.parts[is_split:-1]
        if needs_labels and not above:
            message, at = "this image is in no class's folder", Place(str(part.path / image))
            raise mistake("missing-value", message, at, "move it into the folder of its class")
        splits.setdefault(split, []).append(_Item(part.path / image, (*above, "")[0]))
    if needs_labels and images:
        folders = {PurePosixPath(name).parts[is_split:-1][:1] for name in strays} - {()}
        labels = {item.label for items in splits.values() for item in items}
        for lost in sorted({name for (name,) in folders} - labels):
            message = f"the folder `{lost}` has no image of a known type, so it is not a class"
            help = "convert its files to JPEG or PNG, or move it away"
            request.warn(warning("stray-files", message, Place(str(part.path)), help))
    return splits


def _rows(split: str, items: list[_Item], request: Request) -> Rows:
    image, *labels = request.fields
    pixels = np.stack([pixels_for(item.path, image, request.settings.fit) for item in items])
    arrays = {field.name: np.array([item.label for item in items], object) for field in labels}

    def where(field: str, row: int, index: int) -> Spot:
        words = "a pixel" if field == image.name else "the folder of this image"
        return Spot(Place(str(items[row].path)), words)

    return Rows(split, {image.name: pixels} | arrays, where)


def pixels_for(path: Path, field: Field, fit: str) -> Array:
    *channels, height, width = field.shape
    mode = _MODES[channels[0] if channels else 1]
    with opened(path) as original:
        image = _converted(ImageOps.exif_transpose(original), mode)
    resize = ImageOps.fit if fit == "crop" else Image.Image.resize
    pixels = np.asarray(resize(image, (width, height), Image.Resampling.BILINEAR))
    if field.range and field.range != (0, 255):
        low, high = field.range
        pixels = pixels * ((high - low) / 255) + low
    return np.moveaxis(pixels.reshape(height, width, -1), -1, 0).reshape(field.shape)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as failure:
        fault = "it is not one" if isinstance(failure, UnidentifiedImageError) else failure
        message, at = f"cannot read this as an image: {fault}", Place(str(path))
        raise mistake("unreadable-file", message, at, "replace or remove it") from None


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I;16"):  # `convert` would cut these off at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no set range")
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
