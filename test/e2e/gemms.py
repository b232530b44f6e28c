"""Generates the variants of examples/matmul.mlir, and inputs for them."""

from dataclasses import dataclass

import numpy as np
from builder import ArrayType, kernel
from harness import Output, assert_formula, normal, small_integers

# How an operand is given:
ROWS = "rows"  # row-major
COLUMNS = "columns"  # column-major, as its type says
TRANSPOSED = "transposed"  # its row-major transpose, which tile.transpose turns back
UNALIGNED = "unaligned"  # row-major, declared to have no alignment

ATTRIBUTES = {COLUMNS: ("strided<[1, ?]>",), UNALIGNED: ("#tile.unaligned",)}


def load_operand(array, form, offsets, shape):
    if form == TRANSPOSED:
        return array.load(offsets[::-1], shape[::-1]).transpose()
    return array.load(offsets, shape)


def lay_out(matrix, form):
    if form == COLUMNS:
        return np.asfortranarray(matrix)
    return np.ascontiguousarray(matrix.T if form == TRANSPOSED else matrix)


@dataclass(frozen=True)
class Gemm:
    """c[M, N] = a[M, K] @ b[K, N]. The defaults describe examples/matmul.mlir."""

    dtype: str = "bf16"
    out_dtype: str = "bf16"
    tile: tuple[int, int, int] = (128, 256, 64)
    a: str = ROWS
    b: str = ROWS
    c: str = ROWS

    @property
    def source(self):
        tile_m, tile_n, tile_k = self.tile

        @kernel(
            a=ArrayType(self.dtype, 2, ATTRIBUTES.get(self.a, ())),
            b=ArrayType(self.dtype, 2, ATTRIBUTES.get(self.b, ())),
            c=ArrayType(self.out_dtype, 2, ATTRIBUTES.get(self.c, ())),
        )
        def matmul(t, a, b, c):
            depth = a.dim(0 if self.a == TRANSPOSED else 1)
            with t.grid([c.dim(0), c.dim(1)], [tile_m, tile_n]) as (m, n):

                def step(k, acc):
                    x = load_operand(a, self.a, [m, k], [tile_m, tile_k])
                    y = load_operand(b, self.b, [k, n], [tile_k, tile_n])
                    return x.dot(y, acc)

                c.store([m, n], t.loop(0, depth, tile_k, step, t.zeros([tile_m, tile_n])))

        return matmul

    def check(self, loaded, device, shape, **options):
        """Runs a Kernel on an M x N x K problem, judges the result and returns it."""
        __tracebackhide__ = True
        m, n, k = shape
        if self.out_dtype == "f32":
            # No final rounding hides the order of summation, so take sums that are exact.
            a, b = small_integers((m, k), 1), small_integers((k, n), 2)
        else:
            a, b = normal((m, k), self.dtype, 1), normal((k, n), self.dtype, 2)
        arguments = lay_out(a, self.a), lay_out(b, self.b), Output((m, n), self.out_dtype)
        c = loaded.run(device, *arguments, **options)
        assert_formula(c, np.matmul, [a, b], self.out_dtype)
        return c
