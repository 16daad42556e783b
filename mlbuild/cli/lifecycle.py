"""`mlbuild clean verify` and the like."""

from collections.abc import Sequence

from mlbuild.cli.console import Console
from mlbuild.hookspecs import PHASES
from mlbuild.project.session import Session


def run(session: Session, console: Console, words: Sequence[str]) -> None:
    """The furthest phase that is named covers the others."""
    if "clean" in words[:-1]:
        _clean(session, console)
    if phases := [word for word in words if word in PHASES]:
        session.build(max(phases, key=PHASES.index))
    if words[-1] == "clean":
        _clean(session, console)


def _clean(session: Session, console: Console) -> None:
    session.clean()
    console.say(f"{'clean':10}{session.target.path.name}/")
