"""The backward pass of attention."""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import check_axes, check_dtype
from raddle.ops._attention_arguments import check_arrays, check_flags, check_like, read_options
from raddle.ops._attention_gradients import key_gradients, prepare_rows, query_gradients, scale_sums
from raddle.ops._attention_scores import Options
from raddle.ops._attention_sequences import Packing, count_steps, deal_as_processors_come_free
from raddle.ops._attention_variants import Mod, read_variant

Gradients = tuple[rd.Array, rd.Array, rd.Array]


class Tiles(NamedTuple):
    """Queries and keys."""

    for_keys: tuple[int, int]
    for_queries: tuple[int, int]


# For each largest head size.
HOPPER = {
    64: Tiles((64, 128), (128, 128)),
    96: Tiles((64, 128), (128, 64)),
    128: Tiles((64, 128), (128, 64)),
    192: Tiles((64, 64), (128, 48)),
    256: Tiles((64, 64), (128, 32)),
}
# Tensor memory has no room for `dq` beside these, nor for more than 192 columns of the others.
BLACKWELL = HOPPER | dict.fromkeys((192, 256), Tiles((32, 128), (128, 32)))
OTHERS = {
    64: Tiles((32, 128), (128, 32)),
    128: Tiles((32, 128), (128, 32)),
    256: Tiles((16, 64), (64, 32)),
}


def choose_tiles(head_size: Any) -> tuple[Tiles, int]:
    """With the padded head size."""
    target = rd.target()
    tiles = BLACKWELL if target.tensor_columns else HOPPER if target.has_roles else OTHERS
    size = next(size for size in tiles if head_size <= size)
    return tiles[size], size


def check_saved(do: Any, q: Any, o: Any, lse: Any, dlse: Any) -> None:
    check_like("do", do, "q", q)
    check_like("o", o, "q", q)
    check_dtype("lse", lse, (rd.float32,))
    if q.ndim == 4:
        check_axes("lse", lse, B=q.shape[0], H=q.shape[2], Sq=q.shape[1])
    else:
        check_axes("lse", lse, H=q.shape[1], Tq=q.shape[0])
    if dlse is not None:
        check_like("dlse", dlse, "lse", lse)


def launch_backward(
    arrays: tuple[Any, ...],
    packing: Packing | None,
    options: Options,
    deterministic: bool,
    variant: tuple[Any, ...] = (),
) -> Gradients:
    do, q, k, v, o, lse, dlse = arrays
    check_saved(do, q, o, lse, dlse)
    check_flags(deterministic=deterministic)
    dq, dk, dv = (rd.empty(x.shape, x.dtype, like=q) for x in (q, k, v))

    tiles, size = choose_tiles(q.shape[-1])
    height, width = tiles.for_keys
    is_crowded = bool(rd.target().tensor_columns) and size > 128
    deterministic, columns = deterministic or is_crowded, 128 if is_crowded and size > 192 else size
    if packing:
        steps = count_steps(packing.queries, packing.sequences, height)
    else:
        steps = count_steps(q.shape[0] * q.shape[1], q.shape[0], height)
    shifts, means = (rd.empty((q.shape[-2], steps, height), like=q) for _ in range(2))
    sums = None if deterministic else rd.empty((*shifts.shape, size), like=q)
    mapping = packing and deal_as_processors_come_free()

    table = packing and packing.list_tiles(height)
    rows = lse.mT, None if dlse is None else dlse.mT
    prepare_rows(do, o, *rows, shifts, means, sums, table, (height, size))
    inputs = do, q, k, v, shifts, means
    key_table = packing and packing.list_tiles(width, of_keys=True)
    key_tile = height, width, size, columns
    key_gradients(*inputs, dk, dv, sums, key_table, *options, key_tile, *variant, mapping=mapping)
    if deterministic:
        table = packing and packing.list_tiles(tiles.for_queries[0])
        tile = *tiles.for_queries, size
        query_gradients(*inputs, dq, table, *options, tile, height, *variant, mapping=mapping)
    else:
        scale_sums(sums, dq, table, options.scale, (height, size))
    return dq, dk, dv


@rd.function
def attention_backward(
    do: rd.Array,
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    o: rd.Array,
    lse: rd.Array,
    *,
    causal: bool = False,
    deterministic: bool = False,
    scale: rd.Const | float | None = None,
    window: tuple[int, int] | None = None,
    softcap: rd.Const | float | None = None,
    dlse: rd.Array | None = None,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    extra: tuple[Any, ...] = (),
) -> tuple[rd.Array, rd.Array, rd.Array]:
    """The gradients of `q`, `k` and `v`, where `attention` with these options gave `o` and `lse`.

    `do` and `dlse` are the gradients of those two. Unless `deterministic`, the last bits of the
    gradient of `q` can differ between runs.
    """
    check_arrays(q, k, v)
    options = read_options(q.shape[-1], causal, scale, window, softcap)
    _, *variant = read_variant(q, k, score_mod, mask_mod, extra)
    arrays = do, q, k, v, o, lse, dlse
    return launch_backward(arrays, None, options, deterministic, tuple(variant))
