"""The peers that are called from Python: onnxruntime, LiteRT and PyTorch, each on one thread."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
import onnx
import onnxruntime
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper

VERSIONS = {
    "onnxruntime": onnxruntime.__version__,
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


def onnx_session(nodes: list, inputs: dict, outputs: dict, constants: dict) -> Callable[[], None]:
    """A call that runs the graph on the arrays in `inputs` and `outputs`, which are bound once."""

    def ports(arrays: dict) -> list:
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
            for name, array in arrays.items()
        ]

    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "workload", ports(inputs), ports(outputs), initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)

    def run(_keep_alive: tuple = (inputs, outputs)) -> None:
        session.run_with_iobinding(binding)

    return run


def make_onnxruntime(w: Workload, task: str) -> Peer | None:
    if task not in ("infer", "step"):
        return None
    x = w.x[0, : 1 if task == "step" else None, None].copy()
    state, next_state = np.zeros((2, 1, 1, w.units), np.float32)
    y = np.zeros((1, 1, len(w.dense_bias)), np.float32)
    inputs, outputs = {"x": x}, {"y": y}
    if task == "step":
        inputs["h0"], outputs["h"] = state, next_state
    gru_inputs = ["x", "w", "u", "b", "", "h0" if task == "step" else ""]
    nodes = [
        helper.make_node("GRU", gru_inputs, ["", "h"], hidden_size=w.units, linear_before_reset=1),
        helper.make_node("MatMul", ["h", "dense"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["y"]),
    ]
    constants = {
        "w": w.input_weights[None],
        "u": w.recurrent_weights[None],
        "b": np.concatenate([w.input_bias, w.recurrent_bias])[None],
        "dense": w.dense_weights.T,
        "bias": w.dense_bias,
    }
    later_steps = iter(w.x[0, 1:])

    def read(_: None) -> np.ndarray:
        if task == "step":  # Moving on to the next step is left out of the time.
            x[:], state[:] = next(later_steps), next_state
        return y

    identity = [helper.make_node("Identity", ["x"], ["y"])]
    idle = onnx_session(identity, {"x": y.copy()}, {"y": y.copy()}, {})
    return Peer(onnx_session(nodes, inputs, outputs, constants), read, idle)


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
        z, r, n = np.split(array, 3)
        parameter.data.copy_(torch.tensor(np.concatenate([r, z, n])))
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
    "onnxruntime": make_onnxruntime,
    "LiteRT": make_litert,
    "PyTorch": make_pytorch,
}
