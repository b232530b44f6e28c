"""What is particular to sums in tensor memory: their roles, their rings and their machine code."""

import functools
import itertools

import numpy as np
import pytest
from attending import assert_attention
from harness import BIN
from support import integers, normal, poisoned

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
def attention(mapping=None, **options):
    q, k, v = (rd.Spec((2, 4096, 16, 128), rd.bfloat16) for _ in range(3))
    [kernel] = rd.compile(
        rd.ops.attention, q, k, v, causal=True, target=TARGET, mapping=mapping, **options
    )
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


def test_a_polynomial_takes_its_share_of_the_exponentials():
    def count(kernel):
        return kernel.asm["ptx"].count("ex2.approx")

    plain, mixed = attention(), attention(polynomial=0.25)
    # The exponential of each row's decay stays.
    assert count(mixed) * 129 == count(plain) * 97
    assert mixed.report["loops"][0]["ii"] < plain.report["loops"][0]["ii"]
    assert not mixed.report["spill_bytes"]
    q, k, v = (normal((1, 200, 1, 64), np.float16, seed) for seed in range(3))
    o = rd.ops.attention(q, k, v, causal=True, polynomial=0.25)
    assert_attention(o, None, q, k, v, causal=True)


@rd.kernel
def two_softmaxes(q: rd.Array, k: rd.Array, v: rd.Array, o: rd.Array):
    """Two tiles of queries share each step of keys."""
    for m in rd.grid(q.shape[0], step=256):
        xs = [q.load((m + 128 * i, 0), (128, 32)) for i in (0, 1)]
        peaks = [rd.full((128, 1), -rd.inf) for _ in xs]
        totals, accs = [rd.zeros((128, 1)) for _ in xs], [rd.zeros((128, 32)) for _ in xs]
        for n in range(0, k.shape[0], 64):
            keys, values = k.load((n, 0), (64, 32)), v.load((n, 0), (64, 32))
            for i, x in enumerate(xs):
                s = x @ keys.T
                top = rd.maximum(peaks[i], rd.max(s, 1, keepdims=True))
                p, decay = rd.exp(s - top), rd.exp(peaks[i] - top)
                peaks[i], totals[i] = top, totals[i] * decay + rd.sum(p, 1, keepdims=True)
                accs[i] = accs[i] * decay + p.astype(v.dtype) @ values
        for i in rd.static_range(2):
            o.store((m + 128 * i, 0), accs[i] / totals[i])


def test_five_groups():
    q, k, v = (normal((256, 32), np.float16, seed) for seed in range(3))
    three = rd.Mapping(compute_roles=3, cluster=1)
    [kernel] = rd.compile(two_softmaxes, q, k, v, q, target=TARGET, mapping=three)
    [loop] = kernel.report["loops"]
    assert [role["groups"] for role in kernel.report["roles"]] == [1] * 5
    assert len({run["role"] for run in loop["steps"] if run["op"] == "exp"}) > 1
    two_softmaxes(q, k, v, o := poisoned(q.shape, q.dtype), mapping=kernel.mapping)
    assert_attention(*(x if x is None else x[None, :, None] for x in (o, None, q, k, v)), scale=1)
    with pytest.raises(rd.CompileError, match="needs dots that have a role of their own"):
        rd.compile(two_softmaxes, q, k, v, q, target="sm_90a", mapping=three)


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
    assert kernel.report["paired"] and "tcgen05.mma.cta_group::1" not in kernel.asm["ptx"]
    # Each block has all of its A, and half of B.
    [tiles] = (ring for ring in kernel.report["rings"] if ring["bytes"])
    assert tiles["bytes"] == tiles["depth"] * 2 * (128 + 128) * 64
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


@rd.kernel
def product(a: rd.Array, b: rd.Array, c: rd.Array, BM: rd.Const, BN: rd.Const, LEFT: rd.Const):
    for m, n in rd.grid(c.shape, step=(BM, BN)):
        acc = rd.zeros((BM, BN))
        for k in range(0, a.shape[1], 64):
            acc += LEFT(a.load((m, k), (BM, 64))) @ b.load((k, n), (64, BN))
        c.store((m, n), acc)


PAIRS = {
    "B runs along N": (A, B, 64, 96, lambda x: x, {}),
    "B runs along K": (A, np.asfortranarray(B), 32, 160, lambda x: x, {}),
    "A is computed": (A, B, 64, 128, abs, {}),
    "A is staged": (A, B, 64, 128, abs, {"register_operands": False}),
    "A is unaligned": (np.pad(A, ((0, 0), (1, 0)))[:, 1:], B, 64, 128, lambda x: x, {}),
    "two blocks of rows": (A, B, 160, 192, lambda x: x, {}),
}


@pytest.mark.filterwarnings("ignore:.*not by TMA:raddle.FallbackWarning")
@pytest.mark.parametrize("case", PAIRS)
def test_pairs(case):
    """With an odd number of tiles, one block of a pair has none."""
    a, b, *constants, choices = PAIRS[case]
    mapping, out = rd.Mapping(**choices), poisoned((len(a), b.shape[1]))
    [kernel] = rd.compile(product, a, b, out, *constants, target=TARGET, mapping=mapping)
    assert kernel.report["paired"]
    product(a, b, out, *constants, mapping=mapping)
    np.testing.assert_array_equal(out, constants[2](a).astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize("choices", [{"specialize": False}, {"solve": False}, {"groups": 2}])
def test_other_mappings_give_the_same(choices):
    from_start(A, B, out := poisoned(PRODUCT.shape), 320, 0.0, mapping=rd.Mapping(**choices))
    np.testing.assert_array_equal(out, PRODUCT)


@pytest.mark.parametrize("second", [rd.bfloat16, rd.float8_e4m3fn], ids=str)
def test_only_dots_of_one_width_share_a_sum(second):
    @rd.kernel
    def twice(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.zeros((128, 128))
            for k in range(0, a.shape[1], 64):
                x, y = a.load((m, k), (128, 64)), b.load((k, 0), (64, 128))
                acc += x @ y
                acc += x.astype(second) @ y.astype(second)
            c.store((m, 0), acc)

    twice(A, B, out := poisoned(PRODUCT.shape))
    np.testing.assert_array_equal(out, 2 * PRODUCT)


@pytest.mark.parametrize(("columns", "solve"), [(128, True), (256, True), (256, False)])
def test_operands_that_are_made_before_the_loop(columns, solve):
    @rd.kernel
    def hoisted(a: rd.Array, b: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            x, acc = 2 * a.load((m, 0), (128, 64)), rd.zeros((128, columns))
            for k in range(0, b.shape[0], 64):
                y = b.load((k, 0), (64, columns))
                acc += x @ y
                acc += rd.full((128, 64), 1, b.dtype) @ y
            c.store((m, 0), acc)

    hoisted(A, B, out := poisoned(PRODUCT.shape), mapping=rd.Mapping(solve=solve))
    left = np.tile(2 * A[:, :64].astype(np.float32) + 1, 5)
    np.testing.assert_array_equal(out, left @ B.astype(np.float32))


def test_a_chain_of_layers_passes_its_operands_through_tensor_memory():
    @rd.kernel
    def layers(a: rd.Array, w: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            x = a.load((m, 0), (128, 128))
            for i in rd.static_range(4):
                x = rd.minimum(abs(x @ w[i].load((0, 0), (128, 128))), 9).astype(a.dtype)
            c.store((m, 0), x)

    weights, expected = integers((4, 128, 128), -1, 2, np.float16), A[:, :128].astype(np.float32)
    layers(A, weights, out := poisoned(PRODUCT.shape, np.float16))
    for w in weights:
        expected = np.minimum(abs(expected @ w), 9)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("ends", [[64, 0, 320], [0, 0, 0], [0, 128, 0]], ids=str)
def test_a_sum_stays_through_nested_loops(ends):
    @rd.kernel
    def nested(a: rd.Array, b: rd.Array, ends: rd.Array, c: rd.Array):
        for m in rd.grid(a.shape[0], step=128):
            acc = rd.full((128, 128), 3.0)
            for i in range(ends.shape[0]):
                for k in range(0, ends[i], 64):
                    acc += a.load((m, k), (128, 64)) @ b.load((k, 0), (64, 128))
            c.store((m, 0), acc)

    nested(A, B, np.int32(ends), out := poisoned(PRODUCT.shape))
    np.testing.assert_array_equal(out, 3 + sum(A[:, :n].astype(np.float32) @ B[:n] for n in ends))
    [kernel] = rd.compile(nested, A, B, np.int32(ends), out, target=TARGET)
    lines = kernel.asm["aref"].splitlines()
    # It is opened in the grid's loop, before the two others.
    before = itertools.takewhile(lambda line: "tilegpu.open" not in line, lines)
    assert sum("scf.for" in line for line in before) == 3 + 1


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
