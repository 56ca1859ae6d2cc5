"""Writes the two models of this folder, and data for both. Needs NumPy and onnx."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)

# A GRU in its first published form, whose update gate weighs the candidate.
ADMITTING_GRU = """
g (float[1,5,3] x) => (float[1,2] y) {
  h0 = Constant<value = float[1,4] {0, 0, 0, 0}>()
  steps = Transpose<perm = [1, 0, 2]>(x)
  last = Scan<num_scan_inputs = 1, body = step (float[1,4] h, float[1,3] t) => (float[1,4] next) {
    a = Gemm<transB = 1>(t, W, b)
    c = MatMul(h, U)
    ar, az, an = Split<axis = 1>(a)
    cr, cz, cn = Split<axis = 1>(c)
    sr = Add(ar, cr)  r = Sigmoid(sr)
    sz = Add(az, cz)  z = Sigmoid(sz)
    rn = Mul(r, cn)  sn = Add(an, rn)  n = Tanh(sn)
    change = Sub(n, h)  taken = Mul(z, change)  next = Add(h, taken)
  }>(h0, steps)
  y = Gemm<transB = 1>(last, head_weight, head_bias)
}"""

# Tensors that loading merges, drops, cuts, reorders and transposes, and a decay that is read twice.
MIXED = """
g (float[1,5,3] x) => (float[1,2] y) <int64[3] flat = {5, 1, 4}, int64[1] first = {0}> {
  channels = Transpose<perm = [0, 2, 1]>(x)
  normal = BatchNormalization(channels, gamma, beta, mean, variance)
  steps = Transpose<perm = [2, 0, 1]>(normal)
  both = LSTM<hidden_size = 2, direction = "bidirectional">(steps, W, R, B, "", h0)
  rows = Reshape(both, flat)
  row = Unsqueeze(decay, first)
  start = Constant<value = float[1,4] {0, 0, 0, 0}>()
  last = Scan<num_scan_inputs = 1, body = step (float[1,4] s, float[1,4] t) => (float[1,4] next) {
    rate = Sigmoid(row)  kept = Mul(rate, s)  taken = Mul(decay, t)  next = Add(kept, taken)
  }>(start, rows)
  product = MatMul(last, head_weight)
  y = Add(product, head_bias)
}"""


def write(name: str, text: str, shapes: dict[str, tuple[int, ...]]) -> None:
    model = parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    for tensor, shape in shapes.items():
        low = 0.5 if tensor in ("gamma", "variance") else -1
        values = np.zeros(shape) if tensor == "h0" else RANDOM.uniform(low, 1, shape)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), tensor))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / name)


def main() -> None:
    gru = {"W": (12, 3), "b": (12,), "U": (4, 12), "head_weight": (2, 4), "head_bias": (2,)}
    write("admitting_gru.onnx", ADMITTING_GRU, gru)
    norm = dict.fromkeys(("gamma", "beta", "mean", "variance"), (3,))
    lstm = {"W": (2, 8, 3), "R": (2, 8, 2), "B": (2, 16), "h0": (2, 1, 2)}
    rest = {"decay": (4,), "head_weight": (4, 2), "head_bias": (2,)}
    write("mixed.onnx", MIXED, {**norm, **lstm, **rest})
    np.save(HERE / "x.npy", RANDOM.normal(size=(6, 5, 3)).astype(np.float32))
    np.save(HERE / "y.npy", RANDOM.normal(size=(6, 2)).astype(np.float32))


if __name__ == "__main__":
    main()
