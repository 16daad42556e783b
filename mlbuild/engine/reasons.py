"""Says why a task has work to do, by comparing its description with that of its last run."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar

from mlbuild.diagnostics import plural
from mlbuild.engine.keys import Content, Description
from mlbuild.engine.task import Output, Task

K = TypeVar("K")


def reasons(task: Task, old: Description | None, new: Description) -> list[str]:
    if old is None:
        return ["first build"]
    if old.action != new.action:  # then all else differs as a matter of course
        was, now = ({given.path for given in each.inputs.values()} - {""} for each in (old, new))
        moved = [f"{path} is {'now' if path in now else 'no longer'} used" for path in was ^ now]
        return sorted(moved) or [f"action: {old.action} -> {new.action}"]
    found = [
        *_differences(old.params, new.params),
        *_differences(old.tools, new.tools),
        *(f"the code of {name} changed" for name in _changed(old.code, new.code)),
    ]
    derived: list[str] = []
    for name in _changed(old.inputs, new.inputs):
        given = task.inputs.get(name)
        is_derived = isinstance(given, Output) and given.derived
        (derived if is_derived else found).extend(
            _input_changes(name, old.inputs.get(name), new.inputs.get(name))
        )
    return found or derived or ["its settings changed"]


def _changed(old: dict[K, Any], new: dict[K, Any]) -> list[K]:
    return [name for name in {**new, **old} if old.get(name) != new.get(name)]


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    before, after = dict(_leaves(old)), dict(_leaves(new))
    changed = _changed(before, after)
    # Where a table names another choice, its other keys differ as a matter of course.
    choices = {key[:-1] for key in changed if key[1:] and key[-1] == "name"}
    for key in changed:
        shown = key[:-1] if key[-1] == "name" and key[:-1] in choices else key
        if not any(shown[:length] in choices for length in range(len(shown))):
            yield f"{'.'.join(shown)}: {_shown(before.get(key))} -> {_shown(after.get(key))}"


def _leaves(value: Any, key: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each value as text, by its key. Tables in a list are laid over one another."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*key, str(name)))
    elif isinstance(value, list | tuple) and all(isinstance(each, dict) for each in value):
        for table in value:
            yield from _leaves(table, key)
    elif value is not None:
        yield key, value if isinstance(value, str) else json.dumps(value)


def _shown(text: str | None) -> str:
    return "none" if text is None else text if len(text) <= 60 else f"{text[:57]}..."


def _input_changes(name: str, old: Content | None, new: Content | None) -> Iterator[str]:
    if old is None or new is None:
        yield f"{name} was {'added' if old is None else 'removed'}"
    elif old.path != new.path:
        yield f"{name}: {old.path} -> {new.path}"
    elif len(files := _changed(old.files, new.files)) == 1 or (new.path and 1 < len(files) <= 3):
        for file in files:
            change = "changed" if file in old.files else "was added"
            path = f"{new.path or name}/{file}".rstrip("/")
            yield f"{path} {change if file in new.files else 'was removed'}"
    elif new.path and old.count != new.count:
        yield f"{new.path}: {old.count:,} -> {plural(new.count, 'file')}"
    else:
        yield f"{new.path or name} changed"
