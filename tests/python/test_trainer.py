"""What only Python does with a trainer."""

import numpy as np
import pytest

import rondo


def assert_same_weights(a, b):
    assert list(a.parameters) == list(b.parameters)
    for name, values in a.parameters.items():
        assert np.array_equal(values, b.parameters[name]), name


def test_steps_are_a_fit(watch):
    fitted, stepped = (rondo.Trainer(watch.model, batch_size=8) for _ in range(2))
    history = fitted.fit(watch.x, watch.y, epochs=1, shuffle=False)
    batches = [(watch.x[i : i + 8], watch.y[i : i + 8]) for i in (0, 8, 16)]
    # The first settles the trainer, the second is passed as it is, and the third is interpreted.
    batches[2] = batches[2][0], batches[2][1][:, None]
    losses = [stepped.step(x, y).loss for x, y in batches]
    assert_same_weights(fitted, stepped)
    assert history.loss == pytest.approx([np.mean(losses)])


def test_gradients_are_those_of_the_loss(watch):
    trainer = rondo.Trainer(watch.model, optimizer="sgd", learning_rate=0.5)
    trainer.accumulate(watch.x[:10], watch.y[:10])
    trainer.accumulate(watch.x[10:], watch.y[10:])
    name = "dense_0/bias"
    gradient, before = trainer.gradients[name], trainer.parameters[name]
    expected = (watch.model.run(watch.x) - np.eye(7)[watch.y]).mean(0)
    assert gradient == pytest.approx(expected, abs=1e-6)
    trainer.update()
    assert trainer.parameters[name] == pytest.approx(
        before - 0.5 * gradient, abs=float(np.spacing(abs(before).max()))
    )


def test_parameters_are_assigned_by_name(watch):
    trainer = rondo.Trainer(watch.model)
    trainer.parameters["dense_0/bias"] = [0, 0, 99, 0, 0, 0, 0]
    assert (trainer.model.run(watch.x).argmax(1) == 2).all()
    trainer.fit(watch.x, watch.y, epochs=1)  # It is prepared again, and keeps them.
    assert trainer.model.parameters["dense_0/bias"][2] > 98
    assert watch.model.parameters["dense_0/bias"][2] < 1

    weights = trainer.parameters["dense_0/weights"]
    with pytest.raises(ValueError, match="read-only"):
        weights[0] = 0
    with pytest.raises(ValueError, match=r"\(32, 7\), expected \(7, 32\)"):
        trainer.parameters["dense_0/weights"] = weights.T
    with pytest.raises(ValueError, match="not all finite"):
        trainer.parameters.update({"dense_0/weights": 0 * weights, "dense_0/bias": [np.nan] * 7})
    assert np.array_equal(trainer.parameters["dense_0/weights"], weights)
    assert "dense_7/bias" not in trainer.parameters


def test_a_fit_goes_on_from_where_it_stopped(watch):
    options = {"epochs": 3, "validation_split": 0.25}
    whole, broken, restored = (rondo.Trainer(watch.model, batch_size=8) for _ in range(3))
    whole.fit(watch.x, watch.y, **options)

    def stop(progress):
        broken.save_checkpoint("run.checkpoint")
        return False

    assert broken.fit(watch.x, watch.y, callback=stop, **options).end == "interrupted"
    restored.load_checkpoint("run.checkpoint")
    for trainer in broken, restored:
        assert len(trainer.fit(watch.x, watch.y, **options).validation_loss) == 2
        assert_same_weights(trainer, whole)


def test_a_second_fit_keeps_the_optimizer_or_says_so(watch):
    once, twice = rondo.Trainer(watch.model), rondo.Trainer(watch.model)
    once.fit(watch.x, watch.y, epochs=2, shuffle=False)
    for _ in range(2):
        twice.fit(watch.x, watch.y, epochs=1, shuffle=False)
    assert_same_weights(once, twice)
    with pytest.warns(rondo.RondoWarning, match="restarts its optimizer"):
        twice.fit(watch.x, watch.y, epochs=0, validation_split=0.25)
    assert_same_weights(once, twice)


def test_batches_of_other_shapes(root):
    trainer = rondo.Trainer(root / "tests/data/onnx/loop_dynamic/model.onnx", loss="mse")
    x, y = np.ones((2, 5, 3)), np.zeros((2, 2))
    short = rondo.Trainer(trainer.model, loss="mse").step(x[:, :3], y)
    assert trainer.step(x, y, lengths=[3, 3]).loss == pytest.approx(short.loss)
    with pytest.raises(ValueError, match=r"\[4,3\].*\[5,3\]"):
        trainer.step(x[:, :4], y, lengths=[3, 3])
    with pytest.raises(ValueError, match="length"):
        trainer.step(x, y)


def test_the_guards_of_the_command(watch):
    trainer = rondo.Trainer(watch.model, optimizer="sgd", learning_rate=100)
    with pytest.raises(rondo.InvalidFileError, match="worse"):
        trainer.fit(watch.x, watch.y, epochs=1, output="worse.tflite")
    np.save("y.npy", watch.y)
    with pytest.raises(ValueError, match="y.npy"):
        trainer.fit(watch.x, "y.npy", output="tuned.tflite", log="y.npy")
    assert np.array_equal(np.load("y.npy"), watch.y)


def test_progress_and_plots(watch, capsys):
    trainer = rondo.Trainer(watch.model)
    history = trainer.fit(watch.x, watch.y, epochs=2, validation_split=0.25, progress=True)
    assert "[####################] epoch 2/2" in capsys.readouterr().err
    assert history.confusion.sum() == 6
    assert history._repr_png_().startswith(b"\x89PNG")
    losses, confusion = history.plot().axes
    assert list(losses.lines[1].get_ydata()) == history.validation_loss
    assert np.array_equal(confusion.images[0].get_array(), history.confusion)

    rondo.Trainer(watch.model).fit(watch.x, watch.y, epochs=1)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("samples, epochs", [(9, 5), (24, 2)])
def test_another_fit_after_an_interrupted_one(watch, samples, epochs):
    trainer, restored = rondo.Trainer(watch.model), rondo.Trainer(watch.model)
    trainer.fit(watch.x, watch.y, epochs=5, callback=lambda progress: progress.epoch < 3)
    trainer.save_checkpoint("run.checkpoint")
    expected = rondo.Trainer(trainer.model)
    expected.fit(watch.x[:samples], watch.y[:samples], epochs=epochs)
    with pytest.warns(rondo.RondoWarning, match="interrupted fit"):
        trainer.fit(watch.x[:samples], watch.y[:samples], epochs=epochs)
    assert_same_weights(trainer, expected)

    restored.load_checkpoint("run.checkpoint")
    with pytest.raises(ValueError, match="24 samples"):
        restored.fit(watch.x[:9], watch.y[:9])
