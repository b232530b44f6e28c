"""Inputs that have broken other tile compilers, written in the kernel language.

Small integers make every sum exact, so those results must be equal to the reference.
"""

import mmap

import numpy as np
import pytest
from harness import TARGET, assert_within_tolerance
from support import (
    assert_equal,
    assert_formula,
    bfloat16,
    check,
    example,
    integers,
    normal,
    poisoned,
)

import raddle as rd

matmul, attention, grouped_matmul = map(example, ("matmul", "attention", "grouped_matmul"))


def small(shape, dtype=np.float16, seed=0):
    return integers(shape, -2, 3, dtype, seed)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def under_seeds(run, seeds=(1, 2, 3), target=TARGET):
    """The results of `run` under several interleavings of the warps."""
    results = []
    for seed in seeds:
        with rd.emulate(target, sanitize=True, sms=2, seed=seed):
            results.append(run())
    return results


@rd.kernel
def matvec(a: rd.Array, x: rd.Array, y: rd.Array, depth: int):
    for m in rd.grid(a.shape[0], step=64):
        acc = rd.zeros((64, 1))
        for k in range(0, depth, 64):
            acc += a.load((m, k), (64, 64)) @ x.load(k, 64)[:, None]
        y.store(m, acc[:, 0])


@pytest.mark.parametrize("stages", [1, 3])
def test_short_loops(emulator, stages):
    for rows, trips in [(4096, 1), *((130, trips) for trips in range(-1, 2 * stages + 2))]:
        depth = 64 * max(trips, 1)
        a, x, y = small((rows, depth), bfloat16), small(depth, bfloat16, 1), poisoned(rows)
        matvec(a, x, y, 64 * trips, mapping=rd.Mapping(stages=stages))
        assert_equal(y, product(a, x) * (trips > 0))


def test_empty_work(emulator):
    @rd.kernel
    def split_k(a: rd.Array, b: rd.Array, c: rd.Array, splits: int):
        share = 64 * rd.cdiv(rd.cdiv(a.shape[1], 64), splits)
        for split, m, n in rd.grid((splits, *c.shape), step=(1, 64, 64)):
            acc = rd.zeros((64, 64))
            for k in range(split * share, min((split + 1) * share, a.shape[1]), 64):
                acc += a.load((m, k), (64, 64)) @ b.load((k, n), (64, 64))
            c.add((m, n), acc)

    a, b, c = small((100, 9 * 64)), small((9 * 64, 72), seed=1), np.zeros((100, 72), np.float32)
    split_k(a, b, c, 4, mapping=rd.Mapping(persistent=True))
    assert_equal(c, product(a, b))


def test_mixed_copy_paths(emulator):
    @rd.kernel
    def nested(a: rd.Array, b: rd.Array, c: rd.Array):
        for _ in rd.grid(1):
            for m in range(0, c.shape[0], 64):
                for n in range(0, c.shape[1], 64):
                    acc = rd.zeros((64, 64))
                    for k in range(0, a.shape[1], 32):
                        acc += a.load((m, k), (64, 32)) @ b.load((k, n), (32, 64))
                    c.store((m, n), acc)

    a, b, c = small((100, 160)), small((160, 75), seed=1)[:, 3:], poisoned((100, 72))
    nested(a, b, c)
    assert_equal(c, product(a, b))


def test_unaligned_rows(emulator):
    a, b = normal((130, 511), bfloat16), normal((511, 264), bfloat16, 1)
    c = poisoned((130, 264), bfloat16)
    matmul(a, b, c)
    assert_formula(c, np.matmul, a, b)


def test_narrow_tiles(emulator):
    @rd.kernel
    def narrow(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=64):
            acc = rd.zeros((64, 8))
            for k in range(0, a.shape[1], 32):
                acc += rd.dot(a.load((m, k), (64, 32)), b.load((k, 0), (32, 8)), precision="tf32")
            c.store((m, 0), acc)

    a, b, c = small((100, 96), np.float32), small((96, 8), np.float32, 1), poisoned((100, 8))
    narrow(a, b, c)
    assert_equal(c, product(a, b))

    @rd.kernel
    def broadcast(x: rd.Array, b: rd.Array, c: rd.Array):
        for _ in rd.grid(1):
            acc = rd.zeros((16, 16))
            for k in range(0, x.shape[0], 16):
                acc += rd.broadcast_to(x.load(k, 16), (16, 16)) @ b.load((k, 0), (16, 16))
            c.store((0, 0), acc)

    x, b, c = small(112), small((112, 16), seed=1), poisoned((16, 16))
    broadcast(x, b, c, mapping=rd.Mapping(stages=3))
    assert_equal(c, np.tile(product(x, b), (16, 1)))


def test_neighbours(emulator):
    @rd.kernel
    def copy(x: rd.Array, by_caller: rd.Array, by_view: rd.Array):
        for n in rd.grid(466, step=128):
            tile = x.load((0, n), (32, 128))
            by_caller.store((0, n), tile)
            by_view[:, :466].store((0, n), tile)

    x, (first, second) = integers((32, 512), 0, 100, np.int8), poisoned((2, 32, 512), np.int8)
    copy(x, first[:, :466], second)
    x[:, 466:] = -1
    assert_equal([first, second], [x, x])


def test_dependence_through_memory(emulator):
    @rd.kernel
    def running(x: rd.Array, w: rd.Array, state: rd.Array):
        for _ in rd.grid(1):
            for t in range(x.shape[0]):
                seen = state.load((0, 0), (64, 64)).astype(rd.int32) % 3
                step = (seen.astype(x.dtype) + x[t].load((0, 0), (64, 64))) @ w.load(
                    (0, 0), (64, 64)
                )
                state.add((0, 0), step)

    x, w, state = small((5, 64, 64)), small((64, 64), seed=1), np.zeros((64, 64), np.float32)
    running(x, w, state)
    expected = np.zeros((64, 64))
    for step in x:
        expected += product(expected % 3 + step, w)
    assert_equal(state, expected)

    @rd.kernel
    def two_layers(x: rd.Array, a: rd.Array, b: rd.Array, hidden: rd.Array, y: rd.Array):
        for m in rd.grid(x.shape[0], step=64):
            for n in range(0, a.shape[1], 64):
                h = x.load((m, 0), (64, 64)) @ a.load((0, n), (64, 64))
                hidden.store((m, n), rd.maximum(h, 0))
            acc = rd.zeros((64, 64))
            for k in range(0, a.shape[1], 64):
                acc += hidden.load((m, k), (64, 64)) @ b.load((k, 0), (64, 64))
            y.store((m, 0), acc)

    x, a, b, y = (
        small((200, 64)),
        small((64, 192), seed=1),
        small((192, 64), seed=2),
        poisoned((200, 64)),
    )
    two_layers(x, a, b, poisoned((200, 192), np.float16), y)
    assert_equal(y, product(np.maximum(product(x, a), 0), b))


def test_run_time_guards(emulator):
    @rd.kernel
    def guarded(a: rd.Array, b: rd.Array, bounds: rd.Array, c: rd.Array):
        for i in rd.grid(bounds.shape[0]):
            acc = rd.zeros((64, 64))
            for k in range(0, a.shape[1], 64):
                if bounds[i, 0] <= k < bounds[i, 1]:
                    acc += a.load((0, k), (64, 64)) @ b.load((k, 0), (64, 64))
            c[i].store((0, 0), acc)

    bounds = 64 * np.int32([[0, 7], [2, 3], [4, 4], [5, 1], [3, 7]])
    a, b, c = small((64, 448)), small((448, 64), seed=1), poisoned((5, 64, 64))
    guarded(a, b, bounds, c, mapping=rd.Mapping(stages=3))
    assert_equal(c, [product(a[:, start:stop], b[start:stop]) for start, stop in bounds])


def test_carried_state():
    @rd.kernel
    def recurrence(q: rd.Array, k: rd.Array, v: rd.Array, out: rd.Array):
        for h in rd.grid(q.shape[0]):
            state = rd.zeros((64, 64))
            for t in range(0, q.shape[1], 64):
                qt, kt, vt = (x[h].load((t, 0), (64, 64)) for x in (q, k, v))
                out[h].store((t, 0), qt @ state.astype(q.dtype))
                state = state * 0.5 + kt.T @ vt

    q, k, v = normal((3, 3, 320, 64), np.float16)

    def reference(precise, narrow):
        state, out = np.zeros((3, 64, 64), precise), []
        for t in range(0, 320, 64):
            qt, kt, vt = (x[:, t : t + 64].astype(precise) for x in (q, k, v))
            out.append(qt @ state.astype(narrow).astype(precise))
            state = state * 0.5 + kt.swapaxes(1, 2) @ vt
        return np.concatenate(out, 1)

    def run():
        recurrence(q, k, v, out := poisoned(q.shape))
        return out

    first, *others = under_seeds(run)
    assert_within_tolerance(
        first, reference(np.float64, np.float64), reference(np.float32, np.float16)
    )
    assert all(other.tobytes() == first.tobytes() for other in others)


@pytest.mark.parametrize("target", sorted({TARGET, "gfx942", "gfx950"}))
def test_float32_gemm_in_eight_warps(target):
    a, b = small((256, 256), np.float32), small((256, 256), np.float32, 1)

    def run():
        matmul(a, b, c := poisoned(a.shape), 128, 128, 64, mapping=rd.Mapping(groups=2, stages=2))
        return c

    for c in under_seeds(run, (1, 2), target):
        assert_equal(c, product(a, b))


def attend(q, k, v, visible, narrow):
    """One head's output, log-sum-exp and weights, with the weights rounded to `narrow`."""
    scores = np.where(visible, q @ k.T / 8, -np.inf)
    lse = np.logaddexp.reduce(scores, -1, initial=-np.inf)
    weights = np.exp(scores - np.where(lse == -np.inf, 0, lse)[:, None])
    weights = weights.astype(narrow).astype(q.dtype)
    return (weights @ v).astype(narrow), lse, weights


def assert_close(actual, reference):
    """`reference` takes the type to compute in, and the type to round to."""
    __tracebackhide__ = True
    plain = reference(np.float32, np.float16).astype(np.float64)
    assert_within_tolerance(actual.astype(np.float64), reference(np.float64, np.float64), plain)


def test_poisoned_padding(emulator):
    @rd.kernel
    def decode(q: rd.Array, k: rd.Array, v: rd.Array, lengths: rd.Array, o: rd.Array):
        for b in rd.grid(q.shape[0]):
            x, keys, values = q[b].load((0, 0), (8, 64)), k[b, : lengths[b]], v[b, : lengths[b]]
            peak, total, acc = rd.full((8, 1), -rd.inf), rd.zeros((8, 1)), rd.zeros((8, 64))
            for n in range(0, lengths[b], 64):
                s = x @ keys.load((n, 0), (64, 64)).T / 8
                s = rd.where(n + rd.arange(64) < lengths[b], s, -rd.inf)
                top = rd.maximum(peak, rd.max(s, 1, keepdims=True))
                p, decay = rd.exp(s - top), rd.exp(peak - top)
                peak, total = top, total * decay + rd.sum(p, 1, keepdims=True)
                acc = acc * decay + p.astype(v.dtype) @ values.load((n, 0), (64, 64))
            o[b].store((0, 0), acc / total)

    lengths = np.int32([32, 64, 96, 48])
    q, (k, v) = normal((4, 8, 64), np.float16), normal((2, 4, 128, 64), np.float16, 1)
    for b, n in enumerate(lengths):
        k[b, n:] = v[b, n:] = np.nan
    decode(q, k, v, lengths, o := poisoned(q.shape, np.float16))

    def reference(precise, narrow):
        heads = [(q[b], k[b, :n], v[b, :n]) for b, n in enumerate(lengths)]
        return np.stack([attend(*(x.astype(precise) for x in h), True, narrow)[0] for h in heads])

    assert_close(o, reference)


def test_rows_with_no_keys(emulator):
    q, (k, v) = normal((1, 300, 4, 64), np.float16), normal((2, 1, 100, 2, 64), np.float16, 1)
    o, lse = poisoned(q.shape, np.float16), poisoned((1, 4, 300))
    attention(q, k, v, o, lse, 0.125, D=64)
    assert not o[:, :200].any()
    assert (lse[..., :200] == -np.inf).all()

    def reference(precise, narrow, which=0):
        heads = [(q[0, :, h], k[0, :, h // 2], v[0, :, h // 2]) for h in range(4)]
        visible = np.tri(300, 100, -200, bool)
        return np.stack(
            [attend(*(x.astype(precise) for x in h), visible, narrow)[which] for h in heads]
        )

    assert_close(o[0].swapaxes(0, 1), reference)
    np.testing.assert_allclose(lse[0], reference(np.float64, np.float64, 1), atol=2e-6, rtol=1e-6)


@rd.kernel
def backward(
    q: rd.Array, k: rd.Array, v: rd.Array, do: rd.Array, rows: rd.Array,
    q_offsets: rd.Array, k_offsets: rd.Array, dq: rd.Array, dk: rd.Array, dv: rd.Array,
):  # fmt: skip
    """Ragged attention's gradients. `rows` has the log-sum-exp, and the sum of `do * o`."""
    for b in rd.grid(q_offsets.shape[0] - 1):
        queries = slice(q_offsets[b], q_offsets[b + 1])
        keys = slice(k_offsets[b], k_offsets[b + 1])
        for n in rd.grid(keys.stop - keys.start, step=64):
            kt, vt = k[keys].load((n, 0), (64, 64)), v[keys].load((n, 0), (64, 64))
            present = n + rd.arange(64)[:, None] < keys.stop - keys.start
            dkt = dvt = rd.zeros((64, 64))
            for m in range(0, queries.stop - queries.start, 64):
                qt, dot = q[queries].load((m, 0), (64, 64)), do[queries].load((m, 0), (64, 64))
                lse, delta = rows[0, queries].load(m, 64, rd.inf), rows[1, queries].load(m, 64)
                p = rd.where(present, rd.exp(kt @ qt.T / 8 - lse), 0)
                ds = (p * (vt @ dot.T - delta) / 8).astype(q.dtype)
                dvt += p.astype(q.dtype) @ dot
                dkt += ds @ qt
                dq[queries].add((m, 0), ds.T @ kt)
            dk[keys].store((n, 0), dkt)
            dv[keys].store((n, 0), dvt)


@pytest.mark.parametrize(
    ("q_lengths", "k_lengths"),
    [([250], [250]), ([0, 120, 84, 0], [253, 174, 84, 307])],
    ids=["unaligned vectors", "empty sequences"],
)
def test_attention_backward(emulator, q_lengths, k_lengths):
    q_offsets, k_offsets = (np.int32([0, *np.cumsum(n)]) for n in (q_lengths, k_lengths))
    q, do = normal((2, q_offsets[-1], 64), np.float16)
    k, v = normal((2, k_offsets[-1], 64), np.float16, 1)

    def reference(precise, narrow):
        parts = []
        for b in range(len(q_lengths)):
            qb, dob = (x[q_offsets[b] : q_offsets[b + 1]].astype(precise) for x in (q, do))
            kb, vb = (x[k_offsets[b] : k_offsets[b + 1]].astype(precise) for x in (k, v))
            o, lse, p = attend(qb, kb, vb, True, narrow)
            delta = (dob * o).sum(-1)
            ds = (p * (dob @ vb.T - delta[:, None]) / 8).astype(narrow).astype(precise)
            parts.append((ds @ kb, ds.T @ qb, p.T @ dob, lse, delta))
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    rows = np.float32(reference(np.float64, np.float64)[3:])
    gradients = np.zeros(q.shape, np.float32), poisoned(k.shape), poisoned(v.shape)
    backward(q, k, v, do, rows, q_offsets, k_offsets, *gradients)
    for i, gradient in enumerate(gradients):
        assert_close(gradient, lambda *types, i=i: reference(*types)[i])
    unqueried = np.repeat(np.equal(q_lengths, 0), k_lengths)
    assert not gradients[1][unqueried].any() and not gradients[2][unqueried].any()


def test_empty_experts(emulator):
    sizes = [162, 0, 257, 46, 0, 83]
    offsets = np.int32([0, *np.cumsum(sizes)])
    x, w, y = small((548, 96)), small((6, 96, 136), seed=1), poisoned((548, 136), np.float16)
    grouped_matmul(x, w, offsets, y)
    assert_equal(y, np.concatenate([*map(product, np.split(x, offsets[1:-1]), w)]))


def test_large_offsets(device):
    @rd.kernel
    def move(table: rd.Array, sources: rd.Array, targets: rd.Array):
        for _ in rd.grid(1):
            columns = rd.arange(64)
            rows = table.gather((sources.load(0, 4)[:, None], columns))
            table.scatter((targets.load(0, 4)[:, None], columns), rows + 1)

    # Only the pages that are touched take memory.
    count, pitch = 4200, 1 << 20
    memory = mmap.mmap(-1, count * pitch, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    table = np.frombuffer(memory, np.int8).reshape(count, pitch)[:, :64]
    sources, targets = np.int32([1, 2047, 2048, 4199]), np.int32([4097, 2049, 3, 4096])
    table[sources] = data = small((4, 64), np.int8)
    move(table, sources, targets)
    assert_equal(table[targets], data + 1)


def test_nan_in_order(device):
    x = np.float32([np.inf, np.pi, np.nan, -1])
    check(lambda x: [rd.sort(x, descending=True)], [x], [x[[2, 0, 1, 3]]])
