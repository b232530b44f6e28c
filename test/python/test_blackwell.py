"""What is particular to sums in tensor memory: their roles, their rings and their machine code."""

import functools

import numpy as np
import pytest
from harness import BIN
from support import integers, poisoned

import raddle as rd
from benchmarks.comparison import read_loops

TARGET = "sm_100a"
A, B = integers((200, 320), -2, 3, np.float16), integers((320, 128), -2, 3, np.float16, seed=1)
PRODUCT = A.astype(np.float32) @ B.astype(np.float32)


@pytest.fixture(autouse=True)
def _emulate():
    with rd.emulate(TARGET, sanitize=True, sms=1, seed=1):
        yield


@functools.cache
def attention(mapping=None):
    q, k, v = (rd.Spec((2, 4096, 16, 128), rd.bfloat16) for _ in range(3))
    [kernel] = rd.compile(rd.ops.attention, q, k, v, causal=True, target=TARGET, mapping=mapping)
    return kernel


def test_attention_rescales_outside_its_softmax():
    report = attention().report
    [loop] = report["loops"]
    roles = {}
    for step in loop["steps"]:
        roles.setdefault(step["op"], set()).add(step["role"])
    assert [roles[op] for op in ("fetch", "tensor_dot", "exp2")] == [{0}, {1}, {2}]
    # The sum of weighted values goes from the dots to a role that has none of the softmax.
    sums = [ring["consumers"] for ring in report["rings"] if ring["producer"] == 1]
    assert sums == [[2], [3]]
    assert loop["optimal"] and not report["spill_bytes"] and not report["fallbacks"]


def test_a_saved_mapping_keeps_the_roles():
    assert attention(attention().mapping).binary == attention().binary
    wrong = rd.Mapping(loops=[{"steps": {"tensor_dot.0": {"role": "compute"}}}])
    with pytest.raises(rd.CompileError, match="cannot have the role 'compute'; it can have: mul"):
        attention(wrong)


def test_the_gemm_multiplies_while_its_last_tile_is_stored():
    large = rd.Spec((8192, 8192), rd.bfloat16)
    [kernel] = rd.compile(rd.ops.matmul, large, large, target=TARGET)
    [sums] = (ring for ring in kernel.report["rings"] if ring["columns"])
    assert (sums["depth"], sums["columns"]) == (2, 512)
    [loop] = read_loops(BIN, kernel.binary)
    assert loop.tensor_instructions == 4 and len(loop.instructions) <= 58
    assert not kernel.report["spill_bytes"] and not kernel.report["fallbacks"]


@rd.kernel
def from_start(a: rd.Array, b: rd.Array, c: rd.Array, depth: int, START: rd.Const):
    for m in rd.grid(a.shape[0], step=128):
        acc = rd.full((128, 128), START)
        for k in range(0, depth, 64):
            acc += a.load((m, k), (128, 64)) @ b.load((k, 0), (64, 128))
        c.store((m, 0), acc)


@pytest.mark.parametrize("start", [0.0, 3.0])
def test_a_loop_that_does_not_run_leaves_its_accumulator(start):
    for depth, product in (320, PRODUCT), (0, 0 * PRODUCT):
        from_start(A, B, out := poisoned(PRODUCT.shape), depth, start)
        np.testing.assert_array_equal(out, start + product)


@pytest.mark.parametrize("choices", [{"specialize": False}, {"solve": False}, {"groups": 2}])
def test_other_mappings_give_the_same(choices):
    from_start(A, B, out := poisoned(PRODUCT.shape), 320, 0.0, mapping=rd.Mapping(**choices))
    np.testing.assert_array_equal(out, PRODUCT)


def test_dots_that_depend_on_a_tile_stay_in_its_role():
    @rd.kernel
    def until_large(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros((128, 128))
            for k in range(0, a.shape[1], 64):
                if rd.max(acc) < 1e9:
                    acc += a.load((m, k), (128, 64)) @ b.load((k, 0), (64, 128))
            c.store((m, 0), acc)

    with pytest.warns(rd.FallbackWarning) as remarks:
        until_large(A, B, out := poisoned(PRODUCT.shape))
    assert any("dots have no role of their own" in str(each.message) for each in remarks)
    np.testing.assert_array_equal(out, PRODUCT)


@rd.kernel
def crowded(a: rd.Array, b: rd.Array, c: rd.Array):
    """The first loop has five sums of 128 columns, and the second one."""
    for m in rd.grid(a.shape[0], step=128):
        best = rd.full((128, 1), -rd.inf)
        for k in range(0, a.shape[1], 80):
            for i in rd.static_range(5):
                sums = a.load((m, k + 16 * i), (128, 16)) @ b.load((k + 16 * i, 0), (16, 128))
                best = rd.maximum(best, rd.max(sums, 1, keepdims=True))
        acc = rd.zeros((128, 128))
        for k in range(0, a.shape[1], 64):
            acc += a.load((m, k), (128, 64)) @ b.load((k, 0), (64, 128))
        c.store((m, 0), acc + best)


def test_a_loop_with_too_many_sums_shares_their_memory_and_keeps_its_place_in_the_mapping():
    out = poisoned(PRODUCT.shape)
    with pytest.warns(rd.FallbackWarning, match="program order.* tensor memory"):
        crowded(A, B, out)
        [kernel] = rd.compile(crowded, A, B, out, target=TARGET)
        [again] = rd.compile(crowded, A, B, out, target=TARGET, mapping=kernel.mapping)
    parts = np.einsum("mpk,pkn->mpn", A.reshape(200, 20, 16), B.reshape(20, 16, 128), dtype="f4")
    np.testing.assert_array_equal(out, PRODUCT + parts.max((1, 2))[:, None])
    assert [loop["origin"] for loop in kernel.report["loops"]] == ["unsolved", "solved"]
    assert kernel.mapping.loops[0] is None
    assert again.binary == kernel.binary


def test_sums_that_do_not_fit_are_refused():
    @rd.kernel
    def wide(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            x, y, z = rd.zeros((128, 256)), rd.zeros((128, 256)), rd.zeros((128, 64))
            for k in range(0, a.shape[1], 16):
                left = a.load((m, k), (128, 16))
                x += left @ b.load((k, 0), (16, 256))
                y += left @ b.load((k, 256), (16, 256))
                z += left @ b.load((k, 512), (16, 64))
            c.store((m, 0), x * y)
            c.store((m, 256), z)

    with pytest.raises(rd.CompileError, match="576 columns of tensor memory, 64 more"):
        rd.compile(wide, A, B, PRODUCT, target=TARGET)
