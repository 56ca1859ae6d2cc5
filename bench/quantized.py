"""Sizes and times of the files that `rondo convert --quantize` writes, beside LiteRT's own."""

import json
import math
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter
from numpy.random import default_rng

from bench import report

WORKLOADS = ["kws", "denoise"]
FORMS = ["float32", "float16", "int8"]
ROUNDS = 8

Timer = Callable[[float, Callable[[], Any]], float]


def measure(rondo: Path, path: Path, seconds: float, least_time: Timer) -> dict[str, Any]:
    """The bytes and the seconds per window of each form of one workload."""

    def call(*words: object) -> bytes:
        return subprocess.check_output([str(word) for word in (rondo, *words)])

    dynamic_range = path.with_stem(f"{path.stem}_dynamic_range")
    litert = Interpreter(model_path=str(dynamic_range), num_threads=1)
    litert.allocate_tensors()
    port = litert.get_input_details()[0]
    litert.set_tensor(port["index"], default_rng(0).uniform(-1, 1, port["shape"]).astype("float32"))

    with tempfile.TemporaryDirectory() as scratch:
        files = {form: Path(scratch, f"{form}.circle") for form in FORMS}
        for form, file in files.items():
            call("convert", path, file, *([] if form == "float32" else [f"--quantize={form}"]))
        times = dict.fromkeys([*FORMS, "LiteRT"], math.inf)
        for _ in range(ROUNDS):
            for form, file in files.items():
                timing = call(
                    "bench", file, "--mode=infer", f"--seconds={seconds / ROUNDS}", "--json"
                )
                times[form] = min(times[form], json.loads(timing)["min_us"] * 1e-6)
            times["LiteRT"] = min(times["LiteRT"], least_time(seconds / ROUNDS, litert.invoke))
        files["LiteRT"] = dynamic_range
        return {form: (file.stat().st_size, times[form]) for form, file in files.items()}


def table(rondo: Path, folder: Path, seconds: float, least_time: Timer) -> str:
    columns = ["Workload", "Weights", "File, KiB", "Of float32's size", "Inference", "Speed-up"]
    rows = [columns, ["---"] * 2 + ["---:"] * 4]
    for name in WORKLOADS:
        results = measure(rondo, folder / f"{name}.tflite", seconds, least_time)
        float_size, float_time = results["float32"]
        for form, (size, time) in results.items():
            title = "LiteRT's dynamic-range int8" if form == "LiteRT" else form
            sizes = [f"{size / 1024:,.0f}", f"{size / float_size:.1%}"]
            rows.append(
                [name, title, *sizes, report.microseconds(time), f"{float_time / time:.2f}×"]
            )
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)
