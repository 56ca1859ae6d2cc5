"""Makes the quantised cases beside this file with onnxruntime, which also gives their outputs."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from make_ops import build
from onnxruntime import quantization

NODES = """
    c = Transpose<perm=[0,2,1]>(x)
    a = Conv<pads=[1,1]>(c, w_5x4x3, w_5) positive = Relu(a)
    pooled = MaxPool<kernel_shape=[2]>(positive)
    t = Transpose<perm=[2,0,1]>(pooled)
    steps, state = LSTM<hidden_size=3, direction="bidirectional">(t, w_2x12x5, w_2x12x3, w_2x24)
    product = MatMul(steps, w_3x4) hidden = Add(product, w_4) gate = Sigmoid(hidden)
    gated = Mul(hidden, gate) rows = Flatten<axis=3>(gated)
    y0 = Gemm<transB=1>(rows, w_2x4, w_2)
"""
X = np.random.default_rng(2).normal(size=(1, 7, 4)).astype(np.float32)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.feeds = [{"x": X}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.feeds.pop() if self.feeds else None


def dynamic_by_channel(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True)


def dynamic_optimised(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(source, source.with_name("plain.onnx"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source.with_name("plain.onnx"), options)


def integer_operators(source: Path, target: Path) -> None:
    quantization.quantize_static(
        source,
        target,
        Calibration(),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
    )


def write(quantize: Callable[[Path, Path], None]) -> None:
    folder = Path(__file__).parent / quantize.__name__
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(build(17, NODES, np.random.default_rng(1)), Path(scratch) / "float.onnx")
        quantize(Path(scratch) / "float.onnx", folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    np.save(folder / "input_0.npy", X)
    np.save(folder / "output_0.npy", session.run(None, {"x": X})[0])
    info = {
        "producer": f"onnxruntime {onnxruntime.__version__}",
        "model": "model.onnx",
        "atol": 1e-4,
    }
    (folder / "case.json").write_text(json.dumps(info, indent=2) + "\n")


if __name__ == "__main__":
    for form in (dynamic_by_channel, dynamic_optimised, integer_operators):
        write(form)
