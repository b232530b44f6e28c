"""Attention with functions for its scores and its mask, and in fp8."""

import numpy as np
import pytest
from attending import assert_attention, operands, reference
from harness import HOPPER, assert_clean_and_specialized, assert_within_tolerance
from paging import paged
from support import assert_equal, bfloat16, e4m3, e5m2, each, normal

import raddle as rd

slow = pytest.mark.slow
SLOPES = np.float32([0.5, 0.01, 0.1, 0])
DOCUMENTS = np.random.default_rng(0).integers(0, 4, (2, 200)).cumsum(1) // 70
BIAS = normal((2, 4, 150, 200))


def alibi(s, b, h, i, j, slopes):
    return s - slopes.gather(h) * abs(i - j)


# Each has the call's options, and what they mean in NumPy.
VARIANTS = {
    "ALiBi": (
        {"score_mod": alibi, "extra": (SLOPES,), "causal": True},
        lambda s, b, h, i, j: s - SLOPES[h] * abs(i - j).astype(s.dtype),
    ),
    "documents": (
        {
            "mask_mod": lambda b, h, i, j, ids: ids[b].gather(i) == ids[b].gather(j),
            "extra": (DOCUMENTS,),
        },
        lambda s, b, h, i, j: np.where(DOCUMENTS[b, i] == DOCUMENTS[b, j], s, -np.inf),
    ),
    "bias": (
        {"score_mod": lambda s, b, h, i, j, x: s + x.gather((b, h, i, j)), "extra": (BIAS,)},
        lambda s, b, h, i, j: s + BIAS[b, h, i, j],
    ),
    "both, after a cap": (
        {
            "score_mod": lambda s, b, h, i, j, n, t: s * abs(s) * t + b,
            "mask_mod": lambda b, h, i, j, n, t: (j < n) | (j <= i - h),
            "extra": (9, 0.25),
            "softcap": 2.0,
            "window": (100, -1),
        },
        lambda s, b, h, i, j: np.where((j < 9) | (j <= i - h), s * abs(s) / 4 + b, -np.inf),
    ),
    "a score that masks": (
        {"score_mod": lambda s, b, h, i, j: rd.where(j < 3 * i - 50, s, -rd.inf), "scale": -0.2},
        lambda s, b, h, i, j: np.where(j < 3 * i - 50, s, -np.inf),
    ),
    "a huge penalty": (
        {"score_mod": lambda s, b, h, i, j: rd.where(j > 195, s, -1e30)},
        lambda s, b, h, i, j: np.where(j > 195, s, -1e30),
    ),
    "a constant": ({"score_mod": lambda *_: 0.5}, lambda s, *_: s * 0 + 0.5),
}


def plain_options(options):
    return {k: v for k, v in options.items() if k not in ("score_mod", "mask_mod", "extra")}


def check_variant(name):
    options, meaning = VARIANTS[name]
    arrays = operands(150, 200, 64, heads=4, kv_heads=2, batch=2)
    o, lse = rd.ops.attention(*arrays, return_lse=True, **options)
    assert_attention(o, lse, *arrays, modify=meaning, **plain_options(options))


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("name", VARIANTS, emulated=["both, after a cap"])
def test_variants(device, name):
    check_variant(name)


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("name", ["ALiBi", "documents", "both, after a cap"], emulated=["ALiBi"])
def test_a_paged_query_has_its_index_in_the_whole_sequence(device, name):
    options, meaning = VARIANTS[name]
    q, *caches, table, lengths = paged([150, 77], 16, 64, kv_heads=2, queries=3)
    o = rd.ops.attention_paged(q, *caches, table, lengths, **options)
    for b, n in enumerate(lengths):
        k, v = (np.concatenate(x[table[b]])[None, :n] for x in caches)

        def modify(s, _, h, i, j, b=b, n=n):
            return meaning(s, b, h, i + n - 3, j)

        assert_attention(
            o[b, None], None, q[b, None], k, v, modify=modify, **plain_options(options)
        )


def differentiate(torch, name, arrays, do, dtype):
    """By PyTorch's autograd, with weights in `dtype`."""
    wide = torch.promote_types(dtype, torch.float32)
    q, k, v = leaves = [x.to(dtype).requires_grad_() for x in arrays]
    s = torch.einsum("bihd,bjhd->bhij", q, k.repeat_interleave(2, 2)).to(wide) / 8
    b, h, i, j = map(torch.from_numpy, np.indices(s.shape, sparse=True))
    if name == "ALiBi":
        s = (s - torch.from_numpy(SLOPES)[h] * abs(i - j)).where(j <= i + 50, -np.inf)
    elif name == "documents":
        ids = torch.from_numpy(DOCUMENTS)
        s = s.where(ids[b, i] == ids[b, j], -np.inf)
    elif name == "divided":
        s = s / torch.from_numpy(DIVISORS)[i]
    else:
        s = 2 * torch.tanh(s / 2)
        s = (s * abs(s) / 4 + b).where(((j < 9) | (j <= i - h)) & (j >= i - 50), -np.inf)
    o = torch.einsum("bhij,bjhd->bihd", s.softmax(-1).to(dtype), v.repeat_interleave(2, 2))
    return torch.autograd.grad(o, leaves, do.to(dtype))


DIVISORS = np.linspace(1, 2, 150, dtype=np.float32)
# Past the last query it divides by 0.
DIVIDED = {"score_mod": lambda s, b, h, i, j, t: s / t.gather(i), "extra": (DIVISORS,)}


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@pytest.mark.parametrize("deterministic", [False, pytest.param(True, marks=slow)])
@each(
    "name", ["ALiBi", "documents", "both, after a cap", "divided"], emulated=["both, after a cap"]
)
def test_gradients(device, name, deterministic):
    torch = pytest.importorskip("torch")
    options = DIVIDED if name == "divided" else VARIANTS[name][0]
    arrays = operands(150, 200, 64, heads=4, kv_heads=2, batch=2)
    do = normal(arrays[0].shape, np.float16, seed=5)
    saved = rd.ops.attention(*arrays, return_lse=True, **options)
    ours = rd.ops.attention_backward(do, *arrays, *saved, deterministic=deterministic, **options)
    *tensors, do = map(torch.from_numpy, (*arrays, do))
    theirs = [differentiate(torch, name, tensors, do, t) for t in (torch.float64, torch.float16)]
    for found, exact, plain in zip(ours, *theirs, strict=True):
        assert_within_tolerance(found.astype(np.float64), exact.numpy(), plain.double().numpy())


def add_bias(s, b, h, i, j, bias):
    return s + bias.gather((b, h, i, j))


def with_gradients(arrays, bias):
    options = {"score_mod": add_bias, "extra": (bias,)}
    saved = rd.ops.attention(*arrays, return_lse=True, **options)
    do = normal(arrays[0].shape, np.float16, seed=5)
    return *saved, *rd.ops.attention_backward(do, *arrays, *saved, **options)


def test_a_row_of_huge_penalties_sees_no_key(interpreter):
    arrays, bias = operands(8, 8, 16), normal((1, 2, 8, 8))
    bias[:, :, :5] = np.float32([-1e6, -1e9, -2.0490748e10, -1e30, rd.float32.min])[:, None]
    found = with_gradients(arrays, bias)
    bias[:, :, :5] = -np.inf
    for ours, hidden in zip(found, with_gradients(arrays, bias), strict=True):
        assert_equal(ours, hidden)
    assert_attention(*found[:2], *arrays, modify=lambda s, *_: s + bias)


def test_a_huge_reward_overflows_no_gradient(interpreter):
    bias = np.zeros((1, 2, 64, 8), np.float32)
    bias[..., 0] = np.geomspace(1e9, 1e37, 64)
    assert all(np.isfinite(x).all() for x in with_gradients(operands(64, 8, 16), bias))


@pytest.mark.parametrize("shape", [(1, 1, 8, 9), (2, 1, 1, 9)], ids=str)
def test_a_bias_broadcasts(interpreter, shape):
    (q, k, v), bias = operands(8, 9, 16, batch=2), normal(shape)
    found = with_gradients((q, k, v), bias)
    whole = with_gradients((q, k, v), np.broadcast_to(bias, (2, 2, 8, 9)).copy())
    for ours, expected in zip(found, whole, strict=True):
        assert_equal(ours, expected)
    assert_attention(*found[:2], q, k, v, modify=lambda s, *_: s + bias)
    if shape[2] == 1:
        o = rd.ops.attention_paged(
            q, k, v, None, np.int32([9, 9]), score_mod=add_bias, extra=(bias,)
        )
        assert_attention(o, None, q, k, v, modify=lambda s, *_: s + bias)


def test_autograd_refuses_a_gradient_for_an_extra_array(interpreter):
    torch = pytest.importorskip("torch")
    q, k, v, slopes = map(torch.from_numpy, [*operands(5, 20, 16, heads=4), SLOPES])
    o = rd.ops.attention(q, k, v, score_mod=alibi, extra=(slopes.requires_grad_(),))
    with pytest.raises(NotImplementedError, match="no gradient for its argument 'extra'"):
        o.sum().backward()


def quantized(x, dtype, kv_heads):
    """With a scale for each sequence and key head."""
    groups = x.astype(np.float32).reshape(*x.shape[:2], kv_heads, -1)
    scale = abs(groups).max((1, 3)) / 200
    return (groups / scale[:, None, :, None]).astype(dtype).reshape(x.shape), scale


def check_float8(queries, keys, size, dtype=e4m3, **options):
    """The plain implementation has the same inputs, and weights of 16 bits."""
    arrays = operands(queries, keys, size, heads=4, kv_heads=2, batch=2)
    (q, q_scale), (k, k_scale), (v, v_scale) = (quantized(x, dtype, 2) for x in arrays)
    q_scale[0, 0] *= -1
    scales = {"q_scale": q_scale, "k_scale": k_scale, "v_scale": v_scale}
    o = rd.ops.attention(q, k, v, **scales, **options)
    real = [
        x.astype(np.float64) * scale.repeat(x.shape[2] // 2, 1)[:, None, :, None]
        for x, scale in zip((q, k, v), scales.values(), strict=True)
    ]
    exact, _ = reference(*real, np.float64, np.float64, **options)
    plain, _ = reference(*real, np.float32, bfloat16, **options)
    assert o.dtype == bfloat16
    assert_within_tolerance(o.astype(np.float64), exact, plain)


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@pytest.mark.parametrize(
    "target", [HOPPER, "gfx950", *(pytest.param(t, marks=slow) for t in ("sm_80", "gfx942"))]
)
@pytest.mark.parametrize(
    ("size", "dtype", "options"),
    [
        (128, e4m3, {"causal": True}),
        pytest.param(64, e5m2, {}, marks=slow),
        pytest.param(128, "float8_e4m3fnuz", {"softcap": 3.0}, marks=slow),
        *(pytest.param(d, e4m3, {"window": (70, 9)}, marks=slow) for d in (40, 96, 192, 256)),
    ],
)
def test_float8(target, size, dtype, options):
    with rd.emulate(target, sanitize=True, sms=2, seed=1):
        check_float8(100, 300, size, dtype, **options)


def test_float8_without_scales_into_another_type(interpreter):
    arrays = operands(20, 50, 32, e4m3)
    o = rd.ops.attention(*arrays, out_dtype=rd.float32)
    assert_attention(o.astype(np.float16), None, *(x.astype(np.float16) for x in arrays))
    four = np.array(4, np.float32)
    assert_equal(rd.ops.attention(*arrays, v_scale=four, out_dtype=rd.float32), o * 4)


@pytest.mark.hopper
@pytest.mark.parametrize("size", [128, *(pytest.param(d, marks=slow) for d in (64, 256))])
@pytest.mark.parametrize("name", ["fp8", "fp8, scaled", "ALiBi", "documents"])
def test_nothing_spills(name, size):
    x = rd.Spec((2, 4096, 4, size), rd.bfloat16 if name in VARIANTS else rd.float8_e4m3fn)
    scales = dict.fromkeys(["q_scale", "k_scale", "v_scale"], rd.Spec((2, 4), rd.float32))
    fp8 = {"fp8": {}, "fp8, scaled": scales | {"causal": True}}
    options = VARIANTS[name][0] if name in VARIANTS else fp8[name]
    [kernel] = rd.compile(rd.ops.attention, x, x, x, **options)
    assert_clean_and_specialized(kernel.report)


@slow
def test_compiles_with_pytorch(interpreter):
    import torch

    def model(q, k, v, slopes):
        return rd.ops.attention(q * 2, k, v, score_mod=alibi, extra=(slopes,))

    arrays = list(map(torch.from_numpy, [*operands(5, 20, 16, heads=4), SLOPES]))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(*arrays), model(*arrays), rtol=0, atol=0)


def test_bad_arguments_are_named(interpreter):
    arrays = operands(4, 6, 8)
    for message, options in [
        ("`score_mod` must be a function of s, b, h, i, j and the 0 items", {"score_mod": alibi}),
        ("`mask_mod` must be a function", {"mask_mod": "causal"}),
        ("`extra` must be a tuple", {"score_mod": alibi, "extra": SLOPES}),
        ("both are None", {"extra": (SLOPES,)}),
        ("`score_mod` must give scores", {"score_mod": lambda s, b, h, i, j: i < j}),
        ("`score_mod` must give scores", {"score_mod": lambda s, b, h, i, j: None}),
        ("`mask_mod` must give whether", {"mask_mod": lambda b, h, i, j: i - j}),
        ("test_attention_variants.py", {"score_mod": lambda s, b, h, i, j: s if i > j else 0}),
        ("`q_scale` is for an fp8 array", {"q_scale": SLOPES[:1]}),
        ("`out_dtype` is int8", {"out_dtype": rd.int8}),
    ]:
        with pytest.raises(TypeError, match=message):
            rd.ops.attention(*arrays, **options)
