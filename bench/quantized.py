"""Sizes and times of the files that `rondo convert --quantize` writes, beside LiteRT's own."""

import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from bench import peers, report
from bench.timing import Rondo, in_turns, timer


def measure(rondo: Rondo, workload: peers.Workload, seconds: float) -> dict[str, tuple[int, float]]:
    """The bytes and the seconds per window of each form of one workload."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(calibration := Path(scratch, "x.npy"), workload.x)
        forms = {
            "float32": [],
            "float16": ["--quantize=float16"],
            "int8": ["--quantize=int8"],
            "int8, calibrated": ["--quantize=int8", f"--calibration={calibration}"],
        }
        files = {form: Path(scratch, f"{i}.circle") for i, form in enumerate(forms)}
        for form, flags in forms.items():
            rondo("convert", workload.path, files[form], *flags)
        timers = {form: rondo.timer(file) for form, file in files.items()}

        dynamic_range = workload.path.with_stem(f"{workload.path.stem}_dynamic_range")
        if dynamic_range.exists():
            litert = Interpreter(model_path=str(dynamic_range), num_threads=1)
            litert.allocate_tensors()
            litert.set_tensor(litert.get_input_details()[0]["index"], workload.x[:1])
            form = "LiteRT's dynamic-range int8"
            files[form], timers[form] = dynamic_range, timer(litert.invoke)
        times = in_turns(seconds, timers)
        return {form: (file.stat().st_size, times[form]) for form, file in files.items()}


def table(rondo: Rondo, workloads: dict[str, peers.Workload], seconds: float) -> str:
    rows = []
    for name, workload in workloads.items():
        results = measure(rondo, workload, seconds)
        float_size, float_time = results["float32"]
        for form, (size, time) in results.items():
            sizes = [f"{size / 1024:,.0f}", f"{size / float_size:.1%}"]
            rows.append(
                [name, form, *sizes, report.microseconds(time), f"{float_time / time:.2f}×"]
            )
    columns = ["Workload", "Form", "File, KiB", "Of float32's size", "Inference", "Speed-up"]
    return report.markdown(columns, rows)
