"""Products in MXFP8, MXFP4 and NVFP4, where 16 or 32 elements along K share a scale of one byte."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOAT8, check_axes, check_dtype
from raddle.ops._epilogue import finish
from raddle.ops._splitting import Tile, bounds_of_part

SCALES = rd.uint8, rd.float8_e4m3fn
# Scales travel in words, since a step's few bytes of each line would take a sector each.
_WORD = 4
_PACKING_TILE = 128, 32


@rd.kernel
def pack_scales(scales: rd.Array, words: rd.Array) -> None:
    """From `[lines, blocks]` bytes to `[blocks / 4, lines]` words."""
    lines, blocks = _PACKING_TILE
    for word, line in rd.grid(words.shape, step=(blocks // _WORD, lines)):
        tile = scales.load((line, word * _WORD), _PACKING_TILE)
        words.store((word, line), rd.bitcast(tile, rd.uint32).T)


@rd.kernel
def microscaled_tiles(
    a: rd.Array,
    b: rd.Array,
    a_words: rd.Array,
    b_words: rd.Array,
    c: rd.Array,
    bias: rd.Array | None,
    ACTIVATION: rd.Const,
    TILE: rd.Const,
    SPLIT: rd.Const,
    SCALE: rd.Const,
    BLOCK: rd.Const,
) -> None:
    """K and `BLOCK` count bytes."""
    BM, BN, BK = TILE

    def load_scales(words: Any, k: Any, line: Any, lines: int) -> Any:
        span = _WORD * BLOCK
        return rd.bitcast(words.load((k // span, line), (BK // span, lines)).T, SCALE)

    for *outer, m, n in rd.grid(c.shape, step=(*[1] * (c.ndim - 2), BM, BN)):
        total = rd.zeros((BM, BN))
        for k in range(*bounds_of_part(c, outer, a.shape[1], BK, SPLIT)):
            scales = load_scales(a_words, k, m, BM), load_scales(b_words, k, n, BN).T
            total += rd.dot(a.load((m, k), (BM, BK)), b.load((k, n), (BK, BN)), scales=scales)
        finish(c, (*outer, m, n), total, bias, ACTIVATION)


def _pack(scales: Any) -> Any:
    lines, blocks = scales.shape
    shape = rd.cdiv(blocks, _WORD), rd.cdiv(lines, _WORD) * _WORD
    words = rd.empty(shape, rd.uint32, like=scales)
    pack_scales(scales, words)
    return words


def prepare(a: Any, b: Any, a_scale: Any, b_scale: Any) -> tuple[Any, Tile, dict[str, Any]]:
    """Checks the formats, and gives the operands, the tile and the options of the kernel."""
    is_packed = a.dtype is rd.uint8
    check_dtype("b", b, [rd.uint8] if is_packed else FLOAT8)
    check_dtype("a_scale", a_scale, SCALES if is_packed else [rd.uint8])
    check_dtype("b_scale", b_scale, [a_scale.dtype])
    block = (32 if a_scale.dtype is rd.uint8 else 16) // (2 if is_packed else 1)
    blocks = rd.cdiv(a.shape[1], block)
    check_axes("a_scale", a_scale, M=a.shape[0], blocks=blocks)
    check_axes("b_scale", b_scale, blocks=blocks, N=b.shape[1])
    if rd.target().tensor_columns:
        tile = 128, 256, 128
    else:  # threads widen the operands, which takes registers and shared memory
        side = 128 if rd.target().has_roles else 64
        tile = side, side, _WORD * block
    options = {"SCALE": a_scale.dtype, "BLOCK": block}
    return (a, b, _pack(a_scale), _pack(b_scale.T)), tile, options
