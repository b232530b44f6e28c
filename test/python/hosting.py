"""Small kernels and helpers for the tests of the host side."""

import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
from harness import ROOT, TIME_LIMIT_SECONDS, small_integers

import raddle as rd


@rd.kernel
def matmul(
    a: rd.Array, b: rd.Array, c: rd.Array, BM: rd.Const = 128, BN: rd.Const = 256, BK: rd.Const = 64
):
    for m, n in rd.grid(c.shape, step=(BM, BN)):
        acc = rd.zeros((BM, BN), rd.float32)
        for k in range(0, a.shape[1], BK):
            acc += a.load((m, k), (BM, BK)) @ b.load((k, n), (BK, BN))
        c.store((m, n), acc.astype(c.dtype))


@rd.kernel
def copy(x: rd.Array, y: rd.Array):
    """For any rank but 0."""
    tile = (1,) * (len(x.shape) - 1) + (32,)
    for at in rd.grid(y.shape, step=tile):
        y.store(at, x.load(at, tile))


@rd.kernel
def axpy(alpha: float, x: rd.Array, y: rd.Array, z: rd.Array, B: rd.Const = 128):
    for i in rd.grid(z.shape[0], step=B):
        total = alpha * x.load((i,), (B,))
        if y is not None:
            total += y.load((i,), (B,))
        z.store((i,), total)


@rd.function
def linear(x, w):
    y = rd.empty((x.shape[0], w.shape[1]), x.dtype, like=x)
    matmul(x, w, y)
    return y


@rd.function
def scale_twice(x, alpha: float):
    """Two kernels and a workspace."""
    between, result = (rd.empty(x.shape, x.dtype, like=x) for _ in range(2))
    axpy(alpha, x, None, between)
    axpy(2.0, between, x, result)
    return result


def vector(length, seed=0):
    return small_integers(length, seed)


def poisoned(shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


def gemm_operands(m, n, k):
    """bf16 a and b, and their product, which bf16 holds exactly while k is at most 28."""
    a, b = small_integers((m, k), 1), small_integers((k, n), 2)
    return a.astype(ml_dtypes.bfloat16), b.astype(ml_dtypes.bfloat16), a @ b


def write_program(path, text):
    path.write_text(textwrap.dedent(text))
    return path


def run_program(path, *arguments, **options):
    __tracebackhide__ = True
    command = [sys.executable, path, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_on_tritons_interpreter(folder, program):
    """The program can import the kit's runner and the Triton peers."""
    prologue = f"""
        import os, sys
        os.environ["TRITON_INTERPRET"] = "1"
        sys.path[:0] = [{str(ROOT / "kit")!r}, {str(ROOT / "benchmarks")!r}]
        from triton.runtime import interpreter

        # Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses.
        def patch(tensor, scope, original=interpreter._patch_lang_tensor):
            original(tensor, scope)
            scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

        interpreter._patch_lang_tensor = patch
    """
    run_program(write_program(folder / "program.py", prologue + program))
