#!/usr/bin/env python3
"""Compiles cases of the corpus with `rondo compile`, and holds them to their golden results.

A case is a folder with a model, case.json, input_N.npy and output_N.npy, and for training
train_x.npy and train_y.npy. The portable target runs here. The other two run under QEMU, where the
stack is held to what the header promises.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
BOARD = ROOT / "samples/firmware"
CORES = {
    "cortex-m4": ("mps2-an386", ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16"]),
    "cortex-m55": ("mps3-an547", ["-mcpu=cortex-m55"]),
}
LANGUAGE = ["-std=c++20", "-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Werror"]
TYPES = {"float16": "uint16_t", "float32": "float", "bool": "uint8_t"}
UNSUPPORTED = 3
HARNESS_STACK = 256

# The arena starts as garbage and is not aligned. Results are printed as bytes in hexadecimal.
HARNESS = """
#include <cstring>
#include "board.h"
#include "net.h"
static unsigned char memory[NET_ARENA_BYTES + 2];
static void* const arena = memory + 1;
[[gnu::noinline]] static void Show(const char* name, const void* data, size_t size) {
  Print(name);
  for (size_t i = 0; i < size; ++i) {
    const unsigned byte = static_cast<const unsigned char*>(data)[i];
    const char text[] = {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte %% 16], 0};
    Print(text);
  }
  Print("\\n");
}
%(data)s
void Main() {
  std::memset(memory, 0xff, sizeof(memory));
  net_init(arena);
%(body)s
  if (memory[0] != 0xff || memory[NET_ARENA_BYTES + 1] != 0xff) Fail("it wrote past its arena");
}
"""

Array = NDArray[Any]


class MismatchError(Exception):
    pass


def call(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        said = (done.stderr or done.stdout[-300:]).strip()
        raise MismatchError(f"{command[0]} exited {done.returncode}: {said[:1500]}")
    return done.stdout


def c_type(array: Array) -> str:
    return TYPES.get(array.dtype.name, f"{array.dtype.name}_t")


@dataclass
class Case:
    folder: Path
    args: argparse.Namespace
    scratch: Path

    def __post_init__(self) -> None:
        self.spec: dict[str, Any] = json.loads((self.folder / "case.json").read_text())
        self.model = self.folder / self.spec["model"]
        self.inputs = self.arrays("input")
        self.data: list[str] = []

    def arrays(self, stem: str) -> list[Array]:
        count = len(list(self.folder.glob(f"{stem}_*.npy")))
        return [np.load(self.folder / f"{stem}_{i}.npy") for i in range(count)]

    def shape_flags(self) -> list[str]:
        if self.spec.get("state"):
            return [f"--state={self.spec['state']}"]
        if self.spec.get("stream"):
            shapes = ",".join("x".join(map(str, (1, *x.shape[1:]))) for x in self.inputs)
            return ["--stream", f"--input_shape={shapes}"]
        ports = json.loads(call(self.args.rondo, "inspect", self.model, "--json"))["inputs"]
        if not any(port.get("dynamic_axes") for port in ports):
            return []
        return ["--input_shape=" + ",".join("x".join(map(str, x.shape)) for x in self.inputs)]

    def compile(self, *flags: str) -> None:
        options = [f"--output={self.scratch}", f"--target={self.args.target}"]
        call(self.args.rondo, "compile", self.model, *options, *self.shape_flags(), *flags)
        self.header = (self.scratch / "net.h").read_text()
        self.data = []

    def macro(self, name: str) -> int:
        return int(re.findall(rf"#define NET_{name} (\d+)", self.header)[0])

    def sizes(self, stem: str) -> list[int]:
        return [int(n) for n in re.findall(rf"#define NET_{stem}(?:_\d+)?_SIZE (\d+)", self.header)]

    def embed(self, array: Array) -> str:
        """Returns an expression for the array's first element."""
        name = f"data_{len(self.data)}"
        text = "".join(f"\\x{byte:02x}" for byte in array.tobytes())
        self.data.append(f'alignas(8) static const char {name}[] = "{text}";')
        return f"reinterpret_cast<const {c_type(array)}*>({name})"

    def running(self, goldens: list[Array]) -> str:
        """The statements that run each call of the inputs, and show its outputs."""
        inputs = list(zip(self.inputs, self.sizes("INPUT"), strict=True))
        calls = next((x.size // size for x, size in inputs if size > 0), 1)
        types = re.findall(r"const (\w+)\* input", self.header)
        halves = [
            x.astype(np.float16) if t == "uint16_t" else x
            for (x, _), t in zip(inputs, types, strict=True)
        ]
        actuals = [
            f"{self.embed(x)} + call * {n}" for x, (_, n) in zip(halves, inputs, strict=True)
        ]
        shows = ""
        for i, size in enumerate(self.sizes("OUTPUT")):
            self.data.append(f"static {c_type(goldens[i])} output_{i}[{size} + 1];")
            actuals.append(f"output_{i}")
            shows += f'Show("output_{i} ", output_{i}, {size} * sizeof(*output_{i}));'
        run = f'if (net_run(arena, {", ".join(actuals)}) != NET_OK) Fail("net_run failed");'
        return f"for (int call = 0; call < {calls}; ++call) {{ {run} {shows} }}\n"

    def execute(self, body: str) -> dict[str, bytes]:
        main, program = self.scratch / "main.cc", self.scratch / "program"
        main.write_text(HARNESS % {"data": "\n".join(self.data), "body": body})
        sources = [*LANGUAGE, f"-I{self.scratch}", f"-I{BOARD}", main, self.scratch / "net.cc"]
        if self.args.target == "portable":
            call(*self.args.cxx.split(), *sources, BOARD / "board_host.cc", "-o", program)
            printed = call(program)
        else:
            printed = self.emulate(sources, program)
        shown: dict[str, bytes] = {}
        for name, digits in re.findall(r"^(output_\d+|loss) ([0-9a-f]*)$", printed, re.MULTILINE):
            shown[name] = shown.get(name, b"") + bytes.fromhex(digits)
        return shown

    def emulate(self, sources: list[Any], program: Path) -> str:
        board, core = CORES[self.args.target]
        link = ["-nostartfiles", "-Wl,--defsym=ram_bytes=4M", f"-T{BOARD / 'mps.ld'}"]
        flags = [*core, "-mthumb", "-mfloat-abi=hard", "--specs=nano.specs", "-O2", "-Wno-psabi"]
        call("arm-none-eabi-g++", *flags, *sources, BOARD / "board_mps.cc", *link, "-o", program)
        if re.search(r"\b_?malloc", call("arm-none-eabi-nm", program)):
            raise MismatchError("it links malloc")
        console = ["-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out"]
        quiet = ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        printed = call("qemu-system-arm", "-M", board, *quiet, *console, "-kernel", program)
        stack = int(re.findall(r"^stack\W+(\d+)", printed, re.MULTILINE)[0])
        if stack > self.macro("STACK_BYTES") + HARNESS_STACK:
            raise MismatchError(f"its stack took {stack} bytes, not {self.macro('STACK_BYTES')}")
        return printed

    def expect(self, shown: dict[str, bytes], goldens: list[Array], atol: float) -> None:
        for i, golden in enumerate(goldens):
            found = np.frombuffer(shown[f"output_{i}"], golden.dtype).reshape(golden.shape)
            error = np.abs(found.astype(np.float64) - golden.astype(np.float64)).max(initial=0)
            if not error <= atol:
                raise MismatchError(f"output {i} is off by {error:.3g}, allowed {atol:g}")

    def check_run(self) -> None:
        self.compile()
        goldens = self.arrays("output")
        self.expect(self.execute(self.running(goldens)), goldens, self.spec["atol"])

    def training(self, train: dict[str, Any]) -> tuple[str, list[int]]:
        """The statements that show each batch's loss, and the sizes of an epoch's batches."""
        x, y = (np.load(self.folder / f"train_{side}.npy") for side in "xy")
        y = y.astype(np.int32 if "int32_t* y" in self.header else np.float32)
        weighs = "sample_weights" in train
        weights = np.load(self.folder / train["sample_weights"]) if weighs else np.ones(len(x))
        xs, ys, ws = self.embed(x), self.embed(y), self.embed(weights.astype(np.float32))
        sample = f"arena, {xs} + i * NET_X_SIZE, {ys} + i * NET_Y_SIZE"
        batch = train["batch_size"]
        body = f"""
  for (int epoch = 0; epoch < {train["epochs"]}; ++epoch) {{
    for (int first = 0; first < {len(x)}; first += NET_BATCH_SIZE) {{
      const int count = {len(x)} - first < NET_BATCH_SIZE ? {len(x)} - first : NET_BATCH_SIZE;
      float loss = 0;
      if (int i = first; count == NET_BATCH_SIZE && {int(not weighs)}) {{
        loss = net_train({sample});
      }} else {{
        for (; i < first + count; ++i) loss += net_accumulate({sample}, {ws}[i]) / count;
        if (net_update(arena) != NET_OK) Fail("net_update failed");
      }}
      Show("loss ", &loss, sizeof(loss));
    }}
  }}
"""
        return body, [min(batch, len(x) - first) for first in range(0, len(x), batch)]

    def check_train(self) -> None:
        train = dict(self.spec["train"])
        golden, atol = train.pop("epoch_losses"), train.pop("train_atol")
        files = {"x": "train_x.npy", "y": "train_y.npy", **train}
        paths = {key: self.folder / str(value) for key, value in files.items()}
        self.compile(
            "--train", *(f"--{k}={p if p.is_file() else files[k]}" for k, p in paths.items())
        )
        body, batches = self.training(train)
        goldens = self.arrays("trained_output")
        shown = self.execute(body + self.running(goldens))
        by_epoch = np.frombuffer(shown["loss"], np.float32).reshape(-1, len(batches))
        losses = np.average(by_epoch, axis=1, weights=batches)
        if not np.allclose(losses, golden, rtol=atol, atol=atol):
            raise MismatchError(f"the epochs' losses are {losses}, not {golden}")
        self.expect(shown, goldens, atol)


def failures_of(folder: Path, args: argparse.Namespace) -> list[str]:
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        case = Case(folder, args, Path(scratch))
        for name, check in (("run", case.check_run), ("train", case.check_train)):
            if name not in args.checks or (name == "train" and "train" not in case.spec):
                continue
            try:
                check()
            except (MismatchError, ValueError) as error:
                if not (case.spec.get("may_refuse") and f"exited {UNSUPPORTED}" in str(error)):
                    failures.append(f"FAIL {folder} {name}: {error}")
                    print(failures[-1], flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="cases, or folders of them")
    parser.add_argument("--rondo", type=Path, default=ROOT / "build/bin/rondo")
    parser.add_argument("--target", choices=["portable", *CORES], default="portable")
    parser.add_argument("--checks", default="run,train")
    parser.add_argument("--cxx", default="g++ -O2", help="the compiler for the portable target")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    cases = [spec.parent for folder in args.folders for spec in sorted(folder.rglob("case.json"))]
    with ThreadPoolExecutor(args.jobs) as pool:
        failed = sum(map(bool, pool.map(lambda case: failures_of(case, args), cases)))
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
