"""The examples in the README and in the manual run as they stand, from a whole wheel."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import rondo


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(root, page):
    (example,) = re.findall(r"^```python\n(.*?)^```", (root / page).read_text(), re.M | re.S)
    Path("samples").symlink_to(root / "samples")
    Path("build").mkdir()
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert float(done.stdout.split()[0]) > 0.92  # The shipped model gets 91.4% right.
    assert list(Path().glob("**/tuned.*"))


def test_the_wheel_needs_only_numpy_and_carries_its_types_and_notices():
    assert [one for one in metadata.requires("rondo") if "extra" not in one] == ["numpy>=1.24"]
    files = {file.name for file in metadata.files("rondo")}
    assert {"py.typed", "_core.pyi", "nanobind.txt", "libhwy-dev.txt"} <= files
    assert metadata.version("rondo") == rondo.__version__
