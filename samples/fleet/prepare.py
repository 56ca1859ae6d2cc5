"""Makes the files in data/: a shipped classifier, and the windows of the people in the fleet.

Needs seglearn 1.2.5 for its recordings. The model has the graph of samples/personalise's, with
weights that are trained afresh on people who are not in the fleet.
"""

import argparse
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

import rondo

DECIMATION = 5  # From 50 Hz to 10 Hz.
STEPS = 40
CLASSES = 7
LAB = [1, 2]  # The people with the lowest numbers,
FLEET = [7, 8, 9, 10]  # and with the highest.
CLASSES_EACH = 4
TRAINING_SHARE = 0.6  # The start of each recording; the rest is for testing.
HERE = Path(__file__).parent


def windows(
    watch: dict[str, Any], people: list[int], start: float, end: float, stride: int
) -> tuple[Any, Any]:
    """The windows that lie wholly between two fractions of each recording's length."""
    x, y = [], []
    for signal, label, person in zip(watch["X"], watch["y"], watch["subject"], strict=True):
        if person not in people:
            continue
        length = len(signal) // DECIMATION
        slow = signal[: length * DECIMATION].reshape(length, DECIMATION, -1).mean(1)
        for first in range(int(start * length), int(end * length) - STEPS + 1, stride):
            x.append(slow[first : first + STEPS])
            y.append(label)
    return np.array(x, np.float32), np.array(y, np.int32)


def pretrain(x: Any, y: Any) -> rondo.Model:
    trainer = rondo.Trainer(HERE / "../personalise/data/model.tflite", learning_rate=0.005)
    random = np.random.default_rng(0)
    for name, values in trainer.parameters.items():
        bound = values.shape[-1] ** -0.5 if values.ndim > 1 else 0
        trainer.parameters[name] = random.uniform(-bound, bound, values.shape)
    trainer.fit(x, y, epochs=20)
    return trainer.model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=HERE / "data")
    output: Path = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    recordings = distribution("seglearn").locate_file("seglearn/data/watch_dataset.npy")
    watch = np.load(str(recordings), allow_pickle=True).item()

    pretrain(*windows(watch, LAB, 0, 1, STEPS // 4)).save(output / "model.tflite")
    sets = {"test": windows(watch, FLEET, TRAINING_SHARE, 1, STEPS // 2)}
    for node, person in enumerate(FLEET):
        x, y = windows(watch, [person], 0, TRAINING_SHARE, STEPS // 2)
        shown = (y - 2 * node) % CLASSES < CLASSES_EACH
        sets[f"node{node}"] = x[shown], y[shown]
    for name, (x, y) in sets.items():
        np.save(output / f"{name}_x.npy", x)
        np.save(output / f"{name}_y.npy", y)
        print(f"{name}: {len(y)} windows of classes {np.unique(y)}")


if __name__ == "__main__":
    main()
