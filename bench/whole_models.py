"""Times published models, which have convolutions and much else around their recurrent layers."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench import onnx_peers, report
from bench.onnx_peers import Arrays
from bench.timing import Rondo, in_turns, timer


def from_corpus(case: Path) -> tuple[onnx.ModelProto, Arrays]:
    model = onnx.load(case / "model.onnx")
    ports = enumerate(model.graph.input)
    return model, {port.name: np.load(case / f"input_{i}.npy") for i, port in ports}


def silero(wheel: Path) -> tuple[onnx.ModelProto, Arrays]:
    with zipfile.ZipFile(wheel) as files:
        model = onnx.load_from_string(files.read("silero_vad/data/silero_vad_16k_op15.onnx"))
    model.graph.input.remove(next(port for port in model.graph.input if port.name == "sr"))
    model.graph.initializer.append(numpy_helper.from_array(np.array(16000), "sr"))
    random = np.random.default_rng(0)
    shapes = {"input": (1, 576), "state": (2, 1, 128)}
    return model, {name: random.normal(0, 0.2, shapes[name]).astype(np.float32) for name in shapes}


def measure(
    rondo: Rondo, model: onnx.ModelProto, inputs: Arrays, folder: Path, seconds: float
) -> dict[str, float]:
    """Every engine gets the model at the inputs' sizes, and must agree with Rondo."""
    for port in model.graph.input:
        for axis, size in zip(
            port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True
        ):
            axis.dim_value = size
        np.save(folder / port.name, inputs[port.name])
    path = folder / "model.onnx"
    onnx.save(model, path)
    files = {port.name: folder / f"output_{i}.npy" for i, port in enumerate(model.graph.output)}
    given = ",".join(f"{folder / port.name}.npy" for port in model.graph.input)
    rondo("run", path, f"--input={given}", f"--output={','.join(map(str, files.values()))}")
    expected = {name: np.load(file) for name, file in files.items()}

    timers = {"Rondo": rondo.timer(path), "mixed": rondo.timer(path, "--precision=mixed")}
    for peer, bind in onnx_peers.BINDERS.items():
        outputs = {name: np.zeros_like(array) for name, array in expected.items()}
        call = bind(model, inputs, outputs)
        call()
        for name, array in outputs.items():
            np.testing.assert_allclose(array, expected[name], 1e-3, 1e-4, err_msg=f"{peer}, {name}")
        timers |= {peer: timer(call), f"idle {peer}": timer(onnx_peers.bind_nothing(bind))}
    times = in_turns(seconds, timers)
    return times | {peer: times[peer] - times[f"idle {peer}"] for peer in onnx_peers.BINDERS}


def table(rondo: Rondo, corpus: Path, silero_wheel: Path, seconds: float) -> str:
    models = {
        "GTCRN, one frame": from_corpus(corpus / "outside/wild/gtcrn_stream"),
        "DeepFilterNet3's encoder, 8 frames": from_corpus(corpus / "outside/wild/dfn3_enc"),
        "Silero VAD, 32 ms": silero(silero_wheel),
    }
    engines = ["Rondo", *onnx_peers.BINDERS]
    rows = []
    for name, (model, inputs) in models.items():
        with tempfile.TemporaryDirectory() as scratch:
            times = measure(rondo, model, inputs, Path(scratch), seconds)
        lead = min(times[peer] for peer in onnx_peers.BINDERS) / times["Rondo"]
        texts = [report.microseconds(times[engine]) for engine in engines]
        rows.append([name, *texts, f"**{lead:.2f}×**", report.microseconds(times["mixed"])])
    return report.markdown(["Model", *engines, "Lead", "Rondo, mixed"], rows, labels=1)
