"""Split-K, the precisions of rd.ops.matmul, and rd.ops.scaled_matmul, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
from harness import TARGET, assert_within_tolerance
from support import assert_equal, assert_formula, bfloat16, e4m3, e5m2, each, integers, normal

import raddle as rd
from raddle.ops._splitting import _count_parts

FLOAT8 = rd.float8_e4m3fnuz if TARGET == "gfx942" else rd.float8_e4m3fn

SPLITS = [
    ((1, 1000), (1000, 200), None), ((33, 511), (511, 33), 3), ((2, 5, 576), (2, 576, 40), 4),
    ((130, 100), (100, 136), 2**40), ((3, 0), (0, 8), 2),
]  # fmt: skip


@each("case", SPLITS, emulated=SPLITS[1:])
def test_split_k(device, case):
    a, b, bias = normal(case[0], bfloat16), normal(case[1], bfloat16, 1), normal(case[1][-1])
    c = rd.ops.matmul(a, b, bias=bias, activation="relu", split_k=case[2])
    assert_formula(c, lambda a, b, bias: np.maximum(a @ b + bias, 0), a, b, bias)


def test_a_decode_shape_is_split_and_gives_the_same_bits_under_any_timing():
    a, b = normal((3, 1600), np.float16), normal((1600, 128), np.float16, 1)
    results = []
    for seed in (1, 2):
        with rd.emulate(TARGET, sanitize=True, sms=4, seed=seed):
            results.append(rd.ops.matmul(a, b, out_dtype=rd.float32))
    with rd.emulate(TARGET):
        assert_equal(results[0], rd.ops.matmul(a, b, out_dtype=rd.float32, split_k=3))
        assert (results[0] != rd.ops.matmul(a, b, out_dtype=rd.float32, split_k=1)).any()
    assert_equal(*results)
    assert_formula(results[0].astype(np.float16), np.matmul, a, b)


@pytest.mark.parametrize(("columns", "parts"), [(4096, 4), (11008, 3), (14336, 1), (20480, 2)])
def test_decode_shapes_fill_four_fifths_of_hopper(interpreter, columns, parts):
    counted = rd.function(lambda a: _count_parts((16, columns), a.shape[0], (64, 128, 64)))
    assert counted(np.empty(8192, np.float16)) == parts


def test_a_saved_split_takes_shapes_that_need_none(emulator):
    specs = rd.Spec((16, 4096), rd.float16), rd.Spec((4096, 4096), rd.float16)
    saved = rd.compile(rd.ops.matmul, *specs, target=TARGET)
    a, b = normal((130, 72), np.float16), normal((72, 136), np.float16, 1)
    assert len(saved) == 2
    assert_formula(saved(a, b), np.matmul, a, b)


@each("rows", [5, 140], emulated=[5])
def test_int8_is_exact(device, rows):
    a, b = integers((rows, 400), -128, 128, np.int8), integers((144, 400), -128, 128, np.int8, 1).T
    bias = integers(144, -1000, 1000)
    c = rd.ops.matmul(a, b, bias=bias, split_k=2 if rows < 64 else None)
    assert_equal(c, a.astype(np.int64) @ b + bias)


@pytest.mark.parametrize("split_k", [1, 2])
def test_a_product_of_integers_loses_nothing_in_silence(interpreter, split_k):
    a, b = integers((5, 200), -3, 4, np.int8), integers((200, 40), -3, 4, np.int8, 1)
    exact, bias = a.astype(np.int64) @ b, np.full(40, 0.75, np.float32)
    for dtype in np.int8, np.uint8, np.uint32, np.int64:
        c = rd.ops.matmul(a, b, out_dtype=dtype, split_k=split_k)
        assert_equal(c, exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max))
    assert_equal(rd.ops.matmul(a, b, bias=bias, out_dtype=rd.float32), exact + 0.75)
    for options in {"bias": bias}, {"activation": "tanh"}, {"activation": lambda x: x / 2}:
        with pytest.raises(TypeError, match="the result would be int32; pass `out_dtype`"):
            rd.ops.matmul(a, b, **options)


@each("order", ["F", "C"], emulated=["F"])
def test_tf32(device, order):
    a, b = normal((70, 100)), np.asarray(normal((100, 136), seed=1), order=order)
    c, exact = rd.ops.matmul(a, b, precision="tf32"), a.astype(np.float64) @ b
    x, y = ((each.view(np.int32) & -(2**13)).view(np.float32) for each in (a, b))
    assert_within_tolerance(c, exact, x @ y)
    assert abs(c - exact).max() > 1e-4


def make_scales(kinds, m, k, n):
    steps = rd.cdiv(k, 128)
    shapes = {
        "tensor": [(), (1,)],
        "line": [(m, 1), (1, n)],
        "vector": [(m,), (n,)],
        "block": [(m, steps), (steps, rd.cdiv(n, 128))],
    }
    return [np.array(np.exp(normal(shapes[kind][i], seed=i))) for i, kind in enumerate(kinds)]


def scaled(kinds, a, b, a_scale, b_scale):
    if kinds[0] == "block":
        a_scale = a_scale.repeat(128, 1)[:, : a.shape[1]]
    if kinds[1] == "block":
        b_scale = b_scale.repeat(128, 0).repeat(128, 1)[: b.shape[0], : b.shape[1]]
    return (a * (a_scale[:, None] if kinds[0] == "vector" else a_scale)) @ (b * b_scale)


SCALED = [
    (("block", "block"), (130, 400, 264), {}), (("line", "line"), (33, 511, 70), {"split_k": 2}),
    (("tensor", "tensor"), (70, 144, 136), {"precision": "fast"}),
    (("vector", "vector"), (1, 256, 200), {}), (("block", "block"), (1, 384, 100), {"split_k": 3}),
    (("block", "tensor"), (5, 300, 40), {}), (("line", "block"), (70, 100, 300), {}),
    (("line", "line"), (0, 128, 8), {}), (("tensor", "line"), (4, 0, 8), {}),
]  # fmt: skip


@each("case", SCALED, emulated=SCALED[:2])
def test_scaled_matmul(device, case):
    kinds, (m, k, n), options = case
    own = ml_dtypes.float8_e4m3fnuz if TARGET == "gfx942" and k % 16 == 0 else e4m3
    a, b = normal((m, k), own), normal((n, k), e5m2 if k % 16 else own, 1).T
    scales = make_scales(kinds, m, k, n)
    c = rd.ops.scaled_matmul(a, b, *scales, **options)
    assert (c.dtype, c.shape) == (bfloat16, (m, n))
    assert_formula(c, lambda *inputs: scaled(kinds, *inputs), a, b, *scales)


def test_scaled_matmul_with_an_epilogue_and_any_strides(interpreter):
    a, b, bias = normal((200, 9), e4m3).T, normal((200, 140), e4m3, 1), normal(140, seed=2)
    kinds, out = ("block", "block"), np.empty((140, 9), np.float16).T
    scales = [np.asfortranarray(each) for each in make_scales(kinds, 9, 200, 140)]
    rd.ops.scaled_matmul(a, b, *scales, bias=bias, activation="relu", out_dtype=rd.float16, out=out)
    assert_formula(out, lambda *x: np.maximum(scaled(kinds, *x[:4]) + x[4], 0), a, b, *scales, bias)


def test_bad_arguments_are_named(interpreter):
    x, a, one = normal((8, 8), np.float16), normal((8, 8), e4m3), np.ones(1, np.float32)
    call = rd.ops.scaled_matmul
    for error, message, run in [
        (ValueError, "`precision` is 'tf32'", lambda: rd.ops.matmul(x, x, precision="tf32")),
        (ValueError, "`split_k` is 0", lambda: rd.ops.matmul(x, x, split_k=0)),
        (TypeError, "of numpy, .* silu", lambda: rd.ops.matmul(x, x, activation=np.tanh)),
        (TypeError, "`a` is float16", lambda: call(x, a, one, one)),
        (ValueError, "`b` has shape", lambda: call(a, a[None], one, one)),
        (ValueError, "8 columns meet 4 rows", lambda: call(a, a[:4], one, one)),
        (TypeError, "`a_scale` is float16", lambda: call(a, a, x[0], one)),
        (ValueError, r"`b_scale` has shape \(8, 1\)", lambda: call(a, a, one, normal((8, 1)))),
    ]:
        with pytest.raises(error, match=message):
            run()


@pytest.mark.parametrize(
    "activation",
    [lambda t: t - t.max(1, keepdims=True), lambda t: t / t.sum(), lambda t: rd.cumsum(t, 1)],
)
def test_an_activation_cannot_see_its_tile(interpreter, activation):
    x = normal((8, 8), np.float16)
    with pytest.raises(rd.CompileError, match="element by element, but uses tile"):
        rd.ops.matmul(x, x, activation=activation)


def operands(dtype, rows):
    return rd.Spec((rows, 7168), dtype), rd.Spec((7168, 4096), dtype, (1, 7168))


def scales(*shapes):
    return [rd.Spec(shape, rd.float32) for shape in shapes]


LARGE = {
    "decode": ("matmul", operands(rd.bfloat16, 1), {}),
    "blocks": ("scaled_matmul", [*operands(FLOAT8, 4096), *scales((4096, 56), (56, 32))], {}),
    "decode blocks": ("scaled_matmul", [*operands(FLOAT8, 64), *scales((64, 56), (56, 32))], {}),
    "few blocks": (
        "scaled_matmul",
        [*operands(FLOAT8, 100), *scales((100, 56), (56, 32))],
        {"split_k": 1},
    ),
    "decode many": ("scaled_matmul", [*operands(FLOAT8, 256), *scales((256, 56), (56, 32))], {}),
    "tensor": ("scaled_matmul", [*operands(FLOAT8, 4096), *scales((), ())], {}),
    "lines": ("scaled_matmul", [*operands(FLOAT8, 4096), *scales((4096,), (4096,))], {}),
    "fast": ("scaled_matmul", [*operands(FLOAT8, 4096), *scales((), ())], {"precision": "fast"}),
    "gelu": ("matmul", operands(rd.bfloat16, 4096), {"activation": "gelu"}),
    "int8": ("matmul", operands(rd.int8, 4096), {}),
    "tf32": ("matmul", operands(rd.float32, 4096), {"precision": "tf32"}),
}


@pytest.mark.parametrize(
    "case",
    [name if i < 2 else pytest.param(name, marks=pytest.mark.slow) for i, name in enumerate(LARGE)],
)
def test_large_products_compile_cleanly(case):
    name, specs, options = LARGE[case]
    kernels = rd.compile(getattr(rd.ops, name), *specs, **options, target=TARGET)
    assert len(kernels) == 1 + case.startswith("decode")
    for report in (kernel.report for kernel in kernels):
        assert (report["spill_bytes"], report["assembler_messages"]) == (0, [])
        for fallback in report["fallbacks"]:
            assert TARGET == "sm_80" and "lacks their type" in fallback["reason"]
    if case.startswith("decode"):
        assert kernels[0].mapping.cluster == 1
