"""Runners that are kept for the shapes that a model is called with, and streams."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, as_array, cast, cast_or_refuse
from ._errors import InvalidArgumentError, RondoError
from ._named import WritableArrays
from ._reports import Port, Tensor
from ._sources import is_path, is_table, per_port
from ._threads import Owner

Shape = tuple[int, ...]


class Runners:
    """Runs small arrays in the model's own layout without preparing a runner each time.

    It groups calls as the SDK's RunFiles does, so that both give the same bits, and leaves to that
    whatever is large, needs interpreting or has to be refused.
    """

    MOST_KEPT = 8
    MOST_ELEMENTS = 1 << 18
    CALLS_AT_ONCE = 8

    def __init__(self, model: _core.Model, inputs: Sequence[Port], precision: str) -> None:
        self._model = model
        self._precision = precision
        self._inputs = inputs
        self._kept: dict[tuple[Shape, ...], _core.Runner | None] = {}
        self.latest: Any = lambda inputs: None

    def try_run(self, values: Sequence[Any]) -> Any:
        if len(values) != len(self._inputs):
            return None
        arrays = []
        for value, port in zip(values, self._inputs, strict=True):
            if value is None or is_path(value) or is_table(value) or port.dtype == "bfloat16":
                return None
            array = as_array(value, port.name)
            typed = cast(array, np.dtype(port.dtype)) if array.size <= self.MOST_ELEMENTS else None
            if typed is None or typed.size == 0:
                return None
            arrays.append(typed)
        key = tuple(array.shape for array in arrays)
        runner = self._kept.pop(key, False)
        if isinstance(runner, bool):
            runner = self._prepare(key)
        self._kept[key] = runner
        for oldest in list(self._kept)[: -self.MOST_KEPT]:
            self._kept.pop(oldest, None)
        if runner is None:
            return None
        self.latest = runner.try_run
        return runner.try_run(tuple(arrays))

    def _prepare(self, shapes: tuple[Shape, ...]) -> _core.Runner | None:
        for call, calls in self._readings(shapes):
            options = {"input_shape": call, "batch_size": min(calls, self.CALLS_AT_ONCE)}
            try:
                return _core.prepare_runner(
                    self._model, options | {"calls": calls, "precision": self._precision}
                )
            except RondoError:
                continue
        return None

    def _readings(self, shapes: tuple[Shape, ...]) -> Iterator[tuple[list[Shape], int]]:
        """One call's shapes, and the calls: with dynamic leading axes taken whole, then not."""
        pairs = list(zip(shapes, self._inputs, strict=True))
        if any(len(shape) != len(port.shape) or 0 in port.shape for shape, port in pairs):
            return
        for whole in (True, False):
            call = [
                shape if whole and 0 in port.dynamic_axes else port.shape[:1] + shape[1:]
                for shape, port in pairs
            ]
            counts = {math.prod(a) / math.prod(b) for a, b in zip(shapes, call, strict=True)}
            if len(counts) == 1 and (calls := counts.pop()).is_integer():
                yield call, int(calls)


class Stream:
    """Calls of a model that each go on from the one before. `Model.stream` makes one.

    All calls have the shapes of the first, which may have any suitable number of steps. A stream is
    for one thread at a time.
    """

    def __init__(
        self,
        model: _core.Model,
        inputs: Sequence[Port],
        state: str | None,
        input_shape: list[Any] | None,
        precision: str,
    ) -> None:
        self._model = model
        self._inputs = inputs
        self._options = {"stream": True, "state": state, "precision": precision}
        self._runner: _core.Runner | None = None
        self._try_run: Any = lambda inputs: None
        self._owner = Owner("stream")
        if input_shape is not None or state:
            self._prepare(input_shape)
        self._settled = input_shape is not None

    def run(self, *inputs: Any) -> Any:
        """The output of the next call, or a tuple of them. Leading axes of 1 may be left out."""
        outputs = self._try_run(inputs)
        if outputs is not None:
            return outputs
        with self._owner.held():
            return self._convert_and_run(inputs)

    __call__ = run

    def reset(self) -> None:
        """Starts afresh."""
        if self._runner is not None:
            self._runner.reset()

    @property
    def state(self) -> WritableArrays:
        """What is carried from call to call, by name. Assign to a name to change it."""
        runner = self._runner
        if runner is None:
            raise InvalidArgumentError(
                "the stream has no state before its first call, unless it is given `input_shape`"
            )
        tensors = [Tensor(**record) for record in runner.ports()["states"]]
        index = {tensor.name: i for i, tensor in enumerate(tensors)}

        def write(name: str, array: Array) -> None:
            runner.write_state(index[name], array)
            self._settled = True

        return WritableArrays(
            tensors, lambda name, array: runner.read_state(index[name], array), write, dtype=None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A shallow copy would share the state.
        raise TypeError("a Stream does not copy or pickle: assign its `state` to another's")

    def _prepare(self, shapes: list[Any] | None) -> None:
        options = self._options | {"input_shape": shapes}
        self._runner = _core.prepare_runner(self._model, options)
        self._inputs = [Port(**record) for record in self._runner.ports()["inputs"]]

    def _convert_and_run(self, inputs: Sequence[Any]) -> Any:
        values = per_port(inputs[0], self._inputs, "inputs") if len(inputs) == 1 else inputs
        if len(values) != len(self._inputs):
            raise InvalidArgumentError(
                f"got {len(values)} inputs, expected {[port.name for port in self._inputs]}"
            )
        arrays = []
        for value, port in zip(values, self._inputs, strict=True):
            array = cast_or_refuse(value, np.dtype(port.dtype), port.name)
            if array.dtype.kind == "f" and np.isnan(array).any():
                raise InvalidArgumentError(f"{port.name}: a value is NaN; the state is unchanged")
            arrays.append(array.reshape((1,) * (len(port.shape) - array.ndim) + array.shape))
        shapes = [array.shape for array in arrays]
        expected = [port.shape for port in self._inputs]
        if self._runner is None or shapes != expected:
            if self._settled:
                raise InvalidArgumentError(
                    f"got shapes {shapes}, but the calls of this stream have {expected}"
                )
            self._prepare(shapes)
        assert self._runner is not None
        self._settled = True
        self._try_run = self._runner.try_run
        outputs = self._try_run(tuple(arrays))
        if outputs is None:
            raise InvalidArgumentError("another thread is using this stream")
        return outputs
