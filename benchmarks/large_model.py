"""The time and the peak memory to package and to compile ResNet-50, of 25.6 million parameters."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import MLBUILD, build, own_cache, print_table, write_project

ROWS = 24
FILES = {
    "mlbuild.toml": """
        project = { name = "large", root = "ResNet50" }
        datasets.noise = { train = "train.npz", test = "test.npz" }
        components.ResNet50 = { dataset = "noise", config = { num_epoch = 1, batch_size = 4 } }
    """,
    "models/ResNet50.emadl": """
        component ResNet50 {
            ports in Z(0:255)^{3,224,224} x, out Q(0:1)^{1000} y;
            implementation CNN {
                def conv(k, n, stride = 1) {
                    Convolution(kernel=(k,k), channels=n, stride=stride) -> BatchNorm()
                }
                def block(n, stride = 1, projects = false) {
                    (conv(k=1, n=n) -> Relu() -> conv(k=3, n=n, stride=stride) -> Relu() ->
                     conv(k=1, n=4*n) | conv(k=1, n=4*n, stride=stride, ?=projects)) ->
                    Add() -> Relu()
                }
                def stage(n, stride, more) {
                    block(n=n, stride=stride, projects=true) -> block(n=n, ->=more)
                }
                x -> conv(k=7, n=64, stride=2) -> Relu() ->
                Pooling(pool_type="max", kernel=3, stride=2) ->
                stage(n=[64->128->256->512], stride=[1->2->2->2], more=[2->3->5->2]) ->
                GlobalPooling(pool_type="avg") -> FullyConnected(units=1000) -> Softmax() -> y;
            }
        }
    """,
}


def cost(folder: Path, *command: object) -> str:
    """The memory is that of the largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=folder, env=own_cache(folder))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_project(folder := Path(scratch), FILES)
        for seed, split in enumerate(("train", "test")):
            images = np.random.default_rng(seed).integers(0, 256, (ROWS, 3, 224, 224), np.uint8)
            np.savez(folder / split, x=images, y_label=np.arange(ROWS))
        build(folder, "train")
        package, rows = folder / "target/packages/host", []
        for precision in "float32", "int8":
            choice = f"targets.host.precision={precision}"
            rows.append([precision, cost(folder, *MLBUILD, "-q", "package", "-D", choice)])
            sources = *package.glob("src/*.c"), package / "examples/main.c"
            for compiler in "gcc", "clang":
                flags = "-O2", "-march=native", f"-I{package}/include"
                rows[-1].append(cost(folder, compiler, *flags, *sources, "-o", "main"))
                subprocess.run([folder / "main"], check=True, capture_output=True)  # its self-test
    print_table(["Precision", "Package", "Compile with gcc", "With clang"], rows)


if __name__ == "__main__":
    main()
