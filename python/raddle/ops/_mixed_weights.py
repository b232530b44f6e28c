"""Quantized experts that each have a width of their own, and still share one kernel.

The kernel's ring has room for the widest. A step fetches only the words that its expert has, and a
branch picks the code that decodes them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import FLOATS, check_axes, check_dtype
from raddle.ops._quantize import (
    QuantizedWeights,
    as_tensor,
    check_expert,
    make_format,
    packed_shapes,
    quantize,
)
from raddle.ops._weights import (
    BLOCK,
    STRANDS,
    WeightFormat,
    decode_levels,
    load_scales,
    scale_levels,
)


class MixedWeights(NamedTuple):
    """Weights `w[E, K, N]`, as integers whose width differs from expert to expert."""

    codes: rd.Array  # each expert's, as `quantize` packs them, one below the other
    scales: rd.Array
    starts: rd.Array  # for each expert and for the end, the sum of the widths before it
    rows: int
    columns: int
    width_mask: int  # bit `b` is set if an expert has `b` bits
    group_size: int

    @classmethod
    def spec(
        cls, shape: tuple[int, ...], dtype: rd.DType, *, bits: Sequence[int], group_size: int = 128
    ) -> MixedWeights:
        """An example for `rd.compile`, as `rd.Spec` is of an array."""
        one: Any = QuantizedWeights.spec(shape, dtype, bits=1, group_size=group_size)
        _, height, columns = one.codes.shape
        codes: Any = rd.Spec((sum(bits) * height, columns), rd.int32)
        starts: Any = rd.Spec((len(bits) + 1,), rd.int32)
        return cls(codes, one.scales, starts, shape[1], shape[2], to_mask(bits), one.group_size)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.scales.shape[0], self.rows, self.columns

    @property
    def dtype(self) -> Any:
        return self.scales.dtype

    def to(self, device: Any) -> MixedWeights:
        """The same weights as tensors on a device of PyTorch."""
        codes, scales, starts = (as_tensor(array, device) for array in self[:3])
        return self._replace(codes=codes, scales=scales, starts=starts)

    def expert(self, e: int) -> QuantizedWeights:
        """A view of one expert's weights. It waits for the device."""
        arrays: Any = self
        e = check_expert(e, self.shape)
        start, stop = arrays.starts[e : e + 2].tolist()
        codes = arrays.codes[start * words_per_bit(self.rows) : stop * words_per_bit(self.rows)]
        shape = self.rows, self.columns
        return QuantizedWeights(codes, arrays.scales[e], *shape, stop - start, self.group_size)


class MixedFormat(NamedTuple):
    widths: tuple[int, ...]
    group_size: int


def to_mask(widths: Sequence[int]) -> int:
    return sum(1 << bits for bits in set(widths))


def words_per_bit(rows: Any) -> Any:
    """The rows of `codes` that an expert has for each bit of its width."""
    return rd.cdiv(rows, BLOCK) * STRANDS


def mix(w: Any, bits: Sequence[int], **options: Any) -> MixedWeights:
    """Quantizes each `w[e]` to `bits[e]`."""
    starts, height = [0, *accumulate(bits)], words_per_bit(w.shape[1])
    table = rd.empty((len(starts),), rd.int32, like=w)
    table[0] = 0
    for e, width in enumerate(bits):
        own: Any = quantize(w[e], bits=width, **options)
        if e == 0:
            codes = rd.empty((starts[-1] * height, own.codes.shape[1]), rd.int32, like=w)
            scales = rd.empty((len(bits), *own.scales.shape), own.scales.dtype, like=w)
        codes[starts[e] * height : starts[e + 1] * height] = own.codes
        scales[e], table[e + 1] = own.scales, starts[e + 1]
    return MixedWeights(codes, scales, table, own.rows, own.columns, to_mask(bits), own.group_size)


def check_mixed(name: str, w: Any) -> MixedFormat:
    """Refuses what `mix` cannot have made, as far as the host can tell, and gives the format."""
    mask = int(w.width_mask)
    widths = tuple(bits for bits in range(1, 9) if mask >> bits & 1)
    if not widths or mask != to_mask(widths):
        raise ValueError(f"`{name}.width_mask` is {mask}, but must name widths from 1 to 8")
    format = make_format(1, w.group_size, 0, w.rows)
    check_dtype(f"{name}.codes", w.codes, [rd.int32])
    check_dtype(f"{name}.scales", w.scales, FLOATS)
    check_dtype(f"{name}.starts", w.starts, [rd.int32])
    (height, columns), (groups, _) = packed_shapes((w.rows, w.columns), format)
    check_axes(f"{name}.codes", w.codes, words=None, N=columns)
    check_axes(f"{name}.scales", w.scales, E=None, groups=groups, N=columns)
    experts, words = w.scales.shape[0], w.codes.shape[0]
    check_axes(f"{name}.starts", w.starts, **{"E + 1": experts + 1})
    least, most = ((sum(widths) + (experts - len(widths)) * widths[i]) * height for i in (0, -1))
    if not least <= words <= most or (words > 0 and words % height != 0):
        raise ValueError(
            f"`{name}.codes` has {words} rows, but {experts} experts of the widths {widths} need a "
            f"multiple of {height} from {least} to {most}"
        )
    return MixedFormat(widths, format.group_size)


def load_mixed(arrays: Any, format: MixedFormat, e: Any, at: Any, shape: Any, depth: Any) -> Any:
    """In a kernel, as `load_weights` of expert `e`, whose K is `depth`. A tile has one block."""
    (codes, scales, starts), (k, n) = arrays, at
    formats = [WeightFormat(width, format.group_size, 0) for width in format.widths]
    factors = load_scales(scales[e], formats[0], at, shape)
    first, bits = rd.int64(starts[e]), rd.int64(starts[e + 1] - starts[e])
    row = first * words_per_bit(depth) + k // BLOCK * STRANDS * bits
    own = codes[row : row + STRANDS * bits]
    words = own.load((0, n), (STRANDS * format.widths[-1], shape[1])).T

    def decode(one: WeightFormat, *others: WeightFormat) -> Any:
        if others and bits != one.bits:
            return decode(*others)
        return decode_levels(words[:, : STRANDS * one.bits], one, scales.dtype)

    return scale_levels(decode(*formats), *factors)
