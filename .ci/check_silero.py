"""Holds Silero VAD's published ONNX files against onnxruntime: run, converted and fine-tuned.

    check_silero.py --rondo build/bin/rondo silero_vad-6.2.1-py3-none-any.whl

The files branch on their sample rate and on their sizes, and accept only a range of lengths.
"""

import argparse
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime

Feed = dict[str, np.ndarray]

# The sample rates of each file, and the samples of one call at each rate.
RATES = {
    "silero_vad.onnx": (16000, 8000),
    "silero_vad_16k_op15.onnx": (16000,),
    "silero_vad_op18_ifless.onnx": (16000, 8000),
}
LENGTHS = {16000: 576, 8000: 288}
CALLS = 6
random = np.random.default_rng(0)


def made_up(rate: int, batch: int, length: int) -> Feed:
    return {
        "input": random.normal(0, 0.2, (batch, length)).astype(np.float32),
        "state": random.normal(0, 0.2, (2, batch, 128)).astype(np.float32),
        "sr": np.array(rate),
    }


def reference(model: Path, feed: Feed) -> list[np.ndarray]:
    return list(onnxruntime.InferenceSession(model).run(None, feed))


class Checker:
    def __init__(self, rondo: Path, model: Path) -> None:
        self.rondo, self.model, self.folder = rondo, model, model.parent
        self.names = [spec.name for spec in onnxruntime.InferenceSession(model).get_inputs()]

    def call(self, *args: object) -> None:
        done = subprocess.run([self.rondo, *map(str, args)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def files(self, feed: Feed) -> str:
        for name, array in feed.items():
            np.save(self.folder / name, array)
        return ",".join(f"{self.folder / name}.npy" for name in self.names)

    def run(self, model: Path, feed: Feed) -> list[np.ndarray]:
        outputs = [self.folder / "output.npy", self.folder / "next.npy"]
        self.call(
            "run", model, f"--input={self.files(feed)}", f"--output={outputs[0]},{outputs[1]}"
        )
        return [np.load(path) for path in outputs]

    def check_conversions(self, *flags: str) -> None:
        saved, circle = self.folder / "saved.onnx", self.folder / "saved.circle"
        for path in (saved, circle):
            self.call("convert", self.model, path, *flags)
        for rate in RATES[self.model.name]:
            for batch, length in ((1, LENGTHS[rate]), (3, LENGTHS[rate]), (2, LENGTHS[rate] - 32)):
                feed = made_up(rate, batch, length)
                expected = reference(self.model, feed)
                runs = (self.run(self.model, feed), self.run(circle, feed), reference(saved, feed))
                for found in runs:
                    for actual, wanted in zip(found, expected, strict=True):
                        np.testing.assert_allclose(actual, wanted, atol=1e-4, strict=True)

    def check_training(self, rate: int) -> None:
        """The model learns to call noise speech, and onnxruntime sees that in the saved file."""
        feed = made_up(rate, 16, LENGTHS[rate])
        samples = feed | {"state": feed["state"].swapaxes(0, 1), "sr": np.full(16, rate)}
        tuned, targets = self.folder / "tuned.onnx", self.folder / "targets.npy"
        np.save(targets, np.ones((16, 1), np.float32))
        data = (f"--x={self.files(samples)}", f"--y={targets}")
        self.call("train", self.model, *data, f"--output={tuned}", "--loss=mse", "--batch_size=4")
        before, after = (np.mean((reference(m, feed)[0] - 1) ** 2) for m in (self.model, tuned))
        assert after < before / 2, f"the loss went from {before} to {after}"

    def check_training_through_state(self, rate: int) -> None:
        """The model learns to call a frame speech if the one before it was loud, which only its
        state can tell. Both losses are onnxruntime's, a call at a time."""
        loud = random.integers(0, 2, (16, CALLS + 1, 1)).astype(np.float32)
        loud[:, 0] = 0
        frames = random.normal(0, 1, (16, CALLS, LENGTHS[rate])) * (0.01 + 0.3 * loud[:, 1:])
        data = {"input": frames.astype(np.float32), "sr": np.array(rate), "labels": loud[:, :-1]}
        for name, array in data.items():
            np.save(self.folder / name, array)

        def in_onnxruntime(model: Path) -> np.ndarray:
            session = onnxruntime.InferenceSession(model)
            feed = {"state": np.zeros((2, 16, 128), np.float32), "sr": data["sr"]}
            outputs = []
            for frame in data["input"].swapaxes(0, 1):
                output, feed["state"] = session.run(None, feed | {"input": frame})
                outputs.append(output)
            return np.stack(outputs, axis=1)

        x = f"{self.folder}/input.npy,{self.folder}/sr.npy"
        tuned, output = self.folder / "tuned.onnx", self.folder / "output.npy"
        flags = ("--state=auto", f"--x={x}", f"--y={self.folder}/labels.npy", f"--output={tuned}")
        self.call("train", self.model, *flags, "--batch_size=4", "--epochs=8")
        self.call("run", tuned, "--state=auto", f"--input={x}", f"--output={output}")
        found = in_onnxruntime(tuned)
        np.testing.assert_allclose(np.load(output), found, atol=1e-4, strict=True)
        accuracy = np.mean((found > 0.5) == data["labels"])
        assert accuracy > 0.9, f"{accuracy:.0%} of the frames are right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--rondo", type=Path, default=Path("build/bin/rondo"))
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    for name, rates in RATES.items():
        with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(args.wheel) as wheel:
            model = Path(wheel.extract(f"silero_vad/data/{name}", scratch))
            checker = Checker(args.rondo.resolve(), model)
            checker.check_conversions()
            shapes = {"input": "1x576", "state": "2x1x128", "sr": ""}
            checker.check_conversions("--input_shape=" + ",".join(shapes[n] for n in checker.names))
            for rate in rates:
                checker.check_training(rate)
                checker.check_training_through_state(rate)
        print(f"{name} runs, converts and trains, also through its state")


if __name__ == "__main__":
    main()
