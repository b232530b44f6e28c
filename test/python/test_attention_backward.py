"""rd.ops.attention_backward, against NumPy in float64."""

import numpy as np
import pytest
from attending import operands
from differentiating import check
from harness import OTHER_TARGETS
from support import bfloat16, normal

import raddle as rd

pytestmark = pytest.mark.filterwarnings("error:.*program order:raddle.FallbackWarning")
slow = pytest.mark.slow
modes = pytest.mark.parametrize("deterministic", [False, True], ids=["atomic", "deterministic"])


@modes
@pytest.mark.parametrize(
    "lengths", [(250, 250), (300, 100), (1, 130)], ids=["unaligned rows", "no keys", "one query"]
)
def test_causal_with_shared_key_heads(emulator, lengths, deterministic):
    arrays = operands(*lengths, 128, heads=4, kv_heads=2)
    dq, _, _ = check(*arrays, deterministic, causal=True)
    assert not dq[:, : max(lengths[0] - lengths[1], 0)].any()


OPTIONS = [
    {"window": (20, 7), "softcap": 2.0},
    {},
    {"window": (70, -1)},
    {"window": (-1, 2**40)},
    {"window": (0, 0), "scale": 0.5},
    {"scale": -0.2, "causal": True},
    {"scale": 0.0},
    {"scale": 17.0, "softcap": 30.0},
]


@modes
@pytest.mark.parametrize(
    ("device", "options"),
    [("interpreter", each) for each in OPTIONS]
    + [pytest.param("emulator", each, marks=slow) for each in OPTIONS],
    indirect=["device"],
    ids=str,
)
def test_options(device, options, deterministic):
    check(*operands(70, 140, 24, bfloat16, heads=1, batch=2), deterministic, **options)


@pytest.mark.filterwarnings("ignore:.*spills:raddle.FallbackWarning")
@pytest.mark.parametrize("target", [*OTHER_TARGETS, pytest.param("sm_86", marks=slow)])
@pytest.mark.parametrize(
    ("size", "deterministic"),
    [(128, False), *(pytest.param(*x, marks=slow) for x in [(40, True), (128, True), (256, True)])],
)
def test_other_targets(target, size, deterministic):
    with rd.emulate(target, sanitize=True, sms=2):
        check(*operands(70, 140, size), deterministic, causal=True)


def test_the_deterministic_mode_gives_the_same_bits_in_any_order():
    arrays, results = operands(70, 520, 128), []
    for seed, sms in (1, 1), (2, 4):
        with rd.emulate(sms=sms, seed=seed):
            results.append(check(*arrays, deterministic=True, causal=True))
    for first, second in zip(*results, strict=True):
        assert first.tobytes() == second.tobytes()


@modes
def test_one_key_leaves_the_queries_and_itself_no_gradient(emulator, deterministic):
    dq, dk, _ = check(*operands(70, 1, 128), deterministic, causal=True)
    assert not dq.any() and not dk.any()


def test_the_gradient_of_the_log_sum_exp(interpreter):
    check(*operands(20, 30, 16), dlse=normal((1, 2, 20)))


def test_keys_past_the_end_do_not_count_where_all_scores_are_low(interpreter):
    q, k, v = operands(5, 7, 16)
    check(abs(q) + 5, -abs(k) - 5, v)


@modes
@pytest.mark.parametrize("empty", ["batch", "queries", "keys"])
def test_empty_arrays(interpreter, empty, deterministic):
    arrays = operands(**{"batch": 1, "queries": 3, "keys": 4, empty: 0}, size=8)
    assert not any(x.any() for x in check(*arrays, deterministic))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"do": normal((1, 3, 2, 8))}, TypeError, "`do` is float32"),
        ({"o": normal((1, 4, 2, 8), np.float16)}, ValueError, "`o` has shape"),
        ({"lse": normal((1, 3, 2))}, ValueError, r"`lse` .* \[B = 1, H = 2, Sq = 3\]"),
        ({"lse": normal((1, 2, 3), np.float16)}, TypeError, "`lse` is float16"),
        ({"dlse": normal((1, 2))}, ValueError, "`dlse` has shape"),
        ({"deterministic": "yes"}, TypeError, "deterministic"),
    ],
)
def test_names_a_wrong_argument(interpreter, change, error, message):
    q, k, v = operands(3, 4, 8)
    arguments = {"do": q, "q": q, "k": k, "v": v, "o": q, "lse": normal((1, 2, 3))}
    with pytest.raises(error, match=message):
        rd.ops.attention_backward(**arguments | change)
