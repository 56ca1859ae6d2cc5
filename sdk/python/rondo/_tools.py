"""The rest of what the command does: inspecting, converting, checking gradients and timing."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Literal

from . import _core, _display, _options
from ._errors import InvalidArgumentError, warn
from ._model import Model, as_model, load_options
from ._options import Names, Precision, Shapes, Size
from ._reports import CheckedGradient, Conversion, Gradcheck, Inspection, Quantization, Timing
from ._sources import Data, Path, Sources, TableOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def inspect(
    path: Path,
    *,
    fuse: bool = True,
    input_shape: Shapes | None = None,
    signature: str | None = None,
) -> Inspection:
    """As `Model.load` and `Model.inspect`, and counts the file's ops before fusion too."""
    load = load_options(fuse, input_shape, signature)
    record = _core.inspect_file(os.fsdecode(path), load)
    return Model(record.pop("model"), load)._inspection(record)


def convert(
    source: Model | Path,
    output: Path,
    *,
    lower_gru: Literal["loop", "unrolled", "conv"] | None = None,
    quantize: Literal["int8", "float16"] | None = None,
    calibration: Data = None,
    fuse: bool = True,
    input_shape: Shapes | None = None,
    signature: str | None = None,
    **table: Unpack[TableOptions],
) -> Conversion:
    """Saves a model as .circle, .tflite or .onnx, if the copy computes what the source does.

    Args:
        lower_gru: Writes recurrent ops as plain ones, in this form.
        quantize: With `calibration` and `table`, as in `Model.quantize`.
        fuse: With `input_shape` and `signature`, how to load a source that is a path.
    """
    if calibration is not None and quantize != "int8":
        raise InvalidArgumentError("`calibration` goes with quantize='int8'")
    load = load_options(fuse, input_shape, signature)
    if isinstance(source, Model):
        if load != load_options(True, None, None):
            raise InvalidArgumentError("`fuse`, `input_shape` and `signature` are for a path")
        load = source._load
    sources = Sources(table, load["input_shape"] is not None)
    if calibration is not None:
        model = source if isinstance(source, Model) else Model.load(source, **load)
        sources.add_each("calibration", calibration, model.inputs)
    with _display.busy("converting"):
        record = _core.convert(
            source._core if isinstance(source, Model) else os.fsdecode(source),
            sources.fields(
                **load, output=os.fsdecode(output), lower_gru=lower_gru, quantize=quantize
            ),
        )
    if record["quantization"]:
        record["quantization"] = Quantization(**record["quantization"])
        warn(record["quantization"].notes)
    warn(record["notes"])
    return Conversion(**record)


def gradcheck(
    model: Model | Path,
    *,
    samples: int = 8,
    seed: int = 0,
    trainable: Names | None = None,
    state: str | None = None,
) -> Gradcheck:
    """Checks each parameter's gradient against finite differences in float64.

    >>> assert rondo.gradcheck(model)

    Args:
        samples: Elements of each parameter to check singly. Random directions cover the rest.
        trainable: With `state`, as for `Trainer`.
    """
    options = {"samples": samples, "seed": seed, "trainable": _options.names(trainable)}
    with _display.busy("checking gradients"):
        records = _core.gradcheck(as_model(model)._core, options | {"state": state})
    return Gradcheck(tuple(CheckedGradient(**record) for record in records))


def benchmark(
    model: Model | Path,
    mode: Literal["infer", "step", "train"] = "infer",
    *,
    batch_size: int = 1,
    seconds: float = 1,
    threads: int = 1,
    precision: Precision = "float32",
    memory_budget: Size | None = None,
    state: str | None = None,
    calls: int | None = None,
) -> Timing:
    """Times whole calls, one step of a stream, or forward, backward and Adam, on random data."""
    options = {
        "mode": mode,
        "batch_size": batch_size,
        "seconds": seconds,
        "threads": threads,
        "precision": precision,
        "memory_budget": _options.size(memory_budget),
        "state": state,
        "calls": calls,
    }
    with _display.busy("timing"):
        return Timing(**_core.benchmark(as_model(model)._core, options))
