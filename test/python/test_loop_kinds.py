"""Loops of every kind get a solved schedule, on every target, and say what does not run ahead."""

import numpy as np
import pytest
from harness import HOPPER, OTHER_TARGETS
from support import integers, poisoned

import raddle as rd

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")

A, B = integers((200, 320), -2, 3, np.float16), integers((320, 64), -2, 3, np.float16, seed=1)
TILE = (128, 64)
# Nothing there waits for a dot, so one under a condition overlaps the next.
BLACKWELL = "sm_100a"


@pytest.fixture(params=[HOPPER, *OTHER_TARGETS])
def target(request):
    with rd.emulate(request.param, sanitize=True, sms=1, seed=1):
        yield request.param


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def run(kernel, target, expected, *inputs, loops=1):
    """Checks the result and that the loops were solved, and gives the reasons for fallbacks."""
    __tracebackhide__ = True
    out = poisoned(expected.shape)
    kernel(*inputs, out)
    np.testing.assert_array_equal(out, expected)
    [compiled] = rd.compile(kernel, *inputs, out, target=target)
    origins = [loop["origin"] for loop in compiled.report["loops"]]
    assert len(origins) == loops and "unsolved" not in origins, compiled.explain()
    return [fallback["reason"] for fallback in compiled.report["fallbacks"]]


def test_a_dot_in_the_grid_itself(target):
    @rd.kernel
    def shallow(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=64):
            c.store((m, 0), a.load((m, 0), (64, 64)) @ b.load((0, 0), (64, 64)))

    assert not run(shallow, target, product(A[:, :64], B[:64]), A, B)


def test_a_dot_under_a_condition(target):
    @rd.kernel
    def sparse(a: rd.Array, b: rd.Array, keep: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros(TILE)
            for k in range(0, a.shape[1], 64):
                if keep[k // 64]:
                    acc += a.load((m, k), TILE) @ b.load((k, 0), (64, 64))
            c.store((m, 0), acc)

    keep = np.array([0, 1, 1, 0, 1], bool)
    reasons = run(sparse, target, product(A * np.repeat(keep, 64), B), A, B, keep)
    assert ["under a condition" in reason for reason in reasons] == [True] * (target != BLACKWELL)


def test_a_dot_beside_an_inner_loop(target):
    @rd.kernel
    def two_layers(a: rd.Array, b: rd.Array, w: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros(TILE)
            for n in range(0, b.shape[1], 32):
                hidden = rd.zeros((128, 32))
                for k in range(0, a.shape[1], 64):
                    hidden += a.load((m, k), TILE) @ b.load((k, n), (64, 32))
                acc += rd.maximum(hidden, 0).astype(w.dtype) @ w.load((n, 0), (32, 64))
            c.store((m, 0), acc)

    expected = product(np.maximum(product(A, B), 0), B[:64])
    assert not run(two_layers, target, expected, A, B, B[:64], loops=2)


def test_a_loop_that_loads_nothing(target):
    @rd.kernel
    def powers(times: int, c: rd.Array):
        for _ in rd.grid(1):
            i = rd.arange(64)
            x = (i[:, None] * 64 + i).astype(rd.float32) / 4
            turn = ((i[:, None] + 1) % 64 == i).astype(rd.float16)
            for _ in range(times):
                x = rd.floor(x).astype(rd.float16) @ turn
            c.store((0, 0), x)

    expected = np.roll(np.arange(4096).reshape(64, 64) // 4, 3, axis=1).astype(np.float32)
    assert not run(powers, target, expected, 3)


def test_a_loop_whose_bound_comes_from_a_tile(target):
    @rd.kernel
    def bounded(a: rd.Array, b: rd.Array, lengths: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros(TILE)
            for k in range(0, rd.max(lengths.load(0, 4)), 64):
                acc += a.load((m, k), TILE) @ b.load((k, 0), (64, 64))
            c.store((m, 0), acc)

    reasons = run(bounded, target, product(A[:, :256], B[:256]), A, B, np.int32([3, 256, 70, 0]))
    # The loads lose their role, and on Blackwell so do the dots.
    assert ["no role of" in reason for reason in reasons] == [True] * {HOPPER: 1, BLACKWELL: 2}.get(
        target, 0
    )


def test_a_while_loop(target):
    @rd.kernel
    def until(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc, k = rd.zeros(TILE), 0
            while k * 64 < a.shape[1]:
                acc += a.load((m, k * 64), TILE) @ b.load((k * 64, 0), (64, 64))
                k += 1
            c.store((m, 0), acc)

    reasons = run(until, target, product(A, B), A, B)
    assert ["under a condition" in reason for reason in reasons] == [True] * (target != BLACKWELL)


@pytest.mark.parametrize("shift", [-200, -72, 8])
def test_offsets_of_either_sign_run_ahead(target, shift):
    @rd.kernel
    def shifted(a: rd.Array, b: rd.Array, eighths: int, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros(TILE)
            for k in range(a.shape[1] // 64):
                back = (a.shape[1] // 64 - 1 - k) * 64 + 8 * eighths
                acc += a.load((m + 8 * eighths + 1, back), TILE) @ b.load((back, 0), (64, 64))
            c.store((m, 0), acc)

    padded = np.pad(A, 256), np.pad(B, ((256, 256), (0, 0)))
    rows, along = slice(257 + shift, 457 + shift), slice(256 + shift, 576 + shift)
    expected = product(padded[0][rows, along], padded[1][along])
    assert not run(shifted, target, expected, A, B, shift // 8)


def test_gathered_rows_run_ahead(target):
    @rd.kernel
    def gathered(a: rd.Array, b: rd.Array, rows: rd.Array, steps: rd.Array, c: rd.Array):
        for m in rd.grid(rows.shape[0], step=128):
            own, acc = rows.load(m, 128, pad=-1)[:, None], rd.zeros(TILE)
            for k in range(0, steps.shape[0], 64):
                x = a.gather((own, k + rd.arange(64)))
                acc += x @ b.gather((steps.load(k, 64, pad=-1)[:, None], rd.arange(64)))
            c.store((m, 0), acc)

    rows, steps = integers(150, -1, 201), integers(300, -1, 321)
    a, b = np.pad(A, ((0, 2), (0, 0))), np.pad(B, ((0, 2), (0, 0)))
    assert not run(gathered, target, product(a[rows, :300], b[steps]), A, B, rows, steps)


def test_rows_that_also_mask_run_ahead(target):
    @rd.kernel
    def masked(a: rd.Array, b: rd.Array, rows: rd.Array, c: rd.Array):
        for _ in rd.grid(1):
            acc = rd.zeros((64, 64))
            for k in range(0, b.shape[0], 64):
                own = rows.load(k, 64)[:, None]
                acc += rd.where(
                    own > 20, a.gather((own, rd.arange(64))) @ b.load((k, 0), (64, 64)), 1
                )
            c.store((0, 0), acc)

    rows = integers((5, 64), 0, 200)
    steps = [product(A[own, :64], b) for own, b in zip(rows, np.split(B, 5), strict=True)]
    assert not run(
        masked, target, np.where(rows[..., None] > 20, steps, 1).sum(0), A, B, rows.ravel()
    )


def test_only_the_load_that_follows_a_dot_waits_for_it(target):
    @rd.kernel
    def steered(a: rd.Array, b: rd.Array, c: rd.Array):
        for _ in rd.grid(1):
            acc, rows = rd.zeros((64, 64)), rd.arange(64).astype(rd.int32)
            for k in range(0, b.shape[0], 64):
                acc += a.gather((rows[:, None], rd.arange(64))) @ b.load((k, 0), (64, 64))
                rows = rd.max(acc, 1).astype(rd.int32) % 200
            c.store((0, 0), acc)

    expected, rows = np.zeros((64, 64), np.float32), np.arange(64)
    for b in np.split(B, 5):
        expected += product(A[rows, :64], b)
        rows = expected.max(1).astype(int) % 200
    [reason] = run(steered, target, expected, A, B)
    assert reason.startswith("this load does not run ahead")


def test_a_staged_grid_reads_what_it_wrote(target):
    @rd.kernel
    def mirrored(a: rd.Array, b: rd.Array, peaks: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            w = b.load((0, 0), (128, 128))
            s = a.load((m, 0), (128, 128)) @ w
            peaks.store(m, rd.max(s, 1))
            z = rd.maximum(s, 0).astype(w.dtype) @ w
            c.store(m, rd.sum(z, 1) + peaks.gather(m + 127 - rd.arange(128)))

    a, b = integers((512, 128), -1, 2, np.float16), integers((128, 128), -1, 2, np.float16, seed=1)
    s = product(a, b)
    expected = product(np.maximum(s, 0), b).sum(1) + s.max(1).reshape(4, 128)[:, ::-1].ravel()
    assert not run(mirrored, target, expected, a, b, poisoned(512))


def test_a_softmax_down_the_columns(target):
    @rd.kernel
    def transposed(q: rd.Array, k: rd.Array, c: rd.Array):
        for m in rd.grid(q.shape[0], step=64):
            x, peak, acc = q.load((m, 0), (64, 64)), rd.full((1, 64), -rd.inf), rd.zeros((64, 64))
            for n in range(0, k.shape[0], 64):
                y = k.load((n, 0), (64, 64))
                s = y @ x.T
                top = rd.maximum(peak, rd.max(s, 0, keepdims=True))
                acc = acc * (top == peak) + y.T @ (s == top).astype(k.dtype)
                peak = top
            c.store((0, m), acc)

    scores = product(B, A[:, :64].T)
    assert not run(transposed, target, product(B.T, scores == scores.max(0)), A, B)
