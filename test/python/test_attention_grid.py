"""FlashAttention's own test grid on the emulator: a pairwise cover, and all of it with --slow."""

import itertools

import pytest
from attending import check, operands
from harness import HOPPER, TARGET

import raddle as rd

SIZES = (32, 40, 59, 64, 96, 111, 128, 160, 192, 224, 256)
LENGTHS = [
    (113, 203),
    (128, 217),
    (108, 256),
    (512, 256),
    (1023, 1024),
    (1, 239),
    (3, 799),
    (239, 1),
]
KV_HEADS, CAUSAL, DTYPES = (6, 2, 1), (False, True), ("float16", "bfloat16")
GRID = list(itertools.product(SIZES, LENGTHS, KV_HEADS, CAUSAL, DTYPES))


def covering_case(i, j):
    """The type follows from the mask and the tile, so that a tile takes two compiles, not four."""
    size, causal = SIZES[i], CAUSAL[(i + j) % 2]
    return size, LENGTHS[j], KV_HEADS[(i + j) % 3], causal, DTYPES[causal ^ (96 < size <= 192)]


COVER = [covering_case(i, j) for i in range(len(SIZES)) for j in range(len(LENGTHS))]


def test_the_cover_has_every_pair_of_values():
    def pairs(cases):
        return {pair for case in cases for pair in itertools.combinations(enumerate(case), 2)}

    assert pairs(COVER) == pairs(GRID)


@pytest.mark.filterwarnings(
    "error:.*program order:raddle.FallbackWarning",
    "ignore:.*not aligned to 16:raddle.FallbackWarning",  # odd sizes take a slower copy
)
@pytest.mark.parametrize(
    ("size", "lengths", "kv_heads", "causal", "dtype"),
    [pytest.param(*case, marks=() if case in COVER else pytest.mark.slow) for case in GRID],
    ids=lambda value: "x".join(map(str, value)) if isinstance(value, tuple) else None,
)
def test_grid(size, lengths, kv_heads, causal, dtype):
    with rd.emulate(TARGET, sms=4, sanitize=TARGET != HOPPER):
        check(*operands(*lengths, size, dtype, heads=6, kv_heads=kv_heads), causal=causal)
