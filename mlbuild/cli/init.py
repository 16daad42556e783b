"""`mlbuild init`: writes a manifest beside a pom.xml, or a new plugin."""

import argparse
import json
from pathlib import Path
from typing import Any

from mlbuild.cli.arguments import Parser, command_parser
from mlbuild.cli.console import Console
from mlbuild.cli.new_plugin import write_plugin
from mlbuild.diagnostics import Place, mistake
from mlbuild.documents import spell_key
from mlbuild.project.overlays import manifests_in
from mlbuild.project.pom import manifest_of
from mlbuild.project.session import Session

IS_BUILD = False


def parser() -> Parser:
    parser = command_parser("init", "mlbuild init --from pom.xml && mlbuild verify")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--from", dest="pom", metavar="POM", type=Path, help="the project's pom.xml")
    add(
        "--plugin",
        metavar="NAME",
        help="write an installable plugin, with tests, in the folder NAME",
    )
    return parser


def run(session: Session, console: Console, given: argparse.Namespace) -> dict[str, Any]:
    if given.plugin is not None:
        folder = write_plugin(given.plugin, session.options.directory)
        console.say(f"{'init':10}{folder.name}/   its README.md says how to install and test it")
        return {"plugin": str(folder)}
    pom = (session.options.directory / given.pom).absolute()
    for existing in manifests_in(pom.parent):
        help = "move it away to write a new one"
        raise mistake("manifest-exists", "this project has a manifest", Place(str(existing)), help)
    lines = []
    for key, table in manifest_of(pom, session.problems).items():
        values = (f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in table.items())
        lines += [f"[{spell_key(key)}]", *values, ""]
    (path := pom.with_name("mlbuild.toml")).write_text("\n".join(lines), "utf-8", newline="\n")
    console.say(f"{'init':10}{path.name}")
    return {"manifest": str(path)}
