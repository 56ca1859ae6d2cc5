"""A model: loading, running, evaluating and saving it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import _core, _display, _options
from ._errors import warn
from ._named import Arrays
from ._options import Precision, Shapes
from ._reports import Evaluation, Inspection, Port, Quantization, Tensor
from ._runners import Runners, Stream
from ._sources import Data, Path, Sources, TableOptions, is_path, per_port

if TYPE_CHECKING:
    from typing_extensions import Unpack

    #: A name such as "mse", or a model from (output, target) to one value, or such a model's path.
    Loss: TypeAlias = "Path | Model"
    Losses: TypeAlias = "Loss | Sequence[Loss]"
    ClassWeights = Sequence[float] | Literal["balanced"]


class Model:
    """A graph with its weights. It never changes, pickles, and is safe to share between threads.

    >>> model = rondo.Model.load("model.tflite")
    >>> scores = model.run(x)
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    optional_inputs: tuple[Port, ...]
    """Those that the file gives a default. `run` takes them after the others."""
    report: Any
    """What `quantize` or `rondo.adapt` did to make this model, and otherwise None."""

    def __init__(self, core: _core.Model, load: dict[str, Any], report: Any = None) -> None:
        """Use `Model.load` or `Model.from_bytes`."""
        self._core = core
        self._load = load
        self.report = report
        ports = core.ports()
        self.inputs, self.outputs = (
            tuple(
                Port(**tensor, **axes)
                for tensor, axes in zip(ports[f"{side}s"], ports[f"{side}_axes"], strict=True)
            )
            for side in ("input", "output")
        )
        self.optional_inputs = tuple(Port(**tensor) for tensor in ports["optional_inputs"])
        self._parameters = tuple(Tensor(**tensor) for tensor in ports["parameters"])
        self._runners = {name: Runners(core, self.inputs, name) for name in ("float32", "mixed")}

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        fuse: bool = True,
        input_shape: Shapes | None = None,
        signature: str | None = None,
    ) -> Model:
        """Reads a Circle, TFLite or ONNX file, which is recognised by its content.

        Args:
            fuse: Whether to fuse loops and spelled-out layers. The results agree either way.
            input_shape: Default sizes for dynamic axes: a shape, or one for each input.
            signature: Overrides the inferred axes and state, as in "x.batch=1,h.state=next_h".
        """
        load = load_options(fuse, input_shape, signature)
        return cls(_core.load(os.fsdecode(path), load), load)

    @classmethod
    def from_bytes(
        cls,
        file: bytes,
        *,
        fuse: bool = True,
        input_shape: Shapes | None = None,
        signature: str | None = None,
    ) -> Model:
        """As `load`, from the contents of a file."""
        load = load_options(fuse, input_shape, signature)
        return cls(_core.load_bytes(file, load), load)

    def save(self, path: Path) -> None:
        """Writes .circle, or the format that the model came from: .tflite or .onnx.

        A failure leaves the old file whole. `rondo.convert` also compares the copy with the model.
        """
        self._core.save(os.fsdecode(path))

    def run(
        self,
        *inputs: Data,
        stream: bool = False,
        state: str | None = None,
        calls: int | None = None,
        precision: Precision = "float32",
        output: Path | Sequence[Path | None] | None = None,
        **table: Unpack[TableOptions],
    ) -> Any:
        """Returns the output as an array, or a tuple of them if there are several.

        Args:
            inputs: One for each input, in the model's layout, with any number of calls along the
                leading axis. Or one dict by name.
            stream: Whether each of those calls goes on from the one before.
            state: "auto" or "IN:OUT,..." carries those ports from call to call, and leaves them out
                of the inputs and outputs. Without `stream`, data is then [samples, calls, ...].
            calls: With `state`, the calls in a sample, if the data does not tell.
            precision: "mixed" rounds the factors of large products to 16 bits, for speed.
            output: A .npy, .csv or .tsv file for each output, to write in place of returning them.
            table: How to read tables and logs: see `TableOptions`.
        """
        plain = not (stream or state or table) and calls is None and output is None
        runners = self._runners.get(precision) if plain else None
        if runners is not None and (outputs := runners.latest(inputs)) is not None:
            return outputs
        ports = self._carried(self.inputs, state) + self.optional_inputs
        values = per_port(inputs[0], ports, "inputs") if len(inputs) == 1 else inputs
        if runners is not None and (outputs := runners.try_run(values)) is not None:
            return outputs

        sources = self._sources(table)
        sources.add_list("input", values, "x")
        paths = [output] if isinstance(output, str | os.PathLike) else output or []
        files = [os.fsdecode(path or "") for path in paths]
        with _display.busy("running"):
            result = self._core.run(
                sources.fields(
                    stream=stream, state=state, calls=calls, precision=precision, output=files
                )
            )
        warn(result["notes"])
        if files:
            return None
        return result["outputs"][0] if len(result["outputs"]) == 1 else result["outputs"]

    __call__ = run

    def stream(
        self,
        *,
        state: str | None = None,
        input_shape: Shapes | None = None,
        precision: Precision = "float32",
    ) -> Stream:
        """Makes a stream, whose calls together give what one long window would.

        Args:
            state: As in `run`, for a model whose state is among its inputs and outputs.
            input_shape: Of each call. By default the first call settles it.
        """
        return Stream(self._core, self.inputs, state, _options.shapes(input_shape), precision)

    def evaluate(
        self,
        x: Data,
        y: Data = None,
        *,
        loss: Losses | None = None,
        lengths: Data = None,
        sample_weights: Data = None,
        class_weights: ClassWeights | None = None,
        label_smoothing: float | None = None,
        batch_size: int | None = None,
        stream: bool = False,
        state: str | None = None,
        calls: int | None = None,
        **table: Unpack[TableOptions],
    ) -> Evaluation:
        """Measures the loss and, of a classifier, the accuracy. Arguments are as for `Trainer`."""
        options = loss_options(loss, class_weights) | {
            "label_smoothing": label_smoothing,
            "batch_size": batch_size,
            "stream": stream,
            "state": state,
            "calls": calls,
        }
        return self._evaluate(self._examples(x, y, lengths, sample_weights, state, table), options)

    def quantize(
        self,
        dtype: Literal["int8", "float16"] = "int8",
        calibration: Data = None,
        **table: Unpack[TableOptions],
    ) -> Model:
        """Returns a model with narrower weights. Its `report` is a `Quantization`.

        Args:
            calibration: Typical inputs, as for `run`. With them, int8 computes in integers too.
        """
        sources = self._sources(table)
        sources.add_each("calibration", calibration, self.inputs)
        with _display.busy("quantising"):
            core, report = _core.quantize(self._core, sources.fields(quantize=dtype))
        warn(report["notes"])
        return Model(core, self._load, Quantization(**report))

    def with_adapter(self, adapter: bytes | Path) -> Model:
        """The model with an adapter of `adapt`'s or a trainer's merged into its weights."""
        source = adapter if isinstance(adapter, bytes) else os.fsdecode(adapter)
        return Model(_core.apply_adapter(self._core, source), self._load)

    def with_firmware_checkpoint(self, *slots: Path) -> Model:
        """The model with what its compiled firmware has learnt, from copies of its flash slots."""
        paths = [os.fsdecode(slot) for slot in slots]
        return Model(_core.apply_firmware_checkpoint(self._core, paths), self._load)

    @property
    def parameters(self) -> Arrays:
        """The weights that can train, as float32. The names of the file's own tensors work too."""
        return Arrays(self._parameters, self._core.read_parameter, self._file_tensors)

    def inspect(self) -> Inspection:
        """The ops, the tensors and the memory that running and training need."""
        return self._inspection(self._core.inspect())

    def graph(self) -> str:
        """A line for each node."""
        return self._core.list_graph()

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return self._core.draw_graph()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        weights = sum(int(np.prod(parameter.shape)) for parameter in self._parameters)
        return f"<rondo.Model ({inputs}) -> ({outputs}), {weights:,} weights>"

    def _repr_html_(self) -> str:
        return _display.graph_html(repr(self), self.graph(), self.to_dot())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_version1, (self._core.to_bytes(), self._load, self.report)

    def __copy__(self) -> Model:
        return self

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def _carried(self, ports: tuple[Port, ...], state: str | None) -> tuple[Port, ...]:
        """Those of the inputs or the outputs that data is given for."""
        if not state:
            return ports
        if state == "auto":
            return tuple(port for port in ports if port.state_partner is None)
        side = 0 if ports is self.inputs else -1
        paired = {pair.split(":")[side].strip() for pair in str(state).split(",")}
        return tuple(port for i, port in enumerate(ports) if not paired & {port.name, str(i)})

    def _sources(self, table: TableOptions) -> Sources:
        return Sources(table, self._load["input_shape"] is not None)

    def _examples(
        self, x: Data, y: Data, lengths: Data, weights: Data, state: str | None, table: TableOptions
    ) -> Sources:
        sources = self._sources(table)
        sources.add_each("x", x, self._carried(self.inputs, state))
        sources.add_each("y", y, self._carried(self.outputs, state))
        sources.add("lengths", lengths)
        sources.add("sample_weights", weights)
        return sources

    def _evaluate(self, sources: Sources, options: dict[str, Any]) -> Evaluation:
        data = sources.fields(balance_classes=options["balance_classes"])
        with _display.busy("evaluating"):
            result = self._core.evaluate(data, options)
        warn(result["notes"])
        return Evaluation(
            **result["metrics"],
            loss_name=result["loss_name"],
            confusion=np.array(result["confusion"], np.int64) if result["confusion"] else None,
            classes=tuple(data.get("classes") or ()) or None,
        )

    def _file_tensors(self) -> list[Tensor]:
        return list(self.inspect().file_tensors)

    def _inspection(self, record: dict[str, Any]) -> Inspection:
        stored = [Tensor(**tensor) for tensor in record.pop("file_tensors")]
        return Inspection(
            inputs=self.inputs,
            outputs=self.outputs,
            parameters=self._parameters,
            file_tensors=dict(zip(stored, record.pop("holders"), strict=True)),
            variables=tuple(Tensor(**tensor) for tensor in record.pop("variables")),
            **record,
        )


# Pickles hold this name and these arguments, so neither may change.
def _unpickle_version1(file: bytes, load: dict[str, Any], report: Any) -> Model:
    return Model(_core.load_bytes(file, load), load, report)


def load_options(fuse: bool, input_shape: Shapes | None, signature: str | None) -> dict[str, Any]:
    return {"fuse": fuse, "input_shape": _options.shapes(input_shape), "signature": signature}


def as_model(model: Model | Path) -> Model:
    if is_path(model):
        return Model.load(model)  # type: ignore[arg-type]
    if not isinstance(model, Model):
        raise TypeError(f"expected a rondo.Model or the path of one, not {type(model).__name__}")
    return model


def loss_options(loss: Losses | None, class_weights: ClassWeights | None) -> dict[str, Any]:
    def read(one: Any) -> Any:
        is_name = isinstance(one, str) and "." not in one and "/" not in one
        return one if is_name else as_model(one)._core

    losses: Any = [] if loss is None else loss if isinstance(loss, list | tuple) else [loss]
    balanced = isinstance(class_weights, str) and class_weights == "balanced"
    # Iterating would take a dict's classes for weights, and a series' weights in any order.
    keys = getattr(class_weights, "keys", None)
    if keys and (isinstance(class_weights, Mapping) or list(keys()) != list(range(len(keys())))):
        raise TypeError(
            f"`class_weights` is a {type(class_weights).__name__}, "
            "expected a list with a weight for each class, in the model's order"
        )
    return {
        "loss": [read(one) for one in losses],
        "loss_files": [os.fsdecode(one) for one in losses if is_path(one) and os.path.exists(one)],
        "class_weights": None if balanced else class_weights,
        "balance_classes": balanced,
    }
