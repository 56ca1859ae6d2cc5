#!/usr/bin/env python3
"""Check what `rondo convert` writes with the formats' own tools, for a folder of golden cases.

    check_exports.py --rondo build/bin/rondo CASES...

A case is a folder with a case.json, a model, and input_N.npy and output_N.npy files. Each case must
save to a Circle file that Samsung's schema parses, and to a file of its own format that presents
itself as the original does. Each lowering of a recurrent case must give the golden outputs in
LiteRT or onnxruntime, and the loop and the chain must fuse back.

Needs NumPy, circle-schema, ai-edge-litert and onnxruntime.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from circle_schema import circle
from flatbuffers import flexbuffers

RECURRENT_OPS = ("GRU", "LSTM", "RNN")
Arrays = list[np.ndarray]


class Failure(Exception):
    """A file is not what it should be."""


@dataclass(frozen=True)
class Case:
    folder: Path
    spec: dict[str, Any]
    rondo: Path
    scratch: Path

    @property
    def model(self) -> Path:
        return self.folder / str(self.spec["model"])

    @property
    def suffix(self) -> str:
        """Of the format that another runtime takes the case back in."""
        return ".onnx" if self.model.suffix == ".onnx" else ".tflite"

    def arrays(self, stem: str) -> Arrays:
        count = len(list(self.folder.glob(f"{stem}_*.npy")))
        return [np.load(self.folder / f"{stem}_{i}.npy") for i in range(count)]

    def call(self, *args: object) -> str:
        done = subprocess.run(list(map(str, [self.rondo, *args])), capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(done.stderr.strip())
        return done.stdout

    def convert(self, suffix: str, *flags: str) -> Path:
        saved = self.scratch / f"saved{suffix}"
        shape = [f"--input_shape={self.spec['input_shape']}"] if "input_shape" in self.spec else []
        self.call("convert", self.model, saved, *shape, *flags)
        return saved


def open_in_litert(model: Path) -> Interpreter:
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_path=str(model), experimental_op_resolver_type=resolver)


def run_in_litert(model: Path, inputs: Arrays, stream: bool) -> Arrays:
    interpreter = open_in_litert(model)
    calls = len(inputs[0]) // int(interpreter.get_input_details()[0]["shape"][0])
    results = []
    for call, parts in enumerate(zip(*(np.split(x, calls) for x in inputs), strict=True)):
        if call == 0 or not stream:
            interpreter = open_in_litert(model)
            interpreter.allocate_tensors()
        for port, part in zip(interpreter.get_input_details(), parts, strict=True):
            interpreter.set_tensor(port["index"], part)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details()]
        )
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def run_in_onnxruntime(model: Path, inputs: Arrays) -> Arrays:
    session = onnxruntime.InferenceSession(model)
    names = [port.name for port in session.get_inputs()]
    leading = session.get_inputs()[0].shape[0]
    calls = len(inputs[0]) // leading if isinstance(leading, int) else 1
    results = [
        session.run(None, dict(zip(names, parts, strict=True)))
        for parts in zip(*(np.split(x, calls) for x in inputs), strict=True)
    ]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def check_circle(case: Case) -> None:
    data = case.convert(".circle").read_bytes()
    model = circle.Model.ModelT.InitFromObj(circle.Model.Model.GetRootAs(data, 0))
    builtins = vars(circle.BuiltinOperator.BuiltinOperator).values()
    for subgraph in model.subgraphs:
        for operator in subgraph.operators:
            code = model.operatorCodes[operator.opcodeIndex]
            if code.builtinCode not in builtins:
                raise Failure(f"the schema has no operator {code.builtinCode}")
            if operator.builtinOptionsType != 0 and operator.builtinOptions is None:
                raise Failure(f"the schema has no options {operator.builtinOptionsType}")
            if code.customCode and not isinstance(
                flexbuffers.Loads(bytes(operator.customOptions)), list
            ):
                raise Failure(f"{code.customCode} has no FlexBuffers vector")


def interface(path: Path) -> dict[str, Any]:
    """All that an app can see of a TFLite file without running it."""
    model = tflite.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    main = model.subgraphs[0]

    def port(index: int) -> tuple[Any, ...]:
        tensor = main.tensors[index]
        shape = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        scales = tensor.quantization.scale if tensor.quantization else None
        return tensor.name, tensor.type, list(shape), None if scales is None else list(scales)

    return {
        "inputs": [port(index) for index in main.inputs],
        "outputs": [port(index) for index in main.outputs],
        "signatures": [
            (s.signatureKey, [(p.name, port(p.tensorIndex)) for p in [*s.inputs, *s.outputs]])
            for s in model.signatureDefs or []
        ],
        "metadata": [(m.name, bytes(model.buffers[m.buffer].data)) for m in model.metadata or []],
    }


def check_interface(case: Case) -> None:
    original, saved = interface(case.model), interface(case.convert(".tflite"))
    for key, value in original.items():
        if saved[key] != value:
            raise Failure(f"its {key} are {saved[key]}, not {value}")


def check_lowering(lowering: str, case: Case) -> None:
    saved = case.convert(case.suffix, f"--lower_gru={lowering}")
    inputs = case.arrays("input")
    if case.suffix == ".onnx":
        outputs = run_in_onnxruntime(saved, inputs)
    else:
        outputs = run_in_litert(saved, inputs, bool(case.spec.get("stream")))
    for actual, golden in zip(outputs, case.arrays("output"), strict=True):
        if actual.shape != golden.shape:
            raise Failure(f"an output has shape {actual.shape}, not {golden.shape}")
        error = np.abs(actual - golden).max()
        if not error <= case.spec["atol"]:
            raise Failure(f"an output is off by {error:.3g}")
    if lowering != "conv":
        ops = json.loads(case.call("inspect", saved, "--json"))["ops"]
        for op in RECURRENT_OPS:
            if ops.get(op, 0) != case.spec["fuses_to"].get(op, 0):
                raise Failure(f"it fuses back to {ops}")


def checks_for(case: Case) -> dict[str, Callable[[Case], None]]:
    checks: dict[str, Callable[[Case], None]] = {"circle": check_circle}
    if case.model.suffix == ".tflite":
        checks["interface"] = check_interface
    if any(case.spec.get("fuses_to", {}).get(op) for op in RECURRENT_OPS):
        for lowering in ("loop", "unrolled", "conv"):
            if (lowering, case.suffix) != ("loop", ".onnx"):
                checks[lowering] = partial(check_lowering, lowering)
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of cases")
    parser.add_argument("--rondo", type=Path, default=Path("build/bin/rondo"))
    args = parser.parse_args()

    passed = failed = 0
    for path in sorted(p for folder in args.folders for p in folder.rglob("case.json")):
        with tempfile.TemporaryDirectory() as scratch:
            spec = json.loads(path.read_text())
            case = Case(path.parent, spec, args.rondo.resolve(), Path(scratch))
            for name, check in checks_for(case).items():
                try:
                    check(case)
                    passed += 1
                except Exception as error:  # Each runtime has exception types of its own.
                    print(f"FAIL {path.parent.name} {name}: {str(error)[:400]}")
                    failed += 1
    print(f"{passed} checks passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
