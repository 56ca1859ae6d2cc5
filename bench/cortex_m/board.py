"""Builds programs for the emulated boards of samples/firmware, and runs them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[2] / "samples" / "firmware"
COMMON_FLAGS = ["-mthumb", "-mfloat-abi=hard", "--specs=nano.specs", "-O2", "-Wno-psabi"]
SECTIONS = ["-ffunction-sections", "-fdata-sections"]
LINK = ["-nostartfiles", "-Wl,--gc-sections"]


def call(*words: object) -> str:
    done = subprocess.run(
        [str(word) for word in words], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{words[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Core:
    name: str
    machine: str
    flags: tuple[str, ...]

    @property
    def target(self) -> str:
        return f"cortex-{self.name.lower()}"

    def gcc(self, *words: object) -> None:
        call("arm-none-eabi-gcc", *self.flags, *COMMON_FLAGS, *words)

    def compile(self, source: Path, folder: Path, *flags: object) -> Path:
        language = ["-std=c++20", "-fno-exceptions", "-fno-rtti"] if source.suffix == ".cc" else []
        result = folder / f"{source.stem}.o"
        self.gcc(
            *language, *SECTIONS, f"-I{folder}", f"-I{SAMPLE}", *flags, "-c", source, "-o", result
        )
        return result

    def flash(self, objects: list[Path], functions: list[str]) -> int:
        """The bytes that these functions link, with what they take from the C library."""
        program = objects[0].with_name("alone.elf")
        roots = [f"-Wl,--require-defined={name}" for name in functions]
        self.gcc(*LINK, f"-Wl,--entry={functions[0]}", *roots, *objects, "-lm", "-o", program)
        if "malloc" in call("arm-none-eabi-nm", program):
            raise SystemExit(f"{objects[0]} links malloc")
        text, data = call("arm-none-eabi-size", program).splitlines()[1].split()[:2]
        return int(text) + int(data)

    def run(self, objects: list[Path]) -> dict[str, list[float]]:
        """The numbers that the program prints, by their names."""
        program = objects[0].with_name("program.elf")
        board = self.compile(SAMPLE / "board_mps.cc", program.parent)
        memory = ["-Wl,--defsym=ram_bytes=4M", f"-T{SAMPLE / 'mps.ld'}"]
        self.gcc(*LINK, *memory, *objects, board, "-lm", "-o", program)
        quiet = ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        console = ["-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out"]
        machine = ["-M", self.machine, "-icount", "shift=6"]
        printed = call("qemu-system-arm", *machine, *quiet, *console, "-kernel", program)
        numbers: dict[str, list[float]] = {}
        for name, number in re.findall(r"^(\w+) (\S+)$", printed, re.MULTILINE):
            numbers.setdefault(name, []).append(float(number))
        return numbers


CORES = [
    Core("M4", "mps2-an386", ("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16")),
    Core("M55", "mps3-an547", ("-mcpu=cortex-m55",)),
]
