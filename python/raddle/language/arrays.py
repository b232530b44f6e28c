"""Arrays and their views: the only things in a kernel that are read and written."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from raddle import dtypes
from raddle.dtypes import DType
from raddle.language import accesses, checks
from raddle.language.builder import builtin, emit
from raddle.language.casts import as_tile, cast
from raddle.language.elementwise import cdiv, maximum, minimum
from raddle.language.errors import CompileError
from raddle.language.ir import Value
from raddle.language.operators import select
from raddle.language.tile import Operand, Tile

Index: TypeAlias = Tile | int
Indices: TypeAlias = Index | Sequence[Index]


class Axis(NamedTuple):
    """An axis of a view: every `step`th element along an axis of the memref."""

    position: int
    step: int = 1

    def scaled(self, index: Tile) -> Tile:
        """An index along this axis as one of the memref."""
        if self.step == 1:
            return index
        # Far outside any array, the product could wrap back into it.
        most = (1 << 62) // self.step
        if index.literal is not None and not index.shape:
            return as_tile(min(max(int(index.literal), -1), most) * self.step)
        return minimum(maximum(cast(index, dtypes.int64), -1), most) * self.step


class Array:
    """In a kernel: an argument, an on-chip array, or a view of either.

    Indices never wrap. Outside the array a read gives the padding, and a write is dropped.
    """

    def __init__(self, name: str, dtype: DType, memref: Value, extents: Sequence[Index]) -> None:
        self.name = name
        self.dtype = dtype
        self.root = memref
        self.memref = memref  # with slices applied. Integer indices wait in `fixed`.
        self.extents = list(extents)  # of the memref
        self.axes = [Axis(position) for position in range(len(extents))]
        self.fixed: dict[int, Tile] = {}

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.axes)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The extents: int64 scalars of run time, or Python integers for an on-chip array."""
        shape = [
            self.extents[position] if step == 1 else cdiv(self.extents[position], step)
            for position, step in self.axes
        ]
        for position, index in self.fixed.items():
            extent = self.extents[position]
            if isinstance(extent, Tile) and index.below != extent.value:
                inside = (index >= 0) & (index < extent)
                shape = [select(inside, n, 0) for n in shape]
        return tuple(shape)

    @property
    def T(self) -> Array:
        """The view with the axes reversed."""
        view = self._view()
        view.axes.reverse()
        return view

    def load(self, offsets: Indices, shape: int | Sequence[int], pad: Operand = 0) -> Tile:
        """The tile of `shape` whose first element is at `offsets`."""
        return accesses.load(self, offsets, shape, pad)

    def store(self, offsets: Indices, tile: Operand) -> None:
        """Writes `tile`, cast to the array's type, with its first element at `offsets`."""
        accesses.store(self, offsets, tile, add=False)

    def add(self, offsets: Indices, tile: Operand) -> None:
        """As `store`, but adds to each element atomically."""
        accesses.store(self, offsets, tile, add=True)

    def gather(self, indices: Indices, pad: Operand = 0) -> Tile:
        """The elements at `indices`: an integer tile or scalar per axis, broadcast together."""
        return accesses.gather(self, indices, pad)

    def scatter(self, indices: Indices, tile: Operand) -> None:
        """Writes the elements of `tile` at `indices`."""
        accesses.scatter(self, indices, tile)

    def atomic_add(self, indices: Indices, tile: Operand) -> Tile:
        """Adds the elements of `tile` at `indices`, one after another; gives the old values."""
        return accesses.atomic_add(self, indices, tile)

    def __getitem__(self, key: Any) -> Any:
        """A view, or the scalar if every axis has an integer index."""
        view = self._subscript(key)
        return view if view.axes else view.load((), ())

    def __setitem__(self, key: Any, value: Operand) -> None:
        view = self._subscript(key)
        if view.axes or (isinstance(value, Tile) and value.size > 1):
            raise CompileError(
                "an assignment writes one scalar, at an index for every axis",
                f"write a tile with {self.name}.store(offsets, tile)",
            )
        view.store((), value.reshape(()) if isinstance(value, Tile) else value)

    def _view(self) -> Array:
        view = copy.copy(self)
        view.extents, view.axes, view.fixed = [*self.extents], [*self.axes], {**self.fixed}
        return view

    def _subscript(self, key: object) -> Array:
        items = checks.without_ellipsis(key, self.ndim, self)
        if any(item is None for item in items):
            raise CompileError("a view cannot have a new axis", "add it to the tile that you load")
        view = self._view()
        view.axes = []
        for axis, item in zip(self.axes, items, strict=True):
            if isinstance(item, slice):
                view.axes.append(view._slice(axis, item))
            else:
                view.fixed[axis.position] = axis.scaled(checks.index(item, "an index"))
        return view

    def _slice(self, axis: Axis, bounds: slice) -> Axis:
        step = 1 if bounds.step is None else checks.static_int(bounds.step, "a slice's step")
        if step < 1:
            raise CompileError(
                f"a view's step must be positive, but is {step}",
                "reverse the tile that you load, or use .gather",
            )
        if bounds.start is not None or bounds.stop is not None:
            extent = self.extents[axis.position]
            start, stop = (
                as_tile(default) if bound is None else axis.scaled(checks.index(bound, "a bound"))
                for bound, default in ((bounds.start, 0), (bounds.stop, extent))
            )
            self._cut(axis.position, start, stop)
        return Axis(axis.position, axis.step * step)

    def _cut(self, position: int, start: Tile, stop: Tile) -> None:
        source, extent = self.memref, self.extents[position]
        type_ = source.type
        if type_.startswith("memref"):  # an on-chip array; an argument's extents are all dynamic
            parts = type_.removeprefix("memref<").split("x", len(self.extents))
            parts[position] = "?"
            type_ = f"memref<{'x'.join(parts)}"
        text = f"tile.view {source} along {position} [{start.value} to {stop.value}]"
        self.memref = emit(f"{text} : {source.type} -> {type_}", type_)
        if isinstance(extent, int) and start.literal is not None and stop.literal is not None:
            self.extents[position] = int(max(min(stop.literal, extent) - max(start.literal, 0), 0))
        else:
            self.extents[position] = extent_of(self.memref, position)

    def __iter__(self) -> NoReturn:
        raise CompileError(f"cannot iterate over {self!r}", "loop over range(x.shape[0])")

    def __bool__(self) -> NoReturn:
        raise CompileError(
            f"{self!r} is not a condition", "for an optional argument, test `x is not None`"
        )

    def __repr__(self) -> str:
        what = "the" if self.memref is self.root and not self.fixed else "a view of the"
        return f"{what} {self.dtype} array `{self.name}` (rank {self.ndim})"


def extent_of(memref: Value, position: int) -> Tile:
    text = f"memref.dim {memref}, {as_tile(position).value} : {memref.type}"
    return Tile(emit(text, "index"), dtypes.int64)


@builtin
def local(shape: int | Sequence[int], dtype: DType = dtypes.float32, fill: Operand = 0) -> Array:
    """An on-chip array, private to one iteration of the grid."""
    extents, dtype = checks.shape_of(shape), checks.dtype_of(dtype)
    type_ = f"memref<{''.join(f'{n}x' for n in extents)}{dtype.mlir}, #tile.on_chip>"
    memref = emit(f"tile.local {accesses.element(fill, dtype, 'the fill')} : {type_}", type_)
    return Array("local", dtype, memref, extents)
