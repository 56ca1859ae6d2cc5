"""Runs and trains recurrent models, with the code that the device will run.

>>> model = rondo.Model.load("model.tflite")
>>> scores = model.run(x)
>>> tuned = rondo.adapt(model, x, y)
>>> tuned.save("tuned.tflite")

`Trainer` is for those who want control of the recipe.
"""

from ._adapt import adapt
from ._core import version as __version__
from ._errors import (
    InvalidArgumentError,
    InvalidFileError,
    IoError,
    NotFiniteError,
    OutOfMemoryError,
    RondoError,
    RondoWarning,
    UnsupportedError,
)
from ._firmware import compile
from ._model import Model
from ._reports import (
    Adaptation,
    CheckedGradient,
    Conversion,
    Evaluation,
    Firmware,
    Gradcheck,
    History,
    Inspection,
    Metrics,
    Plan,
    Port,
    Progress,
    Quantization,
    Tensor,
    Timing,
)
from ._runners import Stream
from ._sources import TableOptions
from ._tools import benchmark, convert, gradcheck, inspect
from ._trainer import Trainer

__all__ = [
    "Adaptation",
    "CheckedGradient",
    "Conversion",
    "Evaluation",
    "Firmware",
    "Gradcheck",
    "History",
    "Inspection",
    "InvalidArgumentError",
    "InvalidFileError",
    "IoError",
    "Metrics",
    "Model",
    "NotFiniteError",
    "OutOfMemoryError",
    "Plan",
    "Port",
    "Progress",
    "Quantization",
    "RondoError",
    "RondoWarning",
    "Stream",
    "TableOptions",
    "Tensor",
    "Timing",
    "Trainer",
    "UnsupportedError",
    "__version__",
    "adapt",
    "benchmark",
    "compile",
    "convert",
    "gradcheck",
    "inspect",
]

# Tracebacks and pickles then have the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
