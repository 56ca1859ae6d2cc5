"""Pickles, display and errors."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import rondo


@pytest.mark.parametrize(
    "name", ["bench/workloads/tiny.tflite", "tests/data/parameters/mixed.onnx"]
)
def test_models_pickle(root, name):
    model = rondo.Model.load(root / name)
    x = np.random.default_rng(0).normal(size=model.inputs[0].shape)
    trainer = rondo.Trainer(model, loss="mse")
    trainer.step(x, np.ones(model.outputs[0].shape))
    for original in model, trainer.model, model.quantize("float16"):
        copy = pickle.loads(pickle.dumps(original))
        assert np.array_equal(copy.run(x), original.run(x))
        assert list(copy.parameters) == list(original.parameters)
        copy.save(Path(name).name)  # It still knows its format.


def test_a_pickle_keeps_how_the_model_was_loaded(root):
    path = root / "tests/data/onnx/loop_dynamic/model.onnx"
    copy = pickle.loads(pickle.dumps(rondo.Model.load(path, fuse=False, input_shape=(2, 7, 3))))
    assert copy.inputs[0].shape == (2, 7, 3)
    assert "GRU" not in copy.inspect().ops


def test_a_frozen_pickle_loads(root):
    model = pickle.loads((root / "tests/data/frozen/model_v1.pickle").read_bytes())
    assert model.report.weight_tensors == 3
    assert model.run(np.zeros((1, 10, 4))).sum() == pytest.approx(1)


def test_a_notebook_shows_the_graph_with_names_as_text(root, monkeypatch):
    monkeypatch.setenv("PATH", "")  # Without Graphviz.
    file = (root / "samples/denoise/model.onnx").read_bytes().replace(b"noisy", b"<i>\xff&")
    page = rondo.Model.from_bytes(file)._repr_html_()
    assert "GRU" in page and "&lt;i&gt;?&amp;" in page and "<i>" not in page


def test_errors_have_the_sdks_messages(watch):
    with pytest.raises(rondo.IoError, match="absent.tflite"):
        rondo.Model.load("absent.tflite")
    with pytest.raises(rondo.InvalidFileError):
        rondo.Model.from_bytes(watch.path.read_bytes()[:999])
    with pytest.raises(rondo.UnsupportedError, match="not as .onnx"):
        watch.model.save("model.onnx")
    with pytest.raises(rondo.OutOfMemoryError, match="budget"):
        rondo.Trainer(watch.model, memory_budget=100).fit(watch.x, watch.y)
    with pytest.raises(rondo.InvalidArgumentError, match="sgd, adam, adamw or rmsprop"):
        rondo.Trainer(watch.model, optimizer="lion")
    with pytest.raises(TypeError, match="`learning_rate` has '0.1', expected a number"):
        rondo.Trainer(watch.model, learning_rate="0.1")
    with pytest.raises(TypeError, match="'epoch'"):
        rondo.Trainer(watch.model).fit(watch.x, watch.y, epoch=3)
    with pytest.raises(ValueError, match="null character"):
        watch.model.save("model.circle\0.tflite")
    assert not list(Path().iterdir())
