"""Any ordinary array works, and the rest is refused by its cause."""

import numpy as np
import pandas
import pytest

import rondo

pytestmark = pytest.mark.filterwarnings("ignore:.*reading the columns in the order")


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


class LikeATorchTensor:
    """One that needs a gradient, which NumPy cannot take as it is."""

    def __init__(self, x):
        self.numpy = lambda force: x
        self.detach = self.cpu = lambda: self
        self.is_floating_point = lambda: True
        self.element_size = lambda: 4


FORMS = {
    "float64": lambda x: x.astype(np.float64),
    "list": lambda x: x.tolist(),
    "list of arrays": list,
    "slice": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "column-major": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "objects": lambda x: x.astype(object),
    "memoryview": memoryview,
    "frame of samples": lambda x: pandas.DataFrame(x.reshape(len(x), -1)).add_prefix("f"),
    "frame without names": lambda x: pandas.DataFrame(x.reshape(len(x), -1)),
    "frame of steps": lambda x: pandas.DataFrame(x.reshape(-1, 6), columns=list("abcdef")),
    "tensor": LikeATorchTensor,
}


@pytest.mark.parametrize("form", FORMS)
def test_inputs_in_any_form(watch, form):
    x, y = watch.x[:3], watch.y[:3]
    assert np.array_equal(watch.model.run(FORMS[form](x)), watch.model.run(x))
    assert watch.model.evaluate(FORMS[form](x), y).loss == watch.model.evaluate(x, y).loss


@pytest.mark.parametrize(
    "form", [list, tuple, np.uint16, np.float64, pandas.Series, lambda y: y[:, None]]
)
def test_labels_in_any_form(watch, form):
    expected = watch.model.evaluate(watch.x, watch.y).loss
    assert watch.model.evaluate(watch.x, form(watch.y)).loss == expected


def test_labels_that_are_words(watch):
    classes = ["pen", "a,b", 'say "fel"', "label", "er", "trap", "row"]
    words = [classes[label] for label in watch.y]
    expected = watch.model.evaluate(watch.x, watch.y).loss
    for labels in words, pandas.Series(words), pandas.Categorical(words):
        assert watch.model.evaluate(watch.x, labels, classes=classes).loss == expected
    with pytest.raises(rondo.RondoError, match="classes"):
        watch.model.evaluate(watch.x, words)


def test_a_frame_is_read_as_its_csv_file_would_be(watch):
    frame = pandas.DataFrame(watch.x[:2].reshape(-1, 6), columns=list("abcdef"))
    frame.insert(0, "time", np.arange(len(frame)) / 10)
    frame["exercise"] = np.repeat(watch.y[:2], 40)
    with pytest.warns(rondo.RondoWarning, match="time") as caught:
        result = watch.model.evaluate(frame, label_column="exercise")
    assert caught[0].filename == __file__
    assert result.loss == watch.model.evaluate(watch.x[:2], watch.y[:2]).loss


def with_value(x, value):
    x = x.astype(np.float64)
    x[0, 1, 2] = value
    return x


@pytest.mark.parametrize(
    "spoil, error, text",
    [
        (lambda x: with_value(x, np.nan), ValueError, r"\[0,1,2\] is not a finite"),
        (lambda x: with_value(x, np.nan).astype("f"), ValueError, r"\[0,1,2\] is not a finite"),
        (lambda x: with_value(x, 1e300), ValueError, "float32"),
        (lambda x: x.transpose(0, 2, 1), ValueError, r"\[1,6,40\]"),
        (lambda x: x[:0], ValueError, r"\[0,40,6\]"),
        (lambda x: x.astype(complex), TypeError, "complex"),
        (lambda x: [x[0], x[0, 1:]], ValueError, "lengths"),
        (lambda x: np.ma.masked_less(x, 0), ValueError, "masked"),
        (lambda x: object(), TypeError, "real numbers"),
        (lambda x: "missing.npy", OSError, "missing.npy"),
    ],
)
def test_bad_inputs(watch, spoil, error, text):
    x = watch.x[:1]
    watch.model.run(x)
    with pytest.raises(error, match=text):
        watch.model.run(spoil(x))


def test_outputs_are_the_callers_own(watch):
    first = watch.model.run(watch.x[:1])
    kept = first.copy()
    watch.model.run(watch.x[-1:])
    assert np.array_equal(first, kept) and first.flags.writeable
