"""Sets TensorFlow up to give the same results on every run."""

import tensorflow as tf
from runtime.framework import no_gpu


def configure(device: str, threads: int) -> None:
    gpus, index = tf.config.list_physical_devices("GPU"), int(device.partition(":")[2] or 0)
    if device != "cpu" and index >= len(gpus):
        raise no_gpu(device, "tensorflow")
    tf.config.set_visible_devices([] if device == "cpu" else gpus[index], "GPU")
    if device != "cpu":  # or else it takes all its memory, and no other task can use the GPU
        tf.config.experimental.set_memory_growth(gpus[index], True)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_op_determinism()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    # They would turn a quotient into a product with a reciprocal or an inverse root, which each
    # processor estimates in its own way.
    rewrites = ("arithmetic_optimization", "constant_folding")
    tf.config.optimizer.set_experimental_options(dict.fromkeys(rewrites, False))
