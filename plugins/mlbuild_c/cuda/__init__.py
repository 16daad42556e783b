"""The CUDA target: the C emitter's steps as kernels, which one CUDA graph replays."""
