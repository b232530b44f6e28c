"""The kernels that pack and unpack weights, pages and tokens, on every target."""

import numpy as np
import pytest
from harness import HOPPER, OTHER_TARGETS
from support import assert_equal, assert_formula, bfloat16, integers, normal, poisoned, random_bits

import raddle as rd
from raddle.distributed._dispatch import combine_tokens, dispatch_tokens, place_tokens
from raddle.distributed._packing import choose_tile, pack_blocks, unpack_blocks


@pytest.fixture(params=[HOPPER, *OTHER_TARGETS])
def target(request):
    with rd.emulate(request.param, sanitize=True, sms=2, seed=1):
        yield request.param


@pytest.mark.parametrize(
    ("rows", "columns", "dtype"),
    [(70, 64, np.int32), pytest.param(3, 35, np.uint8, marks=pytest.mark.slow)],
)
def test_pages_are_packed_and_unpacked(target, rows, columns, dtype):
    pool = random_bits((5, rows, 2, columns), dtype).swapaxes(1, 2)
    tile, wire = choose_tile(rows, columns), poisoned((2, 2, rows, columns), dtype)
    pack_blocks(pool, wire, np.array([4, 1], np.int32), tile)
    assert_equal(wire, pool[[4, 1]].swapaxes(0, 1))

    other = poisoned((5, rows, 2, columns), dtype).swapaxes(1, 2)
    expected = other.copy()
    expected[[0, 2, 3]] = pool[[1, 4, 1]]
    unpack_blocks(wire, other, np.array([[1, 0], [0, 2], [1, 3]], np.int32), tile)
    assert_equal(other, expected)


def test_tokens_go_to_each_rank_once_and_come_back(target):
    tokens, room, ranks, share, k, hidden = 150, 160, 3, 4, 3, 24
    x, weights = normal((tokens, hidden), bfloat16), normal((tokens, k))
    ids = integers((tokens, k), -2, ranks * share + 2)
    places, counts = poisoned((ranks, tokens), np.int32), poisoned(ranks, np.int64)
    routes, wire = (
        np.zeros((ranks, room, 2, k), np.int32),
        poisoned((ranks, room, hidden), bfloat16),
    )
    y = poisoned(x.shape, bfloat16)
    place_tokens(weights, ids, places, counts, routes, share, k)
    dispatch_tokens(x, places, wire)
    combine_tokens(wire, places, y)

    there = ids // share == np.arange(ranks)[:, None, None]
    assert_equal(counts, there.any(2).sum(1))
    for rank, count in enumerate(counts):
        goes = there[rank].any(1)
        assert_equal(wire[rank, :count], x[goes])
        assert_equal(routes[rank, :count, 0], np.where(there[rank], ids % share, -1)[goes])
        assert_equal(routes[rank, :count, 1].view(np.float32), weights[goes])
        assert (routes[rank, count:, 0] == -1).all()
    assert_formula(y, lambda x: x * there.any(2).sum(0)[:, None].astype(x.dtype), x)


def test_real_shapes_move_in_vectors_and_do_not_spill(target):
    """Qwen3-235B's `w2` on eight ranks, as words."""
    array = rd.Spec((16, 8, 4096, 96), rd.int32, (4096 * 768, 96, 768, 1))
    wire = rd.Spec((8, 16, 4096, 96), rd.int32)
    for kernel, arrays in ((pack_blocks, (array, wire)), (unpack_blocks, (wire, array))):
        [code] = rd.compile(kernel, *arrays, None, choose_tile(4096, 96), target=target)
        assert (code.report["spill_bytes"], code.report["fallbacks"]) == (0, [])
        language, store = (
            ("amdgcn", "store_dwordx4") if "gfx" in target else ("ptx", "st.global.v4")
        )
        assert store in code.asm[language]
