"""The model in closed form, by which a library call chooses its tile as it is traced.

The extents are open, so the cycles are arithmetic that each call repeats. Only the comparison of
the results is a condition of the trace.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from raddle.dtypes import DType
from raddle.host import backends
from raddle.host.symbols import combine, tuning
from raddle.host.tracing import Trace
from raddle.language import cdiv
from raddle.model.chips import CACHE_BYTES_PER_CYCLE, LAUNCH_CYCLES, STEP_CYCLES, find_chip

Tile = TypeVar("Tile")

# The model is not so exact that it could prefer a tile by fewer percent.
_MARGIN = 8
# Counts above this tell no tile from another, and their products could overflow.
_MANY = 1 << 20


def _least(*values: Any) -> Any:
    return functools.reduce(functools.partial(combine, "min"), values)


def _most(*values: Any) -> Any:
    return functools.reduce(functools.partial(combine, "max"), values)


def choose(
    tiles: Sequence[Tile], cycles: Callable[[Tile], Any], others: Sequence[Tile] = ()
) -> Tile:
    """The first of `tiles` that is about as fast as any. `rd.tune` also tries the `others`."""
    trace = backends.mode.get()
    if isinstance(trace, Trace) and trace.tuned:
        offered = list(dict.fromkeys([*tiles, *others]))
        if len(trace.tuned) == 1:
            trace.offered["tile"] = offered
        if (tuned := trace.tuned[-1].values.get("tile")) in offered:
            return offered[offered.index(tuned)]
    if len(tiles) == 1:
        return tiles[0]
    with tuning():
        costs = [cycles(tile) for tile in tiles]
        good = _least(*costs) * (100 + _MARGIN)
        return next(tile for tile, cost in zip(tiles, costs, strict=True) if cost * 100 <= good)


def _count_rounds(tiles: Any) -> Any:
    return cdiv(_least(tiles, _MANY), backends.target().processors)


def product_cycles(
    shape: Sequence[Any],
    depth: Any,
    dtype: DType,
    count_parts: Callable[[Any, tuple[int, int, int]], Any],
    tile: tuple[int, int, int],
    weight_bits: int = 0,
) -> Any:
    """Of a product into `shape`. `count_parts` takes the tiles, and gives the cuts along K."""
    chip, (height, width, step) = find_chip(backends.target().name), tile
    tiles = _least(math.prod(shape[:-2]) * cdiv(shape[-2], height) * cdiv(shape[-1], width), _MANY)
    parts = count_parts(tiles, tile)
    rows = _least(shape[-2], height)
    moving = (rows * dtype.bits + width * (weight_bits or dtype.bits)) * step // 8
    busy = height * width * step // chip.dot_rate(dtype.itemsize, dtype.is_float, is_fast=True)
    each = _most(busy + STEP_CYCLES, moving // CACHE_BYTES_PER_CYCLE)
    storing = 4 * rows * width // CACHE_BYTES_PER_CYCLE
    cycles = cdiv(_least(cdiv(depth, step), _MANY), parts) * each + storing
    return _count_rounds(tiles * parts) * cycles + LAUNCH_CYCLES * _least(parts, 2)


def attention_cycles(
    heads: Any, queries: Any, keys: Any, is_masked: bool, tile: tuple[int, int, int]
) -> Any:
    chip, (height, width, size) = find_chip(backends.target().name), tile
    if is_masked:  # a tile sees about half of the keys, and those under its diagonal
        keys = _least(keys, _most(keys - queries // 2, keys // 2) + height // 2)
    scores = height * width
    each = STEP_CYCLES + max(
        2 * scores * size // chip.dot_rate(2),
        scores // chip.rates["transcendental"],
        4 * width * size // CACHE_BYTES_PER_CYCLE,
    )
    ends = chip.latencies["fetch"] + 4 * height * size // CACHE_BYTES_PER_CYCLE
    cycles = _least(cdiv(keys, width), _MANY) * each + ends
    return _count_rounds(heads * cdiv(queries, height)) * cycles + LAUNCH_CYCLES
