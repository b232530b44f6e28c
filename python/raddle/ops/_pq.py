"""Product quantization: the encoder, and MaxSim straight from the codes."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOATS, as_rows, check_dtype, check_rank
from raddle.ops._late_interaction import (
    Documents,
    Reader,
    Tiling,
    check_queries,
    choose_mapping,
    choose_run,
    choose_tiling,
    make_scores,
    score_runs,
)
from raddle.ops._rows import size_class

CENTROIDS = 256
_WIDEST = 64  # elements of a centroid
_COPIED = 2**13  # elements of the codebook in one step of its copy to the chip
_HELD = 2**11  # elements of the codebook that the encoder has on the chip at a time


def _open_decoder(codebook: rd.Array, width: int, tiling: Tiling, on_chip: bool) -> Reader:
    """Decodes a tile of tokens, which then meets all the queries on the matrix unit."""
    parts, columns = tiling.depth // width, rd.arange(width)
    if on_chip:
        # Neighbouring threads decode neighbouring parts. With the centroids of one code side by
        # side, they read different banks whatever their codes are.
        table = rd.local((CENTROIDS * parts, width), codebook.dtype)
        row = rd.arange(_COPIED // width)[:, None]
        for start in range(0, CENTROIDS * parts, _COPIED // width):
            at = start + row
            table.store((start, 0), codebook.gather((at % parts, at // parts, columns)))

    def decode(document: Any, n: Any, k: Any) -> rd.Tile:
        first = k // tiling.depth * parts
        codes = document.load((n, first), (tiling.tokens, parts)).reshape(-1, 1)
        part = rd.arange(codes.size, dtype=rd.int32)[:, None] % parts
        if on_chip:
            centroids = table.gather((codes.astype(rd.int32) * parts + part, columns))
        else:
            centroids = codebook.gather((first + part, codes, columns))
        return centroids.reshape(tiling.tokens, tiling.depth)

    return decode


@rd.kernel
def maxsim_pq_runs(
    q: rd.Array,
    codes: rd.Array,
    lengths: rd.Array | None,
    offsets: rd.Array | None,
    candidates: rd.Array | None,
    codebook: rd.Array,
    scores: rd.Array,
    run: int,
    WIDTH: rd.Const,
    TILING: rd.Const,
    ON_CHIP: rd.Const,
) -> None:
    documents = Documents(codes, lengths, offsets, candidates)
    score_runs(
        q, documents, scores, run, TILING, lambda: _open_decoder(codebook, WIDTH, TILING, ON_CHIP)
    )


@rd.kernel
def pad_rows(x: rd.Array, y: rd.Array, WIDTH: rd.Const, ROWS: rd.Const = 32) -> None:
    for *batch, row in rd.grid(x.shape[:-1], step=(*[1] * (x.ndim - 2), ROWS)):
        y[*batch].store((row, 0), x[*batch].load((row, 0), (ROWS, WIDTH)))


def _pad_rows(x: Any, width: int) -> Any:
    y = rd.empty((*x.shape[:-1], width), x.dtype, like=x)
    pad_rows(x, y, width)
    return y


def _split(vectors: Any, codebook: Any) -> Any:
    """A view with an axis for the parts."""
    return vectors.reshape((*vectors.shape[:-1], codebook.shape[0], codebook.shape[2]))


def _next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


@rd.kernel
def pq_encode_rows(
    x: rd.Array, codebook: rd.Array, codes: rd.Array, ROWS: rd.Const, WIDTH: rd.Const
) -> None:
    """Each thread holds a few parts of `x[..., rows, M, D / M]`, and passes the centroids by them.

    The matrix unit would give `c . c - 2 x . c`, which cancels wherever data lies far from zero.
    """
    held = min(CENTROIDS, _HELD // WIDTH)
    for *batch, row, m in rd.grid(codes.shape, step=(*[1] * (codes.ndim - 2), ROWS, 1)):
        rows, table = row + rd.arange(ROWS), rd.local((held, WIDTH))
        columns = [x[*batch, :, m].gather((rows, k)).astype(rd.float32) for k in range(WIDTH)]
        least, nearest = rd.full(ROWS, rd.inf), rd.zeros(ROWS, rd.int32)
        for first in range(0, codebook.shape[1], held):
            places = first + rd.arange(held)[:, None], rd.arange(WIDTH)
            table.store((0, 0), codebook[m].gather(places))
            for j in range(min(held, codebook.shape[1] - first)):
                distance = rd.zeros(ROWS)
                for k, column in enumerate(columns):
                    difference = column - table[j, k]
                    distance = rd.fma(difference, difference, distance)
                is_nearer = distance < least  # which NaN never is
                least = rd.where(is_nearer, distance, least)
                nearest = rd.where(is_nearer, rd.int32(first + j), nearest)
        codes[*batch, :, m].scatter(rows, nearest)


def _check_codebook(codebook: Any, name: str, vectors: Any) -> None:
    check_dtype("codebook", codebook, (vectors.dtype,))
    if codebook.ndim != 3 or not 1 <= codebook.shape[1] <= CENTROIDS:
        raise ValueError(
            f"`codebook` has shape {codebook.shape}, but needs shape (M, K, D / M) with K from 1 "
            f"to {CENTROIDS}"
        )
    parts, _, width = codebook.shape
    if parts * width != vectors.shape[-1]:
        raise ValueError(
            f"`codebook` has {parts} parts of {width} elements, but `{name}` has vectors of "
            f"{vectors.shape[-1]}"
        )
    if parts < 1 or not 1 <= width <= _WIDEST:
        raise ValueError(
            f"`codebook` has {parts} parts of {width} elements, but needs one or more, of 1 to "
            f"{_WIDEST} elements"
        )


def _choose_tiling(q: Any, documents: Documents, parts: int, width: int) -> tuple[Tiling, bool]:
    """Also whether the codebook is kept on the chip."""
    # Threads share a power of two of parts evenly. Those that are added decode to zeros.
    size, itemsize = _next_power_of_two(parts) * width, q.dtype.itemsize
    chunk = min(size, 256 // itemsize)
    tiling = choose_tiling(q, documents, size if size * itemsize <= 512 else None, chunk)
    rows = tiling.queries * tiling.rows
    if not tiling.whole and rows > (128 if tiling.has_loader else 64):
        # A sum that is still open leaves the decoder too few registers.
        tiling = tiling._replace(queries=max(tiling.queries // 2, 1))
    # Beside the codebook lie the queries and two decoded tiles.
    needed = (CENTROIDS + max(rows, 64) + 2 * tiling.tokens) * size * itemsize
    return tiling, tiling.whole and needed <= rd.target().shared_bytes * 7 // 8


@rd.function
def maxsim_pq(
    q: rd.Array,
    codes: rd.Array,
    codebook: rd.Array,
    lengths: rd.Array | None = None,
    *,
    offsets: rd.Array | None = None,
    candidates: rd.Array | None = None,
) -> rd.Array:
    """`maxsim` against the documents that `codes[N, Ld, M]` and `codebook[M, 256, D / M]` spell."""
    check_queries(q)
    check_dtype("codes", codes, (rd.uint8,))
    _check_codebook(codebook, "q", q)
    documents = Documents(codes, lengths, offsets, candidates)
    scores = make_scores(q, "codes", documents)
    if codes.shape[-1] != codebook.shape[0]:
        raise ValueError(
            f"`codes` has {codes.shape[-1]} codes for a token, but `codebook` has "
            f"{codebook.shape[0]} parts"
        )
    parts, width = int(codebook.shape[0]), _next_power_of_two(int(codebook.shape[2]))
    if width != codebook.shape[2]:
        # A centroid then moves as whole vectors. The zeros between the parts add nothing.
        q = _pad_rows(_split(q, codebook), width).reshape((*q.shape[:2], parts * width))
        codebook = _pad_rows(codebook, width)
    tiling, on_chip = _choose_tiling(q, documents, parts, width)
    run = choose_run(q, documents, scores, tiling)
    mapping = choose_mapping(tiling)
    maxsim_pq_runs(q, *documents, codebook, scores, run, width, tiling, on_chip, mapping=mapping)
    return scores


@rd.function
def pq_encode(x: rd.Array, codebook: rd.Array) -> rd.Array:
    """The uint8 codes `[..., M]` of `x[..., D]`: the nearest centroids, ties by lower code."""
    check_dtype("x", x, FLOATS)
    check_rank("x", x, 1)
    _check_codebook(codebook, "x", x)
    parts, _, width = codebook.shape
    codes: rd.Array = rd.empty((*x.shape[:-1], parts), rd.uint8, like=x)
    vectors, rows = as_rows(x, codes)
    width = size_class(width, (2, 4, 8, 16, 32, _WIDEST)) or _WIDEST
    tile = max(min(4096 // width, 512), 256), width
    pq_encode_rows(_split(vectors, codebook), codebook, rows, *tile)
    return codes
