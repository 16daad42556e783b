"""The action that has a target write its package, and then archives it."""

import json
from pathlib import Path
from typing import Any

import msgspec
import safetensors.numpy

from mlbuild.api import Context
from mlbuild.api.packaging import Bundle, Model, Trained
from mlbuild.builtin.archive import write_archive
from mlbuild.builtin.provenance import now, statement
from mlbuild.diagnostics import byte_size
from mlbuild.references import resolve


def package(context: Context) -> dict[str, Any]:
    params, inputs, started = context.params, context.inputs, now()
    model = msgspec.json.decode(inputs["model"].read_bytes(), type=Model)
    folders = {n: inputs[f"trained/{n}"] for n in model.networks if f"trained/{n}" in inputs}
    receipts = {name: _read(folder / "receipt.json") for name, folder in folders.items()}
    trained = {
        name: Trained(
            weights=safetensors.numpy.load_file(folder / "weights.safetensors"),
            weights_hash=receipts[name]["weights"],
            recipe_hash=receipts[name]["recipe"],
            classes=_classes(_read(inputs[f"classes of {name}"])),
            metrics=_read(folder / "metrics.json")["test"],
        )
        for name, folder in folders.items()
    }
    settings = msgspec.convert(params["settings"], resolve(params["schema"]))
    bundle = Bundle(params["name"], params["version"], model, trained, settings)
    (folder := context.output / params["target"]).mkdir()
    facts = resolve(params["emit"])(bundle, folder) or {}

    stem = f"{bundle.name}-{bundle.version}-{params['target']}"
    digest = write_archive(folder, context.output / f"{stem}.tar")
    provenance = statement(f"{stem}.tar", digest, params, receipts, started)
    (context.output / f"{stem}.provenance.json").write_bytes(provenance)
    sizes = [f"{byte_size(facts[key])} {word}" for key, word in _SIZES.items() if key in facts]
    summary = f"{', '.join(sizes)}   sha256 {digest[:8]}".strip()
    return {"summary": summary, "path": f"{stem}.tar", "sha256": digest, **facts}


_SIZES = {"flash": "flash", "ram": "RAM"}


def _classes(dataset: dict[str, Any]) -> dict[str, list[str]]:
    return {port: label["classes"] for port, label in dataset["labels"].items() if label["classes"]}


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
