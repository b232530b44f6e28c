"""The kernels of attention's backward pass, for batches and for packed sequences.

With `p` the weights, `dv = p.T @ do`, `ds = p * (do @ v.T - sum(do * o))`, `dk = ds.T @ q` and
`dq = ds @ k`. A block keeps a tile of keys and works on the transposed scores, so that `p.T` and
`ds.T` are left operands, which stay in registers.
"""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._attention_scores import LN2, Options, Scoring
from raddle.ops._attention_sequences import locate, walk
from raddle.ops._attention_variants import Variant


def _differentiate(
    scoring: Scoring, products: Any, dp: Any, at: tuple[Any, ...], shift: Any, mean: Any
) -> tuple[Any, Any]:
    """The weights, and the gradient of the scaled products. `at` places the queries and keys."""
    p = scoring.weights(scoring.scores(products, *at), shift)
    if scoring.modify is not None:
        # It may give NaN for a query that is only padding, and scores so large that the rounding
        # of `shift` overflows the exponential.
        p = rd.where(shift == rd.inf, 0, rd.minimum(p, 1))
    ds = p * (dp - mean)
    if scoring.modify is not None:
        # A hidden score need not have a finite slope.
        slope = scoring.slope(products, at[1])
        ds = rd.where(p == 0, 0, ds * slope) if isinstance(slope, rd.Tile) else ds * slope
    if scoring.softcap is not None:
        capped = scoring.squash(products)
        ds = ds * rd.fma(-capped, capped, 1)
    return p, ds


@rd.kernel
def prepare_rows(
    do: rd.Array,
    o: rd.Array,
    lse: rd.Array,
    dlse: rd.Array | None,
    shifts: rd.Array,
    means: rd.Array,
    sums: rd.Array | None,
    table: rd.Array | None,
    TILE: rd.Const,
) -> None:
    """Fills the workspace: for each query, its `lse` as a power of 2 and the mean of its `dp`."""
    BM, D = TILE
    for index in walk(table, o, BM):
        place = locate(table, index, o, o)
        h, m, step = place.head, place.start, place.step(place.start, BM)
        x, y = [a[place.in_q][:, h].load((m, 0), (BM, D)) for a in (o, do)]
        # A dot rounds as that of `dp` does, so the two cancel exactly where a query sees one key.
        mean = rd.sum(rd.where(rd.arange(BM)[:, None] == rd.arange(BM), x @ y.T, 0), 1)
        if m < place.queries:
            if dlse is not None:
                mean -= dlse[place.in_q][:, h].load(m, BM)
            own = lse[place.in_q][:, h].load(m, BM, rd.inf)
            # A query that sees no key, or that is only padding, gets weights of 0.
            shifts[h, step].store(0, rd.where(own == -rd.inf, rd.inf, own / LN2))
            means[h, step].store(0, mean)
            if sums is not None:
                sums[h, step].store((0, 0), rd.zeros((BM, D)))


@rd.kernel
def key_gradients(
    do: rd.Array,
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    shifts: rd.Array,
    means: rd.Array,
    dk: rd.Array,
    dv: rd.Array,
    sums: rd.Array | None,
    table: rd.Array | None,
    scale: float,
    softcap: float | None,
    left: int | None,
    right: int | None,
    SCALE_LATE: rd.Const,
    TILE: rd.Const,
    extra: tuple[Any, ...] = (),
    MODS: rd.Const = (None, None),
) -> None:
    """Also adds each tile's share of the unscaled `dq` to `sums`, if there are any.

    The sums of a tile may be made W columns at a time, for which the scores are computed again.
    """
    BM, BN, D, W = TILE
    group = q.shape[-2] // k.shape[-2]
    scoring = Options(scale, softcap, left, right, SCALE_LATE).scoring(q.shape[-3] + k.shape[-3])
    for index in walk(table, k, BN):
        place = locate(table, index, q, k)
        n, lead = place.start, place.keys - place.queries
        start, stop = scoring.queries_seeing(n - lead, BN, place.queries)
        # These bounds also tell the compiler that 32 bits can count the steps.
        start, stop = [max(min(x, place.queries, q.shape[-3]), 0) for x in (start, stop)]
        first_head = max(min(place.head * group, q.shape[-2]), 0)
        key, value = [x[place.in_k][:, place.head].load((n, 0), (BN, D)) for x in (k, v)]
        for d in range(0, D, W) if W < D else (0,):
            key_sum = value_sum = rd.zeros((BN, W))
            for h in range(first_head, min(first_head + group, q.shape[-2])):
                for m in range(start // BM * BM, stop, BM):
                    step = place.step(m, BM)
                    x, y = [a[place.in_q][:, h].load((m, 0), (BM, D)) for a in (q, do)]
                    shift, mean = [a[h, step].load(0, BM) for a in (shifts, means)]
                    at = m + lead + rd.arange(BM), n + rd.arange(BN)[:, None], place.keys
                    own = Variant((), extra, MODS).apply(
                        scoring, place.number, None, h, at[0] - lead
                    )
                    p, ds = _differentiate(own, key @ x.T, value @ y.T, at, shift, mean)
                    p, ds = p.astype(q.dtype), ds.astype(q.dtype)
                    if W < D:
                        x, y = [a[place.in_q][:, h].load((m, d), (BM, W)) for a in (q, do)]
                    value_sum += p @ y
                    if sums is not None:
                        sums[h, step].add((0, 0), ds.T @ key)
                    key_sum += ds @ x
            dv[place.in_k][:, place.head].store((n, d), value_sum)
            dk[place.in_k][:, place.head].store((n, d), key_sum * scale)


@rd.kernel
def scale_sums(
    sums: rd.Array, dq: rd.Array, table: rd.Array | None, scale: float, TILE: rd.Const
) -> None:
    for index in walk(table, dq, TILE[0]):
        place = locate(table, index, dq, dq)
        total = sums[place.head, place.step(place.start, TILE[0])].load((0, 0), TILE)
        dq[place.in_q][:, place.head].store((place.start, 0), total * scale)


@rd.kernel
def query_gradients(
    do: rd.Array,
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    shifts: rd.Array,
    means: rd.Array,
    dq: rd.Array,
    table: rd.Array | None,
    scale: float,
    softcap: float | None,
    left: int | None,
    right: int | None,
    SCALE_LATE: rd.Const,
    TILE: rd.Const,
    STEP: rd.Const,
    extra: tuple[Any, ...] = (),
    MODS: rd.Const = (None, None),
) -> None:
    """Computes the scores once more, so that one block has the whole sum of a tile of `dq`."""
    BM, BN, D = TILE
    group = q.shape[-2] // k.shape[-2]
    scoring = Options(scale, softcap, left, right, SCALE_LATE).scoring(q.shape[-3] + k.shape[-3])
    for index in walk(table, q, BM):
        place = locate(table, index, q, k)
        h, m, first = place.head, place.start, place.start + place.keys - place.queries
        x, y = [a[place.in_q][:, h].load((m, 0), (BM, D)) for a in (q, do)]
        rows = m + rd.arange(BM)[:, None]
        steps = rd.where(rows < place.queries, place.step(rows, STEP), -1)
        shift, mean = (
            shifts[h].gather((steps, rows % STEP), rd.inf),
            means[h].gather((steps, rows % STEP)),
        )
        own = Variant((), extra, MODS).apply(scoring, place.number, None, h, rows)
        total = rd.zeros((BM, D))
        for n in range(*scoring.keys_seen(first, BM, place.keys), BN):
            key, value = [a[place.in_k][:, h // group].load((n, 0), (BN, D)) for a in (k, v)]
            at = first + rd.arange(BM)[:, None], n + rd.arange(BN), place.keys
            _, ds = _differentiate(own, x @ key.T, y @ value.T, at, shift, mean)
            total += ds.astype(q.dtype) @ key
        dq[place.in_q][:, h].store((m, 0), total * scale)
