"""The action that checks a dataset against a network, and writes its prepared form."""

from typing import Any

import msgspec

from mlbuild.api import Context
from mlbuild.data.needs import Needs
from mlbuild.data.preparation import Preparation
from mlbuild.data.reading import Part, Request
from mlbuild.data.settings import SPLITS
from mlbuild.references import resolve


def prepare(context: Context) -> dict[str, Any]:
    params = dict(context.params)
    key, read, schema = (
        ("datasets", params.pop("dataset")),
        params.pop("read"),
        params.pop("schema"),
    )
    needs = msgspec.convert(params.pop("needs"), Needs)
    settings = msgspec.convert(params, resolve(schema))
    parts = [part for name in ("path", *SPLITS) if (part := _part(context, name))]

    preparation = Preparation(needs, settings, key, context.scratch)
    preparation.gather(resolve(read)(Request(parts, preparation.fields, settings, key)))
    description = preparation.write(context.output, {part.split for part in parts} - {"all"})
    context.diagnostics.extend(preparation.warnings)
    classes = [label["classes"] for label in description["labels"].values() if label["classes"]]
    rows = ", ".join(f"{count:,} {split}" for split, count in description["rows"].items())
    return {"summary": f"{rows} rows", "rows": description["rows"], "classes": [*classes, None][0]}


def _part(context: Context, key: str) -> Part | None:
    """Inputs are named by their key in the manifest, such as `path` or `train.images`."""
    names = [name for name in sorted(context.inputs) if name.partition(".")[0] == key]
    paths = {name.partition(".")[2]: context.inputs[name] for name in names}
    return Part("all" if key == "path" else key, paths, context.files[names[0]]) if names else None
