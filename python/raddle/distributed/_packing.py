"""The kernels that put a layer into the order in which it travels, and back.

An array is seen as blocks `[items, parts, rows, columns]`. An item is a page or an expert's matrix,
and its parts go to different ranks. On the wire, all that goes to one rank lies together:
`[parts, items, rows, columns]`.
"""

from __future__ import annotations

import raddle as rd


def choose_tile(rows: int, columns: int) -> tuple[int, int]:
    """For words of 4 bytes. A page has few rows, and a slice of `w2` has short ones."""
    return 16 if rows <= 16 else 64, 32 if columns % 64 else 64


@rd.kernel
def pack_blocks(array: rd.Array, wire: rd.Array, items: rd.Array | None, TILE: rd.Const) -> None:
    """Takes the listed `items` of the array, or all."""
    for part, i, row, column in rd.grid(wire.shape, step=(1, 1, *TILE)):
        block = array[i if items is None else items[i], part]
        wire[part, i].store((row, column), block.load((row, column), TILE))


@rd.kernel
def unpack_blocks(wire: rd.Array, array: rd.Array, pairs: rd.Array | None, TILE: rd.Const) -> None:
    """Each of `pairs` is an item of the wire and its place in the array. By default all stay."""
    count = wire.shape[1] if pairs is None else pairs.shape[0]
    for i, part, row, column in rd.grid((count, *array.shape[1:]), step=(1, 1, *TILE)):
        source, target = (i, i) if pairs is None else (pairs[i, 0], pairs[i, 1])
        array[target, part].store((row, column), wire[part, source].load((row, column), TILE))
