"""What the level `exact` costs: the time of a step on Fashion-MNIST's network, beside `portable`.

Each run is a process of its own, whose first epoch is not timed. Rounds alternate between them.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from pathlib import Path

import training_speed
from common import build, print_table, write_project

LEVELS = ("portable", "exact")
NETWORK = Path(__file__).parent / "fashion_mnist/models/Fashion.emadl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["torch", "tensorflow"])
    parser.add_argument("--rounds", type=int, default=3)
    given, rows = parser.parse_args(), []
    for backend in given.backends:
        with tempfile.TemporaryDirectory() as name:
            network = NETWORK.read_text("utf-8").replace("Fashion", "LeNet")
            write_project(
                folder := Path(name), training_speed.FILES | {"models/LeNet.emadl": network}
            )
            training_speed.write_data(folder)
            speeds = {level: [] for level in LEVELS}
            for level in LEVELS:
                settings = f"backend.reproducibility={level}"
                build(folder, "generate", "-D", settings, "-b", backend, "-o", level)
            for _, level in itertools.product(range(given.rounds), LEVELS):
                command = [sys.executable, folder / level / "generated/LeNet/train.py", "--events"]
                speeds[level].append(training_speed.images_a_second(command))
        portable, exact = map(statistics.median, speeds.values())
        rows.append([backend, f"{portable:,.0f}", f"{exact:,.0f}", f"{portable / exact:.2f}"])
    print_table(["Backend", "`portable`, images a second", "`exact`", "Cost"], rows)


if __name__ == "__main__":
    main()
