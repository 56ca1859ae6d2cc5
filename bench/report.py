"""The tables and the chart, from each workload's measurements (bench/run.py)."""

import math
import platform
import re
from pathlib import Path
from typing import Any

Results = dict[str, dict[str, Any]]

TASKS = {
    "infer": "Inference",
    "step": "Streamed step",
    "train_1": "Training, batch 1",
    "train_32": "Training, batch 32",
}
NATIVE_PEERS = ["plain Eigen", "oneDNN"]
PEERS = [*NATIVE_PEERS, "onnxruntime", "OpenVINO", "ncnn", "LiteRT", "PyTorch"]
# Not an engine that users have, but a measure of what Rondo's loop structure alone would bring.
TUNED = "tuned Eigen"
MIXED = "Rondo, mixed"


def lead(cell: dict[str, Any]) -> tuple[float, str]:
    """The fastest peer's time over Rondo's, and that peer."""
    seconds = cell["seconds"]
    return min((seconds[peer] / seconds["Rondo"], peer) for peer in PEERS if peer in seconds)


def roofline_seconds(result: dict[str, Any], task: str) -> float:
    """The longer of the GRU's products at peak rate, and of reading its recurrent weights."""
    units, steps = result["units"], 1 if task == "step" else result["steps"]
    batch = int(task.removeprefix("train_")) if task.startswith("train_") else 0
    # A window's first step starts from zeros, and its input needs no gradient.
    recurrent_weights = 3 * units * units * (steps if task == "step" else steps - 1)
    input_weights = 3 * units * result["features"] * steps
    products = (
        batch * (3 * recurrent_weights + 2 * input_weights) or recurrent_weights + input_weights
    )
    bytes_read = 4 * recurrent_weights * (2 if batch else 1)
    return float(
        max(2 * products / result["flops_per_second"], bytes_read / result["bytes_per_second"])
    )


def microseconds(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    value = seconds * 1e6
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", info.read_text() if info.exists() else "", re.M))
    if "model name" not in fields:
        return platform.machine()
    family = (
        f" (family {fields['cpu family']}, model {fields['model']})"
        if "cpu family" in fields
        else ""
    )
    return f"{fields['model name']}{family}"


def markdown(columns: list[str], rows: list[list[str]], labels: int = 2) -> str:
    """A table whose first `labels` columns hold text, and the others numbers."""
    rule = ["---"] * labels + ["---:"] * (len(columns) - labels)
    return "\n".join("| " + " | ".join(row) + " |" for row in [columns, rule, *rows])


def table(results: Results) -> str:
    columns = ["Workload", "Task", "Rondo", *PEERS, "Lead", f"Lead on {TUNED}", "Roofline"]
    rows = []
    overheads: dict[str, float] = {}
    for name, result in results.items():
        for task, title in TASKS.items():
            cell = result["tasks"][task]
            times = [microseconds(cell["seconds"].get(engine)) for engine in ["Rondo", *PEERS]]
            share = roofline_seconds(result, task) / cell["seconds"]["Rondo"]
            tuned = cell["seconds"][TUNED] / cell["seconds"]["Rondo"]
            leads = [f"**{lead(cell)[0]:.2f}×**", f"{tuned:.2f}×"]
            rows.append([name, title, *times, *leads, f"{share:.0%}"])
            for peer, seconds in cell["overhead"].items():
                overheads[peer] = max(seconds, overheads.get(peer, 0))

    first = next(iter(results.values()))
    peak = max(result["flops_per_second"] for result in results.values())
    facts = {
        "Core": f"{processor()}, {first['isa']}, peak {peak / 1e9:.0f} GFLOP/s",
        "Cache bandwidth at the size of the recurrent weights, in GB/s": ", ".join(
            f"{name} {result['bytes_per_second'] / 1e9:.0f}" for name, result in results.items()
        ),
        "Versions": ", ".join(
            f"{name} {version}"
            for name, version in {"compiler": first["compiler"], **first["versions"]}.items()
        ),
        "Python's overhead, already taken off, in microseconds": ", ".join(
            f"{peer} {microseconds(seconds)}" for peer, seconds in overheads.items()
        ),
    }
    notes = (f"- {name}: {fact}." for name, fact in facts.items())
    return "\n".join([markdown(columns, rows), "", *notes])


def avx2_table(results: Results, on_avx2: Results) -> str:
    if not on_avx2:
        return "Not timed: the core has no AVX-512."
    engines = ["Rondo", *NATIVE_PEERS]
    rows = []
    for name, result in on_avx2.items():
        for task, title in TASKS.items():
            wide, held = results[name]["tasks"][task]["seconds"], result["tasks"][task]["seconds"]
            times = [microseconds(held.get(engine)) for engine in engines]
            # The peers in Python keep all that the core has, and still count.
            ahead = f"**{lead({'seconds': wide | held})[0]:.2f}×**"
            rows.append([name, title, *times, ahead, f"{held['Rondo'] / wide['Rondo']:.2f}×"])
    return markdown(["Workload", "Task", *engines, "Lead", "Rondo's gain from AVX-512"], rows)


def mixed_table(runs: list[Results]) -> str:
    """With three columns for each instruction set. The first run has all the peers."""
    columns = ["Workload", "Task"]
    for results in runs:
        first = next(iter(results.values()))
        columns += [f"{first['isa']}, {first['mixed_operands']}", "Gain", "Lead"]
    rows = []
    for name in runs[0]:
        for task, title in TASKS.items():
            row = [name, title]
            for results in runs:
                seconds = runs[0][name]["tasks"][task]["seconds"]
                seconds = seconds | results[name]["tasks"][task]["seconds"]
                gain = seconds["Rondo"] / seconds[MIXED]
                ahead = gain * lead({"seconds": seconds})[0]
                row += [microseconds(seconds[MIXED]), f"**{gain:.2f}×**", f"{ahead:.2f}×"]
            rows.append(row)
    return markdown(columns, rows)


def replace_results(page: Path, part: str, text: str) -> None:
    start, end = f"<!-- scripts/bench: {part} -->\n", f"\n<!-- scripts/bench: end of {part} -->"
    before, rest = page.read_text("utf-8").split(start)
    page.write_text(before + start + text + end + rest.split(end)[1], "utf-8")


def chart(results: Results) -> str:
    """An SVG with a panel per task and a bar per workload."""
    margin, panel, longest_bar, top, row = 70, 210, 96, 66, 24
    width, bottom = margin + panel * len(TASKS), top + row * len(results)
    scale = longest_bar / max(
        1, *(lead(cell)[0] for result in results.values() for cell in result["tasks"].values())
    )

    def text(x: float, y: float, content: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{content}</text>'

    bold = ' font-weight="bold"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}"'
        ' font-family="sans-serif" font-size="12" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(
            10, 22, "The fastest peer's time over Rondo's, on one core. The line marks a tie.", bold
        ),
    ]
    parts += [text(10, top + row * i + 16, name) for i, name in enumerate(results)]
    for column, (task, title) in enumerate(TASKS.items()):
        left = margin + panel * column
        parts.append(text(left, top - 10, title, bold))
        for i, result in enumerate(results.values()):
            ratio, peer = lead(result["tasks"][task])
            y, bar = top + row * i, ratio * scale
            parts.append(
                f'<rect x="{left}" y="{y + 4}" width="{bar:.1f}" height="16" fill="#4c8fd6"/>'
            )
            parts.append(
                text(left + max(bar, scale) + 4, y + 16, f"{ratio:.1f}× {peer}", ' font-size="11"')
            )
        parts.append(f'<path d="M{left + scale:.1f} {top}V{bottom}" stroke="#1f2328"/>')
    return "\n".join([*parts, "</svg>", ""])
