"""Weights of a few bits, against a decoder written from the description of their format."""

import re

import ml_dtypes
import numpy as np
import pytest
from harness import TARGET
from support import assert_equal, assert_formula, bfloat16, each, normal

import raddle as rd
from raddle.ops import QuantizedWeights, quantize, quantized_matmul


def list_levels(bits, exponent_bits):
    """What each code stands for."""
    codes = np.arange(2**bits)
    if not exponent_bits:
        return codes * 2.0 ** (2 - bits)
    steps = 2 ** (bits - 1 - exponent_bits)
    exponent, fraction = divmod(codes % 2 ** (bits - 1), steps)
    size = (fraction / steps + (exponent > 0)) * 2.0 ** (exponent.clip(1) + 1 - 2**exponent_bits)
    return np.where(codes >> bits - 1, -size, size)


def read_codes(qw):
    block, j, strand, half = np.unravel_index(np.arange(qw.rows), (qw.rows, 16, 4, 2))
    codes, first = 0, 0
    for width in (w for w in (8, 4, 2, 1) if qw.bits & w):
        word, bit = divmod(j * width, 16)
        words = qw.codes[..., 4 * (block * qw.bits + first + word) + strand, : qw.columns]
        codes |= (words >> (16 * half + bit)[:, None] & 2**width - 1) << first
        first += width
    return codes


def read_scales(qw):
    """The scale and the offset of each weight."""
    scales, group = qw.scales[..., : qw.columns].astype(float), np.arange(qw.rows) // qw.group_size
    if qw.exponent_bits:
        return scales[..., group, :], np.zeros(qw.shape)
    return scales[..., 2 * group, :], scales[..., 2 * group + 1, :]


def decode(qw):
    scale, offset = read_scales(qw)
    return (list_levels(qw.bits, qw.exponent_bits)[read_codes(qw)] * scale + offset).astype(
        qw.dtype
    )


def packed(w, bits, group_size, exponent_bits=0, **options):
    with rd.interpret():
        return quantize(w, bits=bits, group_size=group_size, exponent_bits=exponent_bits, **options)


TYPES = ["bfloat16", "float16", "float32"]
FORMATS = [(bits, [32, 128, 16, 256, 64][bits % 5], 0, TYPES[bits % 2]) for bits in range(1, 9)]
FORMATS += [(3, 64, 1, "float16"), (4, 32, 2, "bfloat16"), (5, 200, 4, "float16")]
FORMATS += [(6, 16, 3, "float32"), (7, 128, 5, "float16"), (8, 128, 7, "bfloat16")]
FORMATS += [(4, 64, 0, "float32"), (8, 32, 0, "float16"), (8, 64, 1, "bfloat16")]


@each("case", FORMATS, emulated=[FORMATS[6], FORMATS[9]])
def test_each_weight_goes_to_its_nearest_level_and_comes_back(device, case):
    bits, group_size, exponent_bits, dtype = case
    w = (normal((200, 21)) * np.exp(normal(21, seed=1)) + normal(21, seed=2)).astype(dtype)
    qw = quantize(w, bits=bits, group_size=group_size, exponent_bits=exponent_bits)
    assert (qw.shape, qw.dtype, qw.codes.nbytes) == (w.shape, w.dtype, 256 * 24 * bits // 8)
    assert_equal(qw.dequantize(), decode(qw))

    (scale, offset), levels, w = read_scales(qw), list_levels(bits, exponent_bits), w.astype(float)
    errors = abs(levels[:, None, None] * scale + offset - w)
    assert (
        np.take_along_axis(errors, read_codes(qw)[None], 0) <= errors.min(0) + 1e-6 * scale
    ).all()
    for start in range(0, 200, group_size) if bits > 1 else ():
        group = w[start : start + group_size]
        reach = abs(group).max(0) if exponent_bits else np.ptp(group, axis=0)
        ratio = scale[start] * levels.max() / reach
        assert (ratio > 1 - 1e-6).all() and (ratio < 1 + 2**-7).all()


def test_one_bit_keeps_the_mean_of_each_side(interpreter):
    w = np.array([[-3, -1, 1, 2, 3]], np.float16).T
    assert_equal(packed(w, 1, 5).dequantize()[:, 0], [-2, -2, 2, 2, 2])


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"])
def test_small_floats_round_as_the_standard_ones(interpreter, name):
    info = ml_dtypes.finfo(getattr(ml_dtypes, name))
    w = (np.linspace(-1, 1, 385) * float(info.max)).astype(np.float16)[:, None]
    assert_equal(packed(w, info.bits, 385, info.nexp).dequantize(), w.astype(name).astype(w.dtype))


def test_extreme_weights(interpreter):
    w = normal((64, 5), np.float16)
    w[:, 0], w[:, 1], w[:2, 2], w[3, 3] = 0, 1.5, (-60000, 60000), np.nan
    for bits, exponent_bits in [(2, 0), (8, 0), (4, 2)]:
        back = packed(w, bits, 32, exponent_bits).dequantize()
        assert_equal(back[:, :2], w[:, :2])
        np.testing.assert_allclose(back[:2, 2], w[:2, 2], rtol=2**-8)
        assert np.isnan(back[:32, 3]).all() and np.isnan(back).sum() == 32


@each(
    "case", [(t, *f) for t in TYPES for f in [(1, 0), (2, 0), (4, 0), (8, 0), (4, 2)]], emulated=[]
)
def test_the_largest_weights_stay_finite(device, case):
    dtype, bits, exponent_bits = case
    largest = float(ml_dtypes.finfo(dtype).max)
    shares = np.stack([np.linspace(low, 1, 16) for low in (-1, -0.3, 0)], 1)
    w = (np.hstack([shares, -shares]) * largest).astype(dtype)
    back = quantize(w, bits=bits, group_size=16, exponent_bits=exponent_bits).dequantize()
    step = 1 / 3 if exponent_bits else 2 / max(2**bits - 1, 2)
    assert abs(back.astype(float) - w.astype(float)).max() / largest <= step / 2 + 2**-6


def test_experts_with_any_strides_and_another_type(interpreter):
    w = normal((3, 20, 70)).swapaxes(1, 2)
    qw = packed(w, 5, 32, dtype=rd.bfloat16)
    assert (qw.shape, qw.dtype) == (w.shape, bfloat16)
    assert_equal(qw.dequantize()[1], packed(w[1].copy(), 5, 32, dtype=rd.bfloat16).dequantize())
    x = normal((2, 1, 4, 70), np.float16)
    assert_formula(quantized_matmul(x, qw), np.matmul, x, decode(qw).astype(x.dtype))


SHAPES = [(1, 640, 136), (33, 511, 70), (130, 256, 200), (16, 300, 9)]
PRODUCTS = [(*SHAPES[i % 4], *format) for i, format in enumerate(FORMATS)]


@each("case", PRODUCTS, emulated=[PRODUCTS[i] for i in (0, 2, 7, 9)])
def test_quantized_matmul(device, case):
    m, k, n, bits, group_size, exponent_bits, dtype = case
    x = normal((m, k), dtype)
    qw = packed(
        normal((k, n), dtype, 1), bits, k if group_size == 200 else group_size, exponent_bits
    )
    c = quantized_matmul(x, qw, split_k=2 if m == 1 else None)
    assert c.dtype == x.dtype
    assert_formula(c, np.matmul, x, decode(qw))


def test_epilogue_and_empty_inputs(interpreter):
    x, bias = normal((2, 3, 64), bfloat16), normal(10, seed=2)
    qw, out = packed(normal((64, 10), bfloat16, 1), 4, 32), np.empty((2, 3, 10), np.float16)
    quantized_matmul(x, qw, bias=bias, activation="relu", out_dtype=rd.float16, out=out)
    assert_formula(out, lambda x, w, bias: np.maximum(x @ w + bias, 0), x, decode(qw), bias)
    assert quantized_matmul(x[0, :0], qw).shape == (0, 10)
    none = packed(np.empty((0, 10), bfloat16), 4, 32)
    assert_equal(quantized_matmul(x[0, :, :0], none), np.zeros((3, 10)))


def test_bad_arguments_are_named(interpreter):
    w = normal((128, 8), np.float16)
    qw, x = packed(w, 4, 32), w.T
    for error, message, call in [
        (ValueError, "`bits` is 9", lambda: packed(w, 9, 32)),
        (ValueError, "`group_size` is 48", lambda: packed(w, 4, 48)),
        (ValueError, "`group_size` is 0", lambda: packed(w, 4, 0)),
        (ValueError, "`exponent_bits` is 4", lambda: packed(w, 4, 32, 4)),
        (TypeError, "`w` is int8", lambda: packed(w.astype(np.int8), 4, 32)),
        (TypeError, "`dtype` is int8", lambda: packed(w, 4, 32, dtype=rd.int8)),
        (TypeError, "`qw` must be", lambda: quantized_matmul(x, w)),
        (ValueError, "8 columns meet 128 rows", lambda: quantized_matmul(w, qw)),
        (ValueError, "`qw.codes` has shape", lambda: quantized_matmul(x, qw._replace(bits=3))),
        (ValueError, "`qw.scales` has shape", lambda: qw._replace(group_size=64).dequantize()),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_under_torch_compile(interpreter):
    torch = pytest.importorskip("torch")
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def model(x, w, qw):
        fresh = quantize(w, bits=3, group_size=32)
        return (
            quantized_matmul(x, qw, activation="relu"),
            quantized_matmul(x, fresh),
            qw.dequantize(),
        )

    w = torch.from_numpy(normal((64, 12), np.float16))
    qw = quantize(w, bits=4, group_size=64, exponent_bits=2)
    assert isinstance(qw.codes, torch.Tensor)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for rows in (5, 70):
        x = torch.from_numpy(normal((rows, 64), np.float16, rows))
        torch.testing.assert_close(compiled(x, w, qw), model(x, w, qw), rtol=0, atol=0)
    assert len(graphs) == 1 and "raddle.quantized_matmul" in graphs[0].code


LARGE = [(1, 4, 128, 0), (4096, 6, 32, 3), (32, 3, 64, 0), (4096, 4, 128, 0), (16, 8, 8192, 4)]
LARGE += [(16, 1, 128, 0), (64, 7, 16, 0), (4096, 8, 16, 0), (64, 8, 32, 0), (16, 5, 384, 2)]


@pytest.mark.parametrize(
    "case",
    [*LARGE[:2], *(pytest.param(case, marks=pytest.mark.slow) for case in LARGE[2:])],
    ids=str,
)
def test_decoded_weights_stay_in_registers(case):
    rows, bits, group_size, exponent_bits = case
    options = {"bits": bits, "group_size": group_size, "exponent_bits": exponent_bits}
    qw = QuantizedWeights.spec((8192, 4096), rd.bfloat16, **options)
    kernel = rd.compile(quantized_matmul, rd.Spec((rows, 8192), rd.bfloat16), qw, target=TARGET)[0]
    report = kernel.report
    assert (report["fallbacks"], report["spill_bytes"], report["assembler_messages"]) == ([], 0, [])
    # The scales, the codes and x, and with one role the result.
    # Blackwell's threads hand the weights over in tensor memory, and may pass scales to each other.
    rings = [ring for ring in report["rings"] if TARGET != "sm_100a" or ring["producer"] == 0]
    assert all(
        ring["columns"] or ring["bytes"] <= 4096 for ring in report["rings"] if ring not in rings
    )
    tiles = [tile for ring in rings for tile in ring["tiles"]]
    assert 3 <= len(tiles) <= 3 + (TARGET != "sm_90a") and "i32" in tiles[1]
    if TARGET == "sm_90a":
        assert all(ring["producer"] == 0 and ring["depth"] > 1 for ring in report["rings"])
        assert re.search(r"wgmma.mma_async\S+ \{[^}]*\}, \{", kernel.asm["ptx"])
    if TARGET.startswith("sm"):
        # One shuffle tells the assembler that a warp's number is the same in all its threads.
        assert kernel.asm["ptx"].count("shfl") <= 1
        assert set(re.findall(r"(?:mul|fma)\.rn\.(\w+)", kernel.asm["ptx"])) == {"bf16x2"}
