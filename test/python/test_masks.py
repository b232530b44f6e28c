"""Masks that the compiler skips or splits, and divisions that it prepares, at their extremes."""

import numpy as np
import pytest
from support import assert_equal, integers, poisoned

import raddle as rd


def negated(xp, s, i, j, p, q, shift):
    return xp.where(~((j + p > i * 3 - q) | (i - j > p)), s, 0)


def narrow(xp, s, i, j, p, q, shift):
    left, right = j.astype(xp.int32) + xp.int32(p), i.astype(xp.int32) + xp.int32(q)
    return xp.where((left <= right) & (j != 7), 0, s)


def scaled(xp, s, i, j, p, q, shift):
    return xp.where(j < i + p, s, 1) + xp.where(j * 2 >= q - i, s * 2, (i - j).astype(xp.float32))


def chained(xp, s, i, j, p, q, shift):
    s = xp.where(j - i < shift + min(max(p, -999), 999), s, 0)
    return xp.where((j <= i * 5) | (j == q), s, 2)


def divided(xp, s, i, j, p, q, shift):
    reach = min(max(p, 0), 999)
    return xp.where((j <= (i + reach) // 3 + 64) & (j // 8 >= (i + 5) // 16 - 2), s, 0)


@rd.kernel
def masked(a: rd.Array, b: rd.Array, o: rd.Array, d: rd.Array, p: int, q: int, MASK: rd.Const):
    rows, columns = a.shape[0], b.shape[0]
    for m in rd.grid(rows, step=64):
        x, acc = a.load((m, 0), (64, 64)), rd.zeros((64, 64))
        i = m + rd.arange(64)[:, None]
        for n in range(0, columns, 64):
            s = x @ b.load((n, 0), (64, 64)).T
            acc += MASK(rd, s, i, n + rd.arange(64), p, q, rows - columns)
        o.store((m, 0), acc)
        d[m // 64] = quotients(m, rows - 1, columns // rows)


def quotients(m, u, w):
    """`w` may be 0."""
    return m * 16777215 // u + m * 16777215 % u * 3 + m // w + m % w


OFFSETS = [(63, 1), (2**31 - 70, 2**31 - 100), (2**63 - 70, 2**63 - 90), (0, 0), (-64, 130)]
OFFSETS += [(64, -63), (-(2**31), 5), (-(2**63), 3), (200, 400)]


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")  # only the values matter here
@pytest.mark.parametrize(
    ("mask", "p", "q"),
    [
        pytest.param(
            mask, p, q, marks=() if i < 3 and mask not in (negated, scaled) else pytest.mark.slow
        )
        for mask in (negated, narrow, scaled, chained, divided)
        for i, (p, q) in enumerate(OFFSETS)
    ],
)
def test_against_numpy(emulator, mask, p, q):
    a = integers((192, 64), -2, 3, np.float16)
    for columns in (256, 128):
        b = integers((columns, 64), -2, 3, np.float16, seed=1)
        o, d = poisoned((192, 64)), poisoned(3, np.int64)
        masked(a, b, o, d, p, q, mask)
        s, i, j = np.float32(a) @ np.float32(b).T, np.arange(192)[:, None], np.arange(columns)
        terms = mask(np, s, i, j, np.int64(p), np.int64(q), 192 - columns)
        assert_equal(o, terms.reshape(192, -1, 64).sum(1))
        with np.errstate(divide="ignore"):
            assert_equal(d, quotients(np.arange(0, 192, 64), 191, columns // 192))
