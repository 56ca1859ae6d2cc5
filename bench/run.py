"""Times Rondo and its peers on the workloads, and writes the results into the docs."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import cells, peers, quantized, report

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ["tiny", "gesture", "har", "kws", "denoise"]
ROUNDS = 8


def least_time(seconds: float, call: Callable[[], Any]) -> float:
    """As LeastTime in bench/timing.h."""
    deadline = time.process_time() + seconds
    least, group = math.inf, 1
    while True:
        start = time.process_time()
        for _ in range(group):
            call()
        end = time.process_time()
        if end - start < 200e-6:
            group *= 2
            continue
        least = min(least, (end - start) / group)
        if end >= deadline:
            return least


def measure(compare: Path, name: str, seconds: float) -> dict[str, Any]:
    """The report of bench/compare.cc, with the times of the other peers added."""
    path = ROOT / "bench" / "workloads" / f"{name}.tflite"
    command = [str(compare), str(path), str(seconds)]
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    workload = peers.Workload(path, result)
    del result["arrays"]
    result["versions"] |= peers.VERSIONS
    for task, cell in result["tasks"].items():
        cell["overhead"] = {}
        for peer_name, make in peers.MAKERS.items():
            if (peer := make(workload, task)) is None:
                continue
            found = [np.array(peer.read(peer.call())) for _ in range(result["checked_calls"])]
            np.testing.assert_allclose(
                np.ravel(found),
                cell["results"],
                0,
                result["tolerance"],
                err_msg=f"{peer_name} and Rondo differ on {name}, {task}",
            )
            idle = busy = math.inf
            for _ in range(ROUNDS):
                idle = min(idle, least_time(seconds / ROUNDS / 4, peer.idle))
                busy = min(busy, least_time(seconds / ROUNDS, peer.call))
            if idle >= busy:
                sys.exit(f"{peer_name} took longer to do nothing: the machine is too busy to time")
            cell["overhead"][peer_name], cell["seconds"][peer_name] = idle, busy - idle
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--compare", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rondo", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine in each row")
    parser.add_argument("--print_only", action="store_true", help="leave the docs as they are")
    arguments = parser.parse_args()

    if hasattr(os, "sched_setaffinity"):  # One core, and so one set of caches, for every engine.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = {}
    for name in WORKLOADS:
        print(f"Timing {name}", file=sys.stderr)
        results[name] = measure(arguments.compare, name, arguments.seconds)
    table = report.table(results)
    print("Timing the quantised files", file=sys.stderr)
    folder = ROOT / "bench" / "workloads"
    quantized_table = quantized.table(arguments.rondo, folder, arguments.seconds, least_time)
    print("Timing the other cells", file=sys.stderr)
    cells_table = cells.table(arguments.rondo, arguments.seconds, least_time)
    print(table, quantized_table, cells_table, sep="\n\n")
    if not arguments.print_only:
        report.replace_results(ROOT / "docs" / "performance.md", table)
        report.replace_results(ROOT / "docs" / "quantization.md", quantized_table)
        report.replace_results(ROOT / "docs" / "performance.md", cells_table, "cells ")
        (ROOT / "docs" / "performance.svg").write_text(report.chart(results), "utf-8")


if __name__ == "__main__":
    main()
