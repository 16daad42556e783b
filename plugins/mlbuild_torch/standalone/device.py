"""Sets PyTorch up to give the same results on every run."""

import torch
from runtime.framework import no_gpu


def configure(name: str, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    if name != "cpu":
        if int(name.partition(":")[2] or 0) >= torch.cuda.device_count():
            raise no_gpu(name, "torch")
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)
