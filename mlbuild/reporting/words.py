"""What the terminal and the page both say of a task and of a build."""

from typing import Any

from mlbuild.engine.task import Task


def outcome_words(outcome: str) -> str:
    return outcome.replace("-", " ")


def result_words(task: Task, result: dict[str, Any]) -> str:
    """Its own summary, or else its chief metric."""
    metrics, names = result.get("metrics", {}), (task.hints.get("headline"), "accuracy", "rmse")
    chief = (f"{name} {metrics[name]:.3g}" for name in names if name in metrics)
    return result.get("summary") or next(chief, "")


def conclusion(status: int) -> str:
    return "BUILD " + {0: "SUCCESSFUL", 130: "INTERRUPTED"}.get(status, "FAILED")
