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
        self.shape = x.shape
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
    "list of tensors": lambda x: [LikeATorchTensor(sample) for sample in x],
    "frame of samples in no order of time": lambda x: pandas.DataFrame(
        x.reshape(len(x), -1), pandas.to_datetime([9, 2, 1], unit="D")
    ),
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


def log_of(x):
    return pandas.DataFrame(x.reshape(-1, 6), columns=list("abcdef"))


@pytest.mark.parametrize("times", [pandas.to_datetime, pandas.to_timedelta])
def test_no_window_spans_a_gap_in_a_frames_index(watch, times):
    log = log_of(watch.x[:3]).iloc[20:]
    log.index = times(100 * np.r_[0:20, 5000:5080], unit="ms")
    with pytest.warns(rondo.RondoWarning, match="gap|left over"):
        assert np.array_equal(watch.model.run(log), watch.model.run(watch.x[1:3]))
        labels = pandas.DataFrame({"what": np.repeat(watch.y[:3], 40)[20:]}, log.index)
        loss = watch.model.evaluate(log, labels).loss
    assert loss == watch.model.evaluate(watch.x[1:3], watch.y[1:3]).loss
    assert list(log.columns) == list("abcdef")


def test_a_number_that_names_a_column_means_it(watch):
    x, y = watch.x[:2], watch.y[:2]
    frame = pandas.DataFrame(np.c_[np.repeat(y, 40), x.reshape(-1, 6)])
    assert np.array_equal(watch.model.run(frame, columns=range(1, 7)), watch.model.run(x))
    assert watch.model.evaluate(frame, label_column=0).loss == watch.model.evaluate(x, y).loss


def test_bools_and_halves_in_a_frame(watch):
    log = log_of(watch.x[:2]).astype(np.float16)
    log["c"] = log["c"] > log["c"].median()
    expected = watch.model.run(log.to_numpy(float).reshape(2, 40, 6))
    assert np.array_equal(watch.model.run(log), expected)
    assert log["c"].dtype == bool


def test_labels_that_are_bools_or_bytes(watch):
    x, y = watch.x, watch.y > 2
    expected = watch.model.evaluate(x, 1 * y).loss
    for labels in y, pandas.DataFrame({"label": y}):
        assert watch.model.evaluate(x, labels).loss == expected
        assert watch.model.evaluate(x, labels, classes=[False, True, *"cdefg"]).loss == expected
    classes = np.char.encode(list("éabcdef"))
    assert watch.model.evaluate(x, classes[1 * y], classes=classes).loss == expected


@pytest.mark.parametrize(
    "option",
    [
        {"classes": set(range(7))},
        {"classes": {6 - i: 6 - i for i in range(7)}},
        {"class_weights": pandas.Series(range(1, 8))[::-1]},
    ],
)
def test_options_whose_order_is_not_the_models(watch, option):
    with pytest.raises(TypeError, match="order"):
        watch.model.evaluate(watch.x, watch.y, **option)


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
        (lambda x: list(np.ma.masked_less(x, 0)), ValueError, "masked"),
        (lambda x: [log_of(x), log_of(x).iloc[:, ::-1]], ValueError, "columns"),
        (lambda x: log_of(x).reindex(range(-2, 40)), ValueError, "nan"),
        (lambda x: pandas.DataFrame(x.reshape(1, -1)).reindex([0, 1, 0]), ValueError, "nan"),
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


@pytest.mark.filterwarnings("ignore:.*not read")
def test_a_column_of_remarks_may_have_empty_cells(watch):
    log = log_of(watch.x[:1]).assign(remark=[None] * 39 + ["done"])
    assert np.array_equal(watch.model.run(log), watch.model.run(watch.x[:1]))
