"""Triton's side of the comparison: the GEMM of examples/matmul.mlir, compiled without a GPU."""

from typing import Any

import triton
import triton.language as tl

TILE = {"tile_m": 128, "tile_n": 256, "tile_k": 64}


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size_m: tl.tensor,
    size_n: tl.tensor,
    size_k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    specialize: tl.constexpr,
) -> None:
    # On Hopper, Triton specializes warps only around descriptors that are made on the device.
    a_tiles = tl.make_tensor_descriptor(a, [size_m, size_k], [size_k, 1], [tile_m, tile_k])
    b_tiles = tl.make_tensor_descriptor(b, [size_k, size_n], [size_n, 1], [tile_k, tile_n])
    c_tiles = tl.make_tensor_descriptor(c, [size_m, size_n], [size_n, 1], [tile_m, tile_n])
    row = tile_m * tl.program_id(0)
    column = tile_n * tl.program_id(1)
    total = tl.zeros([tile_m, tile_n], dtype=tl.float32)
    for trip in tl.range(0, tl.cdiv(size_k, tile_k), warp_specialize=specialize):
        depth = trip * tile_k
        total = tl.dot(a_tiles.load([row, depth]), b_tiles.load([depth, column]), total)
    c_tiles.store([row, column], total.to(tl.bfloat16))


@triton.jit
def matmul_by_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size_m: tl.tensor,
    size_n: tl.tensor,
    size_k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    """For chips without TMA. Rows and columns past the edge wrap, so only K needs a mask."""
    rows = (tile_m * tl.program_id(0) + tl.arange(0, tile_m))[:, None]
    columns = (tile_n * tl.program_id(1) + tl.arange(0, tile_n))[None, :]
    depths = tl.arange(0, tile_k)
    left = a + (rows % size_m * size_k + depths[None, :])
    right = b + (depths[:, None] * size_n + columns % size_n)
    total = tl.zeros([tile_m, tile_n], dtype=tl.float32)
    for trip in range(tl.cdiv(size_k, tile_k)):
        inside = depths < size_k - trip * tile_k
        x, y = tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0)
        total = tl.dot(x, y, total)
        left += tile_k
        right += tile_k * size_n
    result = c + (rows * size_n + columns)
    tl.store(result, total.to(tl.bfloat16), (rows < size_m) & (columns < size_n))


def variant(target: str, specialize: bool) -> tuple[Any, list[str], dict[str, Any], dict[str, int]]:
    # Specialization adds two consumer groups to the warps that are asked for.
    options = {"num_warps": 4 if specialize else 8, "num_stages": 3}
    types = ["*bf16"] * 3 + ["i32"] * 3
    if target in ("sm_90a", "sm_100a"):
        return matmul, types, {**TILE, "specialize": specialize}, options
    if target == "sm_80":
        return matmul_by_pointers, types, TILE, options
    return matmul_by_pointers, types, TILE | {"tile_m": 256}, options | {"num_stages": 2}
