"""The workloads in the peers that are called from Python, each on one thread."""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ai_edge_litert
import ncnn
import numpy as np
import onnx
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import helper

from bench import onnx_peers
from bench.onnx_peers import Arrays

VERSIONS = onnx_peers.VERSIONS | {
    "ncnn": ncnn.__version__,
    "LiteRT": ai_edge_litert.__version__,
    "PyTorch": torch.__version__,
}


class Workload:
    """A model and its data, as the C++ half of the benchmark reports them (bench/engine.h)."""

    def __init__(self, path: Path, report: dict[str, Any]) -> None:
        def array(name: str, *shape: int) -> np.ndarray:
            return np.array(report["arrays"][name], np.float32).reshape(shape)

        self.path = path
        self.features, self.units = report["features"], report["units"]
        self.learning_rate = report["learning_rate"]
        self.input_weights = array("input_weights", -1, self.features)
        self.recurrent_weights = array("recurrent_weights", -1, self.units)
        self.input_bias = array("input_bias", -1)
        self.recurrent_bias = array("recurrent_bias", -1)
        self.dense_weights = array("dense_weights", -1, self.units)
        self.dense_bias = array("dense_bias", -1)
        self.x = array("x", -1, report["steps"], self.features)
        self.labels = np.array(report["arrays"]["labels"], np.int64)


@dataclass
class Peer:
    call: Callable[[], Any]  # What is timed.
    read: Callable[[Any], Any]  # From what `call` returned to the result that is checked.
    idle: Callable[[], Any]  # The same way into the library, for no work. Its time is taken off.


def onnx_workload(
    w: Workload, steps: int, streams: bool = False
) -> tuple[onnx.ModelProto, Arrays, Arrays]:
    """The model, and arrays for its inputs and outputs. A stream's state is among them."""
    inputs = {"x": np.resize(w.x[0], (steps, 1, w.features))}
    outputs = {"y": np.zeros((1, len(w.dense_bias)), np.float32)}
    if streams:
        inputs["h0"], outputs["h"] = np.zeros((2, 1, 1, w.units), np.float32)
    gru_inputs = ["x", "w", "u", "b", *(["", "h0"] if streams else [])]
    nodes = [
        helper.make_node("GRU", gru_inputs, ["", "h"], hidden_size=w.units, linear_before_reset=1),
        helper.make_node("Squeeze", ["h", "first"], ["last"]),
        helper.make_node("Gemm", ["last", "dense", "bias"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["y"]),
    ]
    constants = {
        "w": w.input_weights[None],
        "u": w.recurrent_weights[None],
        "b": np.concatenate([w.input_bias, w.recurrent_bias])[None],
        "first": np.zeros(1, np.int64),
        "dense": w.dense_weights,
        "bias": w.dense_bias,
    }
    return onnx_peers.make_model(nodes, inputs, outputs, constants), inputs, outputs


def make_onnx_peer(bind: onnx_peers.Binder, w: Workload, task: str) -> Peer | None:
    if task not in ("infer", "step"):
        return None
    streams = task == "step"
    model, inputs, outputs = onnx_workload(w, 1 if streams else w.x.shape[1], streams)
    later_steps = iter(w.x[0, 1:])

    def read(_: object) -> np.ndarray:
        if streams:  # Moving on to the next step is left out of the time.
            inputs["x"][:], inputs["h0"][:] = next(later_steps), outputs["h"]
        return outputs["y"]

    return Peer(bind(model, inputs, outputs), read, onnx_peers.bind_nothing(bind))


def reset_first(array: np.ndarray) -> np.ndarray:
    """From our order of the gates to that of ncnn and PyTorch."""
    z, r, n = np.split(array, 3)
    return np.concatenate([r, z, n])


def make_ncnn(w: Workload, task: str) -> Peer | None:
    if task not in ("infer", "step"):
        return None
    classes = len(w.dense_bias)
    layers = f"""7767517
        5 6
        Input x 0 1 x
        Input h0 0 1 h0
        GRU gru 2 2 x h0 sequence h 0={w.units} 1={w.input_weights.size} 2=0
        InnerProduct dense 1 1 h logits 0={classes} 1=1 2={w.dense_weights.size}
        Softmax softmax 1 1 logits y 0=-1 1=1"""
    # It has one bias for each of r and z, and two for n. A zero before an array says float32.
    both, tag = reset_first(w.input_bias + w.recurrent_bias), np.zeros(1, np.float32)
    biases = [both[: 2 * w.units], w.input_bias[-w.units :], w.recurrent_bias[-w.units :]]
    arrays = [tag, reset_first(w.input_weights), tag, *biases, tag]
    arrays += [reset_first(w.recurrent_weights), tag, w.dense_weights, w.dense_bias]
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = net.opt.use_fp16_storage = False
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "param").write_text(layers)
        Path(scratch, "bin").write_bytes(b"".join(array.tobytes() for array in arrays))
        if net.load_param(f"{scratch}/param") != 0 or net.load_model(f"{scratch}/bin") != 0:
            raise RuntimeError("ncnn refused the workload")
    x = w.x[0, : 1 if task == "step" else None].copy()
    state = np.zeros((1, w.units), np.float32)
    x_mat, state_mat = ncnn.Mat(x), ncnn.Mat(state)
    later_steps = iter(w.x[0, 1:])

    def extract(name: str) -> Any:
        extractor = net.create_extractor()
        extractor.input("x", x_mat)
        extractor.input("h0", state_mat)
        return extractor.extract(name)[1]

    def read(y: Any) -> np.ndarray:
        if task == "step":
            state[:], x[:] = np.array(extract("h")), next(later_steps)
        return np.array(y)

    return Peer(partial(extract, "y"), read, partial(extract, "h0"))


def make_litert(w: Workload, task: str) -> Peer | None:
    if task != "infer":  # The file takes a whole window.
        return None
    interpreter = Interpreter(model_path=str(w.path), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], w.x[:1])
    output = interpreter.get_output_details()[0]["index"]
    return Peer(
        interpreter.invoke,
        lambda _: interpreter.get_tensor(output),
        interpreter.reset_all_variables,
    )


def make_pytorch(w: Workload, task: str) -> Peer:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    gru = (
        torch.nn.GRUCell(w.features, w.units)
        if task == "step"
        else torch.nn.GRU(w.features, w.units)
    )
    arrays = (w.input_weights, w.recurrent_weights, w.input_bias, w.recurrent_bias)
    for parameter, array in zip(gru.parameters(), arrays, strict=True):
        parameter.data.copy_(torch.tensor(reset_first(array)))
    dense = torch.nn.Linear(w.units, len(w.dense_bias))
    dense.weight.data, dense.bias.data = torch.tensor(w.dense_weights), torch.tensor(w.dense_bias)
    batch = int(task.removeprefix("train_")) if task.startswith("train_") else 1
    x = torch.tensor(w.x[:batch]).transpose(0, 1).contiguous()
    labels = torch.tensor(w.labels[:batch])
    steps, state = itertools.cycle(x.unbind()), torch.zeros(1, w.units)
    optimizer = torch.optim.Adam(
        [*gru.parameters(), *dense.parameters()], w.learning_rate, fused=True
    )

    @torch.inference_mode()
    def infer() -> torch.Tensor:
        return dense(gru(x)[1]).softmax(-1)

    @torch.inference_mode()
    def step() -> torch.Tensor:
        nonlocal state
        state = gru(next(steps), state)
        return dense(state).softmax(-1)

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(dense(gru(x)[1][0]), labels)
        loss.backward()
        optimizer.step()
        return loss

    identity = torch.nn.Identity()

    @torch.inference_mode()
    def idle() -> torch.Tensor:
        return identity(identity(x))

    call = {"infer": infer, "step": step}.get(task, train)
    return Peer(call, lambda result: result.detach().numpy(), idle)


MAKERS: dict[str, Callable[[Workload, str], Peer | None]] = {
    **{name: partial(make_onnx_peer, bind) for name, bind in onnx_peers.BINDERS.items()},
    "ncnn": make_ncnn,
    "LiteRT": make_litert,
    "PyTorch": make_pytorch,
}
