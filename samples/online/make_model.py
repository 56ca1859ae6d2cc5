"""Writes an untrained GRU of 16 units with a linear read-out at every step. Needs onnx.

Usage: make_model.py model.onnx && rondo convert model.onnx model.circle
"""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

STEPS = 25
UNITS = 16


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = {
        "w": (1, 3 * UNITS, 1),
        "r": (1, 3 * UNITS, UNITS),
        "b": (1, 6 * UNITS),
        "read_out": (UNITS, 1),
        "offset": (1,),
    }
    constants = [
        numpy_helper.from_array((rng.uniform(-1, 1, shape) / UNITS**0.5).astype("f"), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Transpose", ["power"], ["x"], perm=[1, 0, 2]),
        helper.make_node(
            "GRU", ["x", "w", "r", "b"], ["y"], hidden_size=UNITS, linear_before_reset=1
        ),
        helper.make_node("Squeeze", ["y"], ["steps_first"], axes=[1]),
        helper.make_node("Transpose", ["steps_first"], ["states"], perm=[1, 0, 2]),
        helper.make_node("MatMul", ["states", "read_out"], ["product"]),
        helper.make_node("Add", ["product", "offset"], ["temperature"]),
    ]
    power, temperature = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, STEPS, 1])
        for name in ("power", "temperature")
    )
    graph = helper.make_graph(nodes, "heater", [power], [temperature], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)]), sys.argv[1])


if __name__ == "__main__":
    main()
