"""Triton's side of the comparison: a fused mixture of experts, from rows sorted by expert."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

Variant = tuple[Any, list[str], dict[str, Any], dict[str, int]]


@triton.jit
def _find_tile(tiles: tl.tensor, count: tl.tensor, across: tl.tensor) -> Any:
    """Its expert, its first row, the end of the expert's rows and its column, in bands of 8."""
    first = tl.program_id(0) // (8 * across) * 8
    within, height = tl.program_id(0) - first * across, tl.minimum(count - first, 8)
    entry = tiles + 3 * (first + within % height)
    return tl.load(entry), tl.load(entry + 1), tl.load(entry + 2), within // height


@triton.jit
def gated(
    x: tl.tensor,
    w: tl.tensor,
    hidden: tl.tensor,
    tokens: tl.tensor,
    tiles: tl.tensor,
    count: tl.tensor,
    size_n: tl.tensor,
    size_k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    """Gathers its rows through pointers. Whole tiles must cover N and K."""
    expert, start, stop, column = _find_tile(tiles, count, size_n // tile_n)
    rows, columns = start + tl.arange(0, tile_m), column * tile_n + tl.arange(0, tile_n)
    depths = tl.arange(0, tile_k)
    left = x + tl.load(tokens + rows, rows < stop, 0).to(tl.int64)[:, None] * size_k + depths
    right = w + (2 * size_n * expert.to(tl.int64) + columns) * size_k + depths[:, None]
    gate, up = tl.zeros([tile_m, tile_n], tl.float32), tl.zeros([tile_m, tile_n], tl.float32)
    for _ in range(size_k // tile_k):
        gathered = tl.load(left)
        gate = tl.dot(gathered, tl.load(right), gate)
        up = tl.dot(gathered, tl.load(right + size_n * size_k), up)
        left += tile_k
        right += tile_k
    result = hidden + rows.to(tl.int64)[:, None] * size_n + columns
    tl.store(result, gate * tl.sigmoid(gate) * up, (rows < stop)[:, None])


@triton.jit
def grouped(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    weights: tl.tensor,
    slots: tl.tensor,
    tiles: tl.tensor,
    count: tl.tensor,
    size_m: tl.tensor,
    size_n: tl.tensor,
    size_k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    """A grouped GEMM by TMA, which weighs each row and puts it in its slot's place."""
    expert, start, stop, column = _find_tile(tiles, count, size_n // tile_n)
    own = w + expert.to(tl.int64) * size_n * size_k
    left = tl.make_tensor_descriptor(x, [size_m, size_k], [size_k, 1], [tile_m, tile_k])
    right = tl.make_tensor_descriptor(own, [size_n, size_k], [size_k, 1], [tile_n, tile_k])
    total = tl.zeros([tile_m, tile_n], tl.float32)
    for trip in range(size_k // tile_k):
        depth = trip * tile_k
        total = tl.dot(left.load([start, depth]), right.load([column * tile_n, depth]).T, total)
    rows = start + tl.arange(0, tile_m)
    places = tl.load(slots + rows, rows < stop, 0).to(tl.int64)
    result = y + places[:, None] * size_n + column * tile_n + tl.arange(0, tile_n)
    tl.store(result, total * tl.load(weights + places)[:, None], (rows < stop)[:, None])


def _configure(height: int, matrices: int) -> tuple[dict[str, int], dict[str, int]]:
    width, depth = (256 // matrices, 64) if height == 128 else (64, 128)
    options = {"num_warps": 8 if height == 128 else 4, "num_stages": 4 if height == 128 else 3}
    return {"tile_m": height, "tile_n": width, "tile_k": depth}, options


def gated_variant(target: str, specialize: bool) -> Variant:
    return gated, ["*bf16"] * 3 + ["*i32"] * 2 + ["i32"] * 3, *_configure(128, 2)


def grouped_variant(target: str, specialize: bool) -> Variant:
    return grouped, ["*bf16"] * 3 + ["*fp32"] + ["*i32"] * 2 + ["i32"] * 4, *_configure(128, 1)


def bind(torch: Any, x: Any, w1: Any, w2: Any, weights: Any, ids: Any) -> Callable[[], Any]:
    """A call that gives the layer's result. The slots are sorted here, and not in that call."""
    (experts, size, inner), (length, k) = w2.shape, ids.shape
    if size % 256 or inner % 128:
        raise ValueError("Triton's layer needs H to be a multiple of 256, and I of 128")
    triton.set_allocator(lambda count, *_: torch.empty(count, dtype=torch.int8, device=x.device))
    height = 16 if length * k <= 8 * experts else 64 if length * k <= 48 * experts else 128
    slots = ids.flatten().argsort(stable=True).int()
    ends = [0, *torch.bincount(ids.flatten(), minlength=experts).cumsum(0).tolist()]
    listed = [
        (e, row, ends[e + 1]) for e in range(experts) for row in range(ends[e], ends[e + 1], height)
    ]
    tiles, count = torch.tensor(listed, dtype=torch.int32, device=x.device), len(listed)
    tokens, hidden, y = slots // k, x.new_empty(length * k, inner), x.new_empty(length, k, size)
    (first, first_options), (second, second_options) = (_configure(height, n) for n in (2, 1))

    def launch() -> Any:
        gated[(count * inner // first["tile_n"],)](
            x, w1, hidden, tokens, tiles, count, inner, size, **first, **first_options
        )
        shape = length * k, size, inner
        grouped[(count * size // second["tile_n"],)](
            hidden, w2, y, weights, slots, tiles, count, *shape, **second, **second_options
        )
        return y.sum(1)

    return launch
