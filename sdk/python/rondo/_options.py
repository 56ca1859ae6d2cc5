"""Options that may be given in more than one form."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from ._errors import InvalidArgumentError

#: One shape, or one for each input.
Shapes = Sequence[int] | Sequence[Sequence[int]]
#: Names with * as a wildcard, in a list or separated by commas.
Names = str | Iterable[str]
#: A number of bytes, or text such as "96KiB".
Size = int | str
#: In "mixed", large products round their factors to 16 bits, where the core gains from it.
Precision = Literal["float32", "mixed"]


def shapes(value: Shapes | None) -> list[Any] | None:
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"`input_shape` is {value!r}, expected sizes such as (4, 9, 3)")
    items = list(value)
    return [items] if all(isinstance(item, numbers.Integral) for item in items) else items


def names(value: Names | None) -> Any:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    return ",".join(value) or "none"


def size(value: Size | None) -> int | None:
    count: int | None
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+) *([KMG]iB)?", value)
        count = (
            int(match[1]) << {None: 0, "KiB": 10, "MiB": 20, "GiB": 30}[match[2]] if match else 0
        )
    else:
        count = value
    if count == 0:
        raise InvalidArgumentError(
            f"`memory_budget` is {value!r}, expected bytes such as 98304, '96KiB' or '1MiB'"
        )
    return count
