"""Finds a folder's classes, and a small shape that suits its images."""

from collections import Counter

import numpy as np
from PIL import ImageOps

from mlbuild.data import image_reader
from mlbuild.data.names import name_of
from mlbuild.data.reading import Request
from mlbuild.diagnostics import Place, mistake
from mlbuild.scaffolding.survey import Survey, check_classes

_IMAGES_LOOKED_AT = 60
_LONGEST_SIDE = 48
"""Enough to tell most things apart, and trained in a minute on one core."""


def survey_images(request: Request) -> Survey:
    part, help = request.parts[0], "put the images of each class in a folder of their own"
    splits = image_reader.by_split(part, request, needs_labels=True)
    if not (items := [item for split in splits.values() for item in split]):
        raise mistake("no-data", "this folder has no images", Place(str(part.path)), help)
    classes = Counter(name_of(item.label) for item in items)
    check_classes(len(classes), Place(str(part.path)), f"{help}, directly below this one")
    image_reader.check_readable(item.path for item in items)

    sizes, has_colour = [], False
    for item in items[:: max(1, len(items) // _IMAGES_LOOKED_AT)]:
        with image_reader.opened(item.path) as image:
            sizes.append(ImageOps.exif_transpose(image).size)
            thumbnail = np.asarray(image.convert("RGB").resize((32, 32)))
        has_colour |= bool(np.ptp(thumbnail, axis=2).any())
    size = np.median(sizes, axis=0)
    width, height = (max(1, round(side * min(1, _LONGEST_SIDE / size.max()))) for side in size)
    return Survey(len(items), (3 if has_colour else 1, height, width), {}, classes)
