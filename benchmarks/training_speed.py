"""Images a second on LeNet: mlbuild beside a torch DataLoader loop and Keras `fit`.

All use Adam, batches of 64 and one thread count, and the peers keep their default instruction sets.
Each run is a process of its own, whose first epoch is not timed. Rounds alternate between them.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import build, print_table, write_project

IMAGES, EPOCHS, BATCH = 6400, 3, 64
FILES = {
    "mlbuild.toml": f"""
        project = {{ name = "lenet", root = "LeNet" }}
        datasets.images = {{ train = "train.npz", test = "test.npz" }}
        components.LeNet = {{ dataset = "images", config = {{ num_epoch = {EPOCHS} }} }}
    """,
    "models/LeNet.emadl": """
        component LeNet {
            ports in Z(0:255)^{1,28,28} image, out Q(0:1)^{10} scores;
            implementation CNN {
                def block(channels) {
                    Convolution(kernel=(5,5), channels=channels, padding="valid") -> Relu() ->
                    Pooling(pool_type="max", kernel=(2,2), stride=(2,2))
                }
                image -> block(channels=[20->50]) -> FullyConnected(units=500) -> Relu() ->
                FullyConnected(units=10) -> Softmax() -> scores;
            }
        }
    """,
}


def data(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (count, 1, 28, 28), np.uint8), random.integers(0, 10, count)


def write_data(folder: Path) -> None:
    for seed, (split, count) in enumerate({"train": IMAGES, "test": BATCH}.items()):
        images, labels = data(count, seed)
        np.savez(folder / f"{split}.npz", image=images, scores_label=labels)


def end_of_epoch(*_: object) -> None:
    print(json.dumps({"kind": "epoch"}), flush=True)


def torch_loop(threads: int) -> None:
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    images, labels = map(torch.from_numpy, data(IMAGES))
    dataset = torch.utils.data.TensorDataset(images / 128 - 1, labels)
    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True)
    model = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    )
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(EPOCHS):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        end_of_epoch()


def keras_fit(threads: int) -> None:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    import keras
    from keras import layers

    images, labels = data(IMAGES)
    model = keras.Sequential(
        [
            *(layers.Conv2D(20, 5, activation="relu"), layers.MaxPool2D()),
            *(layers.Conv2D(50, 5, activation="relu"), layers.MaxPool2D()),
            *(layers.Flatten(), layers.Dense(500, activation="relu"), layers.Dense(10)),
        ]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x = (images.reshape(-1, 28, 28, 1) / 128 - 1).astype(np.float32)
    callback = keras.callbacks.LambdaCallback(on_epoch_end=end_of_epoch)
    model.fit(x, labels, BATCH, EPOCHS, verbose=0, callbacks=[callback])


def images_a_second(command: list) -> float:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as run:
        ends = [time.perf_counter() for line in run.stdout if b'"kind": "epoch"' in line]
    return IMAGES * (EPOCHS - 1) / (ends[EPOCHS - 1] - ends[0])


def main() -> None:
    peers = {"torch": torch_loop, "tensorflow": keras_fit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--backend", choices=peers, help="measure only this one")
    parser.add_argument("--peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        return peers[given.backend](given.threads)

    rows = []
    for backend in [given.backend] if given.backend else peers:
        with tempfile.TemporaryDirectory() as name:
            write_project(folder := Path(name), FILES)
            write_data(folder)
            peer = [__file__, "--peer", f"--backend={backend}", f"--threads={given.threads}"]
            commands = {"peer": [sys.executable, *peer]}
            for level in ("portable", "native"):
                settings = f"backend={{threads={given.threads}, reproducibility='{level}'}}"
                build(folder, "generate", "-D", settings, "-b", backend, "-o", level)
                script = folder / level / "generated/LeNet/train.py"
                commands[level] = [sys.executable, script, "--events"]
            speeds = {kind: [] for kind in commands}
            for _, kind in itertools.product(range(given.rounds), commands):
                speeds[kind].append(images_a_second(commands[kind]))
        theirs, *ours = map(statistics.median, speeds.values())
        rows.append([backend, f"{theirs:,.0f}", *(f"{n:,.0f} ({n / theirs:.2f} x)" for n in ours)])
    return print_table(["Backend", "Peer", "`portable`", "`native`"], rows)


if __name__ == "__main__":
    main()
