"""Compiling a model, and its training, into source code for firmware."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

from . import _core, _options
from ._errors import InvalidArgumentError, warn
from ._model import Model, as_model
from ._options import Shapes, Size
from ._reports import Firmware
from ._sources import Data, Path, TableOptions
from ._trainer import Trainer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compile(
    model: Model | Path,
    output: Path,
    *,
    name: str = "net",
    target: Literal["portable", "cortex-m4", "cortex-m55"] = "portable",
    input_shape: Shapes | None = None,
    stream: bool = False,
    state: str | None = None,
    memory_budget: Size | None = None,
    train: Trainer | bool = False,
    adapt: bool = False,
    max_examples: int | None = None,
    new_classes: int = 0,
    x: Data = None,
    y: Data = None,
    lengths: Data = None,
    epochs: int | None = None,
    variable_lengths: bool | None = None,
    page_bytes: int | None = None,
    **table: Unpack[TableOptions],
) -> Firmware:
    """Writes a self-contained folder of source code with a C header, and says what it needs.

    >>> rondo.compile(model, "firmware", target="cortex-m4", train=trainer)

    Args:
        name: A C identifier, which the files, functions and macros start with.
        input_shape: Of one call. By default a dynamic batch is 1, and a stream takes one step.
        stream: Each call goes on from the one before. `state` implies it.
        memory_budget: The most bytes of RAM, for the arena and the stack together.
        train: Adds training: with the settings of this trainer, or if True with the defaults. The
            weights to start from are those of `model`.
        adapt: Adds what `rondo.adapt` does, and training: for up to `max_examples`, by default
            256, and with `new_classes` more classes.
        x: With `y`, `lengths` and `table`, typical data. It tells the shape of a sample and the
            loss, and with `epochs` the length of a schedule that has no `total_steps`.
        variable_lengths: Whether each sample comes with its number of steps.
        page_bytes: Checkpoints are written and read in pieces of this size; by default 256.
    """
    model = as_model(model)
    options: dict[str, Any] = {
        "output": os.fsdecode(output),
        "name": name,
        "target": target,
        "input_shape": _options.shapes(input_shape) or model._load["input_shape"],
        "stream": stream,
        "state": state,
        "memory_budget": _options.size(memory_budget),
        "page_bytes": page_bytes,
        "adapt": adapt,
        "max_examples": max_examples,
        "new_classes": new_classes,
    }
    if not adapt and (max_examples is not None or new_classes != 0):
        raise InvalidArgumentError("`max_examples` and `new_classes` go with `adapt`")
    if train is True or (adapt and train is False):
        train = Trainer(model, stream=stream, state=state)
    if isinstance(train, Trainer):
        training: dict[str, Any] = train._options | {
            "epochs": epochs,
            "variable_lengths": variable_lengths,
        }
        if x is not None:
            sources = model._examples(x, y, lengths, None, training["state"], table)
            data = sources.fields(balance_classes=training["balance_classes"])
            grown = _core.with_new_classes(model._core, new_classes)
            training["examples"] = _core.read_examples(grown, data, training)
            warn(training["examples"].notes())
        elif train._has_data:
            training["trainer"] = train._ready
        elif training["balance_classes"]:
            raise InvalidArgumentError("balanced `class_weights` need typical labels: `x` and `y`")
        for key in ("stream", "state", "memory_budget"):
            training[key] = options[key] = options[key] or training[key]
        options["training"] = training
    elif train is not False:
        raise TypeError(f"`train` is {train!r}, expected a Trainer or True")
    elif table or any(one is not None for one in (x, y, lengths, epochs, variable_lengths)):
        raise InvalidArgumentError("data, `epochs` and `variable_lengths` go with `train`")
    return Firmware(**_core.compile(model._core, options))
