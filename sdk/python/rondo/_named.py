"""Tensors that the SDK holds, as mappings from names to arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ._arrays import Array, cast_or_refuse
from ._errors import InvalidArgumentError
from ._reports import Tensor


class Arrays(Mapping[str, Array]):
    """Arrays by name. Each is a read-only copy, since a change to it would reach nothing."""

    def __init__(
        self,
        tensors: Iterable[Tensor],
        read: Callable[[str, Array], None],
        aliases: Callable[[], Iterable[Tensor]] = tuple,
        dtype: str | None = "float32",
    ) -> None:
        self._tensors = {tensor.name: tensor for tensor in tensors}
        self._read = read
        self._aliases = aliases
        self._dtype = dtype

    def __getitem__(self, name: str) -> Array:
        tensor = self._find(name)
        array = np.empty(tensor.shape, self._dtype or tensor.dtype)
        self._read(name, array)
        array.flags.writeable = False
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return "{" + ",\n ".join(map(str, self._tensors.values())) + "}"

    def _find(self, name: str) -> Tensor:
        if name in self._tensors:
            return self._tensors[name]
        for tensor in self._aliases():
            if tensor.name == name:
                return tensor
        raise KeyError(name)


class WritableArrays(Arrays):
    """Arrays by name, which are changed by assigning to a name."""

    def __init__(
        self,
        tensors: Iterable[Tensor],
        read: Callable[[str, Array], None],
        write: Callable[[str, Array], None],
        aliases: Callable[[], Iterable[Tensor]] = tuple,
        dtype: str | None = "float32",
    ) -> None:
        super().__init__(tensors, read, aliases, dtype)
        self._write = write

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Assigns several. If one is refused, none has changed."""
        arrays = {name: self._checked(name, value) for name, value in values.items()}
        for name, array in arrays.items():
            self._write(name, array)

    def _checked(self, name: str, value: Any) -> Array:
        tensor = self._find(name)
        array = cast_or_refuse(value, np.dtype(self._dtype or tensor.dtype), name)
        if array.shape != tensor.shape:
            raise InvalidArgumentError(f"{name}: got shape {array.shape}, expected {tensor.shape}")
        if not np.isfinite(array).all():
            raise InvalidArgumentError(f"{name}: the values are not all finite")
        return array
