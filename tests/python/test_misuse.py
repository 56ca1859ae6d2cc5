"""Threads, signals, callbacks and nonsense give results or exceptions, and never a crash."""

import contextlib
import copy
import inspect
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rondo

FOREVER = 10**9


@contextlib.contextmanager
def ctrl_c_soon():
    """The signal comes from a Python thread, which runs only if the call has released the GIL."""
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_a_fit_where_it_can_go_on(watch):
    trainer = rondo.Trainer(watch.model, batch_size=4)
    trainer.prepare(watch.x, watch.y)
    with ctrl_c_soon():
        trainer.fit(watch.x, watch.y, epochs=FOREVER)
    epochs = trainer.progress.epoch + 1
    trainer.fit(watch.x, watch.y, epochs=epochs)
    unbroken = rondo.Trainer(watch.model, batch_size=4)
    unbroken.fit(watch.x, watch.y, epochs=epochs)
    assert np.array_equal(trainer.model.run(watch.x), unbroken.model.run(watch.x))


def test_ctrl_c_stops_other_long_calls(watch, root):
    with ctrl_c_soon():
        rondo.benchmark(watch.model, seconds=3600)
    slow = rondo.Model.load(root / "bench/workloads/kws.tflite")
    with ctrl_c_soon():
        rondo.gradcheck(slow, samples=FOREVER)
    examples = np.random.default_rng(0).normal(size=(64, *slow.inputs[0].shape[1:]))
    with ctrl_c_soon():
        rondo.adapt(slow, examples, np.arange(64) % 2)
    log = np.zeros((200_000, slow.inputs[0].shape[-1]), np.int8)
    with ctrl_c_soon():
        slow.run(log, stride=1)


def test_threads_share_a_model(watch):
    batches = [watch.x[i : i + 1 + i % 3] for i in range(12)] * 8
    expected = [watch.model.run(x) for x in batches]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(watch.model.run, batches), expected))


def test_a_trainer_in_a_fit_refuses_changes_and_other_threads(watch):
    trainer = rondo.Trainer(watch.model)
    x, y = watch.x, watch.y

    def meddle(progress):
        assert trainer.evaluate(x, y).samples == len(x)
        for change in (
            lambda: trainer.step(x, y),
            lambda: trainer.fit(x, y),
            lambda: trainer.parameters.update({"dense_0/bias": np.zeros(7)}),
            lambda: trainer.load_checkpoint("any"),
        ):
            with pytest.raises(ValueError, match="not change it"):
                change()
        with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="another thread"):
            pool.submit(lambda: trainer.model).result()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        trainer.fit(x, y, callback=meddle)
    assert trainer.progress.epoch == 1


def test_a_second_thread_is_refused_while_the_first_prepares(watch, monkeypatch):
    trainer, stream = rondo.Trainer(watch.model), watch.model.stream()
    for name, call in (
        ("prepare_trainer", lambda: trainer.fit(watch.x, watch.y, epochs=1)),
        ("prepare_runner", lambda: stream(watch.x[0, 0])),
    ):
        prepare, failures = getattr(rondo._core, name), []

        def meddle(*arguments, name=name, prepare=prepare, call=call, failures=failures):
            monkeypatch.setattr(rondo._core, name, prepare)
            with ThreadPoolExecutor(1) as pool:
                failures.append(pool.submit(call).exception())
            return prepare(*arguments)

        monkeypatch.setattr(rondo._core, name, meddle)
        call()
        assert "another thread" in str(failures[0])
    with pytest.raises(TypeError, match="state"):
        copy.copy(stream)


def test_the_interpreter_exits_under_a_daemon_thread(watch):
    script = f"""
import threading, time, rondo
model = rondo.Model.load({str(watch.path)!r})
def work():
    while True:
        rondo.benchmark(model, seconds=0.001)
threading.Thread(target=work, daemon=True).start()
class Lingers:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
lingers = Lingers()
time.sleep(0.1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


NONSENSE = [None, -1, 2**31 - 1, 2**70, np.nan, "", "\udcff", b"x", [], [[-1] * 9], {}, object()]
# A huge one of these is sense, but takes long.
LASTING = {"epochs", "samples"}


def test_nonsense_in_any_argument(root):
    path = root / "bench/workloads/tiny.tflite"
    model = rondo.Model.load(path)
    data = {"x": np.ones((2, 10, 4)), "y": [0, 1]}

    def step(**options):
        rondo.Trainer(**options).step(**data)

    def fit(**options):
        rondo.Trainer(model).fit(**options)

    step.__signature__ = inspect.signature(rondo.Trainer)
    fit.__signature__ = inspect.signature(rondo.Trainer(model).fit)
    refused = 0
    for call, sound in [
        (rondo.Model.load, {"path": path}),
        (rondo.Model.from_bytes, {"file": path.read_bytes()}),
        (model.evaluate, data),
        (model.stream, {}),
        (model.quantize, {}),
        (rondo.benchmark, {"model": model, "seconds": 0}),
        (rondo.gradcheck, {"model": model, "samples": 0, "trainable": "dense_0/bias"}),
        (step, {"model": model}),
        (fit, data | {"epochs": 1, "progress": False}),
    ]:
        for name in inspect.signature(call).parameters:
            for value in NONSENSE:
                if name in LASTING and value == 2**31 - 1:
                    continue
                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")
                        call(**sound | {name: value})
                except (rondo.RondoError, TypeError, ValueError):
                    refused += 1
    assert refused > 500
