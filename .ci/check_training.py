"""Checks the rondo command's training against reference cases and tasks.

gradients  every case that has parameters passes gradcheck
unfused    every training case gives its golden losses with --fuse=false
tasks      fine-tuning comes within three points of Keras's mean accuracy; each quantised form of a
           tuned model within one point of it; and fine-tuning an int8 file within three points of
           fine-tuning the float one
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

TIMEOUT_S = 120
ACCURACY_MARGIN = 0.03
MIXED_MARGIN = 0.01
QUANTIZED_MARGIN = 0.01


class Failure(Exception):
    """The command fails, or disagrees with the reference."""


@dataclass(frozen=True)
class Case:
    rondo: Path
    folder: Path
    spec: dict[str, Any]
    scratch: Path

    @property
    def model(self) -> Path:
        return self.folder / self.spec["model"]

    def call(self, command: str, *paths: Path, **flags: object) -> str:
        words = [str(self.rondo), command, *map(str, paths)]
        words += [f"--{name}={value}" for name, value in flags.items()]
        done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_S)
        if done.returncode != 0:
            output = (done.stdout + done.stderr).strip()[-400:]
            raise Failure(f"{command} exited {done.returncode}: {output}")
        return done.stdout

    def data(self, stem: str) -> dict[str, Path]:
        return {name: self.folder / f"{stem}_{name}.npy" for name in "xy"}


# Each check returns whether it applied to the case.


def check_gradients(case: Case) -> bool:
    shape = {"input_shape": case.spec["input_shape"]} if "input_shape" in case.spec else {}
    if not json.loads(case.call("inspect", case.model, json="true", **shape))["parameters"]:
        return False
    case.call("gradcheck", case.model, **shape)
    return True


def check_unfused(case: Case) -> bool:
    if "train" not in case.spec:
        return False
    settings = dict(case.spec["train"])
    golden, tolerance = settings.pop("epoch_losses"), settings.pop("train_atol")
    log = case.scratch / "log.jsonl"
    settings.update(fuse="false", shuffle="false", log=log, output=case.scratch / "tuned.circle")
    case.call("train", case.model, **case.data("train"), **settings)
    losses = [json.loads(line)["loss"] for line in log.read_text().splitlines()]
    if len(losses) != len(golden) or not all(
        math.isclose(found, wanted, rel_tol=tolerance, abs_tol=tolerance)
        for found, wanted in zip(losses, golden, strict=True)
    ):
        raise Failure(f"the losses are {losses}, not {golden}")
    return True


def check_task(case: Case) -> bool:
    settings = dict(case.spec["fine_tuning"])
    seeds = range(settings.pop("shuffles"))
    forms: dict[str, dict[str, object]] = {
        "float16": {"quantize": "float16"},
        "int8": {"quantize": "int8"},
        "integer": {"quantize": "int8", "calibration": case.data("adapt")["x"]},
    }

    def quantized(model: Path, form: str) -> Path:
        path = case.scratch / f"{model.stem}_{form}.circle"
        case.call("convert", model, path, **forms[form])
        return path

    def tuned(model: Path, **flags: str) -> list[Path]:
        paths = [case.scratch / f"{model.stem}_tuned_{seed}.circle" for seed in seeds]
        for seed, path in zip(seeds, paths, strict=True):
            data = case.data("adapt")
            case.call("train", model, **data, **settings, **flags, seed=seed, output=path)
        return paths

    def expect(title: str, models: list[Path], reference: float, margin: float) -> float:
        reports = [case.call("eval", model, **case.data("test"), json="true") for model in models]
        accuracies: list[float] = [json.loads(report)["accuracy"] for report in reports]
        found = mean(accuracies)
        print(f"{case.folder.name}, {title}: {found:.1%}, against {reference:.1%}")
        if abs(found - reference) > margin:
            raise Failure(f"{title}: the accuracies are {accuracies}, against {reference}")
        return found

    models = tuned(case.model)
    keras = case.spec["accuracy_after"]["all_layers"]["mean"]
    in_float = expect("tuned", models, keras, ACCURACY_MARGIN)
    for form in forms:
        copies = [quantized(model, form) for model in models]
        expect(f"tuned, then {form}", copies, in_float, QUANTIZED_MARGIN)
    mixed = tuned(case.model, precision="mixed")
    expect("tuned in mixed precision", mixed, in_float, MIXED_MARGIN)
    for form in ("int8", "integer"):
        expect(f"{form}, then tuned", tuned(quantized(case.model, form)), in_float, ACCURACY_MARGIN)
    return True


# Each check, and the file that marks a folder as one of its cases.
CHECKS: dict[str, tuple[Callable[[Case], bool], str]] = {
    "gradients": (check_gradients, "case.json"),
    "unfused": (check_unfused, "case.json"),
    "tasks": (check_task, "task.json"),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rondo", type=Path, required=True)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parser.parse_args()
    check, marker = CHECKS[args.check]

    def outcome(path: Path) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(args.rondo, path.parent, json.loads(path.read_text()), Path(scratch))
            try:
                return "passed" if check(case) else "skipped"
            except (Failure, subprocess.TimeoutExpired) as error:
                print(f"FAIL {path.parent}: {error}")
                return "failed"

    paths = sorted(path for folder in args.folders for path in folder.rglob(marker))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(outcome, paths))
    print(", ".join(f"{outcomes.count(name)} {name}" for name in ("passed", "failed", "skipped")))
    return 0 if "passed" in outcomes and "failed" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
