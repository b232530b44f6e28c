"""Several documents in one sequence: a token sees only the earlier tokens of its own document."""

from typing import Any

import numpy as np

import raddle as rd


def same_document(b: rd.Tile, h: rd.Tile, i: rd.Tile, j: rd.Tile, ids: rd.Array) -> Any:
    return ids[b].gather(i) == ids[b].gather(j)


if __name__ == "__main__":
    ids = np.repeat(np.arange(3, dtype=np.int32), [70, 1, 79])[None]
    q, k, v = np.random.default_rng(0).standard_normal((3, *ids.shape, 2, 64)).astype(np.float16)
    o = rd.ops.attention(q, k, v, causal=True, mask_mod=same_document, extra=(ids,))

    scores = np.einsum("bihd,bjhd->bhij", q.astype(np.float64), k) / 8
    weights = np.exp(scores) * np.tril(ids == ids.T)
    weights /= weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(o, np.einsum("bhij,bjhd->bihd", weights, v), atol=2e-3)
    print("document_mask agrees with NumPy")
