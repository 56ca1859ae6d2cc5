#!/usr/bin/env python3
"""Run the .tflite files that Rondo writes in LiteRT and in TFLite Micro.

    check_runtimes.py --rondo build/bin/rondo [CASES...]

Each model of runtime_models.py, and of the golden cases in the folders given, is saved as it is,
quantised in each way, and trained. LiteRT must compute what Rondo does for every such file, and
TFLite Micro must too, or refuse it. An ONNX model goes by way of Circle.

Needs NumPy, onnx, ai-edge-litert and tflite-micro.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from runtime_models import Array, Sample, samples
from tflite_micro.python.tflite_micro import runtime as micro

FLOAT_TOLERANCE = 1e-4  # Of the largest magnitude, as is the next.
INTEGER_TOLERANCE = 0.03  # The runtimes' integer kernels differ by a code here and there.


class Failure(Exception):
    """A runtime disagrees with Rondo."""


class Refusal(Failure):
    """The command cannot do this with this model, and says so."""


def run_in_litert(model: Path, inputs: list[Array], integer: bool) -> list[Array]:
    # Rondo rounds as the reference kernels do. Those lack the newer hybrid layers.
    builtin = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    resolver = OpResolverType.BUILTIN_REF if integer else builtin
    interpreter = Interpreter(model_path=str(model), experimental_op_resolver_type=resolver)
    ports = list(zip(interpreter.get_input_details(), inputs, strict=True))
    for port, values in ports:
        interpreter.resize_tensor_input(port["index"], values.shape, strict=True)
    interpreter.allocate_tensors()
    for port, values in ports:
        interpreter.set_tensor(port["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_in_micro(model: Path, inputs: list[Array], count: int) -> list[Array] | None:
    """None if it refuses the file. Its checks may abort, so it has a process of its own."""

    def work(results: Connection) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        interpreter = micro.Interpreter.from_file(str(model), arena_size=64 << 20)
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        interpreter.invoke()
        results.send([interpreter.get_output(index) for index in range(count)])

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, args=(sender,))
    child.start()
    sender.close()
    try:
        return list(receiver.recv())
    except EOFError:
        return None
    finally:
        child.join()


def integer_operands(model: Path) -> list[int]:
    """The operators that take int8 tensors, but for DEQUANTIZE."""
    file = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    codes = [
        file.operatorCodes[operator.opcodeIndex].builtinCode
        for graph in file.subgraphs
        for operator in graph.operators
        if any(i >= 0 and graph.tensors[i].type == schema.TensorType.INT8 for i in operator.inputs)
    ]
    return [code for code in codes if code != schema.BuiltinOperator.DEQUANTIZE]


def expect(who: str, found: list[Array], expected: list[Array], tolerance: float) -> None:
    for actual, wanted in zip(found, expected, strict=True):
        wide = wanted.astype(np.float64)
        if actual.size != wanted.size:
            raise Failure(f"{who} gives shape {actual.shape}, not {wanted.shape}")
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
        bound = 1 if wanted.dtype == np.int8 else 0
        if not np.allclose(actual.ravel(), wide.ravel(), 0, max(bound, tolerance * scale), True):
            error = np.abs(actual.ravel() - wide.ravel()).max()
            raise Failure(f"{who} is off by {error:.3g} of {scale:.3g}")


class Checker:
    def __init__(self, rondo: Path, scratch: Path, sample: Sample) -> None:
        self.rondo, self.scratch, self.sample = rondo, scratch, sample
        self.source = scratch / f"source{sample.suffix}"
        self.source.write_bytes(sample.file)
        self.inputs = self.save("input", sample.inputs)
        self.output_count = len(json.loads(self.call("inspect", self.source, "--json"))["outputs"])

    def save(self, stem: str, arrays: list[Array]) -> str:
        for index, array in enumerate(arrays):
            np.save(self.scratch / f"{stem}{index}.npy", array)
        return ",".join(str(self.scratch / f"{stem}{i}.npy") for i in range(len(arrays)))

    def call(self, *args: object) -> str:
        done = subprocess.run(list(map(str, [self.rondo, *args])), capture_output=True, text=True)
        if done.returncode != 0:
            is_fault = done.returncode < 0 or "check failed" in done.stderr
            raise (Failure if is_fault else Refusal)(done.stderr.strip())
        return done.stdout

    def run(self, model: Path) -> list[Array]:
        paths = [self.scratch / f"output{i}.npy" for i in range(self.output_count)]
        self.call("run", model, f"--input={self.inputs}", f"--output={','.join(map(str, paths))}")
        return [np.load(path) for path in paths]

    def write(self, form: str) -> Path:
        source, saved = self.source, self.scratch / f"{form}.tflite"
        if source.suffix == ".onnx" or form == "circle":
            source = self.scratch / "between.circle"
            self.call("convert", self.source, source)
        if form == "trained":
            targets = self.save("target", [np.zeros(y.shape, np.float32) for y in self.run(source)])
            data = [f"--x={self.inputs}", f"--y={targets}", "--loss=mse", "--epochs=1"]
            self.call("train", source, *data, f"--output={saved}")
            return saved
        flags = {
            "float16": ["--quantize=float16"],
            "int8": ["--quantize=int8"],
            "integer": ["--quantize=int8", f"--calibration={self.inputs}"],
        }
        self.call("convert", source, saved, *flags.get(form, []))
        return saved

    def check(self, form: str, tolerance: float) -> bool:
        """Returns whether TFLite Micro ran the file."""
        sample, saved = self.sample, self.write(form)
        expected = self.run(saved)
        if form == "integer":
            tolerance = max(tolerance, INTEGER_TOLERANCE)
        if form == "plain":
            expect("the saved file", expected, self.run(self.source), tolerance)
        if sample.hybrid and form != "integer" and not integer_operands(saved):
            raise Failure("its hybrid layers are gone")
        integer = tolerance >= INTEGER_TOLERANCE and not sample.hybrid
        expect("LiteRT", run_in_litert(saved, sample.inputs, integer), expected, tolerance)
        found = run_in_micro(saved, sample.inputs, self.output_count)
        if found is not None:
            expect("TFLite Micro", found, expected, tolerance)
        elif sample.in_micro and form != "float16":
            raise Failure("TFLite Micro refuses it")
        return found is not None


def golden_cases(folders: list[Path]) -> Iterator[tuple[Sample, float]]:
    for path in sorted(p for folder in folders for p in folder.rglob("case.json")):
        spec = json.loads(path.read_text())
        model = path.parent / spec["model"]
        count = len(list(path.parent.glob("input_*.npy")))
        inputs = [np.load(path.parent / f"input_{i}.npy") for i in range(count)]
        sample = Sample(path.parent.name, model.read_bytes(), inputs, model.suffix, in_micro=False)
        yield sample, spec["atol"]


def first_call(rondo: Path, scratch: Path, sample: Sample) -> Sample:
    """A case's inputs may hold several calls."""
    source = scratch / f"whole{sample.suffix}"
    source.write_bytes(sample.file)
    done = subprocess.run([rondo, "inspect", source, "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise Refusal(done.stderr.strip())
    shapes = [port["shape"] for port in json.loads(done.stdout)["inputs"]]
    inputs = [
        x[: shape[0]] if shape and shape[0] > 0 else x
        for x, shape in zip(sample.inputs, shapes, strict=True)
    ]
    return Sample(sample.name, sample.file, inputs, sample.suffix, sample.in_micro)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, help="cases, or folders of cases")
    parser.add_argument("--rondo", type=Path, default=Path("build/bin/rondo"))
    parser.add_argument("--forms", default="plain,circle,float16,int8,integer,trained")
    args = parser.parse_args()

    rondo = args.rondo.resolve()
    passed = in_micro = failed = 0
    for sample, atol in [*((s, None) for s in samples()), *golden_cases(args.folders)]:
        for form in args.forms.split(","):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    scratch, own = Path(folder), atol is None
                    checker = Checker(
                        rondo, scratch, sample if own else first_call(rondo, scratch, sample)
                    )
                    codes = (atol or 0) >= 0.5  # Such a tolerance counts codes.
                    tolerance = INTEGER_TOLERANCE if codes else max(atol or 0, FLOAT_TOLERANCE)
                    in_micro += checker.check(form, tolerance)
                    passed += 1
                except Exception as error:  # Each runtime has exception types of its own.
                    if isinstance(error, Refusal) and not (own and form in ("plain", "circle")):
                        continue
                    print(f"FAIL {sample.name} {form}: {str(error)[:300]}", flush=True)
                    failed += 1
    print(f"{passed} files passed, of which TFLite Micro ran {in_micro}; {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
