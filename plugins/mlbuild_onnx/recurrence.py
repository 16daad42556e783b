"""How ONNX lays out the weights of recurrent layers."""

from mlbuild.api.graphs import ops

GATE_ORDER: dict[ops.Cell, list[int]] = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 2, 3, 1]}
"""Where ONNX has each of mlbuild's gates."""
