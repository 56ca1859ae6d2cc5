"""Makes model.onnx: a denoiser of one frame per call, trained by Rondo on speech in a hiss.

Usage: make_model.py build/bin model.onnx. Needs onnx.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

BINS = 129
UNITS = 32
SECONDS = "80"


def untrained() -> onnx.ModelProto:
    """Log power, a dense layer, a GRU, and a gain for each bin that also sees the bin's level."""
    rng = np.random.default_rng(0)
    shapes = {
        "encode": (BINS, UNITS),
        "encode_bias": (UNITS,),
        "w": (1, 3 * UNITS, UNITS),
        "r": (1, 3 * UNITS, UNITS),
        "b": (1, 6 * UNITS),
        "decode": (UNITS, BINS),
        "decode_bias": (BINS,),
    }
    values = {name: rng.uniform(-0.1, 0.1, shape) for name, shape in shapes.items()}
    values |= {"floor": np.array(1e-2), "scale": np.array(0.25)}
    constants = [numpy_helper.from_array(value.astype("f"), name) for name, value in values.items()]
    node = helper.make_node
    nodes = [
        node("Mul", ["noisy", "noisy"], ["squares"]),
        node("ReduceSum", ["squares"], ["power"], axes=[1]),
        node("Add", ["power", "floor"], ["floored"]),
        node("Log", ["floored"], ["level"]),
        node("Mul", ["level", "scale"], ["features"]),
        node("MatMul", ["features", "encode"], ["encoded"]),
        node("Add", ["encoded", "encode_bias"], ["shifted"]),
        node("Tanh", ["shifted"], ["x"]),
        node(
            "GRU",
            ["x", "w", "r", "b", "", "state"],
            ["", "next_state"],
            hidden_size=UNITS,
            linear_before_reset=1,
        ),
        node("MatMul", ["next_state", "decode"], ["decoded"]),
        node("Add", ["decoded", "decode_bias"], ["threshold"]),
        node("Add", ["level", "threshold"], ["logits"]),
        node("Sigmoid", ["logits"], ["gain"]),
        node("Mul", ["noisy", "gain"], ["clean"]),
    ]

    def ports(frame: str, state: str) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(frame, onnx.TensorProto.FLOAT, [1, 2, BINS]),
            helper.make_tensor_value_info(state, onnx.TensorProto.FLOAT, [1, 1, UNITS]),
        ]

    graph = helper.make_graph(
        nodes, "denoiser", ports("noisy", "state"), ports("clean", "next_state"), constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)


def main() -> None:
    programs, output = Path(sys.argv[1]).resolve(), sys.argv[2]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(untrained(), Path(folder, "model.onnx"))
        for program, *arguments in (
            ("make_sound", "speech", SECONDS, "speech.wav"),
            ("make_sound", "hiss", SECONDS, "hiss.wav"),
            ("denoise", "model.onnx", "speech.wav", "hiss.wav", "trained"),
        ):
            subprocess.run([programs / program, *arguments], cwd=folder, check=True)
        shutil.copy(Path(folder, "trained", "model.onnx"), output)


if __name__ == "__main__":
    main()
