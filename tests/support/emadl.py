"""Projects laid out as EMADL2CPP's users have them: no manifest, and HDF5 data."""

import shutil
from pathlib import Path

import h5py
import numpy as np

from support.projects import CONFIGURATION, NETWORK

TWO_NETWORKS = """\
component Pair {
    ports in Q^{2} point, out Q(0:1)^{2} first, out Q(0:1)^{2} second, out Q one;
    instance Net a, b;
    connect point -> a.point, b.point;
    connect a.scores -> first;
    connect b.scores -> second;
    connect 1 -> one;
}
"""


def write_h5(folder, seed=0, names=("point", "scores_label"), scale=1):
    """Points, and whether each is on the right. An odd seed turns that round."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, split in enumerate(("train", "test")):
        points = np.random.default_rng([seed, index]).uniform(-2, 2, (60, 2)).astype(np.float32)
        with h5py.File(folder / f"{split}.h5", "w") as file:
            file[names[0]] = points * scale
            file[names[1]] = ((points[:, 0] > 0) ^ seed % 2).astype(np.float32)


def old_project(project):
    shutil.copy(Path(__file__).with_name("toy_backend.py"), project.folder)
    return project.write("models/Net.emadl", NETWORK).write("models/Net.conf", CONFIGURATION)


def old_options(root="Net"):
    return "-m", "models", "-r", root, "-D", 'project.plugins=["toy_backend.py"]', "-b", "TOY"
