"""Random arguments like those of an example, but small enough to emulate."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raddle.dtypes import as_dtype
from raddle.host.frameworks import TYPES, find_framework, type_code
from raddle.host.signature import ArrayInput, ScalarInput
from raddle.host.symbols import RuntimeFloat, example
from raddle.host.tracing import Launch, map_leaves
from raddle.host.views import TracedArray

# A last axis up to this long may be tied to a Const, as a head's size is. Another up to the second
# length counts batches or heads.
_LONGEST_TIED, _LONGEST_BATCH = 256, 64
_MOST_BATCHES = 4


def list_leaves(described: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None, described)
    return found


def describe_operands(launch: Launch) -> list[Any]:
    """As a dispatcher describes the arguments of a call."""
    described: list[Any] = []
    for number, value in enumerate(launch.operands):
        if isinstance(value, TracedArray):
            shape, strides = (tuple(map(example, each)) for each in (value.shape, value.strides))
            code = type_code(value.dtype)
            described.append(ArrayInput(number, "", number, code, 0, shape, strides))
        else:
            is_float = isinstance(value, RuntimeFloat | float)
            described.append(ScalarInput(number, "", 1.0 if is_float else example(value)))  # type: ignore[arg-type]
    return described


class Sizes:
    """Takes an extent of the example to a smaller one. Equal extents stay equal.

    Long ones become about `length`, and tied ones lose `trim`.
    """

    def __init__(self, described: Sequence[Any], length: int, trim: int = 0) -> None:
        shapes = [array.shape for array in list_leaves(described, ArrayInput)]
        extents = {n for shape in shapes for n in shape}
        tied = {shape[-1] for shape in shapes if shape and shape[-1] <= _LONGEST_TIED}
        batches = {n for n in extents - tied if n <= _LONGEST_BATCH}
        self._length = length
        self._sizes: dict[int, int] = {n: n - trim * (n > 8) for n in tied}
        for index, n in enumerate(sorted(extents - tied - batches)):
            self._sizes[n] = min(n - trim, length + 16 * index)
        if any(math.prod(n for n in shape if n in batches) > _MOST_BATCHES for shape in shapes):
            self._sizes |= {n: min(n, 2) for n in batches}

    def __call__(self, extent: int) -> int:
        return self._sizes.get(extent, min(extent, max(self._length, _LONGEST_BATCH)))


def resize_axes(
    described: Sequence[Any], leading: Callable[[int], int], last: Callable[[int], int]
) -> Any:
    """The description with other extents, and the same order of axes. Integers go with the last."""

    def resize(leaf: Any) -> Any:
        if isinstance(leaf, ScalarInput) and isinstance(leaf.value, int):
            return leaf._replace(value=last(leaf.value) if leaf.value > 0 else leaf.value)
        if not isinstance(leaf, ArrayInput):
            return leaf
        shape = (*map(leading, leaf.shape[:-1]), *map(last, leaf.shape[-1:]))
        order = _order_axes(leaf)
        strides = [
            math.prod(shape[a] for a in order[order.index(i) + 1 :]) for i in range(len(shape))
        ]
        return leaf._replace(shape=shape, strides=tuple(strides))

    return map_leaves(resize, list(described))


def _order_axes(array: ArrayInput) -> list[int]:
    return sorted(range(len(array.shape)), key=lambda axis: -abs(array.strides[axis]))


def make_inputs(described: Sequence[Any], resize: Callable[[int], int], integers: int = 64) -> Any:
    """NumPy arrays in the example's types and orders. They are the same at every call."""
    made: dict[int, Any] = {}

    def make(leaf: Any) -> Any:
        if isinstance(leaf, ScalarInput):
            return resize(leaf.value) if isinstance(leaf.value, int) else leaf.value
        if not isinstance(leaf, ArrayInput):
            return leaf
        if leaf.first not in made:
            order = _order_axes(leaf)
            shape, dtype = [resize(leaf.shape[axis]) for axis in order], TYPES[leaf.type_code]
            random = np.random.default_rng(leaf.first)
            if dtype.is_float:
                values = random.standard_normal(shape, np.float32)
            else:
                values = random.integers(
                    2 if dtype.name == "bool" else min(integers, int(dtype.max) + 1), size=shape
                )  # type: ignore[assignment]
            made[leaf.first] = np.asarray(values).astype(dtype.numpy).transpose(np.argsort(order))
        return made[leaf.first]

    return map_leaves(make, list(described))


def as_tensor(value: Any, device: str) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    import torch

    bits = torch.from_numpy(value.view(f"i{value.itemsize}"))
    return bits.view(getattr(torch, as_dtype(value.dtype).name)).to(device)


def as_numpy(value: Any) -> Any:
    """Any array on the host; a tensor on a GPU is copied."""
    framework = find_framework(type(value))
    if framework is None or isinstance(value, np.ndarray):
        return value
    if not framework.is_torch:
        return np.from_dlpack(value)
    integers = getattr(sys.modules["torch"], f"int{8 * value.element_size()}")
    return value.detach().cpu().view(integers).numpy().view(as_dtype(value.dtype).numpy)
