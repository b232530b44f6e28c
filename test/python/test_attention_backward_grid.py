"""FlashAttention's own test grid for the backward pass, in a batch and packed, under the sanitizer.

`--slow -k cover` runs a pairwise cover, and `--slow` all of it.
"""

import pytest
from attending import operands
from differentiating import check, check_packed, offsets_of, packed_operands
from test_attention_grid import COVER, GRID, LENGTHS

pytestmark = [
    pytest.mark.usefixtures("emulator"),
    pytest.mark.filterwarnings("ignore:.*declared unaligned:raddle.FallbackWarning"),
]
# The widest tile, and an odd size, which takes the slower copy.
QUICK = [case for case in COVER if case[:2] in [(256, (108, 256)), (59, (113, 203))]]


def grid(quick):
    def describe(case):
        size, (queries, keys), *rest = case
        name = "-".join(
            map(str, ["cover" if case in COVER else "rest", size, queries, keys, *rest])
        )
        return pytest.param(*case, id=name, marks=() if case in quick else pytest.mark.slow)

    names = "size", "lengths", "kv_heads", "causal", "dtype"
    return pytest.mark.parametrize(names, [describe(case) for case in GRID])


def is_deterministic(lengths):
    return LENGTHS.index(lengths) % 3 == 1


@grid(QUICK)
def test_batch(size, lengths, kv_heads, causal, dtype):
    arrays = operands(*lengths, size, dtype, heads=6, kv_heads=kv_heads)
    check(*arrays, is_deterministic(lengths), causal=causal)


@grid([])
def test_packed(size, lengths, kv_heads, causal, dtype):
    """The sequence of the grid lies between two short ones."""
    offsets = [offsets_of([3, length, 17]) for length in lengths]
    arrays = packed_operands(*(each[-1] for each in offsets), size, dtype, 6, kv_heads)
    check_packed(*arrays, *offsets, is_deterministic(lengths), causal=causal)
