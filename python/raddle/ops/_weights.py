"""How weights of a few bits are stored, and how a kernel decodes them.

A block is 128 weights along K. Weight `8 j + 2 t + h` of a block lies in half `h` of a word of
strand `t`, so that a shift and a mask of one word give two neighbours, already in the thread that
hands them to the matrix unit. A code is cut into planes of 8, 4, 2 and 1 bits, low bits first, so
that no field straddles a word. A plane of `p` bits has `p` words in each strand, whose halves hold
fields `j` in order. Word `i` of strand `t` is row `4 i + t` of the block.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd

BLOCK = 128
STRANDS = 4
_FIELDS = 16  # of a block, in one half of a strand
_BOTH = 0x10001  # times a number, that number in both halves of a word


class WeightFormat(NamedTuple):
    """What a kernel must know at compile time. With no exponent bits the codes are integers."""

    bits: int
    group_size: int
    exponent_bits: int

    @property
    def planes(self) -> list[tuple[int, int]]:
        """The first bit and the width of each."""
        return [(self.bits & -2 * width, width) for width in (8, 4, 2, 1) if self.bits & width]

    @property
    def fraction_bits(self) -> int:
        return self.bits - 1 - self.exponent_bits

    @property
    def top_level(self) -> float:
        """A weight is its level times a scale, plus for integers an offset."""
        return 2 - 2.0**-self.fraction_bits if self.exponent_bits else 4 - 2.0 ** (2 - self.bits)

    @property
    def rows_per_group(self) -> int:
        """Of `scales`: a scale, and for integers an offset."""
        return 1 if self.exponent_bits else 2


def _codes(words: Any, format: WeightFormat, place: int) -> Any:
    """From words `[N, blocks, bits, 4]`, pairs of codes `[N, K / 2]` that start at bit `place`."""
    pairs = 0
    for first, width in format.planes:
        plane, target = words[:, :, first : first + width, None], first + place
        ahead = rd.arange(-target, 16 - target, width, rd.int32)[:, None]
        if target:
            plane = plane << rd.maximum(-ahead, 0).astype(rd.uint32)
        fields = plane >> rd.maximum(ahead, 0).astype(rd.uint32)
        pairs |= (fields & ((1 << width) - 1 << target) * _BOTH).reshape(words.shape[0], -1)
    return pairs


def _levels(words: Any, format: WeightFormat, dtype: rd.DType) -> Any:
    """Decodes without a conversion: in the right bits, a code is a tiny multiple of its level."""
    fraction, bias = (7, 127) if dtype is rd.bfloat16 else (10, 15)
    if format.exponent_bits:
        pairs = _codes(words, format, fraction - format.fraction_bits)
        sign = 1 << fraction + format.exponent_bits
        # The sum carries the sign up to the top bit.
        pairs = (pairs + (0x8000 - sign) * _BOTH) & (0x7FFF + sign) * _BOTH
        gain = 2.0 ** (bias + 1 - 2**format.exponent_bits)
    else:
        # Subnormal numbers and those of the least exponent are evenly spaced.
        pairs, gain = _codes(words, format, fraction + 1 - format.bits), 2.0**bias
    tiny = rd.bitcast(pairs, dtype)
    if dtype is rd.bfloat16 and not rd.target().computes_in_bfloat16:
        return tiny.astype(rd.float32) * gain
    return tiny * gain


def load_scales(
    scales: rd.Array, format: WeightFormat, offsets: tuple[Any, Any], shape: tuple[int, int]
) -> list[Any]:
    """The scales of a tile, and for integers its offsets, as `[columns, groups, 1]`."""
    (k, n), (depth, columns), kinds = offsets, shape, format.rows_per_group
    groups = max(depth // format.group_size, 1)
    # A single row would be a vector, which is not fetched ahead.
    rows = scales.load((k // format.group_size * kinds, n), (max(groups * kinds, 2), columns)).T
    return [rows[:, kind : groups * kinds : kinds, None] for kind in rd.static_range(kinds)]


def decode_levels(words: Any, format: WeightFormat, dtype: rd.DType) -> Any:
    """From the words `[columns, rows of codes]`, the levels that scales of `dtype` multiply."""
    words = words.astype(rd.uint32).reshape(words.shape[0], -1, format.bits, STRANDS)
    narrow = rd.float16 if dtype is rd.float16 and format.exponent_bits < 5 else rd.bfloat16
    return _levels(words, format, narrow)


def scale_levels(levels: Any, scale: Any, offset: Any = None) -> Any:
    groups = levels.reshape(*scale.shape[:2], -1)
    weights = groups * scale if offset is None else rd.fma(groups, scale, offset)
    return weights.astype(scale.dtype).reshape(levels.shape)


def load_weights(
    codes: rd.Array,
    scales: rd.Array,
    format: WeightFormat,
    offsets: tuple[Any, Any],
    shape: tuple[int, int],
    dtype: rd.DType | None = None,
) -> Any:
    """In a kernel, `w.load(offsets, shape).T` of the matrix `w[K, N]` that was quantized.

    The offset and the extent along K are multiples of 128. As the left operand of `@`, the tile is
    decoded in the registers from which the matrix unit takes it. Rows past K are not zero.
    """
    (k, n), (depth, columns) = offsets, shape
    if depth % BLOCK or (depth % format.group_size and format.group_size % depth):
        raise ValueError(
            f"a tile of {depth} weights along K must hold whole blocks of {BLOCK}, and whole "
            f"groups of {format.group_size} or an equal part of one"
        )
    factors = load_scales(scales, format, offsets, shape)
    rows = STRANDS * format.bits
    words = codes.load((k // BLOCK * rows, n), (depth // BLOCK * rows, columns)).T
    weights = scale_levels(decode_levels(words, format, scales.dtype), *factors)
    return weights.astype(dtype or scales.dtype)


def store_codes(
    codes: rd.Array, format: WeightFormat, offsets: tuple[Any, Any], block: rd.Tile
) -> None:
    """Packs and stores the uint32 codes `[columns, 128]` of one block."""
    (k, n), columns = offsets, block.shape[0]
    pairs = block[:, ::2] | block[:, 1::2] << 16
    for first, width in format.planes:
        fields = (pairs >> first & ((1 << width) - 1) * _BOTH).reshape(columns, width, -1, STRANDS)
        words = rd.sum(fields << rd.arange(0, _FIELDS, width, rd.uint32)[:, None], axis=2)
        row = STRANDS * (k // BLOCK * format.bits + first)
        codes.store((row, n), words.reshape(columns, -1).T)
