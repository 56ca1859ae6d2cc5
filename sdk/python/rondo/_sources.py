"""Arrays, data frames and paths as the SDK's data files, so that all follow the command's rules."""

from __future__ import annotations

import csv
import io
import numbers
import os
from collections.abc import KeysView, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from ._arrays import Array, as_array
from ._errors import INDEX_COLUMN, InvalidArgumentError

if TYPE_CHECKING:
    from ._reports import Port

Path = str | os.PathLike[str]
#: An array or anything like one, a data frame, or the path of a data file. For several inputs or
#: outputs, a tuple of those in the model's order, or a dict by name.
Data = Any
LABELS = ("y", "validation_y", "keep[1]")


class TableOptions(TypedDict, total=False):
    """How to read CSV files and data frames, and to cut logs into windows."""

    columns: Sequence[str | int]
    """The first input's columns, in the model's order: names, numbers from 1, or "2-7"."""
    label_column: str | int
    """The column that holds the labels, by name or number."""
    classes: Sequence[str | int]
    """The label of each of the model's classes, in its order."""
    stride: int
    """Rows between the windows that are cut from a log."""
    max_gap: float
    """The most seconds between two rows of a window. By default it follows from the usual step."""
    header: bool
    """Whether a CSV file has a header, if it leaves that in doubt."""
    decimal: Literal["point", "comma"]
    """For a CSV file with thousands separators."""


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_table(value: Any) -> bool:
    """Whether it is a data frame, and not a series."""
    return hasattr(value, "to_csv") and hasattr(value, "columns")


def per_port(value: Data, ports: Sequence[Port], name: str) -> list[Any]:
    """One value for each of the first ports. None skips one."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        names = [port.name for port in ports]
        if unknown := [key for key in value if key not in names]:
            raise InvalidArgumentError(f"`{name}` has {unknown[0]!r}, expected one of {names}")
        values = [value.get(key) for key in names]
        while values and values[-1] is None:
            values.pop()
        return values
    if isinstance(value, tuple | list) and 0 < len(value) <= len(ports):
        if all(item is None or is_path(item) for item in value):
            several = len(ports) > 1 or isinstance(value[0], os.PathLike)
        elif isinstance(value, tuple):
            several = not any(isinstance(item, numbers.Number) for item in value)
        else:
            several = len(ports) > 1 and all(
                item is None or is_path(item) or getattr(item, "ndim", 0) > 0 for item in value
            )
        if several:
            return list(value)
    return [value]


class Sources:
    """Gathers the data of one call as the binding's options."""

    def __init__(self, table: TableOptions, input_shape_given: bool) -> None:
        if unknown := table.keys() - TableOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.paths: list[str] = []
        self._memory: dict[str, Array | bytes] = {}
        self._fields: dict[str, Any] = {**table, "input_shape_given": input_shape_given}
        for key in ("columns", "classes"):
            if (items := self._fields.get(key)) is not None:
                if isinstance(items, Mapping | Set) and not isinstance(items, KeysView):
                    raise TypeError(
                        f"`{key}` is a {type(items).__name__}, expected a list in the model's order"
                    )
                items = items.split(",") if isinstance(items, str) else items
                self._fields[key] = [
                    item.decode(errors="replace") if isinstance(item, bytes) else str(item)
                    for item in items
                ]
        if self._fields.get("label_column") is not None:
            self._fields["label_column"] = str(self._fields["label_column"])

    def add(self, key: str, value: Any, name: str = "") -> None:
        """Messages call an array by `name`, which is by default the option's key."""
        if value is not None:
            self._fields[key] = self._name(name or key, value)

    def add_each(self, key: str, value: Data, ports: Sequence[Port], name: str = "") -> None:
        self.add_list(key, per_port(value, ports, name or key), name)

    def add_list(self, key: str, values: Sequence[Any], name: str = "") -> None:
        name = name or key
        self._fields[key] = [
            self._name(name if len(values) == 1 else f"{name}[{index}]", value)
            for index, value in enumerate(values)
        ]

    def fields(self, **more: Any) -> dict[str, Any]:
        fields = {**self._fields, **more, "memory": self._memory}
        if not self.paths and fields.get("header") is None:
            fields["header"] = True  # Every table was written here.
        return fields

    def _name(self, name: str, value: Any) -> str:
        if value is None:
            return ""
        if is_path(value):
            path = os.fsdecode(value)
            # No name of an array has a dot or a slash.
            self.paths.append(path if "." in path or "/" in path else os.path.join(".", path))
            return self.paths[-1]
        if is_table(value):
            self._memory[name] = self._table_of_frame(value)
            return name
        array = as_array(value, name)
        if array.dtype == bool and name in LABELS and self._has_bool_classes():
            array = array.astype(str)
        self._memory[name] = _table_of_labels(array, name) if array.dtype.kind == "U" else array
        return name

    def _has_bool_classes(self) -> bool:
        return "True" in (self._fields.get("classes") or ())

    def _table_of_frame(self, frame: Any) -> bytes:
        label = self._fields.get("label_column")
        # A number that names a column means that column, as in pandas and in a CSV file.
        named = str if label is None and not self._fields.get("columns") else str | numbers.Integral
        header = [
            str(column) if isinstance(column, named) else f"column_{number}"
            for number, column in enumerate(frame.columns, 1)
        ]
        table = frame.set_axis(range(len(header)), axis=1).copy(deep=False)
        empty = frame.isna().all(axis=1).to_numpy()
        for i, dtype in enumerate(frame.dtypes):
            is_label = len(header) == 1 or label in (header[i], str(i + 1))
            if dtype.kind == "b" and not (is_label and self._has_bool_classes()):
                table[i] = table[i].astype("Int8")
            elif dtype == np.float16:  # Its shortest digits are another float32's.
                table[i] = table[i].astype(np.float32)
            # A row of empty cells would be passed over, and the outputs no longer match the rows.
            if dtype.kind in "iuf" and empty.any() and table[i].notna().any():
                table[i] = table[i].astype(object).mask(empty, "nan")
        # The index of a log holds its times, which show its gaps. Last, it moves no column.
        times = frame.index
        if times.dtype.kind in "mM" and all(dtype.kind != "M" for dtype in frame.dtypes):
            table[len(header)] = times if times.dtype.kind == "M" else times + np.datetime64(0, "s")
            header.append(INDEX_COLUMN)
        text: str = table.to_csv(index=False, header=header)
        return text.encode()


def _table_of_labels(labels: Array, name: str) -> bytes:
    if labels.ndim == 0 or labels.size != len(labels):
        raise InvalidArgumentError(f"{name}: it holds text, which only a list of labels may")
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([["label"], *labels.reshape(-1, 1)])
    return text.getvalue().encode()
