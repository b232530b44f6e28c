"""The solved schedule of attention's backward pass, and the copies that it takes."""

import pytest
from harness import assert_clean_and_specialized

import raddle as rd
from benchmarks.attention_backward import compile_backward

# An H100's tensor cores do this many 16-bit multiply-adds in a cycle.
TENSOR_RATE = 2048


@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
@pytest.mark.parametrize("size", [64, 128])
def test_five_dots_keep_the_tensor_cores_busy_and_nothing_spills(size, causal):
    kernel = compile_backward(size, causal)
    assert_clean_and_specialized(kernel.report)
    [loop] = kernel.report["loops"]
    assert [step["op"] for step in loop["steps"]].count("mma") == 5
    assert loop["lower_bound"] == 5 * 64 * 128 * size // TENSOR_RATE
    assert loop["ii"] == loop["lower_bound"] + loop["gap"]
    assert loop["optimal"] if size == 128 else loop["gap"] <= loop["lower_bound"] / 50
    assert "cp.reduce.async.bulk.tensor" in kernel.asm["ptx"]
    assert "red.relaxed" not in kernel.asm["ptx"]


def test_packed_sequences_take_the_fast_copies():
    arrays = [rd.Spec((4096, 16, 128), rd.float16) for _ in range(3)]
    offsets = [rd.Spec((9,), rd.int32) for _ in range(2)]
    *_, kernel = rd.compile(
        rd.ops.attention_varlen, *arrays, *offsets, causal=True, return_lse=True, target="sm_90a"
    )
    assert_clean_and_specialized(kernel.report)
