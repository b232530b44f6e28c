"""Loops that are neither a plain GEMM nor attention: the solver takes them, and they are right."""

import numpy as np
import pytest
from harness import assert_within_tolerance
from support import assert_formula, example, normal, poisoned

import raddle as rd

pytestmark = pytest.mark.usefixtures("emulator")


def run_solved(name, *arguments, **constants):
    __tracebackhide__ = True
    kernel = example(name)
    [compiled] = rd.compile(kernel, *arguments, **constants)
    report = compiled.report
    assert "program order" not in str(report["fallbacks"])
    # docs/blackwell.md has this limit.
    assert (report["spill_bytes"] > 0) == ((name, compiled.target) == ("chunked_scan", "sm_100a"))
    assert "C75" not in str(report["assembler_messages"])
    [loop] = report["loops"]
    assert loop["timeline"], "only a solved loop has times"
    assert loop["ii"] >= loop["lower_bound"] > 0
    kernel(*arguments, **constants)


def assert_close(actual, formula, *inputs):
    """`formula` first takes the rounding that comes before a dot, which float64 leaves out."""
    __tracebackhide__ = True
    exact = formula(lambda x: x, *(x.astype(np.float64) for x in inputs))
    plain = formula(
        lambda x: x.astype(actual.dtype).astype(np.float32), *(x.astype(np.float32) for x in inputs)
    )
    assert_within_tolerance(actual.astype(np.float64), exact, plain.astype(actual.dtype))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_gated_matmul():
    x, (gate, up) = normal((150, 520), np.float16) / 16, normal((2, 520, 136), np.float16, 1)
    run_solved("gated_matmul", x, gate, up, y := poisoned((150, 136), np.float16))
    assert_formula(y, lambda x, gate, up: (g := x @ gate) * sigmoid(g) * (x @ up), x, gate, up)


def test_norm_matmul():
    x, w = normal((150, 520), np.float16), normal((520, 264), np.float16, 1)
    x *= np.linspace(0.1, 10, 150, dtype=np.float16)[:, None]
    run_solved("norm_matmul", x, w, y := poisoned((150, 264), np.float16), 0.01)
    assert_formula(y, lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 0.01) @ w, x, w)


def test_sigmoid_attention():
    def formula(narrow, *inputs):
        q, k, v = (x.swapaxes(1, 2) for x in inputs)
        return (narrow(sigmoid(q @ k.swapaxes(2, 3) * 0.125 - 3)) @ v).swapaxes(1, 2)

    q, (k, v) = normal((2, 130, 1, 128), np.float16), normal((2, 2, 530, 1, 128), np.float16, 1)
    run_solved("sigmoid_attention", q, k, v, o := poisoned(q.shape, q.dtype), 0.125, -3.0, D=128)
    assert_close(o, formula, q, k, v)


def test_chunked_scan():
    def recurrence(narrow, x, dt, a, b, c):
        """A step at a time, with no chunks."""
        y, state = np.empty_like(x), np.zeros((2, 2, 64, 64), x.dtype)
        for t in range(x.shape[1]):
            step = dt[:, :, t, None, None]
            fresh = b[:, None, t, :, None] * narrow(step * x[:, t, :, None])
            state = np.exp(step * a[:, None, None]) * state + fresh
            y[:, t] = np.einsum("bn,bhnp->bhp", c[:, t], narrow(state))
        return y

    x, (b, c) = normal((2, 420, 2, 64), np.float16), normal((2, 2, 420, 64), np.float16, 1) / 4
    dt, a = abs(normal((2, 2, 420), seed=2)) / 20, np.float32([-0.05, -3])
    run_solved("chunked_scan", x, dt, a, b, c, y := poisoned(x.shape, x.dtype))
    assert_close(y, recurrence, x, dt, a, b, c)
