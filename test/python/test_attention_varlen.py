"""Attention over packed sequences, forward and backward, against NumPy in float64."""

import numpy as np
import pytest
from differentiating import check_packed, offsets_of, packed_operands
from harness import OTHER_TARGETS
from support import bfloat16, integers

import raddle as rd
from raddle.ops._attention_sequences import CHUNK, Packing

slow = pytest.mark.slow


def check_lengths(queries, keys, size, dtype=np.float16, **options):
    __tracebackhide__ = True
    arrays = packed_operands(sum(queries), sum(keys), size, dtype)
    return check_packed(*arrays, offsets_of(queries), offsets_of(keys), **options)


@pytest.mark.parametrize("deterministic", [False, pytest.param(True, marks=slow)])
def test_keys_that_no_query_sees_have_no_gradient(emulator, deterministic):
    lengths = (0, 120, 84, 0), (253, 174, 84, 307)
    _, dk, dv = check_lengths(*lengths, 64, causal=True, deterministic=deterministic)
    assert not any(x[:253].any() or x[-307:].any() for x in (dk, dv))


@pytest.mark.parametrize(
    ("q_offsets", "k_offsets"),
    [
        ([5, 70, 80], [9, 20, 130]),
        ([0, 80, 30, 90], [0, 100, 140, 10]),
        ([-7, 40, 2**31 - 1, 3], [-(2**31), 9, 141, 2**30]),
        ([50], [70]),
    ],
    ids=["stray rows", "decreasing", "out of range", "no sequence"],
)
def test_broken_offsets_stay_inside_the_arrays(emulator, q_offsets, k_offsets):
    offsets = (np.array(each, np.int32) for each in (q_offsets, k_offsets))
    check_packed(*packed_operands(90, 140, 64), *offsets, causal=True)


def test_a_neighbours_nan_does_not_leak_in(emulator):
    q, k, v = packed_operands(100, 100, 64)
    for x in q, k, v:
        x[:30] = x[75:] = np.nan
    offsets = np.array([30, 75], np.int32)
    check_packed(q, k, v, offsets, offsets, causal=True)


@pytest.mark.parametrize(
    "options",
    [{"deterministic": True}, {"window": (9, 3), "softcap": 2.0}, {"scale": -0.3}],
    ids=str,
)
def test_options(interpreter, options):
    check_lengths((70, 1, 9), (20, 140, 0), 24, bfloat16, **options)


@pytest.mark.filterwarnings("ignore:.*spills:raddle.FallbackWarning")
@pytest.mark.parametrize("deterministic", [False, pytest.param(True, marks=slow)])
@pytest.mark.parametrize(
    "target", [pytest.param(t, marks=() if t == "gfx942" else slow) for t in OTHER_TARGETS]
)
def test_other_targets(target, deterministic):
    with rd.emulate(target, sanitize=True, sms=2):
        check_lengths((70, 0, 9), (20, 5, 140), 64, causal=True, deterministic=deterministic)


@pytest.mark.parametrize("rows", [(0, 5), (5, 0)], ids=str)
def test_empty_arrays(interpreter, rows):
    offsets = (np.array([0, each], np.int64) for each in rows)
    assert not any(x.any() for x in check_packed(*packed_operands(*rows, 8), *offsets))


@pytest.mark.parametrize("of_keys", [False, True])
def test_the_table_has_each_tile_once_and_the_longest_first(emulator, of_keys):
    lengths = integers((2, CHUNK + 40), 0, 200)
    lengths[:, 7] = 5000
    offsets = [offsets_of(each) for each in lengths]
    totals = [int(each[-1]) for each in offsets]
    table = rd.function(lambda q, k: Packing(q, k, *totals).list_tiles(64, of_keys=of_keys))(
        *offsets
    )

    own, other = lengths[::-1] if of_keys else lengths
    expected = [
        (*offsets[0][b : b + 2], *offsets[1][b : b + 2], start, b + 1)
        for b in range(len(own))
        for start in range(0, own[b], 64)
    ]
    listed = table[: len(expected), :6]
    assert sorted(map(tuple, listed)) == sorted(expected)
    assert not table[len(expected) :].any()
    work = other[listed[listed[:, 5] < CHUNK, 5] - 1]
    assert (np.diff(work) <= 0).all()


@pytest.mark.parametrize(
    ("q_offsets", "k_offsets", "error", "message"),
    [
        ([0.0, 3.0], [0, 4], TypeError, "`q_offsets` is float64"),
        ([0, 3], [0, 2, 4], ValueError, r"`k_offsets` has shape \(3,\)"),
        ([[0, 3]], [0, 4], ValueError, "`q_offsets` has shape"),
        (np.zeros(0, int), np.zeros(0, int), ValueError, "`q_offsets` is empty"),
    ],
)
def test_names_wrong_offsets(interpreter, q_offsets, k_offsets, error, message):
    with pytest.raises(error, match=message):
        rd.ops.attention_varlen(*packed_operands(3, 4, 8), np.array(q_offsets), np.array(k_offsets))
