"""What a trial of `mlbuild tune` costs beyond its training, beside the time to import torch.

Each trial has another network and trains for a single step, so nearly all of its time is overhead.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import build, print_table

TRIALS = 12
SEARCH = f"""
[tune]
sampler = "grid"
generics.units = {{ min = 21, max = {20 + TRIALS} }}
config = {{ num_epoch = 1, batch_size = 2000 }}
"""


def seconds_each(action) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) / TRIALS


def search(folder: Path, level: str, trainings: int) -> None:
    trials = build(folder, "tune", "-D", f"backend.reproducibility={level}")["tune"]["trials"]
    assert sum(trial["trainings"] for trial in trials) == trainings


def measure(level: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        example = Path(__file__).parents[1] / "example_project"
        folder = Path(shutil.copytree(example, f"{name}/p", ignore=lambda *_: ["target"]))
        with (folder / "mlbuild.toml").open("a") as manifest:
            manifest.write(SEARCH)
        first = seconds_each(lambda: search(folder, level, TRIALS))
        again = seconds_each(lambda: search(folder, level, 0))
    command = [sys.executable, "-c", "import torch"]
    importing = seconds_each(lambda: [subprocess.check_call(command) for _ in range(TRIALS)])
    return [level, *(f"{x:.2f}" for x in (first, importing, first / importing, again))]


if __name__ == "__main__":
    header = ["Level", "Seconds a trial", "`import torch`", "Ratio", "From the cache"]
    print_table(header, [measure(level) for level in ("portable", "exact")])
