"""What one launch does at the example's sizes, by the compiler's census."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from raddle import _core
from raddle.host.symbols import example
from raddle.host.tracing import Launch
from raddle.host.views import TracedArray
from raddle.model.chips import SECTOR_BYTES


class Array(NamedTuple):
    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @property
    def bytes(self) -> int:
        """A broadcast axis takes none."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self.itemsize * math.prod(n if stride else min(n, 1) for n, stride in pairs)

    @property
    def spread(self) -> float:
        """The bytes of whole sectors for each of its own, where its elements lie apart."""
        pairs = zip(self.shape, self.strides, strict=True)
        least = min((abs(stride) for n, stride in pairs if stride and n > 1), default=1)
        return min(least, SECTOR_BYTES / self.itemsize)


class Loop(NamedTuple):
    """The first is the grid. The counts of all these records are for the whole launch."""

    file: str
    line: int
    loop: int | None  # the one around it
    runs: float
    trips: float
    arithmetic: float
    transcendental: float


class Dot(NamedTuple):
    file: str
    line: int
    loop: int
    runs: float
    shape: list[int]  # M, N and K
    bytes: int
    is_float: bool
    fast: bool
    useful: float  # multiply-adds


class Access(NamedTuple):
    file: str
    line: int
    loop: int
    runs: float
    array: Array
    writes: bool
    adds: bool
    feeds_dot: bool
    elements: int
    box: list[int] | None  # its length on each axis of the array, if it is no gather
    useful: float  # elements

    @property
    def bytes(self) -> float:
        return self.useful * self.array.itemsize

    @property
    def waste(self) -> float:
        """The bytes that it moves for each that it needs, as memory moves whole sectors."""
        if self.box is None or self.elements == 1:
            return 1
        if self.array.spread > 1:
            return self.array.spread
        run, (_, shape, strides, itemsize) = 1, self.array
        for stride, length, extent in sorted(zip(map(abs, strides), self.box, shape, strict=True)):
            if stride == run:
                run *= min(length, extent)
        is_whole = run * itemsize >= self.array.bytes
        return 1 if is_whole else max(SECTOR_BYTES / (max(run, 1) * itemsize), 1)


class Work(NamedTuple):
    kernel: str
    # If not, some bound or condition is read from memory, and was guessed.
    exact: bool
    # The longest tile, as a multiple of the mean.
    longest: float
    loops: list[Loop]
    dots: list[Dot]
    accesses: list[Access]

    @property
    def tiles(self) -> int:
        return round(self.loops[0].trips)

    def traffic(self) -> dict[tuple[Array, bool], float]:
        """The bytes that the kernel asks for, by array and by whether it writes them."""
        totals: dict[tuple[Array, bool], float] = {}
        for access in self.accesses:
            key = access.array, access.writes
            totals[key] = totals.get(key, 0) + access.bytes
        return totals


def count_work(launch: Launch) -> Work:
    operands: list[Array | int | None] = []
    for value, parameter in zip(launch.operands, launch.translation.parameters, strict=True):
        if isinstance(value, TracedArray):
            shape, strides = (tuple(map(example, each)) for each in (value.shape, value.strides))
            operands.append(Array(parameter.name, shape, strides, value.dtype.itemsize))
        else:
            operands.append(None if parameter.dtype.is_float else example(value))  # type: ignore[arg-type]
    return count_source(launch.translation.name, launch.translation.text(), operands)


def count_source(name: str, source: str, operands: Sequence[Any]) -> Work:
    """Of tile IR. An operand is an `Array`, an integer, or None for a float."""
    sizes = [x.shape if isinstance(x, Array) else [] if x is None else [x] for x in operands]
    text = source.encode(errors="surrogateescape")
    error, artifacts, _ = _core.count_work(text, json.dumps({"sizes": sizes}))
    if error is not None:
        raise ValueError(error)
    found = json.loads(artifacts["work"])
    return Work(
        name,
        found["exact"],
        found["longest"],
        [Loop(**each) for each in found["loops"]],
        [Dot(**each) for each in found["dots"]],
        [Access(array=operands[each.pop("argument")], **each) for each in found["accesses"]],
    )
