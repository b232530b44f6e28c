"""Arithmetic on floats of 16 bits, which takes two at a time, and operands that are unpacked."""

import numpy as np
import pytest
from harness import TARGET
from support import assert_equal, bfloat16, check, integers, normal, poisoned

import raddle as rd


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_each_operation_rounds_once(emulator, dtype):
    inputs = [normal((16, 64), dtype, seed) for seed in range(3)]
    a, b, c = (each.astype(np.float64) for each in inputs)
    expected = [each.astype(dtype) for each in (a + b, a - b, a * b, a * b + c)]
    check(lambda a, b, c: (a + b, a - b, a * b, rd.fma(a, b, c)), inputs, expected)


@rd.kernel
def with_nibbles(a: rd.Array, b: rd.Array, c: rd.Array):
    for m in rd.grid(c.shape[0], step=128):
        acc = rd.zeros((128, 32))
        for k in range(0, b.shape[0], 64):
            octets = a.load((m, k // 64 * 32), (128, 32))
            nibbles = octets[:, :, None] >> rd.arange(0, 8, 4, rd.uint8) & 15
            acc += (nibbles.reshape(128, 64).astype(b.dtype) - 8) @ b.load((k, 0), (64, 32))
        c.store((m, 0), acc)


def test_an_unpacked_operand_goes_straight_to_the_matrix_unit(emulator):
    a, b = integers((130, 96), 0, 256, np.uint8), integers((192, 32), -4, 5, np.float16)
    c = poisoned((130, 32))
    with_nibbles(a, b, c)
    assert_equal(c, (np.stack([a & 15, a >> 4], 2).reshape(130, 192) - 8.0) @ b.astype(float))

    [kernel] = rd.compile(with_nibbles, a, b, c, target=TARGET)
    tiles = [tile for ring in kernel.report["rings"] if ring["bytes"] for tile in ring["tiles"]]
    assert kernel.report["fallbacks"] == []
    assert "128x32xi8" in tiles and "128x64xf16" not in tiles
    if TARGET.startswith("sm"):
        assert ".f16x2" in kernel.asm["ptx"]
