"""The types, inputs and kernel fragments that the tests of the language share."""

import numpy as np
from builder import ArrayType
from harness import Output, small_integers

BF16, F32, I32 = ArrayType("bf16"), ArrayType("f32"), ArrayType("i32")
VECTOR, CUBE = ArrayType("f32", 1), ArrayType("f32", 3)

# With 128x128x64 tiles: two tiles by two, three trips, and a partial tile on each axis.
A, B = small_integers((200, 136), 1), small_integers((136, 168), 2)
C = Output((200, 168), "f32")
X = small_integers((70, 100), 3)


def tiles_of(t, array, steps):
    return t.grid([array.dim(axis) for axis in range(len(steps))], steps)


def add_product(a, b, m, n, k, acc):
    rows, columns = acc.shape
    return a.load([m, k], [rows, 64]).dot(b.load([k, n], [64, columns]), acc)


def product(t, a, b, m, n, shape=(128, 128)):
    return t.loop(0, a.dim(1), 64, lambda k, acc: add_product(a, b, m, n, k, acc), t.zeros(shape))


def window(array, offsets, shape, pad=0):
    """array[offsets : offsets + shape], with `pad` outside it."""
    indices = np.ix_(*(np.arange(o, o + size) for o, size in zip(offsets, shape, strict=True)))
    padded = np.pad(array, (0, 1), constant_values=pad)
    pairs = zip(indices, array.shape, strict=True)
    return padded[tuple(np.where((i >= 0) & (i < size), i, size) for i, size in pairs)]
