"""Cuts a product with few tiles along K. The parts are added in a fixed order, with no atomics."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import raddle as rd
from raddle.host.symbols import combine
from raddle.model.tiles import choose, product_cycles
from raddle.ops._epilogue import Activation, finish

Tile = tuple[int, int, int]

# A shorter part would spend more on starting its pipeline than in it.
_LEAST_STEPS = 4
# Of K in a part, for each row of the tile. Less, and the partial sums rival the weights in size.
_LEAST_DEPTH_PER_ROW = 8
# The partial sums of a tile of so few rows cost little.
_SHORT = 64
# Rows of this many sums start at multiples of 16 bytes.
_ALIGNMENT = 4
_SUM_TILE = (4, 256)


def bounds_of_part(c: rd.Array, outer: Sequence[Any], depth: Any, step: int, split: bool) -> Any:
    """In a kernel, the `range` of its loop over K. If that is split, `c` has an axis of parts."""
    if not split:
        return 0, depth, step
    steps = rd.cdiv(depth, step)
    # The clamps change nothing, but tell the compiler that the offsets are small and not negative.
    start, stop = (min(max((outer[0] + i) * steps // c.shape[0], 0), steps) for i in (0, 1))
    return start * step, stop * step, step


@rd.kernel
def add_parts(parts: rd.Array, c: rd.Array, bias: rd.Array | None, ACTIVATION: rd.Const) -> None:
    for *batch, m, n in rd.grid(c.shape, step=(*[1] * (c.ndim - 2), *_SUM_TILE)):
        total = rd.zeros(_SUM_TILE, parts.dtype)
        # Four loads are in flight at a time. A part past the last is empty, and adds zero.
        for first in range(0, parts.shape[0], 4):
            for tile in [parts[first + i, *batch].load((m, n), _SUM_TILE) for i in range(4)]:
                total += tile
        finish(c, (*batch, m, n), total, bias, ACTIVATION)


def _most_parts(depth: Any, tile: Tile) -> Any:
    return depth // max(_LEAST_STEPS * tile[2], _LEAST_DEPTH_PER_ROW * tile[0])


def _count_parts(shape: Sequence[Any], depth: Any, tile: Tile) -> Any:
    """The parts that fill the chip in the fewest rounds. The count is computed at each launch."""
    tiles = math.prod(shape[:-2]) * rd.cdiv(shape[-2], tile[0]) * rd.cdiv(shape[-1], tile[1])
    most, is_short = _most_parts(depth, tile), tile[0] <= _SHORT
    # With no role that only loads, a processor needs two small blocks to hide their waits.
    places = rd.target().processors * (1 + (is_short and not rd.target().has_roles))
    for rounds in (1, 2, 3) if is_short else (1,):
        count: Any = combine("max", combine("min", rounds * places // tiles, most), 1)
        if count >= most or 5 * tiles * count >= 4 * rd.cdiv(tiles * count, places) * places:
            break
    return count


def choose_tile(
    tiles: Sequence[Tile],
    a: rd.Array,
    c: rd.Array,
    split_k: int | None,
    others: Sequence[Tile] = (),
    weight_bits: int = 0,
) -> Tile:
    """The model's choice among tiles that fit, which come largest first."""

    def count_parts(count: Any, tile: Tile) -> Any:
        if split_k is not None:
            return min(max(split_k, 1), 64)
        filling = rd.target().processors // count
        return combine("max", combine("min", filling, _most_parts(a.shape[-1], tile)), 1)

    # One that is twice what is needed saves nothing, whatever the margin.
    (rows, columns), (height, width, _) = c.shape[-2:], tiles[-1]
    with rd.tuning():
        useful = [t for t in tiles if t[0] == height or t[0] < 2 * rows]
        useful = [t for t in useful if t[1] == width or t[1] < 2 * columns]
    cycles = functools.partial(
        product_cycles, c.shape, a.shape[-1], a.dtype, count_parts, weight_bits=weight_bits
    )
    return choose(useful, cycles, [*tiles, *others])


def launch_product(
    kernel: rd.Kernel,
    operands: Sequence[Any],
    c: rd.Array,
    bias: rd.Array | None,
    activation: Activation | None,
    tile: Tile,
    split_k: int | None,
    **options: Any,
) -> None:
    """Launches `kernel(*operands, c, bias, ACTIVATION, TILE, SPLIT)`. K ends the first operand."""
    if split_k is not None and split_k < 1:
        raise ValueError(f"`split_k` is {split_k}, but must be at least 1")
    with rd.tuning():
        count = _count_parts(c.shape, operands[0].shape[-1], tile) if split_k is None else split_k
        split = count > 1
        # A block whose cluster has no second tile would only repeat its neighbour's work.
        mapping = rd.Mapping(cluster=1) if split or c.shape[-2] <= tile[0] else None
    if not split:
        kernel(*operands, c, bias, activation, tile, False, **options, mapping=mapping)
        return
    if split_k is not None:  # more parts than steps would only add zeros
        count = combine("min", count, combine("max", rd.cdiv(operands[0].shape[-1], tile[2]), 1))
    shape = (count, *c.shape[:-1], rd.cdiv(c.shape[-1], _ALIGNMENT) * _ALIGNMENT)
    is_exact = len(operands) == 2 and not operands[0].dtype.is_float  # scales make sums floats
    parts = rd.empty(shape, rd.int32 if is_exact else rd.float32, like=c)
    kernel(*operands, parts, None, None, tile, True, **options, mapping=mapping)
    add_parts(parts, c, bias, activation)
