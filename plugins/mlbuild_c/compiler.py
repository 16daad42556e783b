"""Finds the host's C compiler, and runs it."""

import functools
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from mlbuild.api import BuildError, ProjectError, error

_HELP = "install gcc or clang (apt install gcc, xcode-select --install), or name one in CC"


def compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    wanted = f"the C compiler `{chosen[0]}`, which CC names," if chosen else "a C compiler"
    raise ProjectError(error("missing-tool", f"{wanted} was not found", help=_HELP))


def compiler_versions() -> dict[str, str]:
    command = compiler()
    return {"compiler": _version(*command), "machine": platform.machine()}


@functools.cache
def _version(*command: str) -> str:
    run = subprocess.run([*command, "--version"], capture_output=True, text=True, check=False)
    if run.returncode != 0 or not run.stdout:
        raise ProjectError(
            error("missing-tool", f"`{shlex.join(command)}` does not run", help=_HELP)
        )
    return " ".join([run.stdout.splitlines()[0], *command[1:]])


def compile_program(sources: Sequence[Path], includes: Sequence[Path], program: Path) -> None:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    command, *extra = compiler()
    flags = ["-std=c99", "-O2", *["-march=native"] * is_x86, *(f"-I{path}" for path in includes)]
    arguments = [command, *extra, *flags, *map(str, sources), "-lm", "-o", str(program)]
    run = subprocess.run(arguments, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode != 0:
        message = "\n".join(["the package does not compile", *run.stderr.splitlines()[:20]])
        help = "check that CC is a C99 compiler for this machine, with its C library installed"
        raise BuildError(error("compile-failed", message, help=help))
