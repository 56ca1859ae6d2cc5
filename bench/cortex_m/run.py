"""Counts the instructions of compiled models on emulated Cortex-M cores, beside a GRU over
CMSIS-DSP, checks their results against the workstation's, and writes the table into the docs."""

import argparse
import json
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import report
from bench.cortex_m.board import CORES, Core, call

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORKLOADS = ["tiny", "gesture", "har"]
BATCH = 8
TRAINING_STEPS = 3
TOLERANCE = 2e-4
SMALL_RAM_KIB = 72

CMSIS_VERSION = "1.10.3"
CMSIS_SOURCES = [
    "MatrixFunctions/arm_mat_vec_mult_f32",
    "FastMathFunctions/arm_vexp_f32",
    "CommonTables/arm_common_tables",
    *(f"BasicMathFunctions/arm_{op}_f32" for op in ("add", "sub", "mult", "scale", "offset")),
]
CMSIS_HEADER = """#define NET_ARENA_BYTES 1
#define NET_OUTPUT_SIZE %d
extern "C" void net_init(void* arena);
extern "C" int net_run(void* arena, const float* x, float* scores);
"""


@dataclass
class Count:
    instructions: float
    code: int
    ram: float

    def cells(self) -> list[str]:
        return [
            f"{self.instructions / 1e3:,.0f}",
            f"{self.code / 1024:.1f}",
            f"{self.ram / 1024:.1f}",
        ]


class Workload:
    """A model with a batch of random data, in a folder of its own."""

    def __init__(self, name: str, rondo: Path, folder: Path) -> None:
        self.name, self.rondo, self.folder = name, rondo, folder
        self.model = ROOT / "bench" / "workloads" / f"{name}.tflite"
        facts = json.loads(call(rondo, "inspect", self.model, "--json"))
        self.classes = facts["outputs"][0]["shape"][-1]
        self.weights = facts["weight_count"]
        random = np.random.default_rng(0)
        x = random.uniform(-1, 1, (BATCH, *facts["inputs"][0]["shape"][1:])).astype(np.float32)
        labels = random.integers(self.classes, size=BATCH, dtype=np.int32)
        folder.mkdir()
        self.x, self.y = folder / "x.npy", folder / "y.npy"
        np.save(self.x, x)
        np.save(self.y, labels)
        (folder / "data.h").write_text(
            f"#include <cstdint>\nconstexpr int kTrainingSteps = {TRAINING_STEPS};\n"
            f"constexpr float kX[] = {{{','.join(float(value).hex() for value in x.flat)}}};\n"
            f"constexpr std::int32_t kLabels[] = {{{','.join(map(str, labels))}}};\n"
        )

    def scores(self, model: Path) -> NDArray[np.float32]:
        call(
            self.rondo, "run", model, f"--input={self.x}", f"--output={self.folder / 'scores.npy'}"
        )
        return np.ravel(np.load(self.folder / "scores.npy")[0])

    def count(
        self, core: Core, objects: list[Path], last: str, weight_bytes: int, expected: list[float]
    ) -> Count:
        counter = core.compile(HERE / "count.cc", objects[0].parent, f"-I{self.folder}")
        printed = core.run([*objects, counter])
        message = f"{self.name} on the {core.name} differs from the workstation"
        np.testing.assert_allclose(printed["result"], expected, 0, TOLERANCE, err_msg=message)
        functions = ["net_init", "net_run", last]
        code = core.flash(objects, functions) - weight_bytes
        return Count(max(printed["instructions"]), code, printed["ram"][0])

    def compiled(self, core: Core, model: Path, *flags: str) -> list[Path]:
        call(
            self.rondo,
            "compile",
            model,
            f"--output={self.folder}",
            f"--target={core.target}",
            *flags,
        )
        return [core.compile(self.folder / "net.cc", self.folder)]

    def infer(self, core: Core) -> Count:
        objects = self.compiled(core, self.model)
        return self.count(core, objects, "net_run", 4 * self.weights, list(self.scores(self.model)))

    def infer_in_integers(self, core: Core) -> Count:
        model = self.folder / "int8.circle"
        call(self.rondo, "convert", self.model, model, "--quantize=int8", f"--calibration={self.x}")
        objects = self.compiled(core, model)
        return self.count(core, objects, "net_run", self.weights, list(self.scores(model)))

    def train(self, core: Core, *flags: str) -> Count:
        settings = ["--optimizer=adam", "--learning_rate=0.01", f"--batch_size={BATCH}"]
        log = self.folder / "log.json"
        log.unlink(missing_ok=True)
        data = [f"--x={self.x}", f"--y={self.y}", f"--epochs={TRAINING_STEPS}", f"--log={log}"]
        output = f"--output={self.folder / 'trained.circle'}"
        call(self.rondo, "train", self.model, *settings, *data, output)
        losses = [json.loads(line)["loss"] for line in log.read_text().splitlines()]
        objects = self.compiled(core, self.model, "--train", *settings, *flags)
        return self.count(core, objects, "net_train", 4 * self.weights, losses)

    def infer_with_cmsis(self, core: Core, print_weights: Path, cmsis: Path) -> Count:
        folder = self.folder / "cmsis"
        folder.mkdir(exist_ok=True)
        (folder / "weights.h").write_text(call(print_weights, self.model))
        (folder / "net.h").write_text(CMSIS_HEADER % self.classes)
        # The first lets it build without CMSIS-Core, of which float kernels use nothing.
        flags = ["-D__GNUC_PYTHON__", "-DARM_MATH_LOOPUNROLL", "-Ofast", "-flax-vector-conversions"]
        flags += [f"-I{ROOT}", f"-I{cmsis / 'Include'}", f"-I{cmsis / 'PrivateInclude'}"]
        objects = [core.compile(HERE / "cmsis_gru.cc", folder, *flags)]
        library = self.folder.parent / core.name
        if not library.exists():
            library.mkdir()
            for source in CMSIS_SOURCES:
                core.compile(cmsis / "Source" / f"{source}.c", library, *flags)
        objects += library.glob("*.o")
        return self.count(core, objects, "net_run", 4 * self.weights, list(self.scores(self.model)))


def fetch_cmsis(folder: Path) -> Path:
    """CMSIS-DSP's source, which the source archive of its Python wrapper holds."""
    source = folder / f"cmsisdsp-{CMSIS_VERSION}"
    if not source.exists():
        options = ["--no-deps", "--no-binary=cmsisdsp", f"--dest={folder}"]
        call(sys.executable, "-m", "pip", "download", *options, f"cmsisdsp=={CMSIS_VERSION}")
        with tarfile.open(f"{source}.tar.gz") as archive:
            archive.extractall(folder)
    return source


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] * 2 + ["---:"] * (len(header) - 2)
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, rule, *rows])


def measure(workloads: list[Workload], print_weights: Path, cmsis: Path) -> str:
    inference, training = [], []
    for core in CORES:
        for workload in workloads:
            print(f"Counting {workload.name} on the {core.name}", file=sys.stderr)
            start = [core.name, workload.name]
            own, peer = workload.infer(core), workload.infer_with_cmsis(core, print_weights, cmsis)
            lead = f"{peer.instructions / own.instructions:.2f}×"
            inference.append([*start, *own.cells(), *peer.cells()[:2], lead])
            training.append([*start, *workload.train(core).cells()])
            if workload.name != "gesture":
                continue
            integers = workload.infer_in_integers(core)
            inference.append([core.name, "gesture, int8", *integers.cells(), "", "", ""])
            small = workload.train(core, f"--memory_budget={SMALL_RAM_KIB}KiB")
            training.append([core.name, f"gesture in {SMALL_RAM_KIB} KiB", *small.cells()])
    sizes = ["Code, KiB", "RAM, KiB"]
    peer_columns = ["CMSIS-DSP", "Its code, KiB", "Over Rondo"]
    compiler = call("arm-none-eabi-g++", "-dumpversion").strip()
    emulator = call("qemu-system-arm", "--version").split()[3]
    return "\n\n".join(
        [
            markdown(["Core", "Workload", "Inference", *sizes, *peer_columns], inference),
            markdown(["Core", "Workload", f"Adam step at batch {BATCH}", *sizes], training),
            f"With arm-none-eabi-g++ {compiler}, QEMU {emulator} and cmsisdsp {CMSIS_VERSION}.",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench cortex-m", description=__doc__)
    for hidden in ("--rondo", "--print_weights", "--downloads"):
        parser.add_argument(hidden, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--print_only", action="store_true", help="leave the docs as they are")
    arguments = parser.parse_args()

    cmsis = fetch_cmsis(arguments.downloads)
    with tempfile.TemporaryDirectory() as scratch:
        workloads = [Workload(name, arguments.rondo, Path(scratch, name)) for name in WORKLOADS]
        text = measure(workloads, arguments.print_weights, cmsis)
    print(text)
    if not arguments.print_only:
        report.replace_results(ROOT / "docs" / "performance.md", "cortex-m", text)


if __name__ == "__main__":
    main()
