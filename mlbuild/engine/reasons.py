"""Says why a task has work to do, by comparing its description with that of its last run."""

import json
from collections.abc import Iterator
from typing import Any

from mlbuild.diagnostics import plural
from mlbuild.engine.keys import Content, Description
from mlbuild.engine.task import Output, Task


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


def _changed(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in {**new, **old} if old.get(name) != new.get(name)]


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name in _changed(old, new):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            # Where another choice was made, its other keys differ as a matter of course.
            if "name" in before and before["name"] != after.get("name"):
                yield f"{prefix}{name}: {_shown(before)} -> {_shown(after)}"
            else:
                yield from _differences(before, after, f"{prefix}{name}.")
        elif json.dumps(before) != json.dumps(after):  # a stored tuple comes back as a list
            yield f"{prefix}{name}: {_shown(before)} -> {_shown(after)}"


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "name" in value:
        value = value["name"]
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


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
    elif old.count != new.count:
        yield f"{new.path or name}: {old.count:,} -> {plural(new.count, 'file')}"
    else:
        yield f"{new.path or name} changed"
