"""Times one call of the tiny workload from C++, from Python, and from Python in onnxruntime.

Needs the rondo package, onnx and onnxruntime: python -m bench.python_call
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import rondo

ROUNDS = 300
CALLS = 50


def session_like(model: rondo.Model) -> Any:
    """The same GRU, dense layer and softmax in the fewest nodes, on one thread, time first."""
    weights = model.parameters
    gru = {name.split("/")[1]: values for name, values in weights.items() if "gru" in name}
    units = gru["recurrent_weights"].shape[1]
    zeros = np.zeros(3 * units, np.float32)
    constants = {
        "w": gru["input_weights"][None],
        "r": gru["recurrent_weights"][None],
        "b": np.concatenate([gru.get(f"{side}_bias", zeros) for side in ("input", "recurrent")])[
            None
        ],
        "dense": weights["dense_0/weights"].T,
        "bias": weights["dense_0/bias"],
    }
    nodes = [
        helper.make_node(
            "GRU", ["x", "w", "r", "b"], ["", "h"], hidden_size=units, linear_before_reset=1
        ),
        helper.make_node("MatMul", ["h", "dense"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["y"]),
    ]
    _, steps, features = model.inputs[0].shape
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [steps, 1, features])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, *model.outputs[0].shape])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(file.SerializeToString(), options, ["CPUExecutionProvider"])


def microseconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        function(*arguments)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    model = rondo.Model.load(Path(__file__).parent / "workloads/tiny.tflite")
    session = session_like(model)
    x = np.random.default_rng(0).normal(size=model.inputs[0].shape).astype(np.float32)
    feed = {"x": np.ascontiguousarray(x.transpose(1, 0, 2))}
    np.testing.assert_allclose(session.run(["y"], feed)[0][0], model.run(x), atol=1e-5)

    # They take turns, and the best round of each counts, so that a busy machine favours none.
    rounds = [
        (
            rondo.benchmark(model, seconds=0.0005).median_us,
            microseconds(model.run, x),
            microseconds(session.run, ["y"], feed),
        )
        for _ in range(ROUNDS)
    ]
    native, python, peer = np.min(rounds, axis=0)
    print(f"Rondo from C++           {native:6.2f} us")
    print(f"Rondo from Python        {python:6.2f} us, which is {python - native:.2f} more")
    print(f"onnxruntime from Python  {peer:6.2f} us, which is {peer / python:.1f} times as long")


if __name__ == "__main__":
    main()
