"""Checks of the library's arguments, and the shapes that its kernels like."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import raddle as rd
from raddle.dtypes import ALL

FLOATS = (rd.float16, rd.bfloat16, rd.float32)
FLOAT8 = tuple(dtype for dtype in ALL if dtype.is_float8)
INTEGERS = (rd.int32, rd.int64, rd.int16, rd.int8, rd.uint8, rd.uint16, rd.uint32)
# The side of a block of fp8 numbers that shares a scale.
SCALE_BLOCK = 128


def check_dtype(name: str, array: Any, allowed: Sequence[rd.DType]) -> None:
    if array.dtype not in allowed:
        raise TypeError(f"`{name}` is {array.dtype}, but must be {' or '.join(map(str, allowed))}")


def check_rank(name: str, array: Any, least: int) -> None:
    if array.ndim < least:
        raise ValueError(f"`{name}` has rank {array.ndim}, but needs rank {least} or more")


def check_axes(name: str, array: Any, **axes: Any) -> None:
    """Takes the extent of each axis by its letter. None allows any."""
    if array.ndim != len(axes) or any(
        extent is not None and actual != extent
        for actual, extent in zip(array.shape, axes.values(), strict=True)
    ):
        needed = ", ".join(axis if n is None else f"{axis} = {n}" for axis, n in axes.items())
        raise ValueError(f"`{name}` has shape {array.shape}, but needs the axes [{needed}]")


def check_vector(name: str, array: Any, extent: Any, allowed: Sequence[rd.DType] = FLOATS) -> None:
    """An optional argument with one element for each column."""
    if array is not None:
        check_dtype(name, array, allowed)
        if array.ndim != 1 or array.shape[0] != extent:
            raise ValueError(f"`{name}` has shape {array.shape}, but needs shape ({extent},)")


def as_rows(*arrays: Any) -> list[Any]:
    """The arrays with their leading axes merged into one, if all their strides allow that."""
    if arrays[0].ndim <= 2:
        return [array[None] if array.ndim == 1 else array for array in arrays]
    flat = [(array, (math.prod(array.shape[:-1]), array.shape[-1])) for array in arrays]
    if all(array.can_reshape(shape) for array, shape in flat):
        return [array.reshape(shape) for array, shape in flat]
    return list(arrays)
