"""Anything that is like an array, as one that the SDK can read in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgumentError

Array = NDArray[Any]


def as_array(value: Any, name: str) -> Array:
    """Row-major, aligned, and of a type that a .npy file may have. It copies only if it must."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "shape"):
        value = _stackable(value, name)
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # A tensor of PyTorch's.
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()
        value = value.numpy(force=True)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InvalidArgumentError(f"{name}: some values are masked; fill them in or drop them")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(
            f"{name}: its rows differ in shape; pad sequences to one length, and give `lengths`"
        ) from error
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    if array.dtype.kind == "U" or (array.dtype.kind in "OT" and _holds_text(array)):
        return np.array(array.tolist(), str)
    try:
        return np.require(array, _storage_type(array), ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name}: expected real numbers, but {error}") from error


def _stackable(items: Sequence[Any], name: str) -> Sequence[Any]:
    """NumPy would drop the items' masks, and stack frames whatever their columns' names."""
    if isinstance(items[0], np.generic):
        return items
    if len({tuple(item.columns) for item in items if hasattr(item, "columns")}) > 1:
        raise InvalidArgumentError(f"{name}: its frames differ in their columns or their order")
    return [as_array(item, name) for item in items]


def _holds_text(array: Array) -> bool:
    return array.size > 0 and all(isinstance(item, str) for item in array.flat)


def _storage_type(array: Array) -> np.dtype[Any]:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind in "bi" or (kind == "u" and size == 1) or (kind == "f" and size <= 8):
        return np.dtype(f"{kind}{size}")
    if kind == "u" and array.max(initial=0) <= np.iinfo(np.int64).max:
        return np.dtype(np.int64)
    if kind in "cmM" or array.dtype.names:
        raise TypeError(f"got {array.dtype}")
    if kind == "O" and any(item is None for item in array.flat):
        raise TypeError("got None")
    return np.dtype(np.float64)


def cast(array: Array, dtype: np.dtype[Any]) -> Array | None:
    """The array in that type, or None if that would do more than round to the nearest float."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "U":
        return None
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore"):
            result = array.astype(dtype)
    except FloatingPointError:
        return None
    return result if dtype == np.float32 or np.array_equal(result, array) else None


def cast_or_refuse(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    array = cast(as_array(value, name), dtype)
    if array is None:
        raise InvalidArgumentError(f"{name}: it has values that {dtype} cannot hold")
    return array
