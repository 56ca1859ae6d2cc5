"""Exports the tf2onnx Loop cases beside this file.

Needs TensorFlow, tf_keras and tf2onnx. The golden outputs are Keras's, confirmed by onnxruntime.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
import tf_keras as keras
from tf_keras import layers

ATOL = 1e-5


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    declared: tuple[int | None, ...]  # None is a dynamic axis.
    shape: tuple[int, ...]
    make_layers: Callable[[], list[Any]]
    fuses_to: dict[str, int]


CASES = [
    Case(
        "loop_wake_word",
        "Reset-before GRU with hard-sigmoid gates and a linear candidate; the batch is dynamic.",
        (None, 7, 3),
        (2, 7, 3),
        lambda: [
            layers.GRU(
                5, activation="linear", recurrent_activation="hard_sigmoid", reset_after=False
            ),
            layers.Dense(1, activation="sigmoid"),
        ],
        {"GRU": 1},
    ),
    Case(
        "loop_sequence",
        "GRU that returns its sequence.",
        (1, 6, 3),
        (1, 6, 3),
        lambda: [layers.GRU(4, return_sequences=True), layers.Dense(2)],
        {"GRU": 1},
    ),
    Case(
        "loop_dynamic",
        "Two GRUs; batch and time are dynamic.",
        (None, None, 3),
        (2, 9, 3),
        lambda: [
            layers.GRU(4, return_sequences=True),
            layers.GRU(5),
            layers.Dense(2, activation="softmax"),
        ],
        {"GRU": 2},
    ),
    Case(
        "loop_bidirectional_lstm",
        "Bidirectional LSTM, then a simple RNN; the batch is dynamic.",
        (None, 5, 3),
        (2, 5, 3),
        lambda: [layers.Bidirectional(layers.LSTM(4, return_sequences=True)), layers.SimpleRNN(2)],
        {"LSTM": 2, "RNN": 1},
    ),
    Case(
        "loop_masked",
        "Masking, then a GRU.",
        (2, 6, 3),
        (2, 6, 3),
        lambda: [layers.Masking(), layers.GRU(4)],
        {"GRU": 1},
    ),
]


def keep_loops() -> None:
    """Turns off the rewriters that would replace a loop by an ONNX GRU or LSTM node."""
    for name in dir(tf2onnx.tfonnx):
        if name.startswith("rewrite") and ("gru" in name or "lstm" in name):
            setattr(tf2onnx.tfonnx, name, lambda graph, _: graph.get_nodes())


def write(case: Case, folder: Path) -> None:
    rng = np.random.default_rng(1)
    model = keras.Sequential([keras.Input(batch_shape=case.declared), *case.make_layers()])
    model.set_weights([rng.uniform(-0.7, 0.7, w.shape) for w in model.get_weights()])
    x = rng.normal(size=case.shape).astype(np.float32)
    x[0, -2:] = 0  # Steps for a mask to skip.
    y = model(x).numpy()

    signature = [tf.TensorSpec(case.declared, name="x")]
    proto, _ = tf2onnx.convert.from_function(tf.function(model), signature, opset=13)
    data = proto.SerializeToString()
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(data).run(None, {"x": x})[0], y, atol=ATOL / 3
    )
    if not any(node.op_type == "Loop" for node in proto.graph.node):
        raise ValueError(f"{case.name} has no Loop")

    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(data)
    np.save(folder / "input_0.npy", x)
    np.save(folder / "output_0.npy", y)
    info = {
        "description": case.description,
        "producer": f"tf2onnx {tf2onnx.__version__}",
        "model": "model.onnx",
        "atol": ATOL,
        "fuses_to": case.fuses_to,
    }
    (folder / "case.json").write_text(json.dumps(info, indent=2) + "\n")


if __name__ == "__main__":
    keep_loops()
    for each in CASES:
        write(each, Path(__file__).parent / each.name)
