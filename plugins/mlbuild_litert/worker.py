"""A program that runs a .tflite file in LiteRT: `worker.py MODEL INPUTS OUTPUTS`.

The last two are safetensors files with an array for each port, and a row for each sample.
"""

import sys

import numpy as np
import safetensors.numpy
from ai_edge_litert.interpreter import Interpreter


def main(model: str, source: str, destination: str) -> None:
    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    inputs = {x["name"]: x for x in interpreter.get_input_details()}
    outputs = {y["name"]: y for y in interpreter.get_output_details()}
    given = safetensors.numpy.load_file(source)
    count = len(next(iter(given.values())))
    found = {port: np.empty((count, *y["shape"][1:]), y["dtype"]) for port, y in outputs.items()}
    for row in range(count):
        for port, x in inputs.items():
            interpreter.set_tensor(x["index"], given[port][row : row + 1])
        interpreter.invoke()
        for port, y in outputs.items():
            found[port][row : row + 1] = interpreter.get_tensor(y["index"])
    safetensors.numpy.save_file(found, destination)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (RuntimeError, ValueError) as refusal:
        sys.exit(str(refusal))
