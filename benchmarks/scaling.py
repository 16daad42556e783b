"""Time and anonymous memory, to prepare and train on a dataset and on one a tenth of its size.

It needs Linux, and free disk of five times `--gigabytes`. Memory is the sum of RssAnon over mlbuild
and its children, read 20 times a second; mapped files are not part of it.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from common import MLBUILD, own_cache, print_table, write_project

SHAPE, ROWS_AT_ONCE = (3, 32, 32), 10_000
FILES = {
    "mlbuild.toml": """
        project = { name = "large", root = "Net" }
        datasets.images = { path = "images.h5" }
        components.Net = { dataset = "images", config = { num_epoch = 1, batch_size = 256 } }
    """,
    "models/Net.emadl": """
        component Net {
            ports in Z(0:255)^{3,32,32} image, out Q(0:1)^{10} scores;
            implementation CNN {
                image -> FullyConnected(units=32) -> Relu() ->
                FullyConnected(units=10) -> Softmax() -> scores;
            }
        }
    """,
}


def write_images(path: Path, size: float) -> None:
    random, count = np.random.default_rng(0), int(size / np.prod(SHAPE))
    with h5py.File(path, "w") as file:
        file["scores_label"] = random.integers(0, 10, count)
        images = file.create_dataset("image", (count, *SHAPE), np.uint8)
        for first in range(0, count, ROWS_AT_ONCE):
            rows = min(ROWS_AT_ONCE, count - first)
            images[first : first + rows] = random.integers(0, 256, (rows, *SHAPE), np.uint8)


def anonymous_bytes(pid: int) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = status.partition("RssAnon:")[2].split()[:1] or ["0"]
    return 1024 * int(own[0]) + sum(anonymous_bytes(int(child)) for child in children)


def measure(folder: Path, *arguments: str) -> list[str]:
    started, peak = time.perf_counter(), 0
    command = [*MLBUILD, "-q", "-C", str(folder), *arguments]
    with subprocess.Popen(command, env=own_cache(folder)) as run:
        while run.poll() is None:
            peak = max(peak, anonymous_bytes(run.pid))
            time.sleep(0.05)
    if run.returncode:
        raise SystemExit(run.returncode)
    return [f"{time.perf_counter() - started:.1f} s, {peak / 1e6:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    largest, rows = parser.parse_args().gigabytes, []
    for gigabytes in (largest / 10, largest):
        with tempfile.TemporaryDirectory() as name:
            write_project(folder := Path(name), FILES)
            write_images(folder / "images.h5", gigabytes * 1e9)
            rows.append([f"{gigabytes:g} GB", *measure(folder, "validate")])
            for backend in ("torch", "tensorflow"):
                rows[-1] += measure(folder, "train", "-b", backend)
    print_table(["Data", "Prepare", "One epoch, torch", "One epoch, TensorFlow"], rows)


if __name__ == "__main__":
    main()
