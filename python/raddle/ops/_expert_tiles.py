"""Chooses the tiles of the experts' products."""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import SCALE_BLOCK
from raddle.ops._expert_weights import Form, Matrices
from raddle.ops._mixed_weights import MixedFormat
from raddle.ops._weights import BLOCK


class Blocking(NamedTuple):
    rows: int
    columns: int  # of each matrix of weights
    depth: int
    # A matrix unit's left operand is tall and may come from registers. Its right one may be narrow.
    weights_first: bool
    # Tiles of that many columns side by side, each with a product of its own.
    parts: int = 1


def _most_rows(form: Form, dtype: rd.DType) -> int:
    target, is_mixed = rd.target(), isinstance(form.packing, MixedFormat)
    if form.packing and not target.has_roles:
        # One warp group holds the sums and the decoded weights, so that none is decoded twice.
        return target.registers // (4096 if is_mixed else 2048)
    # A slot for experts of several widths has room for the widest.
    return 64 if dtype is rd.float32 or is_mixed else 128


def choose_height(rows: Any, experts: Any, dtype: rd.DType, *forms: Form) -> int:
    """Most experts of an even routing then fit one tile, so that their weights are read once."""
    with rd.tuning():
        height = 16 if rows <= 8 * experts else 64 if rows <= 48 * experts else 128
    return min(height, *(_most_rows(form, dtype) for form in forms))


def choose_blocking(height: int, w: Matrices, dtype: rd.DType, matrices: int) -> Blocking:
    """For a loop that multiplies rows of `dtype` by this many matrices at once."""
    is_hopper, is_short = rd.target().has_roles, height == 16
    if w.form.scaling:
        columns = 64 if is_short else SCALE_BLOCK // matrices
        if not rd.target().multiplies_float8(w.arrays[0].dtype):  # operands become twice as large
            return Blocking(height, columns, 64, is_short)
        if is_hopper and height == 128:  # one product at a time takes registers beside the sums
            return Blocking(height, SCALE_BLOCK, SCALE_BLOCK, False, parts=2 // matrices)
        return Blocking(height, columns, SCALE_BLOCK, is_short)
    if dtype is rd.float32:
        return Blocking(height, 64 // matrices, BLOCK if w.form.packing else 32, is_short)
    if w.form.packing:
        return Blocking(height, 128, BLOCK, True)
    if is_short:  # narrow tiles give every processor weights to stream, even for one token
        return Blocking(height, 64, 256 // matrices if is_hopper else 64, True)
    return Blocking(height, 2 * height // matrices, 64, False)
