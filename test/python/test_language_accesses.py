"""Arrays, views, indexed accesses, atomics, on-chip arrays and grids."""

import numpy as np
import pytest
from support import assert_equal, integers, normal, poisoned

import raddle as rd


def padded(x, offsets, shape, pad=0):
    """The box of `x`, by indexing a copy with wide margins."""
    wide = np.pad(x, 64, constant_values=pad)
    return wide[tuple(slice(64 + o, 64 + o + n) for o, n in zip(offsets, shape, strict=True))]


def test_edges_are_padded_and_dropped_on_every_side(device):
    @rd.kernel
    def kernel(x: rd.Array, seen: rd.Array, y: rd.Array, i: int, j: int, pad: float):
        for _ in rd.grid(1):
            seen.store((0, 0), x.load((i, j), (8, 16), pad=pad))
            y.store((i, j), rd.full((8, 16), 7))

    x = normal((5, 12))
    for i, j in [(-2, -3), (3, 9), (-40, 0), (0, 40)]:
        seen, y = poisoned((8, 16)), np.zeros((5, 12), np.int16)
        kernel(x, seen, y, i, j, -1.5)
        assert_equal(seen, padded(x, (i, j), (8, 16), -1.5))
        rows, columns = np.ogrid[:5, :12]
        assert_equal(y, 7 * ((rows >= i) & (rows < i + 8) & (columns >= j) & (columns < j + 16)))


def test_slices_clamp_and_mask(device):
    @rd.kernel
    def kernel(x: rd.Array, bounds: rd.Array, seen: rd.Array, extents: rd.Array, y: rd.Array):
        for i in rd.grid(bounds.shape[0]):
            view = x[bounds[i, 0] : bounds[i, 1], 1:][1:]
            seen[i].store((0, 0), view.load((-1, 0), (8, 8), pad=9))
            extents[i, 0], extents[i, 1] = view.shape
            y[i, bounds[i, 0] : bounds[i, 1]].store(-2, rd.full(16, 1))

    x, bounds = normal((10, 8)), np.array([[2, 6], [-3, 4], [7, 99], [6, 2], [20, 30], [0, -1]])
    seen, extents, y = poisoned((6, 8, 8)), poisoned((6, 2), np.int32), np.zeros((6, 10), np.int8)
    kernel(x, bounds, seen, extents, y)
    for i, (start, stop) in enumerate(bounds.clip(0)):
        view = x[start:stop, 1:][1:]
        assert_equal(seen[i], padded(view, (-1, 0), (8, 8), 9))
        assert tuple(extents[i]) == view.shape
        assert_equal(y[i], (np.arange(10) >= start) & (np.arange(10) < stop))


def test_a_view_at_an_index_out_of_range_is_empty(device):
    @rd.kernel
    def kernel(x: rd.Array, seen: rd.Array, extents: rd.Array, scalars: rd.Array, y: rd.Array):
        for i in rd.grid(5):
            view = x[i - 1, :, 2]
            seen[i].store((0, 0), view.T.load((0, 0), (8, 4), pad=5))
            extents[i] = len(view)
            scalars[i] = x[i - 1, 0, 1, 2] * 10
            y[..., i - 1].store(0, rd.full(2, i))

    x = normal((3, 4, 3, 8))
    seen, y = poisoned((5, 8, 4)), poisoned((2, 3))
    extents, scalars = poisoned(5, np.int64), poisoned(5, np.int32)
    kernel(x, seen, extents, scalars, y)
    assert_equal(seen, padded(x[:, :, 2].swapaxes(1, 2), (-1, 0, 0), (5, 8, 4), 5))
    assert_equal(extents, [0, 4, 4, 4, 0])
    assert_equal(scalars, [0, *np.trunc(x[:, 0, 1, 2] * 10), 0])
    assert_equal(y, [[1, 2, 3]] * 2)


def test_views_with_a_step(device):
    @rd.kernel
    def kernel(x: rd.Array, y: rd.Array, extents: rd.Array):
        for _ in rd.grid(1):
            view = x[1::2, ::3][1:3]
            y[:, 1::2].store((0, 0), view.load((0, 0), (4, 8), pad=-1))
            y[::3, ::2].add((0, 0), rd.full((2, 8), view[1, 2]))
            extents[0], extents[1] = view.shape

    x, y, extents = normal((9, 16)), np.zeros((4, 15), np.float32), poisoned(2, np.int64)
    kernel(x, y, extents)
    expected, view = np.zeros_like(y), x[1::2, ::3][1:3]
    expected[:, 1::2], expected[::3, ::2] = padded(view, (0, 0), (4, 7), -1), view[1, 2]
    assert_equal(y, expected)
    assert tuple(extents) == view.shape


def test_gather_and_scatter(device):
    @rd.kernel
    def kernel(x: rd.Array, ids: rd.Array, rows: rd.Array, diagonal: rd.Array, back: rd.Array):
        for i in rd.grid(ids.shape[0], step=8):
            at = ids.load(i, 8, pad=-1)
            tile = x.gather((at[:, None], 4 + rd.arange(16)), pad=3)
            rows.store((i, 0), tile)
            diagonal.store(i, x.gather((at, at)) + x[2].gather(at) + x.gather((1, 1)))
            back.scatter((at[:, None], rd.arange(16)), tile)

    x, ids = normal((12, 16), np.float16), np.array([3, -1, 11, 12, 0, 5, 7, 1, 9, -7], np.int32)
    rows, diagonal, back = (
        poisoned((10, 16)),
        poisoned(10, np.float16),
        np.zeros((12, 16), np.float32),
    )
    kernel(x, ids, rows, diagonal, back)
    assert_equal(rows, [padded(x, (i, 4), (1, 16), 3)[0] for i in ids])
    valid = (ids >= 0) & (ids < 12)
    assert_equal(diagonal, x[ids % 12, ids % 12] * valid + x[2, ids] * (ids >= 0) + x[1, 1])
    expected = np.zeros_like(back)
    expected[ids[valid]] = rows[valid]
    assert_equal(back, expected)


@rd.kernel
def gathered_product(a: rd.Array, ids: rd.Array, b: rd.Array, c: rd.Array):
    for m in rd.grid(ids.shape[0], step=64):
        rows, acc = ids.load(m, 64, pad=-1)[:, None], rd.zeros((64, 64))
        for k in range(0, a.shape[1], 64):
            acc += a.gather((rows, k + rd.arange(64))) @ b.load((k, 0), (64, 64))
        c.store((m, 0), acc)


@pytest.mark.hopper
@pytest.mark.parametrize("depth", [648, 645], ids=["whole chunks", "a cut chunk"])
def test_a_loader_does_not_wait_for_gathered_rows(emulator, depth):
    a = integers((50, 648), -2, 3, np.float16)[:, :depth]
    b, ids = integers((648, 64), -2, 3, np.float16, 1), integers(200, -1, 51)
    c = poisoned((200, 64))
    gathered_product(a, ids, b, c)
    rows = np.float64(a[ids % 50]) * ((ids >= 0) & (ids < 50))[:, None]
    assert_equal(c, rows @ b[:depth])
    ptx = rd.compile(gathered_product, a, ids, b, c)[0].asm["ptx"]
    # The one wait is at the role's end.
    assert ptx.count("cp.async.mbarrier.arrive") == ptx.count("cp.async.wait_group") == 1


def test_gathered_rows_are_pipelined_into_a_product(emulator):
    kernel = gathered_product
    a, b = integers((50, 200), -2, 3, np.float16), integers((200, 64), -2, 3, np.float16, 1)
    ids, c = integers(100, -1, 50), poisoned((100, 64))
    kernel(a, ids, b, c)
    assert_equal(c, np.float64(a[ids]) @ b * (ids >= 0)[:, None])
    [compiled] = rd.compile(kernel, a, ids, b, c)
    if compiled.target.startswith("gfx"):  # rows wait in registers on their way to the ring
        steps = compiled.report["loops"][0]["steps"]
        reads = [step["stage"] for step in steps if step["op"] in ("load", "fetch", "gather")]
        assert len(reads) == 2 and max(reads) < max(step["stage"] for step in steps)
    else:
        assert sum(ring["depth"] > 1 for ring in compiled.report["rings"] if ring["bytes"]) == 2


def test_atomics_hand_out_each_place_once(device):
    @rd.kernel
    def kernel(keys: rd.Array, counts: rd.Array, places: rd.Array, sums: rd.Array, turn: rd.Array):
        for i in rd.grid(keys.shape[0], step=32):
            tile = keys.load(i, 32, pad=-1)
            places.store(i, counts.atomic_add(tile, 1))
            sums.add(0, tile[:8])
            turn[1 + turn.atomic_add(0, 1)] = 5

    keys = integers(150, 0, 6)
    counts, places = np.zeros(5, np.int32), poisoned(150, np.int32)
    sums, turn = np.ones(7, np.float32), np.zeros(6, np.int64)
    kernel(keys, counts, places, sums, turn)
    assert_equal(counts, np.bincount(keys)[:5])
    for key in range(5):
        assert sorted(places[keys == key]) == list(range(counts[key]))
    assert not places[keys == 5].any()
    assert_equal(sums, 1 + sum(keys[i : i + 7] for i in range(0, 150, 32)))
    assert_equal(turn, [5] * 6)


def test_the_last_iteration_to_arrive_sees_the_others_writes(device):
    @rd.kernel
    def kernel(x: rd.Array, parts: rd.Array, arrived: rd.Array, total: rd.Array):
        for i in rd.grid(x.shape[0]):
            parts[i].store(0, x[i].load(0, 16) * 2)
            if arrived.atomic_add(0, 1) == x.shape[0] - 1:
                total.store(0, rd.sum(parts.load((0, 0), (8, 16)), 0))

    x, total = integers((6, 16), -9, 9, np.float32), poisoned(16)
    kernel(x, poisoned((6, 16)), np.zeros(1, np.int32), total)
    assert_equal(total, 2 * x.sum(0))


def test_on_chip_arrays_are_private_and_have_every_method(device):
    @rd.kernel
    def kernel(keys: rd.Array, out: rd.Array, looked_up: rd.Array):
        for i in rd.grid(keys.shape[0]):
            table = rd.local((3, 16), rd.int32, fill=i)
            assert table.shape == (3, 16) and table[1:, 4:99].shape == (2, 12)
            tile = keys[i].load(0, 40)
            table[0].atomic_add(tile, 1)
            table[1, 2:10].store(0, table[0].load(0, 16))
            table.add((1, 0), rd.full((1, 4), 100))
            table.scatter((2, 15 - rd.arange(8)), tile[:8])
            table[2, 0] += table[0, 3]
            out[i].store((0, 0), table.load((0, 0), table.shape))
            looked_up[i].store(0, table.gather((0, tile), pad=-5))

    keys = integers((5, 40), -1, 18)
    out, looked_up = poisoned((5, 3, 16), np.int32), poisoned((5, 40), np.int32)
    kernel(keys, out, looked_up)
    for i, row in enumerate(keys):
        table, valid = np.full((3, 16), i), (row >= 0) & (row < 16)
        np.add.at(table[0], row[valid], 1)
        table[1, 2:10] = table[0, :8]
        table[1, :4] += 100
        table[2, :7:-1] = row[:8]
        table[2, 0] += table[0, 3]
        assert_equal(out[i], table)
        assert_equal(looked_up[i], np.where(valid, table[0, row % 16], -5))


def test_nested_grids_take_their_extents_from_memory(device):
    @rd.kernel
    def kernel(groups: rd.Array, lengths: rd.Array, out: rd.Array):
        for g in rd.grid(groups[0]):
            if g == 4:
                continue
            row = out[g, : lengths[g]]
            for i in rd.grid(lengths[g], step=4):
                row.add(i, 100 * g + i + rd.arange(4))

    lengths = np.array([5, 0, -3, 12, 7, 1, 9], np.int32)
    for count in (6, 0, -2):
        out = np.zeros((7, 12), np.int32)
        kernel(np.array([count]), lengths, out)
        g, i = np.ogrid[:7, :12]
        assert_equal(out, (100 * g + i) * ((i < lengths[:, None]) & (g < count) & (g != 4)))


def test_every_kind_of_parameter(device):
    def score_mod(s, i, slopes, offset, nothing, pair):
        assert nothing is None
        return s + slopes[i] * offset + pair[0] * pair[1][0]

    @rd.kernel
    def kernel(
        x: rd.Array, y: rd.Array, bias: rd.Array | None, n: int | None, extra: tuple,
        MOD: rd.Const, OPTIONS: rd.Const = ("double", (rd.float16, 4)),
    ):  # fmt: skip
        mode, (dtype, width) = OPTIONS
        first = x.load((0, 0), (1, width))
        for i in rd.grid(x.shape[0] if n is None else n):
            s = MOD(x.load((i, 0), (1, width)) - first, i, *extra)
            if bias is not None:
                s += bias.load(0, width)
            y.store((i, 0), (s * 2 if mode == "double" else s).astype(dtype))

    x, slopes, bias = (
        integers((3, 4), -9, 9, np.float32),
        np.float32([1, 2, 3]),
        np.float32([4] * 4),
    )
    extra = (slopes, 0.5, None, (3, bias))
    expected = x - x[0] + slopes[:, None] * 0.5 + 12
    y = poisoned((3, 4))
    kernel(x, y, None, None, extra, score_mod)
    assert_equal(y, 2 * expected)
    kernel(x, y, bias, 2, extra, score_mod, ("plain", (rd.float32, 4)))
    assert_equal(y, [*(expected[:2] + 4), 2 * expected[2]])
