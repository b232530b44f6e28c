"""rd.ops.attention_paged. Dead slots hold NaN, and the emulator has its sanitizer on."""

import itertools

import numpy as np
import pytest
from harness import HOPPER, OTHER_TARGETS, TARGET, assert_clean_and_specialized
from paging import assert_paged, check, paged
from support import assert_equal, bfloat16, e4m3, e5m2, each, poisoned

import raddle as rd

slow = pytest.mark.slow
# Without it the table is too narrow for a sequence to be cut, which is other code.
WIDE = {"capacity": 4096}

LENGTHS, PAGES, HEADS = (54, 97, 512, 2048), (1, 8, 16), (4, 32)
GRID = list(itertools.product(LENGTHS, PAGES, HEADS))
COVER = [
    (n, page, HEADS[(i + j) % 2]) for i, n in enumerate(LENGTHS) for j, page in enumerate(PAGES)
]


def emulated(sms=8, target=None, seed=1):
    return rd.emulate(target or TARGET, sanitize=True, sms=sms, seed=seed)


SLOW_TARGETS = [pytest.param(each, marks=slow) for each in OTHER_TARGETS if each != "gfx942"]


def test_the_cover_has_every_pair_of_values():
    def pairs(cases):
        return {pair for case in cases for pair in itertools.combinations(enumerate(case), 2)}

    assert pairs(COVER) == pairs(GRID)


@pytest.mark.parametrize(
    ("length", "page", "heads"),
    [pytest.param(*case, marks=() if case in COVER else slow) for case in GRID],
)
def test_flashinfers_grid(length, page, heads):
    with emulated():
        check(*paged([length], page, heads=heads, kv_heads=4, **WIDE))


@pytest.mark.parametrize(
    ("target", "cached"),
    [
        *((target, bfloat16) for target in (HOPPER, *OTHER_TARGETS)),
        *((target, e4m3) for target in (HOPPER, "gfx942")),
        *(pytest.param(target, e4m3, marks=slow) for target in ("sm_80", "gfx950")),
    ],
)
def test_a_ragged_batch_on_every_target(target, cached):
    arrays = paged([32, 0, 2300, 96, 1], 16, dtype=bfloat16, cached=cached, **WIDE)
    scales = {"k_scale": np.float32([[0.5], [1], [2], [-1], [0]]), "v_scale": np.float32([3])}
    with emulated(4, target):
        check(*arrays, causal=True, **(scales if cached is e4m3 else {}))


def test_poisoned_padding(device):
    q, k, v, table, lengths = paged([32, 64, 96, 48], 128, 64)
    with_table, _ = check(q, k, v, table, lengths)
    without, _ = check(q, k[table[:, 0]], v[table[:, 0]], None, lengths)
    assert_equal(with_table, without)


# Each has the shape of the cache and the queries, and the call's options.
CASES = {
    "prefill": ({"queries": 50, "heads": 3, "page": 7}, {"causal": True}),
    "speculation": ({"queries": 2, "heads": 2}, {"causal": True}),
    "window": ({"queries": 3}, {"window": (600, 1)}),
    "endless window": ({"queries": 3}, {"window": (2**63 - 1, 2**63 - 1)}),
    "prefill in a window": ({"queries": 30, "heads": 5}, {"window": (20, 3), "scale": -0.1}),
    "starts": ({"queries": 2}, {"causal": True, "starts": np.array([200, 0, 30])}),
    "softcap": ({"cached": e5m2}, {"softcap": 2.0, "k_scale": np.float32([0.3])}),
    "fnuz": ({"cached": "float8_e4m3fnuz"}, {"v_scale": np.array(0.25, np.float32)}),
    "one head a group": ({"heads": 2, "kv_heads": 2, "page": 1000}, {}),
    "two tiles of heads": ({"heads": 130}, {}),
    "unsplit": ({}, {"split": False}),
    **{f"size {d}": ({"size": d, "page": 48}, {}) for d in (40, 59, 64, 96, 192, 256)},
}


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("name", CASES, emulated=["prefill", "speculation"])
def test_options(device, name):
    shape, options = CASES[name]
    check(*paged([130, 2, 1100], **{"page": 16, "size": 64} | shape, **WIDE), **options)


@pytest.mark.parametrize("sms", [pytest.param(2, marks=slow), 5, 40])
@pytest.mark.parametrize("lengths", [[2400], [700, 3, 256, 0, 0, 1500, 520], [0, 0], [257] * 9])
def test_cuts_anywhere(sms, lengths):
    """With 40 processors, some workers get nothing, and a sequence has more than 16 pieces."""
    with emulated(sms):
        check(*paged(lengths, 16, 64, heads=1, capacity=2400))


def test_more_sequences_than_are_read_at_a_time(interpreter):
    check(*paged([3] * 280 + [600] + [5] * 20, 300, size=8, heads=1))


def test_the_same_bits_under_every_seed():
    arrays, results = paged([1500, 70], 16, **WIDE), set()
    for seed in range(3):
        with emulated(3, seed=seed):
            results.add(check(*arrays)[0].tobytes())
    assert len(results) == 1


def test_without_splitting_a_sequence_does_not_depend_on_its_batch():
    q, k, v, table, lengths = paged([1500, 70], 16)
    with emulated(8):
        both, _ = check(q, k, v, table, lengths, split=False)
    with emulated(3):
        assert_equal(check(q[:1], k, v, table[:1], lengths[:1], split=False)[0], both[:1])


def test_keys_left_of_the_window_are_not_read(interpreter):
    _, k, v, table, _ = arrays = paged([1500], 16, queries=3, **WIDE)
    o, _ = check(*arrays, window=(600, 1))
    for cache in (k, v):
        cache[table[0, :56]] = cache[table[0, 56], :1] = np.nan
    assert_equal(rd.ops.attention_paged(*arrays, window=(600, 1), return_lse=True)[0], o)


@pytest.mark.parametrize("target", [HOPPER, "gfx942", *SLOW_TARGETS])
@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.int64, marks=slow)])
def test_pages_and_lengths_out_of_range(target, dtype):
    """Such a page reads as zeros, and a length stops at the table's ends."""
    q, k, v, table, _ = paged([1024] * 3, 16, dtype=bfloat16)
    limits, table = np.iinfo(dtype), table.astype(dtype)
    wild = table.copy()
    wild[0, 3:9] = -1, len(k), limits.max, limits.min, limits.max // 2 + 2, -len(k)
    with emulated(4, target):
        lengths = np.array([1025, limits.max, limits.min], dtype)
        o, lse = rd.ops.attention_paged(q, k, v, wild, lengths, causal=True, return_lse=True)
    k[0] = v[0] = table[0, 3:9] = 0
    assert_paged(o, lse, q, k, v, table, [1024, 1024, 0], causal=True)


@pytest.mark.parametrize("target", [HOPPER, "gfx942", *SLOW_TARGETS])
@pytest.mark.parametrize(
    ("page", "heads", "cached"),
    [
        (16, 4, bfloat16),
        (1, 2, e4m3),
        pytest.param(16, 4, e4m3, marks=slow),
        *(
            pytest.param(*case, marks=slow)
            for case in itertools.product(PAGES, (1, 8), (bfloat16, e4m3))
        ),
    ],
)
def test_decode_moves_little_more_than_the_live_cache(target, page, heads, cached):
    lengths = [2048, 97, 3000, 512]
    arrays = paged(lengths, page, heads=heads, dtype=bfloat16, cached=cached, **WIDE)
    with rd.emulate(target), rd.count_global_bytes() as moved:
        check(*arrays, causal=True)
    live = 2 * sum(lengths) * arrays[1][0, 0].nbytes
    assert live <= moved.read + moved.written <= 1.05 * live


@pytest.mark.parametrize(
    ("size", "entry"), [(64, np.int32), pytest.param(128, np.int64, marks=slow)]
)
def test_decode_leaves_room_for_a_large_table(emulator, size, entry):
    lengths = [2048, 97, 3000, 512]
    q, k, v, table, counts = paged(lengths, 1, size, dtype=bfloat16, cached=e4m3, **WIDE)
    with rd.count_global_bytes() as moved:
        check(q, k, v, table.astype(entry), counts, causal=True)
    assert moved.read + moved.written <= 1.05 * 2 * sum(lengths) * k[0, 0].nbytes


@pytest.mark.parametrize("factor", [2.0**100, 2.0**-100])
def test_queries_beyond_float16_meet_an_fp8_cache(interpreter, factor):
    q, *others = paged([70], 16, 64, dtype=bfloat16, cached=e4m3)
    q[:, :, 0] = 0
    check((q * factor).astype(bfloat16), *others, k_scale=np.float32([1 / factor]))


def test_head_major_caches_and_out(emulator):
    q, k, v, table, lengths = paged([100, 33], 16, heads=8, kv_heads=2, **WIDE)
    k, v = np.stack([k, v], 1).swapaxes(2, 3).copy().transpose(1, 0, 3, 2, 4)
    o = poisoned(q.shape, q.dtype)
    assert rd.ops.attention_paged(q, k, v, table, lengths, out=o) is o
    assert_paged(o, None, q, k, v, table, lengths)


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("empty", ["batch", "queries", "heads", "table", "pages", "page"], emulated=["page"])
def test_empty_inputs(device, empty):
    q, k, v, table, lengths = paged([5, 9], 4, size=8)
    arrays = {
        "batch": (q[:0], k, v, table[:0], lengths[:0]),
        "queries": (q[:, :0], k, v, table, lengths),
        "heads": (q[:, :, :0], k[:, :, :0], v[:, :, :0], table, lengths),
        "table": (q, k, v, table[:, :0], lengths),
        "pages": (q, k[:0], v[:0], table, lengths),
        "page": (q, k[:, :0], v[:, :0], table, lengths),
    }[empty]
    assert_equal(rd.ops.attention_paged(*arrays), np.zeros(arrays[0].shape))


@pytest.mark.hopper
@pytest.mark.parametrize(
    ("size", "queries", "cached"),
    [
        (128, 1, rd.bfloat16),
        (128, 1, rd.float8_e4m3fn),
        pytest.param(128, 512, rd.bfloat16, marks=slow),
        *(pytest.param(size, 1, rd.bfloat16, marks=slow) for size in (64, 256)),
    ],
    ids=str,
)
def test_nothing_spills_or_falls_back(size, queries, cached):
    q, caches = rd.Spec((32, queries, 32, size), rd.bfloat16), [rd.Spec((99, 16, 8, size), cached)]
    table, lengths = rd.Spec((32, 512), rd.int32), rd.Spec((32,), rd.int32)
    kernels = rd.compile(rd.ops.attention_paged, q, *caches * 2, table, lengths, causal=True)
    assert [kernel.report["fallbacks"] for kernel in kernels] == [[]] * len(kernels)
    assert_clean_and_specialized(kernels[len(kernels) // 2].report)


@slow
def test_a_saved_call_takes_other_batches_and_tables(emulator):
    saved = rd.compile(rd.ops.attention_paged, *paged([9], 16, **WIDE), target=TARGET)
    for arrays in (paged([1500, 3], 16), paged([20, 30, 40], 16, queries=20)):
        assert_paged(saved(*arrays), None, *arrays)


@slow
def test_compiles_with_pytorch(interpreter):
    import torch

    def step(q, *cache):
        return rd.ops.attention_paged(q * 2, *cache, causal=True)

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    for lengths in ([5, 20, 7], [33, 17, 2, 4]):
        arrays = list(map(torch.from_numpy, paged(lengths, 8, size=16)))
        torch.testing.assert_close(compiled(*arrays), step(*arrays), rtol=0, atol=0)


def test_bad_arguments_are_named(interpreter):
    names = ("q", "k_cache", "v_cache", "page_table", "lengths")
    q, k, v, table, lengths = arrays = paged([5, 9], 4, size=8, kv_heads=2)
    fp8 = {"k_cache": k.astype(e4m3), "v_cache": v.astype(e4m3)}
    for error, message, changes in [
        (TypeError, "`q` is float8_e4m3fn", {"q": q.astype(e4m3)}),
        (TypeError, "`k_cache` is bfloat16", {"k_cache": k.astype(bfloat16)}),
        (TypeError, "`v_cache` is float8_e4m3fn", {"v_cache": v.astype(e4m3)}),
        (ValueError, r"`q` has shape \(2, 4, 8\)", {"q": q[:, 0]}),
        (ValueError, "`k_cache` has shape .* must agree", {"k_cache": k[..., :4]}),
        (ValueError, "3 query heads cannot share 2", {"q": q[:, :, :3]}),
        (TypeError, "`page_table` is float32", {"page_table": table.astype(np.float32)}),
        (ValueError, "`page_table` has shape .*B = 2", {"page_table": table[:1]}),
        (ValueError, "`k_cache` has shape .*B = 2, S, ", {"page_table": None}),
        (ValueError, "`lengths` has shape", {"lengths": lengths[:, None]}),
        (TypeError, "'lengths' cannot be None", {"lengths": None}),
        (ValueError, "`starts` has shape", {"starts": lengths[:1]}),
        (TypeError, "`split` is 4", {"split": 4}),
        (TypeError, "`k_scale` is for an fp8 array", {"k_scale": np.ones(1, np.float32)}),
        (TypeError, "`v_scale` is float64", fp8 | {"v_scale": np.ones(1)}),
        (TypeError, "'v_scale'", fp8 | {"v_scale": 0.5}),
        (ValueError, r"must broadcast to \(2, 2\)", fp8 | {"k_scale": np.ones(3, np.float32)}),
    ]:
        with pytest.raises(error, match=message):
            rd.ops.attention_paged(**dict(zip(names, arrays, strict=True)) | changes)
