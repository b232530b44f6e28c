"""A tile program of the first release keeps its meaning."""

from pathlib import Path

import numpy as np
from harness import InOut, Output

PROGRAM = Path(__file__).parent / "Inputs" / "program-v1.mlir"


def test_a_program_of_version_1(load, device):
    random = np.random.default_rng(0)
    a, rows = random.integers(-3, 4, (32, 48)), random.permutation(32).astype(np.int32)
    arguments = a.astype(np.float16), rows, Output((4, 32, 16), "f32"), InOut(np.ones(32, np.int32))
    out, counts = load(PROGRAM).run(device, *arguments, "f32=2")

    for block in slice(0, 16), slice(16, 32):
        gram = a[block, 16:] @ a[block, 16:].T
        own = np.vstack([np.full(16, 2), np.tile(gram[:-1, 1::2], 2)])
        expected = [2 * gram - gram.max(1, keepdims=True), np.sort(gram)[:, ::-1].cumsum(0)]
        expected += [own.reshape(8, 32)[:, :15:-1].repeat(2, 0), a[block, 15::-1]]
        np.testing.assert_array_equal(out[:, block], expected)
    np.testing.assert_array_equal(counts, 1 + np.arange(32))
