"""Makes the files in data/: a pre-trained exercise classifier and a new wearer's recordings.

Needs tensorflow-cpu 2.19 and seglearn 1.2.5. The new wearer is the one with the highest number,
and the model is trained on all the others.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from seglearn.datasets import load_watch

DECIMATION = 5  # From 50 Hz to 10 Hz.
STEPS = 40  # Four seconds.
CHANNELS = 6  # Acceleration and rotation rate, three axes each.
UNITS = 32
ADAPT_SHARE = 0.4  # The start of each of the new wearer's recordings; the rest is held out.

Floats = NDArray[np.float32]
Labels = NDArray[np.int32]


@dataclass(frozen=True)
class Recording:
    """One set of one exercise, with one arm."""

    signal: Floats  # [time, CHANNELS]
    exercise: int
    wearer: int


def decimate(signal: NDArray[np.float64]) -> Floats:
    whole = len(signal) // DECIMATION * DECIMATION
    return np.asarray(signal[:whole].reshape(-1, DECIMATION, CHANNELS).mean(1), np.float32)


def windows(
    recordings: list[Recording], start: float, end: float, stride: int
) -> tuple[Floats, Labels]:
    """The windows that lie wholly between two fractions of each recording's length."""
    x, y = [], []
    for recording in recordings:
        length = len(recording.signal)
        for first in range(int(start * length), int(end * length) - STEPS + 1, stride):
            x.append(recording.signal[first : first + STEPS])
            y.append(recording.exercise)
    return np.stack(x), np.array(y, np.int32)


def build(x: Floats, classes: int, batch_size: int | None) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((STEPS, CHANNELS), batch_size=batch_size),
            keras.layers.Normalization(mean=x.mean((0, 1)), variance=x.var((0, 1))),
            keras.layers.GRU(UNITS),
            keras.layers.Dense(classes, activation="softmax"),
        ]
    )


def pretrain(x: Floats, y: Labels, classes: int) -> keras.Model:
    """Returns the trained model with a batch of 1, which the converter needs for a GRU."""
    keras.utils.set_random_seed(0)
    model = build(x, classes, batch_size=None)
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(x, y, batch_size=64, epochs=20, verbose=2)
    shipped = build(x, classes, batch_size=1)
    shipped.set_weights(model.get_weights())
    return shipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "data")
    output: Path = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)

    watch = load_watch()
    recordings = [
        Recording(decimate(signal), int(exercise), int(wearer))
        for signal, exercise, wearer in zip(watch["X"], watch["y"], watch["subject"], strict=True)
    ]
    new_wearer = max(recording.wearer for recording in recordings)
    own = [recording for recording in recordings if recording.wearer == new_wearer]
    others = [recording for recording in recordings if recording.wearer != new_wearer]
    print(f"wearer {new_wearer}; channels {watch['X_labels']}; classes {watch['y_labels']}")

    model = pretrain(*windows(others, 0, 1, stride=STEPS // 4), classes=len(watch["y_labels"]))
    (output / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())

    for name, (x, y) in {
        "adapt": windows(own, 0, ADAPT_SHARE, stride=STEPS // 4),
        "held_out": windows(own, ADAPT_SHARE, 1, stride=STEPS // 2),
    }.items():
        np.save(output / f"{name}_x.npy", x)
        np.save(output / f"{name}_y.npy", y)
        accuracy = np.mean(model.predict(x, batch_size=1, verbose=0).argmax(-1) == y)
        print(f"{name}: {len(y)} windows, of which the model gets {accuracy:.1%} right")


if __name__ == "__main__":
    main()
