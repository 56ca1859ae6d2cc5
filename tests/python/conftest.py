"""The tests run on the installed package, and compare it with the command that came with it."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rondo

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def watch():
    """A GRU classifier of 7 classes, with 24 of its windows."""
    folder = ROOT / "samples/personalise/data"
    path = folder / "model.tflite"
    x, y = (np.load(folder / f"adapt_{name}.npy")[::7] for name in "xy")
    return SimpleNamespace(path=path, model=rondo.Model.load(path), x=x, y=y)


@pytest.fixture(scope="session")
def command():
    """Runs the command and returns what it prints. An array among the flags becomes a file."""

    def run(*arguments, **flags):
        words = [Path(sys.executable).with_name("rondo"), *arguments]
        for name, value in flags.items():
            if isinstance(value, np.ndarray):
                np.save(f"{name}.npy", value)
                value = f"{name}.npy"
            words.append(f"--{name}={value}")
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
