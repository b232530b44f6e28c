"""The forms that experts' weights come in, and how a kernel reads a tile of each.

A kernel takes the arrays as a tuple, and the form as a `Const`. Whatever the form, it sees a
matrix `[N, K]` for each expert.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import FLOAT8, SCALE_BLOCK, check_axes, check_dtype
from raddle.ops._mixed_weights import MixedFormat, MixedWeights, check_mixed, load_mixed
from raddle.ops._quantize import QuantizedWeights, check_weights
from raddle.ops._weights import WeightFormat, load_weights


class Form(NamedTuple):
    packing: WeightFormat | MixedFormat | None = None
    # What shares a scale of fp8 weights: an "expert", a "row" or a "block".
    scaling: str | None = None

    def load(self, arrays: Any, e: Any, at: Any, shape: Any, depth: Any, dtype: rd.DType) -> Any:
        """As `w[e].load(at, shape).T` of weights `w[E, depth, N]`."""
        if isinstance(self.packing, MixedFormat):
            return load_mixed(arrays, self.packing, e, at, shape, depth).astype(dtype)
        if self.packing:
            return load_weights(arrays[0][e], arrays[1][e], self.packing, at, shape, dtype)
        return arrays[0][e].load(at[::-1], shape[::-1])


class Matrices(NamedTuple):
    arrays: tuple[Any, ...]
    form: Form
    shape: tuple[Any, Any, Any]  # E, N, K

    def take(self, start: Any, stop: Any) -> tuple[Any, ...]:
        """The arrays of that part of N."""
        if self.form.packing:
            codes, scales, *rest = self.arrays
            return codes[..., start:stop], scales[..., start:stop], *rest
        w, *scales = self.arrays
        if self.form.scaling == "block":
            scales = [scales[0][:, start // SCALE_BLOCK : stop // SCALE_BLOCK]]
        elif self.form.scaling == "row":
            scales = [scales[0][:, start:stop]]
        return w[:, start:stop], *scales


def _describe_scales(name: str, w: Any, scale: Any) -> tuple[Any, str]:
    experts, rows, depth = w.shape
    check_dtype(name, scale, (rd.float32,))
    blocks = (experts, rd.cdiv(rows, SCALE_BLOCK), rd.cdiv(depth, SCALE_BLOCK))
    if scale.shape == (experts,):
        return scale, "expert"
    if scale.shape == (experts, rows):
        return scale, "row"
    if scale.shape == blocks:
        return scale, "block"
    raise ValueError(
        f"`{name}` has shape {scale.shape}, but needs a scale for each expert, ({experts},), for "
        f"each row, {(experts, rows)}, or for each square of side {SCALE_BLOCK}, {blocks}"
    )


def describe_packed(name: str, w: Any) -> Matrices | None:
    """Of weights that were quantized from `[E, K, N]`."""
    if isinstance(w, MixedWeights):
        arrays, form = (w.codes, w.scales, w.starts), Form(check_mixed(name, w))
        return Matrices(arrays, form, (w.scales.shape[0], w.columns, w.rows))
    if isinstance(w, QuantizedWeights):
        form = Form(check_weights(name, w))
        check_axes(f"{name}.codes", w.codes, E=None, words=None, N=None)
        return Matrices((w.codes, w.scales), form, (w.codes.shape[0], w.columns, w.rows))
    return None


def describe(name: str, w: Any, scale: Any, dtype: rd.DType) -> Matrices:
    """Of packed weights, or of an array `[E, N, K]`, for rows of `dtype`."""
    packed = describe_packed(name, w)
    if not packed:
        check_dtype(name, w, (dtype, *FLOAT8))
        check_axes(name, w, E=None, N=None, K=None)
    if (scale is not None) != (not packed and w.dtype.is_float8):
        raise TypeError(f"`{name}_scale` must be given if `{name}` is an fp8 array, and only then")
    if scale is None:
        return packed or Matrices((w,), Form(), w.shape)
    scale, scaling = _describe_scales(f"{name}_scale", w, scale)
    return Matrices((w, scale), Form(scaling=scaling), w.shape)
