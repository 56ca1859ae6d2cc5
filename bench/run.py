"""Times Rondo and its peers on the workloads, and writes the results into the docs."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import cells, peers, quantized, report, scaling, whole_models
from bench.timing import Rondo, Timer, in_turns, timer

ROOT = Path(__file__).resolve().parent.parent
# Published models are kept beside the repository, as for .ci/run.
CORPUS = ROOT.parent / "shared" / "corpus"
WORKLOADS = ["tiny", "gesture", "har", "kws", "denoise"]
HELD_TO_AVX2 = {"RONDO_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def compare(program: Path, path: Path, seconds: float, **environment: str) -> dict[str, Any]:
    """The report of bench/compare.cc."""
    command = [str(program), str(path), str(seconds)]
    return dict(json.loads(subprocess.check_output(command, env=os.environ | environment)))


def add_peers(result: dict[str, Any], workload: peers.Workload, seconds: float) -> None:
    """Adds to that report the times of the peers that are called from Python."""
    result["versions"] |= peers.VERSIONS
    for task, cell in result["tasks"].items():
        busy: dict[str, Timer] = {}
        idle: dict[str, Timer] = {}
        for name, make in peers.MAKERS.items():
            if (peer := make(workload, task)) is None:
                continue
            found = [np.array(peer.read(peer.call())) for _ in range(result["checked_calls"])]
            np.testing.assert_allclose(
                np.ravel(found),
                cell["results"],
                0,
                result["tolerance"],
                err_msg=f"{name} and Rondo differ on {workload.path.stem}, {task}",
            )
            busy[name], idle[name] = timer(peer.call), timer(peer.idle)
        cell["overhead"] = in_turns(seconds / 8, idle)
        for name, least in in_turns(seconds, busy).items():
            cell["seconds"][name] = least - cell["overhead"][name]
            if cell["seconds"][name] <= 0:
                sys.exit(f"{name} took longer to do nothing: the machine is too busy to time")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--silero", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each row")
    parser.add_argument("--print_only", action="store_true", help="leave the docs as they are")
    arguments = parser.parse_args()
    programs, seconds = arguments.programs, arguments.seconds
    rondo = Rondo(programs / "rondo")

    def publish(part: str, text: str, page: str = "performance.md") -> None:
        print(text, end="\n\n", flush=True)
        if not arguments.print_only:
            report.replace_results(ROOT / "docs" / page, part, text)

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})  # One core, and so one set of caches, for every engine.
    workloads, results, on_avx2 = {}, {}, {}
    for name in WORKLOADS:
        print(f"Timing {name}", file=sys.stderr)
        path = ROOT / "bench" / "workloads" / f"{name}.tflite"
        results[name] = compare(programs / "compare", path, seconds)
        workloads[name] = peers.Workload(path, results[name])
        add_peers(results[name], workloads[name], seconds)
        if results[name]["isa"] == "AVX-512":
            on_avx2[name] = compare(programs / "compare_avx2", path, seconds, **HELD_TO_AVX2)
    publish("float32", report.table(results))
    if not arguments.print_only:
        (ROOT / "docs" / "performance.svg").write_text(report.chart(results), "utf-8")
    publish("avx2", report.avx2_table(results, on_avx2))
    publish("mixed", report.mixed_table([results, on_avx2] if on_avx2 else [results]))
    publish("quantized", quantized.table(rondo, workloads, seconds), "quantization.md")
    publish("cells", cells.table(rondo, seconds))
    if CORPUS.exists():
        publish("models", whole_models.table(rondo, CORPUS, arguments.silero, seconds))
    else:
        publish("models", "Not timed: there was no corpus beside the repository.")
    publish("variants", scaling.variants_table(programs / "kernel_bench", seconds))
    os.sched_setaffinity(0, cores)
    publish("scaling", scaling.table(rondo, workloads, 2 * seconds))


if __name__ == "__main__":
    main()
