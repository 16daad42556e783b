"""What about this machine can change trained weights.

This file imports only the standard library, since it runs before any framework is loaded.
"""

import os
import platform
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from .installed import version

_TUNING_PREFIXES = (
    "ATEN_", "DNNL_", "GOMP_", "KMP_", "MKL_", "MKLDNN_", "NPY_", "NVIDIA_TF32", "OMP_", "ONEDNN_",
    "OPENBLAS_NUM_THREADS", "TF_", "TORCH_", "VECLIB_", "XLA_",
)  # fmt: skip


def processor() -> tuple[str, bool]:
    """The processor's name, and whether it is known to be an x86-64 with AVX2."""
    fields: dict[str, str] = {}
    if sys.platform == "linux":
        with Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
            for line in iter(lines.readline, "\n"):
                if not line:
                    break
                name, _, value = line.partition(":")
                fields[name.strip()] = value.strip()
    details = [fields[name] for name in ("model name", "model", "CPU part") if name in fields]
    has_avx2 = {"avx2", "fma"} <= set(fields.get("flags", "").split())
    return " ".join([platform.machine(), *(details or [platform.processor()])]), has_avx2


def describe(level: str, libraries: Iterable[str]) -> dict[str, str | None]:
    """A library that is installed under several names is given as `a|b`; a missing one is None."""
    name, has_avx2 = processor()
    level = "native" if level == "portable" and not has_avx2 else level
    kind = f"{sys.platform} {'x86_64 with AVX2' if level == 'portable' else name}"
    versions = {library.partition("|")[0]: version(library) for library in libraries}
    return {"reproducibility": level, "platform": "any" if level == "exact" else kind, **versions}


def set_environment(settings: Mapping[str, str], threads: int) -> None:
    """Replaces whatever tuning the caller's shell holds, which would change the result."""
    for name in [name for name in os.environ if name.startswith(_TUNING_PREFIXES)]:
        del os.environ[name]
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)
    os.environ.update(settings)


def keep_to_loopback() -> None:
    """Workers on one machine need not listen on its network."""
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if sys.platform != "win32" else ():
        os.environ[name] = "lo" if sys.platform == "linux" else "lo0"


def keep_freed_memory() -> None:
    """Otherwise glibc returns each step's tensors to the system, which must clear them again."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 25)
