"""The action that turns sources and configurations into `model.json` and recipes."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from mlbuild.data.needs import Label, Needs
from mlbuild.diagnostics import Problems, plural, warning
from mlbuild.engine.task import Context
from mlbuild.ir.graph import Graph
from mlbuild.ir.model import Model, Network
from mlbuild.ir.ports import Port
from mlbuild.lang import constants
from mlbuild.lang.assembly import assemble
from mlbuild.lang.components import Elaborator
from mlbuild.lang.config import Config
from mlbuild.lang.config_files import ConfigLayer, Locate, file_layers, read_config
from mlbuild.lang.normalization import feature_axis, with_normalization
from mlbuild.lang.recipes import METRICS, Recipe, headline, make_recipe
from mlbuild.lang.sources import Definition, Sources
from mlbuild.lang.variants import Leaf, flatten
from mlbuild.project.outline import NetworkOutline, Outline


def elaborate(context: Context) -> dict[str, Any]:
    """Mistakes are part of the result, so that the sound networks' data can be checked too."""
    elaboration = _Elaboration(context)
    with elaboration.problems.collecting():
        elaboration.run()
    context.diagnostics.extend(elaboration.problems.diagnostics)
    return dict(msgspec.to_builtins(Outline(elaboration.summary, elaboration.networks)))


class _Elaboration:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.problems = Problems()
        self.summary = ""
        self.networks: dict[str, NetworkOutline] = {}
        folders = {
            path: sorted(context.files[name])
            for name, path in context.inputs.items()
            if name.startswith("sources ")
        }
        self._sources = Sources(folders, self.problems)
        self._tables: dict[str, dict[str, Any]] = context.params["components"]

    def run(self) -> None:
        params = self._context.params
        for name in self._tables:
            with self.problems.collecting():
                self._sources.check_exists(name, ("components", name))
        definition = self._sources.component(
            params["root"], ("project", "root") if params["is_whole_project"] else None
        )
        elaborator = Elaborator(self._sources, params["layers"], self._is_configured, self.problems)
        root = elaborator.root(definition)
        if not root.is_sound:
            for each in elaborator.networks():
                self._config(each, definition)
            return
        leaves, results = flatten(root)
        names = _component_names(leaves)
        model = assemble(root, leaves, results, names)
        by_name = {names[leaf.path]: leaf for leaf in leaves}
        networks = {
            name: self._network(name, network, by_name[name].variant.definition, definition)
            for name, network in model.networks.items()
        }
        self._write("model.json", replace(model, components=model.components | networks))
        self._summarize(model, leaves, params["is_whole_project"])

    def _summarize(self, model: Model, leaves: list[Leaf], is_whole_project: bool) -> None:
        used = {name for leaf in leaves for name in (*leaf.owners, leaf.variant.definition.name)}
        parameters = sum(network.parameters for network in self.networks.values())
        self.summary = f"{plural(len(used), 'component')}, {plural(parameters, 'parameter')}"
        trained = {network.component for network in self.networks.values()}
        for name in self._tables if is_whole_project else ():
            if name not in trained and self._sources.path(name, ".emadl"):
                message = f"{name} is no network of {model.name}, so this table is not used"
                self.problems.add(warning("unused-key", message, ("components", name), "remove it"))

    def _network(self, name: str, network: Network, own: Definition, root: Definition) -> Network:
        config, locate = self._config(own, root)
        needs_training = bool(network.graph.parameters)
        window = self._tables.get(own.name, {}).get("window")
        time_axes = {p.name: _time_axis(network.graph, p, window) for p in network.inputs if window}
        if config.normalize and needs_training:
            network = replace(network, graph=with_normalization(network.graph, window))
        recipe = make_recipe(network.graph, config, locate, self.problems)
        self._write(f"networks/{name}.json", recipe)
        kinds = sorted({objective.labels for objective in recipe.objectives.values()})
        metrics = list(dict.fromkeys(metric for kind in kinds for metric in METRICS[kind]))
        for port, objective in recipe.objectives.items() if len(network.outputs) > 1 else ():
            metrics += [f"{port}.{metric}" for metric in METRICS[objective.labels][1:]]
        losses = [objective.loss for objective in recipe.objectives.values()]
        self.networks[name] = NetworkOutline(
            component=own.name,
            parameters=network.graph.parameter_count,
            outputs={port.name: list(port.shape) for port in network.outputs},
            needs_training=needs_training,
            graph=hashlib.sha256(msgspec.json.encode(network.graph)).hexdigest()[:8],
            config=recipe.config | {"loss": losses[0], "freeze": _frozen(recipe)},
            needs=msgspec.to_builtins(_needs(network, recipe, time_axes)),
            metrics=metrics,
            headline=headline(config),
            context=config.context,
            log_period=config.log_period,
            checkpoint_period=config.checkpoint_period,
            initial_weights=config.initial_weights,
        )
        return network

    def _config(self, own: Definition, root: Definition) -> tuple[Config, Locate]:
        """After a mistake, the defaults stand in."""
        table = self._tables.get(own.name, {})

        def from_manifest(data: dict[str, Any]) -> ConfigLayer:
            return ConfigLayer(data, lambda key: ("components", own.name, "config", *key))

        with self.problems.collecting():
            if isinstance(given := table.get("config"), dict):
                layers = [from_manifest(given)]
            else:
                path = (
                    self._context.inputs[given]
                    if given
                    else self._beside(own) or self._beside(root)
                )
                layers = file_layers(path, self._sources) if path else []
            return read_config([*layers, *map(from_manifest, table.get("overrides", ()))])
        return read_config([])

    def _beside(self, definition: Definition) -> Path | None:
        path = definition.path.with_suffix(".conf")
        return path if definition.outer is None and path.is_file() else None

    def _is_configured(self, definition: Definition) -> bool:
        return definition.name in self._tables or self._beside(definition) is not None

    def _write(self, name: str, value: object) -> None:
        path = self._context.output / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(msgspec.json.encode(value))


def _component_names(leaves: list[Leaf]) -> dict[str, str]:
    """By each leaf's path. Where a component has several sets of generics, they join its name."""
    variants = dict.fromkeys(leaf.variant for leaf in leaves)
    counts = Counter(variant.definition.name for variant in variants)
    names = {}
    for leaf in leaves:
        name = leaf.variant.definition.name
        if leaf.path.endswith("(constant)"):
            name = leaf.path
        elif counts[name] > 1:
            values = (constants.spell(value) for value in leaf.variant.scope.values())
            name = "-".join([name, *(re.sub(r"[^\w.]", "m", value) for value in values)])
        names[leaf.path] = name
    return names


def _time_axis(graph: Graph, port: Port, window: int) -> int:
    if len(port.shape) == 2:
        return 1 - feature_axis(graph, port.name, window)
    return max((axis for axis, size in enumerate(port.shape) if size == window), default=0)


def _needs(network: Network, recipe: Recipe, time_axes: dict[str, int]) -> Needs:
    labels = {}
    for port in network.outputs:
        objective = recipe.objectives[port.name]
        bounds = (port.low, port.high) if objective.labels == "values" else (None, None)
        ignore = tuple(objective.loss.get("ignore", ()))
        labels[port.name] = Label(
            objective.labels, objective.shape, objective.axis, ignore, *bounds
        )
    return Needs({port.name: port for port in network.inputs}, labels, time_axes)


def _frozen(recipe: Recipe) -> list[str]:
    return sorted(
        {name.rpartition(".")[0] for name, p in recipe.parameters.items() if "frozen" in p}
    )
