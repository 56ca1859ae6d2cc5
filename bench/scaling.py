"""How Rondo's time changes with threads, sizes and a memory budget, and from cell to cell."""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import onnx

from bench import peers, report
from bench.timing import Rondo, in_turns

VARIANTS = {
    "hard_sigmoid": "Hard sigmoid",
    "clipped": "A clip",
    "masked": "A mask",
    "denormal_input": "Denormal inputs",
    "reset_before": "Reset before the product",
    "lstm": "LSTM",
    "rnn": "Simple RNN",
    "recomputed": "Under a memory budget: recomputed",
    "unpacked": "Under a memory budget: unpacked weights",
}


def table(rondo: Rondo, workloads: dict[str, peers.Workload], seconds: float) -> str:
    rows = []

    def add(what: str, model: Path, flags: str, change: str, other: Path, more: str = "") -> None:
        timers = {
            "before": rondo.timer(model, "--mode=train", *flags.split()),
            "after": rondo.timer(other, "--mode=train", *flags.split(), *more.split()),
        }
        before, after = in_turns(seconds, timers).values()
        ratio = (
            f"{before / after:.2f}× faster" if after < before else f"{after / before:.2f}× slower"
        )
        rows.append([what, change, *map(report.microseconds, (before, after)), f"**{ratio}**"])

    batch = "--batch_size=32"
    for name in ("har", "kws", "denoise"):
        path = workloads[name].path
        add(f"{name} at batch 32", path, batch, "Two threads", path, "--threads=2")
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short.onnx"), Path(scratch, "long.onnx")
        for name in ("gesture", "har", "kws"):
            steps = workloads[name].x.shape[1]
            onnx.save(peers.onnx_workload(workloads[name], steps)[0], short)
            onnx.save(peers.onnx_workload(workloads[name], 10 * steps)[0], long)
            add(f"{name} at batch 32", short, batch, "Ten times the steps", long)
    har = workloads["har"].path
    add("har at batch 32", har, batch, "Batch 320", har, "--batch_size=320")
    long = har.with_stem("long")
    add("`long.tflite`, 10,000 steps", long, "", "A budget of 1 MiB", long, "--memory_budget=1MiB")
    return report.markdown(["Training", "Change", "Before", "After", "Ratio"], rows)


def variants_table(kernel_bench: Path, seconds: float) -> str:
    """From the Recurrent benchmarks, whose names are Recurrent/variant/sizes."""
    flags = {
        "filter": f"Recurrent/({'|'.join(['gru', *VARIANTS])})/",
        "format": "json",
        "min_time": seconds / 100,
        "repetitions": 6,
        "enable_random_interleaving": "true",
    }
    words = [f"--benchmark_{flag}={value}" for flag, value in flags.items()]
    rates: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for run in json.loads(subprocess.check_output([kernel_bench, *words]))["benchmarks"]:
        if run["run_type"] == "iteration":
            _, variant, sizes = run["name"].split("/", 2)
            rates[variant][sizes] = max(rates[variant][sizes], run["FLOP/s"])

    def spread(variant: str, trains: int) -> str:
        usual = {sizes: rate for sizes, rate in rates["gru"].items() if f"trains:{trains}" in sizes}
        ratios = [rate / rates[variant][sizes] for sizes, rate in usual.items()]
        return f"{min(ratios):.1f} to {max(ratios):.1f}"

    rows = [[title, spread(variant, 0), spread(variant, 1)] for variant, title in VARIANTS.items()]
    return report.markdown(["Variant", "Inference", "Training"], rows, labels=1)
