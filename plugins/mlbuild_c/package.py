"""Writes the files of a C package."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from mlbuild.api.graphs import markdown, render
from mlbuild.api.packaging import Bundle
from mlbuild_c import platforms, spelling
from mlbuild_c.known_answers import known_answers
from mlbuild_c.program import Program

HERE = Path(__file__).parent


def emit(bundle: Bundle, folder: Path) -> dict[str, Any]:
    program = Program(bundle)
    prefix, sizes, constants = program.prefix, program.sizes, program.definitions.constants.values()
    in_floats = {name: each.plan.float_layers for name, each in program.networks.items()}
    values = {
        "bundle": bundle,
        "program": program,
        "prefix": prefix,
        "sizes": sizes,
        "has_strings": any(constant.is_string for constant in constants),
        "in_floats": in_floats if program.is_int8 else {},
        "classes": _class_macros(bundle, program),
        "answers": known_answers(program),
        "c": spelling,
        "markdown": markdown,
    }
    templates = {
        f"include/{prefix}.h": "model.h",
        f"include/{prefix}.hpp": "model.hpp",
        f"src/{prefix}.c": "model.c",
        f"src/{prefix}_selftest.c": "selftest.c",
        f"src/{prefix}_weights.inc": "weights.inc",
        f"python/{prefix}.py": "wrapper.py",
        "examples/main.c": "example.c",
        "examples/main.cpp": "example.cpp",
        "CMakeLists.txt": "CMakeLists.txt",
        "README.md": "README.md",
    }
    files = {name: render(HERE / f"templates/{t}.jinja", **values) for name, t in templates.items()}
    files |= {f"src/kernels/{h.name}": h.read_text("utf-8") for h in (HERE / "kernels").glob("*.h")}
    files["model.json"] = json.dumps(_description(bundle, program) | sizes, indent=1) + "\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    with (folder / f"src/{prefix}_weights.inc").open("ab") as file:
        for constant in constants:
            file.writelines(constant.text())
    return sizes | ({"float_layers": in_floats} if program.is_int8 else {})


def estimate(bundle: Bundle) -> dict[str, Any]:
    """The sizes that `emit` will give. They follow from shapes alone."""
    program = Program(bundle)
    flash: Counter[tuple[str, str]] = Counter()
    for constant in program.definitions.constants.values():
        flash[constant.owner] += constant.byte_count
    layers = {
        name: {
            layer: {"flash": flash[program.short_name(name), layer], "ram": ram}
            for layer, ram in program.functions[name].ram.items()
        }
        for name in program.networks
    }
    return program.sizes | {"layers": layers}


def _class_macros(bundle: Bundle, program: Program) -> dict[str, list[str]]:
    """The names of each output's classes, by the stem of its macros."""
    stem, is_root = spelling.Identifiers(), bundle.model.name in bundle.model.components
    return {
        stem(f"{program.prefix}_{'' if is_root else program.short_name(name) + '_'}{port}"): classes
        for name, trained in bundle.trained.items()
        for port, classes in trained.classes.items()
    }


def _description(bundle: Bundle, program: Program) -> dict[str, Any]:
    described = bundle.description()
    for name, network in described["networks"].items():
        function = program.functions[name]
        network |= {"function": function.name, "arena": function.arenas["arena"]}
    ports = *described["inputs"], *described["outputs"]
    for port, member in zip(ports, (*program.inputs, *program.outputs), strict=True):
        port["field"] = member.name
    platform, precision = platforms.described(bundle.settings).name, bundle.settings.precision
    return described | {"prefix": program.prefix, "platform": platform, "precision": precision}
