"""Experts of a few bits and of fp8, and the choice of a width for each."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from experts import assert_layer, formula, make_layer, unpacked
from harness import TARGET
from support import assert_equal, assert_formula, each, normal

import raddle as rd
from raddle.ops._expert_widths import measure_expert_errors, spend_bits

FLOAT8 = ml_dtypes.float8_e4m3fnuz if TARGET == "gfx942" else ml_dtypes.float8_e4m3fn

# The tokens, H and I, then the bits, the group size and the exponent's bits.
PACKED = [
    (5, 264, 136, 4, 128, 0),
    (33, 264, 72, (2, 4, 4, 2), 128, 0),
    (9, 264, 72, (2, 8, 3, 2), 64, 0),
    (1, 511, 20, 8, 128, 4),
    (130, 136, 136, (4, 4, 5, 1), 128, 0),
    (130, 136, 136, 3, 32, 0),
    (0, 136, 8, (2, 4, 2, 4), 128, 0),
]


@each("case", PACKED, emulated=PACKED[:2])
def test_quantized_experts(device, case):
    *shape, bits, group_size, exponent_bits = case
    x, w1, w2, weights, ids = make_layer(*shape, 4, 2)
    with rd.interpret():
        packed = rd.ops.quantize_experts(
            w1, w2, bits=bits, group_size=group_size, exponent_bits=exponent_bits
        )
    assert_layer(rd.ops.moe(x, *packed, weights, ids), x, *map(unpacked, packed), weights, ids)


def test_each_expert_of_a_mixture_has_its_own_width(interpreter):
    _, w1, w2, _, _ = make_layer(0, 136, 24, 3, 1)
    mixed, _ = rd.ops.quantize_experts(w1, w2, bits=[5, 2, 8], group_size=64)
    for e, bits in enumerate([5, 2, 8]):
        alone = rd.ops.quantize(w1[e].T, bits=bits, group_size=64)
        assert_equal(mixed.expert(e).dequantize(), alone.dequantize())


@pytest.mark.parametrize("bits", [np.int64(4), [4, 4], np.array([2, 4])], ids=str)
def test_both_kinds_of_experts_have_the_same_members(interpreter, bits):
    torch = pytest.importorskip("torch")
    _, w1, w2, _, _ = make_layer(0, 16, 8, 2, 1)
    w, _ = rd.ops.quantize_experts(w1, w2, bits=bits, mapping=rd.Mapping(groups=1))
    last = rd.ops.quantize(w1[1].T, bits=4, group_size=128).dequantize()
    assert (w.shape, w.dtype) == ((2, 16, 16), w1.dtype)
    assert_equal(w.expert(-1).dequantize(), last)
    assert_equal(w.to("cpu").expert(1).dequantize().float().numpy(), np.float32(last))
    assert {x.device.type for x in w.to("meta") if not isinstance(x, int)} == {"meta"}
    with pytest.raises(IndexError, match="`e` is 2, but there are 2 experts"):
        w.expert(2)
    with pytest.raises(ValueError, match="experts have the axes"):
        w.expert(0).expert(0)
    with pytest.raises(TypeError, match="device"):
        w.to(torch.float16)


@pytest.mark.parametrize("bits", [4, (2, 3, 4)], ids=str)
def test_grouped_matmul_takes_quantized_weights(interpreter, bits):
    x, w1, w2, _, _ = make_layer(20, 136, 12, 3, 1)
    w, _ = rd.ops.quantize_experts(w1, w2, bits=bits)
    y = rd.ops.grouped_matmul(x, w, np.int32([0, 3, 3, 18]))
    own = unpacked(w)[[0] * 3 + [2] * 15]
    assert_formula(y[:18], lambda x, w: np.einsum("tk,tnk->tn", x, w), x[:18], own)
    assert_equal(y[18:], np.zeros((2, 24)))


def to_float8(w, scaling):
    """The weights, their scales, and what the two stand for."""
    experts, rows, depth = w.shape
    shapes = {"expert": (experts,), "row": (experts, rows)}
    shape = shapes.get(scaling, (experts, rd.cdiv(rows, 128), rd.cdiv(depth, 128)))
    scales = np.float32(np.random.default_rng(5).uniform(0.01, 0.04, shape))
    if scaling == "block":
        spread = scales.repeat(128, 1).repeat(128, 2)[:, :rows, :depth]
    else:
        spread = scales.reshape(experts, -1, 1)
    narrow = (w / spread).astype(FLOAT8)
    return narrow, scales, np.float64(narrow) * spread


def round_blocks(x):
    """As DeepSeek-V3 rounds activations: to fp8, with a scale for each 128 of a row."""
    blocks = []
    for block in np.split(x, range(128, x.shape[1], 128), axis=1):
        scale = np.abs(block).max(1, keepdims=True) / np.float32(ml_dtypes.finfo(FLOAT8).max)
        blocks.append(np.float32((block / scale).astype(FLOAT8)) * scale)
    return np.concatenate(blocks, axis=1)


SCALED = [
    (33, 264, 128, "block"), (3, 511, 20, "row"), (130, 144, 256, "block"),
    (130, 144, 72, "expert"),
]  # fmt: skip


@each("case", SCALED, emulated=[SCALED[0], SCALED[2]])
def test_float8_experts(device, case):
    x, w1, w2, weights, ids = make_layer(*case[:3], 4, 2)
    x[:, 128:] *= 8
    (w1, s1, exact1), (w2, s2, exact2) = (to_float8(w, case[3]) for w in (w1, w2))
    y = rd.ops.moe(x, w1, w2, weights, ids, w1_scale=s1, w2_scale=s2)
    assert_layer(y, x, exact1, exact2, weights, ids, operand=round_blocks)


@each("tokens", [(8, 33, 130)], emulated=[])
def test_with_float8_a_token_gets_the_same_bits_in_any_batch(device, tokens):
    """The batches take tiles of 16, 64 and 128 rows."""
    x, w1, w2, weights, ids = make_layer(130, 144, 256, 4, 2)
    (w1, s1, _), (w2, s2, _) = (to_float8(w, "block") for w in (w1, w2))
    x[:, 128:] *= 8
    first, *others = (
        rd.ops.moe(x[:n], w1, w2, weights[:n], ids[:n], w1_scale=s1, w2_scale=s2)[:8]
        for n in tokens
    )
    for other in others:
        assert_equal(other, first)


def test_the_knapsack_is_exact():
    widths, errors = [2, 3, 8], np.sort(np.abs(normal((5, 3))))[:, ::-1]
    for total in (10, 14, 23, 99):
        fitting = (c for c in itertools.product(widths, repeat=5) if sum(c) <= total)
        best = min(fitting, key=lambda c: errors[range(5), [*map(widths.index, c)]].sum())
        assert spend_bits(errors, widths, total) == list(best)


def test_an_experts_error_is_that_of_the_layer_with_it_alone_rounded(interpreter):
    x, w1, w2, weights, ids = make_layer(120, 32, 8, 2, 1, np.float16)
    [errors] = measure_expert_errors(x, w1, w2, weights, ids, [2], 32).T
    rounded = [unpacked(w) for w in rd.ops.quantize_experts(w1, w2, bits=2, group_size=32)]
    squares = (formula(x, *rounded, weights, ids) - formula(x, w1, w2, weights, ids)) ** 2
    # The one token that each expert is granted is about a sixtieth of its own.
    np.testing.assert_allclose(errors, np.bincount(ids[:, 0], squares.sum(1)) * 61 / 60, rtol=0.02)


def test_bits_go_to_the_experts_that_matter(interpreter):
    x, w1, w2, weights, ids = make_layer(24, 32, 8, 4, 1)
    ids[:, 0] = np.arange(24) % 3  # the last expert gets no token
    w2[1] *= 64

    def measure(bits):
        packed = rd.ops.quantize_experts(w1, w2, bits=bits)
        error = formula(x, *map(unpacked, packed), weights, ids) - formula(x, w1, w2, weights, ids)
        arrays = [part for w in packed for part in w if isinstance(part, np.ndarray)]
        return sum(array.nbytes for array in arrays), (error**2).sum()

    even_bytes, even_error = measure(4)
    budget = even_bytes + 40  # for the two tables of widths
    bits = rd.ops.choose_expert_bits(x, w1, w2, weights, ids, budget=budget)
    assert bits[1] == 8 and bits[3] == 2
    size, error = measure(bits)
    assert size == budget and error < even_error / 10
    with pytest.raises(ValueError, match=r"`budget` is 100 bytes, but 2 bits a weight take \d+"):
        rd.ops.choose_expert_bits(x, w1, w2, weights, ids, budget=100)


def test_bad_weights_are_refused(interpreter):
    x, w1, w2, weights, ids = make_layer(3, 16, 24, 2, 1)
    (narrow, rows, _), (_, blocks, _) = (to_float8(w1, each) for each in ("row", "block"))
    mixed, _ = rd.ops.quantize_experts(w1, w2, bits=[2, 4])
    for error, message, first, scale in [
        (ValueError, r"\[E = 2, H = 16, 2I = 48\]: quantize `w1.mT`",
         rd.ops.quantize(w1, bits=4, group_size=16), None),
        (TypeError, "`w1_scale` must be given if `w1` is an fp8 array", narrow, None),
        (TypeError, "and only then", w1, rows),
        (ValueError, r"`w1_scale` has shape \(2, 5\)", narrow, rows[:, :5]),
        (ValueError, "I must be a multiple of 128, not 24", narrow, blocks),
        (ValueError, "`w1.starts` has shape", mixed._replace(starts=mixed.starts[:2]), None),
        (ValueError, "has 4 rows, .* from 24 to 24", mixed._replace(codes=mixed.codes[:4]), None),
        (ValueError, "`w1.width_mask` is 21", mixed._replace(width_mask=21), None),
        (ValueError, "`group_size` is 8", mixed._replace(group_size=8), None),
    ]:  # fmt: skip
        with pytest.raises(error, match=message):
            rd.ops.moe(x, first, w2, weights, ids, w1_scale=scale)
    for bits, message in [([4], "1 widths, but there are 2"), ([4, 9], "integers from 1 to 8")]:
        with pytest.raises(ValueError, match=message):
            rd.ops.quantize_experts(w1, w2, bits=bits)
    with pytest.raises(TypeError, match=r"`bits` is 4\.0, but must hold integers"):
        rd.ops.quantize_experts(w1, w2, bits=4.0)


@each("starts", [(0, 9, 2), (-(2**31), 2**31 - 1, -5)], emulated=[(0, 9, 2)])
def test_a_damaged_table_of_widths_reads_nothing_outside(device, starts):
    x, w1, w2, weights, ids = make_layer(5, 136, 8, 2, 1)
    with rd.interpret():
        packed = rd.ops.quantize_experts(w1, w2, bits=[2, 4])
    damaged = [w._replace(starts=np.int32(starts)) for w in packed]
    assert np.isfinite(rd.ops.moe(x, *damaged, weights, ids)).all()


@pytest.mark.slow
def test_tensors_are_quantized_and_run_in_a_compiled_graph(interpreter):
    import torch

    layer = make_layer(6, 32, 8, 2, 1, np.float16)
    x, w1, w2, weights, ids = map(torch.from_numpy, layer)
    options = {"budget": 5400, "widths": (2, 4)}
    bits = rd.ops.choose_expert_bits(x, torch.nn.Parameter(w1), w2, weights, ids, **options)
    assert sorted(bits) == [2, 4] and bits == rd.ops.choose_expert_bits(*layer, **options)
    packed = rd.ops.quantize_experts(w1, w2, bits=torch.tensor(bits))
    model = torch.compile(
        lambda x: rd.ops.moe(x, *packed, weights, ids), fullgraph=True, backend="eager"
    )
    assert model(x).equal(rd.ops.moe(x, *packed, weights, ids))
