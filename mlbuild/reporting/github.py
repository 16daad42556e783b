"""Annotations and a step summary, when the build runs on GitHub Actions."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mlbuild.project.session import Session
from mlbuild.reporting.diagnostics import printable
from mlbuild.reporting.junit import cases


def annotations(session: Session) -> Iterator[str]:
    """Workflow commands, with paths from the root of the checkout."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    for found in session.problems.diagnostics:
        fields: dict[str, object] = {"title": f"mlbuild {found.code}"}
        if (place := session.place(found.at)) and Path(place.file).is_relative_to(workspace):
            file = Path(place.file).relative_to(workspace).as_posix()
            fields |= {"file": file, "line": place.line, "col": place.column}
        properties = ",".join(f"{k}={_escaped(str(v), ':,')}" for k, v in fields.items() if v)
        message = found.message + (f"\nhelp: {found.help}" if found.help else "")
        yield f"::{found.severity} {properties}::{_escaped(message)}"


def write_summary(session: Session, path: Path) -> None:
    lines = [f"### mlbuild {'failed' if session.status else 'succeeded'}", ""]
    lines += ["| Check | Result |", "|---|---|"]
    for case in cases(session):
        result = f"failed: {case.errors[0].message}" if case.errors else case.detail
        lines.append(f"| {_markdown(case.name)} | {_markdown(result)} |")
    for run in session.runs:
        lines += [
            f"| {_markdown(run.task.name)} {k} | `{run.result[k]}` |"
            for k in ("weights", "sha256")
            if k in run.result
        ]
    with path.open("a", encoding="utf-8") as file:
        file.write("\n".join([*lines, "", ""]))


def _escaped(text: str, more: str = "") -> str:
    return re.sub(f"[%\n{more}]", lambda found: f"%{ord(found[0]):02X}", printable(text, "\n"))


def _markdown(text: str) -> str:
    return re.sub(r"[^\w .,:=-]|_", lambda found: f"&#{ord(found[0])};", printable(text))
