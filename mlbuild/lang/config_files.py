"""Reads a configuration from its layers: parents, the file, then the manifest's overrides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from mlbuild.diagnostics import Key, Place, Problems, error, mistake
from mlbuild.documents import contains, merged, read_document
from mlbuild.lang.conf import read_conf
from mlbuild.lang.config import CHOICES, Choice, Config
from mlbuild.lang.sources import Sources, candidates
from mlbuild.schema import convert

Locate = Callable[[Key], Place | Key]

_UNSUPPORTED_KEYS = (
    "cleaning data_imbalance data_splitting load_pretrained network_type onnx_export"
    " retraining_optimizer retraining_type save_attention_image use_teacher_forcing"
).split()
_METHODS = {"reinforcement": "reinforcement learning", "gan": "GAN training", "vae": "VAE training"}


@dataclass(frozen=True)
class ConfigLayer:
    data: dict[str, Any]
    locate: Locate


def file_layers(path: Path, sources: Sources, seen: tuple[Path, ...] = ()) -> list[ConfigLayer]:
    """A file after all its ancestors."""
    if path.suffix.lower() != ".conf":
        document = read_document(path)
        return [ConfigLayer(document.data, document.locate)]
    document, file = read_conf(path)
    layer = ConfigLayer(document.data, document.locate)
    for word in file.inside("parent"):
        beside = path.with_name(f"{word.name}.conf")
        found = [beside if beside.is_file() else None]
        found += [sources.path(name, ".conf") for name in candidates(word.name, "", file)]
        if (parent := next(filter(None, found), None)) is None:
            help = f"put {word.name}.conf beside this file, or name it with its package"
            raise word.mistake("unknown-name", f"there is no configuration `{word.name}`", help)
        if parent in (*seen, path) or len(seen) > 100:
            raise word.mistake("recursion", f"`{word.name}` extends itself", "remove an `extends`")
        return [*file_layers(parent, sources, (*seen, path)), layer]
    return [layer]


def read_config(layers: Sequence[ConfigLayer]) -> tuple[Config, Locate]:
    """Later layers win. Also gives the place where each key was last set."""
    data: dict[str, Any] = {}
    for layer in layers:
        over = {key: _as_table(key, value) for key, value in layer.data.items()}
        data = merged({key: _kept(key, value, over.get(key)) for key, value in data.items()}, over)
    if isinstance(data.get("optimizer"), dict):
        data["optimizer"] = {"name": "adam"} | data["optimizer"]

    def locate(key: Key) -> Place | Key:
        for length in range(len(key), -1, -1):
            for layer in reversed(layers):
                if contains(layer.data, key[:length]):
                    return layer.locate(key)
        return ()

    if what := _METHODS.get(str(data.get("learning_method"))):
        help = "mlbuild trains supervised networks"
        at = locate(("learning_method",))
        raise mistake("unsupported", f"mlbuild does not implement {what}", at, help)
    problems = Problems()
    for key in _UNSUPPORTED_KEYS:
        if data.pop(key, False) is not False:
            message = f"mlbuild does not implement `{key}`"
            problems.add(error("unsupported", message, locate((key,)), "remove this key"))
    with problems.collecting():
        config = convert(data, Config, locate=locate)
    problems.raise_errors()
    return config, locate


def _as_table(key: str, value: Any) -> Any:
    return {"name": value} if key in CHOICES and isinstance(value, str) else value


def _kept(key: str, below: Any, over: Any) -> Any:
    """Where a layer makes another choice, the keys that only the old one had go with it."""
    if not (isinstance(below, dict) and isinstance(over, dict)):
        return below
    kinds: tuple[type[Choice], ...] = get_args(CHOICES.get(key))
    for kind in kinds:
        if kind.__struct_config__.tag == over.get("name") != below.get("name"):
            return {name: value for name, value in below.items() if name in kind.__struct_fields__}
    return below
