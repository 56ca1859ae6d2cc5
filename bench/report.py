"""The table and the chart, from each workload's measurements (bench/run.py)."""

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
PEERS = ["plain Eigen", "oneDNN", "onnxruntime", "LiteRT", "PyTorch"]
# Not an engine that users have, but a measure of what Rondo's loop structure alone would bring.
TUNED = "tuned Eigen"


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


def table(results: Results) -> str:
    columns = ["Workload", "Task", "Rondo", *PEERS, "Lead", f"Lead on {TUNED}", "Roofline"]
    rows = [columns, ["---"] * 2 + ["---:"] * (len(columns) - 2)]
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
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([*lines, "", *(f"- {name}: {fact}." for name, fact in facts.items())])


def replace_results(page: Path, text: str, part: str = "") -> None:
    start, end = f"<!-- scripts/bench: {part}start -->\n", f"\n<!-- scripts/bench: {part}end -->"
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
