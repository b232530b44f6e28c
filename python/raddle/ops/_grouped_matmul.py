"""Matrix products in which each group of rows has weights of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import raddle as rd
from raddle.ops._arguments import FLOATS, INTEGERS, check_axes, check_dtype
from raddle.ops._chips import multiplies_from_shared
from raddle.ops._grouping import Tiles, tiles_of_offsets


class Blocking(NamedTuple):
    rows: int
    columns: int  # of each matrix of weights
    depth: int

    @property
    def weights_first(self) -> bool:
        """A matrix unit's left operand is tall, and its right one may be narrow."""
        return self.rows < 64


def choose_height(rows: Any, experts: Any, dtype: rd.DType) -> int:
    """Most experts of an even routing then fit one tile, so that their weights are read once."""
    with rd.tuning():
        if rows <= 8 * experts:
            return 16
        return 64 if rows <= 48 * experts or dtype is rd.float32 else 128


def choose_blocking(height: int, dtype: rd.DType, matrices: int) -> Blocking:
    """For a loop that multiplies the rows by this many matrices at once."""
    if dtype is rd.float32:
        return Blocking(height, 64 // matrices, 32)
    if height == 16:
        # Narrow tiles give every processor weights to stream, even for one token.
        return Blocking(height, 64, 256 // matrices if multiplies_from_shared(rd.target()) else 64)
    return Blocking(height, (128 if height == 64 else 256) // matrices, 64)


def multiply(
    read: Callable[..., rd.Tile], matrices: Sequence[Any], depth: Any, n: Any, blocking: Blocking
) -> list[Any]:
    """In a kernel: the rows that `read` gives at each depth, times tiles of matrices `[N, K]`."""
    BM, BN, BK = blocking
    sums = [rd.zeros((BN, BM) if blocking.weights_first else (BM, BN)) for _ in matrices]
    for k in range(0, depth, BK):
        x = read(k)
        for i, matrix in enumerate(matrices):
            w = matrix.load((n, k), (BN, BK))
            sums[i] += w @ x.T if blocking.weights_first else x @ w.T
    return [each.T if blocking.weights_first else each for each in sums]


@rd.kernel
def grouped_tiles(
    x: rd.Array, w: rd.Array, y: rd.Array, tiles: tuple[Any, ...], BLOCKING: rd.Const
) -> None:
    """`w` is `[E, N, K]`. The rows of a tile of expert -1 come out as zeros."""
    BM, BN, BK = BLOCKING
    listed = Tiles(*tiles)
    for i, n in rd.grid((listed.count[0], y.shape[1]), step=(1, BN)):
        e, rows = listed.read(i)
        own = x[rows.start : rows.stop if e >= 0 else 0]
        [product] = multiply(
            lambda k, own=own: own.load((0, k), (BM, BK)), [w[e]], x.shape[1], n, BLOCKING
        )
        y[rows].store((0, n), product)


@rd.function
def grouped_matmul(x: rd.Array, w: rd.Array, offsets: rd.Array) -> rd.Array:
    """Multiplies rows `offsets[e]` to `offsets[e + 1]` of `x[T, K]` by `w[e]`, for `w[E, K, N]`.

    Rows in no group come out as zeros. An offset below an earlier one counts as that one.
    """
    check_dtype("x", x, FLOATS)
    check_dtype("w", w, (x.dtype,))
    check_dtype("offsets", offsets, INTEGERS)
    check_axes("x", x, T=None, K=None)
    check_axes("w", w, E=None, K=x.shape[1], N=None)
    check_axes("offsets", offsets, **{"E + 1": w.shape[0] + 1})
    y: rd.Array = rd.empty((x.shape[0], w.shape[2]), x.dtype, like=x)
    height = choose_height(x.shape[0], w.shape[0], x.dtype)
    tiles = tiles_of_offsets(offsets, x.shape[0], height)
    grouped_tiles(x, cast(Any, w).mT, y, tiles, choose_blocking(height, x.dtype, matrices=1))
    return y
