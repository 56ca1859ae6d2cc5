"""Checks in onnxruntime that a saved model's optional inputs keep their defaults and can be fed.

check_optional_inputs.py --rondo build/bin/rondo CASE
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--rondo", type=Path, default=Path("build/bin/rondo"))
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as scratch:
        paths = (args.case / "model.onnx", Path(scratch) / "saved.onnx")
        subprocess.run([args.rondo, "convert", *paths], check=True)
        source, saved = map(onnxruntime.InferenceSession, paths)
    required, optional = source.get_inputs(), source.get_overridable_initializers()
    assert optional, "the case has no optional input"
    for ports in (required, required + optional):
        feed = {port.name: np.load(args.case / f"input_{i}.npy") for i, port in enumerate(ports)}
        for found, expected in zip(saved.run(None, feed), source.run(None, feed), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)


if __name__ == "__main__":
    main()
