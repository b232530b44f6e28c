"""ALiBi: each head lowers a score in proportion to the distance between the query and the key."""

from typing import Any

import numpy as np

import raddle as rd


def alibi(s: rd.Tile, b: rd.Tile, h: rd.Tile, i: rd.Tile, j: rd.Tile, slopes: rd.Array) -> Any:
    return s + slopes.gather(h) * rd.int32(j - i)


if __name__ == "__main__":
    length, heads = 150, 2
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, length, heads, 64)).astype(np.float16)
    slopes = 2 ** (-8 * np.arange(1, heads + 1, dtype=np.float32) / heads)
    o = rd.ops.attention(q, k, v, causal=True, score_mod=alibi, extra=(slopes,))

    i, j = np.ogrid[:length, :length]
    scores = np.einsum("bihd,bjhd->bhij", q.astype(np.float64), k) / 8
    weights = np.exp(scores + slopes[:, None, None] * (j - i)) * (j <= i)
    weights /= weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(o, np.einsum("bhij,bjhd->bihd", weights, v), atol=2e-3)
    print("alibi agrees with NumPy")
