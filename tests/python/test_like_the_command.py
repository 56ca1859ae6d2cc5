"""Python gives the command's results, bit for bit."""

import json
from pathlib import Path

import numpy as np
import pytest

import rondo


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def same_file(a, b):
    return Path(a).read_bytes() == Path(b).read_bytes()


@pytest.mark.parametrize(
    "path, shape",
    [
        ("samples/personalise/data/model.tflite", (1, 40, 6)),
        ("samples/personalise/data/model.tflite", (40, 6)),
        ("samples/personalise/data/model.tflite", (21, 40, 6)),
        ("tests/data/onnx/loop_dynamic/model.onnx", (11, 5, 3)),
        ("tests/data/causal/conv_gru_windows/model.onnx", (3, 8, 5)),
    ],
)
def test_run(command, root, path, shape):
    x = noise(*shape)
    command("run", root / path, input=x, output="y.npy")
    model = rondo.Model.load(root / path)
    for _ in range(2):  # The second call finds a runner.
        assert_same_bits(model.run(x), np.load("y.npy"))
    model.run("input.npy", output="own.npy")
    assert same_file("own.npy", "y.npy")


def test_mixed_precision(command, root):
    path = root / "bench/workloads/kws.tflite"
    model = rondo.Model.load(path)
    x, y = noise(8, *model.inputs[0].shape[1:]), np.arange(8)
    command("run", path, input=x, output="scores.npy", precision="mixed")
    model.run(x)
    for data in x, "input.npy":
        assert_same_bits(model.run(data, precision="mixed"), np.load("scores.npy"))
    command("train", path, x=x, y=y, epochs=1, precision="mixed", output="command.tflite")
    rondo.Trainer(model, precision="mixed").fit(x, y, epochs=1, output="python.tflite")
    assert same_file("python.tflite", "command.tflite")


def test_run_with_several_inputs_and_outputs(command, root):
    path = root / "samples/denoise/model.onnx"
    x, state = noise(3, 2, 129), noise(3, 1, 32)
    np.save("x.npy", x)
    np.save("h.npy", state)
    command("run", path, input="x.npy,h.npy", output="a.npy,b.npy")
    model = rondo.Model.load(path)
    for outputs in model.run(x, state), model.run({"state": state, "noisy": x}):
        assert isinstance(outputs, tuple)
        assert_same_bits(outputs[0], np.load("a.npy"))
        assert_same_bits(outputs[1], np.load("b.npy"))


@pytest.mark.parametrize(
    "path, shape, flags",
    [
        ("samples/denoise/model.onnx", (5, 2, 129), {"state": "auto"}),
        ("tests/data/causal/conv_gru_windows/model.onnx", (9, 1, 5), {}),
    ],
)
def test_streams(command, root, path, shape, flags):
    x = noise(*shape)
    command("run", root / path, "--stream", input=x, output="y.npy", **flags)
    model, expected = rondo.Model.load(root / path), np.load("y.npy")
    assert_same_bits(model.run(x, stream=True, **flags), expected)
    stream = model.stream(**flags)
    assert_same_bits(np.concatenate([stream(frame) for frame in x]), expected)

    stream.reset()
    stream(x[0])
    saved = dict(stream.state)
    stream(x[3])
    stream.state.update(saved)
    assert_same_bits(stream(x[1]), expected[1:2])


def test_evaluate(command, watch):
    expected = json.loads(command("eval", watch.path, "--json", x=watch.x, y=watch.y))
    result = watch.model.evaluate(watch.x, watch.y)
    assert np.float32(result.loss) == np.float32(expected["loss"])
    assert np.float32(result.accuracy) == np.float32(expected["accuracy"])
    assert result.confusion.tolist() == expected["confusion"]
    assert result.recall == pytest.approx([one["recall"] for one in expected["classes"]])


@pytest.mark.parametrize(
    "options, fit",
    [
        ({}, {}),
        ({"optimizer": "sgd", "momentum": 0.9, "schedule": "cosine", "clip_norm": 1}, {}),
        ({"batch_size": 4, "seed": 3, "dropout": 0.2, "rank": 2}, {}),
        ({"trainable": "last:1", "class_weights": "balanced"}, {"validation_split": 0.25}),
        ({"memory_budget": "96KiB", "label_smoothing": 0.1, "weight_decay": 0.01}, {}),
    ],
)
def test_train(command, watch, options, fit):
    fit = fit | {"epochs": 2}
    flags = options | fit | {"allow_worse": True}
    command("train", watch.path, x=watch.x, y=watch.y, output="command.tflite", **flags)
    trainer = rondo.Trainer(watch.model, **options)
    trainer.fit(watch.x, watch.y, **fit)
    trainer.model.save("python.tflite")
    assert same_file("python.tflite", "command.tflite")

    guarded = {"output": "guarded.tflite", "allow_worse": True}
    rondo.Trainer(watch.path, **options).fit("x.npy", "y.npy", **fit, **guarded)
    assert same_file("guarded.tflite", "command.tflite")


@pytest.mark.parametrize("rank", [0, 2])
def test_adapt(command, watch, rank):
    # Two classes change places, so that there is something to learn.
    x, y = watch.x, np.array([1, 0, 2, 3, 4, 5, 6])[watch.y]
    flags = {"seed": 1, "rank": rank, "trainable": "last:1"}
    more = {"save_adapter": "command.adapter"} if rank else {}
    printed = command(
        "adapt", watch.path, "--json", x=x, y=y, output="command.tflite", **flags | more
    )
    tuned = rondo.adapt(watch.model, x, y, **flags)
    tuned.save("python.tflite")
    assert same_file("python.tflite", "command.tflite")
    assert tuned.report.outcome == json.loads(printed)["outcome"] == "adapted"
    if rank:
        assert tuned.report.adapter == Path("command.adapter").read_bytes()
        for adapter in tuned.report.adapter, "command.adapter":
            assert_same_bits(watch.model.with_adapter(adapter).run(x), tuned.run(x))


def test_adapt_with_a_new_class_and_examples_to_keep(command, watch):
    x, y = -watch.x[:4], np.full(4, 7)
    np.save("kx.npy", watch.x[::3])
    np.save("ky.npy", watch.y[::3])
    flags = {"new_classes": 1, "trainable": "last:1"}
    command("adapt", watch.path, x=x, y=y, keep="kx.npy,ky.npy", output="command.tflite", **flags)
    tuned = rondo.adapt(watch.model, x, y, keep=(watch.x[::3], watch.y[::3]), **flags)
    tuned.save("python.tflite")
    assert same_file("python.tflite", "command.tflite")
    assert tuned.outputs[0].shape == (1, 8)


def test_train_through_calls(command, root):
    path, x = root / "samples/denoise/model.onnx", noise(4, 3, 2, 129)
    command("train", path, x=x, y=x / 2, state="auto", epochs=1, output="command.onnx")
    trainer = rondo.Trainer(path, state="auto")
    trainer.fit(x, x / 2, epochs=1)
    trainer.model.save("python.onnx")
    assert same_file("python.onnx", "command.onnx")


def test_the_commands_checkpoint_resumes(command, watch):
    flags = {"x": watch.x, "y": watch.y, "validation_split": 0.25, "allow_worse": True}
    command("train", watch.path, epochs=3, output="whole.tflite", **flags)
    command("train", watch.path, epochs=1, output="part.tflite", checkpoint="run.ckpt", **flags)
    trainer = rondo.Trainer(watch.model)
    trainer.load_checkpoint("run.ckpt")
    trainer.fit(watch.x, watch.y, epochs=3, validation_split=0.25)
    trainer.model.save("resumed.tflite")
    assert same_file("resumed.tflite", "whole.tflite")


@pytest.mark.parametrize("dtype, calibrated", [("float16", False), ("int8", False), ("int8", True)])
def test_quantize(command, watch, dtype, calibrated):
    data = {"calibration": watch.x[:4]} if calibrated else {}
    command("convert", watch.path, "command.circle", quantize=dtype, **data)
    narrow = watch.model.quantize(dtype, **data)
    narrow.save("python.circle")
    assert same_file("python.circle", "command.circle")
    assert (narrow.report.integer_layers > 0) == calibrated


def test_convert(command, root):
    path = root / "bench/workloads/tiny.tflite"
    command("convert", path, "command.tflite", lower_gru="unrolled")
    report = rondo.convert(path, "python.tflite", lower_gru="unrolled")
    assert same_file("python.tflite", "command.tflite")
    assert report.bytes == Path("python.tflite").stat().st_size


def assert_same_folders(a, b):
    names = sorted(path.name for path in Path(a).iterdir())
    assert names and names == sorted(path.name for path in Path(b).iterdir())
    assert all(same_file(f"{a}/{name}", f"{b}/{name}") for name in names)


def test_compile(command, watch):
    flags = {"name": "watch", "target": "cortex-m4"}
    expected = json.loads(command("compile", watch.path, "--json", output="a", **flags))
    assert rondo.compile(watch.model, "b", **flags).arena_bytes == expected["arena_bytes"]
    assert_same_folders("a", "b")

    recipe = {"optimizer": "sgd", "batch_size": 4, "schedule": "linear", "memory_budget": "64KiB"}
    data = {"x": watch.x, "y": watch.y, "epochs": 3}
    command("compile", watch.path, "--train", output="a", **flags, **recipe, **data)
    rondo.compile(watch.model, "b", train=rondo.Trainer(watch.model, **recipe), **flags, **data)
    assert_same_folders("a", "b")

    flags |= {"max_examples": 32, "new_classes": 1, "x": watch.x, "y": watch.y + 1}
    command("compile", watch.path, "--adapt", output="a", **flags)
    rondo.compile(watch.model, "b", adapt=True, **flags)
    assert_same_folders("a", "b")


def test_inspect_and_plan(command, watch):
    expected = json.loads(command("inspect", watch.path, "--json"))
    found = rondo.inspect(watch.path)
    for key in "ops", "ops_before_fusion", "weight_count", "inference_bytes", "training_bytes":
        assert getattr(found, key) == expected[key]
    assert list(watch.model.parameters) == [one["name"] for one in expected["parameters"]]
    assert watch.model.to_dot() == command("inspect", watch.path, "--dot")
    plan = json.loads(command("train", watch.path, "--dry_run", "--json", memory_budget="96KiB"))
    assert (
        rondo.Trainer(watch.model, memory_budget="96KiB").plan().arena_bytes == plan["arena_bytes"]
    )


def test_gradcheck_and_benchmark(command, root):
    path = root / "bench/workloads/tiny.tflite"
    printed = command("gradcheck", path, samples=2)
    check = rondo.gradcheck(path, samples=2)
    assert check and len(check.gradients) == printed.count(" ok\n") > 0
    assert all(f"{gradient.largest:.2e}" in printed for gradient in check.gradients)
    expected = json.loads(command("bench", path, "--json", mode="step", seconds=0))
    assert rondo.benchmark(path, "step", seconds=0).arena_bytes == expected["arena_bytes"]


def test_firmware_checkpoint(command, root):
    path = root / "tests/data/gru/k2_classifier_biases/model.tflite"
    slot = root / "tests/data/frozen/firmware_v1.slot"
    command("convert", path, "command.circle", checkpoint=slot)
    model = rondo.Model.load(path)
    x = np.load(path.with_name("input_0.npy"))
    learnt = model.with_firmware_checkpoint(slot).run(x)
    assert np.array_equal(learnt, rondo.Model.load("command.circle").run(x))
    assert not np.array_equal(learnt, model.run(x))
