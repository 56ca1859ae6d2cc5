"""Times cells that are no GRU or LSTM, which Rondo and onnxruntime get as an ONNX Scan."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from bench import onnx_peers, report
from bench.timing import Rondo, in_turns, timer

STEPS, FEATURES, UNITS, CLASSES, BATCH = 128, 16, 64, 8, 8
Weights = dict[str, torch.Tensor]


def min_gru(p: Weights, x: torch.Tensor) -> torch.Tensor:
    """The last state for x of [steps,batch,features]. The gates are made for all steps at once."""
    gate, candidate = torch.nn.functional.linear(x, p["w"], p["b"]).chunk(2, -1)
    h = torch.zeros(x.shape[1], UNITS)
    for z, n in zip(gate.sigmoid().unbind(), candidate.unbind(), strict=True):
        h = torch.lerp(h, n, z)
    return h


def norm_gru(p: Weights, x: torch.Tensor) -> torch.Tensor:
    def normalised(values: torch.Tensor, side: str) -> torch.Tensor:
        return torch.nn.functional.layer_norm(values, (3 * UNITS,), p[f"s{side}"], p[f"b{side}"])

    h = torch.zeros(x.shape[1], UNITS)
    for own in normalised(x @ p["w"].T, "x").unbind():
        xz, xr, xn = own.chunk(3, -1)
        hz, hr, hn = normalised(h @ p["u"].T, "h").chunk(3, -1)
        h = torch.lerp((xn + (xr + hr).sigmoid() * hn).tanh(), h, (xz + hz).sigmoid())
    return h


# For each cell: its PyTorch form, its weights' shapes, and one step from h and x to next.
CELLS: dict[str, tuple[Callable[[Weights, torch.Tensor], torch.Tensor], dict[str, Any], str]] = {
    "minGRU": (
        min_gru,
        {"w": (2 * UNITS, FEATURES), "b": (2 * UNITS,)},
        """both = Gemm<transB = 1>(x, w, b)  gate, n = Split<axis = 1>(both)  z = Sigmoid(gate)
           change = Sub(n, h)  part = Mul(z, change)  next = Add(h, part)""",
    ),
    "layer-normalised GRU": (
        norm_gru,
        {"w": (3 * UNITS, FEATURES), "u": (3 * UNITS, UNITS)}
        | {name: (3 * UNITS,) for name in ("sx", "bx", "sh", "bh")},
        """wx = Gemm<transB = 1>(x, w)  own = LayerNormalization(wx, sx, bx)
           uh = Gemm<transB = 1>(h, u)  past = LayerNormalization(uh, sh, bh)
           xz, xr, xn = Split<axis = 1>(own)  hz, hr, hn = Split<axis = 1>(past)
           az = Add(xz, hz)  z = Sigmoid(az)  ar = Add(xr, hr)  r = Sigmoid(ar)
           reset = Mul(r, hn)  an = Add(xn, reset)  n = Tanh(an)
           change = Sub(h, n)  part = Mul(z, change)  next = Add(n, part)""",
    ),
}


def write_model(path: Path, step: str, weights: Weights) -> None:
    state = f"float[1,{UNITS}]"
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        cell (float[1,{STEPS},{FEATURES}] window) => (float[1,{CLASSES}] y) {{
            last = Scan(zeros, window) <num_scan_inputs = 1, scan_input_axes = [1],
                body = step ({state} h, float[1,{FEATURES}] x) => ({state} next) {{ {step} }}>
            logits = Gemm<transB = 1>(last, head, bias)
            y = Softmax(logits) }}""")
    for name, values in (weights | {"zeros": torch.zeros(1, UNITS)}).items():
        model.graph.initializer.append(numpy_helper.from_array(values.detach().numpy(), name))
    onnx.save(model, path)


def measure(rondo: Rondo, name: str, path: Path, seconds: float) -> list[float]:
    """Seconds for Rondo's and onnxruntime's inference, then Rondo's and PyTorch's training."""
    cell, shapes, step = CELLS[name]
    torch.manual_seed(0)
    torch.set_num_threads(1)
    shapes = shapes | {"head": (CLASSES, UNITS), "bias": (CLASSES,)}
    weights = {key: (0.2 * torch.randn(shape)).requires_grad_() for key, shape in shapes.items()}
    write_model(path, step, weights)
    x, labels = torch.randn(STEPS, BATCH, FEATURES), torch.randint(CLASSES, (BATCH,))
    optimizer = torch.optim.Adam(weights.values(), fused=True)

    def logits() -> torch.Tensor:
        return torch.nn.functional.linear(cell(weights, x), weights["head"], weights["bias"])

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(), labels).backward()
        optimizer.step()

    session = onnx_peers.session_of(onnx.load(path))
    feed = {"window": x[None, :, 0].contiguous().numpy()}
    np.save(path.with_suffix(".npy"), feed["window"])
    printed = rondo("run", path, f"--input={path.with_suffix('.npy')}")
    for other in (session.run(None, feed)[0][0], logits()[0].softmax(-1).detach().numpy()):
        np.testing.assert_allclose(np.array(printed.split(b","), np.float32), other, atol=1e-4)

    timers = {
        "infer": rondo.timer(path),
        "onnxruntime": timer(lambda: session.run(None, feed)),
        "train": rondo.timer(path, "--mode=train", f"--batch_size={BATCH}"),
        "PyTorch": timer(train),
    }
    return list(in_turns(seconds, timers).values())


def table(rondo: Rondo, seconds: float) -> str:
    rows = []
    tasks = [("Inference", "onnxruntime"), (f"Training, batch {BATCH}", "PyTorch")]
    with tempfile.TemporaryDirectory() as scratch:
        for name in CELLS:
            times = measure(rondo, name, Path(scratch, "cell.onnx"), seconds)
            for (task, peer), ours, theirs in zip(tasks, times[::2], times[1::2], strict=True):
                ours_text, theirs_text = report.microseconds(ours), report.microseconds(theirs)
                rows.append([name, task, peer, ours_text, theirs_text, f"**{theirs / ours:.1f}×**"])
    return report.markdown(["Cell", "Task", "Peer", "Rondo", "The peer", "Lead"], rows, labels=3)
