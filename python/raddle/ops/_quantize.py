"""Rounds weights to a few bits, and gives them back."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import raddle as rd
from raddle.dtypes import as_dtype
from raddle.ops._arguments import FLOATS, check_dtype, check_rank
from raddle.ops._weights import BLOCK, STRANDS, WeightFormat, load_scales, load_weights, store_codes

_COLUMNS = 64
# Rows of this many columns start at multiples of 16 bytes, which the fast copies need.
_ALIGNMENT = 8


class QuantizedWeights(NamedTuple):
    """Weights `w[..., K, N]` of a few bits each, as `quantize` packs them."""

    codes: rd.Array
    scales: rd.Array
    rows: int
    columns: int
    bits: int
    group_size: int
    exponent_bits: int = 0

    @classmethod
    def spec(
        cls,
        shape: tuple[int, ...],
        dtype: rd.DType,
        *,
        bits: int,
        group_size: int,
        exponent_bits: int = 0,
    ) -> QuantizedWeights:
        """An example for `rd.compile`, as `rd.Spec` is of an array."""
        format = make_format(bits, group_size, exponent_bits, shape[-2])
        codes, scales = packed_shapes(shape, format)
        arrays: Any = rd.Spec(codes, rd.int32), rd.Spec(scales, dtype)
        return cls(arrays[0], arrays[1], shape[-2], shape[-1], *format)

    @classmethod
    def _from_arrays(cls, arrays: list[Any], call: dict[str, Any]) -> QuantizedWeights:
        """The result of a call of `quantize` as a PyTorch operator, which gives only the arrays."""
        rows, columns = call["w"].shape[-2:]
        format = make_format(call["bits"], call["group_size"], call.get("exponent_bits", 0), rows)
        return cls(arrays[0], arrays[1], rows, columns, *format)

    @property
    def shape(self) -> tuple[Any, ...]:
        return (*self.codes.shape[:-2], self.rows, self.columns)

    @property
    def dtype(self) -> Any:
        return self.scales.dtype

    def expert(self, e: int) -> QuantizedWeights:
        """A view of one matrix of weights `w[E, K, N]`."""
        arrays: Any = self
        e = check_expert(e, self.shape)
        return self._replace(codes=arrays.codes[e], scales=arrays.scales[e])

    def to(self, device: Any) -> QuantizedWeights:
        """The same weights as tensors on a device of PyTorch."""
        return self._replace(
            codes=as_tensor(self.codes, device), scales=as_tensor(self.scales, device)
        )

    def dequantize(self) -> Any:
        """The weights that a product with these uses, as an array."""
        return dequantize(self)


def check_expert(e: int, shape: tuple[Any, ...]) -> int:
    """Counts a negative index from the end."""
    if len(shape) != 3:
        raise ValueError(f"these weights have shape {shape}, but experts have the axes [E, K, N]")
    if not -shape[0] <= operator.index(e) < shape[0]:
        raise IndexError(f"`e` is {e}, but there are {shape[0]} experts")
    return range(shape[0])[e]


def as_tensor(array: Any, device: Any) -> Any:
    import torch

    if not isinstance(array, torch.Tensor):  # as integers, since DLPack would refuse bfloat16
        words = torch.as_tensor(array.view(f"int{8 * array.itemsize}"))
        array = words.view(getattr(torch, array.dtype.name))
    return array.to(device=device)


def make_format(bits: int, group_size: int, exponent_bits: int, rows: Any) -> WeightFormat:
    bits, size, exponent_bits = int(bits), int(group_size), int(exponent_bits)
    if not 1 <= bits <= 8:
        raise ValueError(f"`bits` is {bits}, but must be from 1 to 8")
    if exponent_bits and not (bits >= 3 and 0 < exponent_bits < bits):
        raise ValueError(
            f"`exponent_bits` is {exponent_bits} and `bits` is {bits}, but a float has 3 to 8 "
            "bits, of which one is its sign and at least one its exponent"
        )
    if size not in (16, 32, 64) and (size <= 0 or size % BLOCK):
        if size <= 0 or size < rows:
            raise ValueError(
                f"`group_size` is {size}, but must be 16, 32, 64, a multiple of {BLOCK}, or K"
            )
        size = rd.cdiv(size, BLOCK) * BLOCK
    return WeightFormat(bits, size, exponent_bits)


def packed_shapes(shape: tuple[Any, ...], format: WeightFormat) -> list[tuple[Any, ...]]:
    *batch, rows, columns = shape
    heights = (
        rd.cdiv(rows, BLOCK) * STRANDS * format.bits,
        rd.cdiv(rows, format.group_size) * format.rows_per_group,
    )
    return [(*batch, height, rd.cdiv(columns, _ALIGNMENT) * _ALIGNMENT) for height in heights]


def check_weights(name: str, qw: Any) -> WeightFormat:
    """Refuses what `quantize` cannot have made, and gives the format."""
    if not isinstance(qw, QuantizedWeights) or not all(hasattr(x, "dtype") for x in qw[:2]):
        raise TypeError(f"`{name}` must be the QuantizedWeights that rd.ops.quantize gives")
    check_dtype(f"{name}.codes", qw.codes, [rd.int32])
    check_dtype(f"{name}.scales", qw.scales, FLOATS)
    check_rank(f"{name}.codes", qw.codes, 2)
    format = make_format(qw.bits, qw.group_size, qw.exponent_bits, qw.rows)
    for part, needed in zip(("codes", "scales"), packed_shapes(qw.shape, format), strict=True):
        if (shape := getattr(qw, part).shape) != needed:
            raise ValueError(f"`{name}.{part}` has shape {shape}, but needs shape {needed}")
    return format


def _round_up(x: Any, dtype: rd.DType) -> Any:
    """The least number of `dtype` that is not below `x`, so that the levels cover all weights."""
    if dtype is rd.float32:
        return x
    near = x.astype(dtype)
    after = rd.bitcast(near, rd.int16) + rd.where(x > 0, 1, -1).astype(rd.int16)
    return rd.where(near < x, rd.bitcast(after, dtype), near).astype(rd.float32)


def _round_scale(scale: Any, offset: Any, format: WeightFormat, dtype: rd.DType) -> Any:
    """Up, unless the top level would then be infinite."""
    scale = _round_up(scale, dtype).astype(dtype)
    top = rd.fma(scale.astype(rd.float32), format.top_level, offset).astype(dtype)
    bits = rd.bitcast(scale, rd.int32 if dtype is rd.float32 else rd.int16)
    return rd.where((top == rd.inf) & (scale < rd.inf), rd.bitcast(bits - 1, dtype), scale)


@rd.kernel
def measure_groups(w: rd.Array, scales: rd.Array, FORMAT: rd.Const) -> None:
    size = FORMAT.group_size
    shape = (min(size, BLOCK), _COLUMNS)
    extents = (*w.shape[:-1], scales.shape[-1])
    for *batch, start, n in rd.grid(extents, step=(*[1] * (w.ndim - 2), size, _COLUMNS)):
        matrix, stop = w[*batch], min(start + size, w.shape[-2])
        low, high = rd.full(_COLUMNS, rd.inf), rd.full(_COLUMNS, -rd.inf)
        for k in range(start, stop, shape[0]):
            x = matrix.load((k, n), shape).astype(rd.float32)
            inside = (k + rd.arange(shape[0]) < stop)[:, None]
            low = rd.minimum(low, rd.min(rd.where(inside, x, rd.inf), axis=0))
            high = rd.maximum(high, rd.max(rd.where(inside, x, -rd.inf), axis=0))

        if FORMAT.bits == 1:
            # Two levels at the extremes would be further from most weights than zero is.
            middle, shrink = (
                low / 2 + high / 2,
                2.0 ** -size.bit_length(),
            )  # so that sums are finite
            below, above, count = rd.zeros(_COLUMNS), rd.zeros(_COLUMNS), rd.zeros(_COLUMNS)
            for k in range(start, stop, shape[0]):
                x = matrix.load((k, n), shape).astype(rd.float32) - middle
                x = rd.where((k + rd.arange(shape[0]) < stop)[:, None], x * shrink, 0)
                below += rd.sum(rd.minimum(x, 0), axis=0)
                above += rd.sum(rd.maximum(x, 0), axis=0)
                count += rd.sum(x > 0, axis=0)
            low = middle + below / rd.maximum(stop - start - count, 1) / shrink
            high = middle + above / rd.maximum(count, 1) / shrink

        row = start // size * FORMAT.rows_per_group
        if FORMAT.exponent_bits:
            scale, offset = rd.maximum(high, -low) / FORMAT.top_level, rd.zeros(_COLUMNS)
        else:
            offset = -_round_up(-low, scales.dtype)
            scale = (high / 2 - offset / 2) / (FORMAT.top_level / 2)
            scales[*batch].store((row + 1, n), offset[None])
        scales[*batch].store((row, n), _round_scale(scale, offset, FORMAT, scales.dtype)[None])


def _round_to_float(x: Any, format: WeightFormat) -> Any:
    """The codes nearest to levels `x`: their float32, with the format's bias, cut short."""
    dropped, sign = 23 - format.fraction_bits, 1 << format.bits - 1
    wide = rd.bitcast(rd.abs(x) * 2.0 ** (2**format.exponent_bits - 128), rd.uint32)
    nearest = wide + (wide >> dropped & 1) + (2 ** (dropped - 1) - 1) >> dropped
    return rd.minimum(nearest, sign - 1) | (x < 0).astype(rd.uint32) * sign


@rd.kernel
def pack_weights(w: rd.Array, scales: rd.Array, codes: rd.Array, FORMAT: rd.Const) -> None:
    shape, extents = (BLOCK, _COLUMNS), (*w.shape[:-1], codes.shape[-1])
    for *batch, k, n in rd.grid(extents, step=(*[1] * (w.ndim - 2), *shape)):
        scale, *offset = load_scales(scales[*batch], FORMAT, (k, n), shape)
        x = w[*batch].load((k, n), shape).T.astype(rd.float32).reshape(*scale.shape[:2], -1)
        # In halves, because a group may span more than the largest number.
        levels = (x * 0.5 - offset[0].astype(rd.float32) * 0.5) / scale * 2 if offset else x / scale
        levels = rd.where(scale == 0, 0, levels)
        if FORMAT.exponent_bits:
            block = _round_to_float(levels, FORMAT)
        else:
            block = rd.round(levels * 2.0 ** (FORMAT.bits - 2)).astype(rd.uint32)
            block = rd.minimum(block, 2**FORMAT.bits - 1)
        store_codes(codes[*batch], FORMAT, (k, n), block.reshape(_COLUMNS, BLOCK))


@rd.kernel
def unpack_weights(codes: rd.Array, scales: rd.Array, w: rd.Array, FORMAT: rd.Const) -> None:
    shape = (BLOCK, _COLUMNS)
    for *batch, k, n in rd.grid(w.shape, step=(*[1] * (w.ndim - 2), *shape)):
        tile = load_weights(codes[*batch], scales[*batch], FORMAT, (k, n), shape)
        w[*batch].store((k, n), tile.T)


@rd.function
def quantize(
    w: rd.Array,
    *,
    bits: int,
    group_size: int,
    exponent_bits: int = 0,
    dtype: rd.DType | None = None,
) -> QuantizedWeights:
    """`w[..., K, N]` as integers of `bits` bits, or as floats if there are `exponent_bits`.

    Each `group_size` weights along K share a scale of type `dtype`, by default that of `w`.
    """
    check_dtype("w", w, FLOATS)
    check_rank("w", w, 2)
    dtype = w.dtype if dtype is None else as_dtype(dtype)
    if dtype not in FLOATS:
        raise TypeError(f"`dtype` is {dtype}, but must be {' or '.join(map(str, FLOATS))}")
    format = make_format(bits, group_size, exponent_bits, w.shape[-2])
    shapes = packed_shapes(w.shape, format)
    codes, scales = rd.empty(shapes[0], rd.int32, like=w), rd.empty(shapes[1], dtype, like=w)
    measure_groups(w, scales, format)
    pack_weights(w, scales, codes, format)
    return QuantizedWeights(codes, scales, w.shape[-2], w.shape[-1], *format)


@rd.function
def dequantize(qw: QuantizedWeights) -> rd.Array:
    """The array `[..., K, N]` that `qw` stands for."""
    format = check_weights("qw", qw)
    w: rd.Array = rd.empty(qw.shape, qw.dtype, like=qw.codes)
    unpack_weights(qw.codes, qw.scales, w, format)
    return w
