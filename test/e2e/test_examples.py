"""Kernels other than the plain GEMM go through the same passes and are right."""

import numpy as np
import pytest
from harness import (
    EXAMPLES,
    TARGET,
    Output,
    assert_clean_and_specialized,
    assert_formula,
    assert_same_bits,
    assert_within_tolerance,
    normal,
    rounded,
)

SHAPES = [(1, 8, 16), (200, 520, 328), (129, 257, 71), (136, 264, 0)]


@pytest.mark.parametrize("m,n,k", SHAPES)
def test_bias_and_activation(load, device, m, n, k):
    inputs = normal((m, k), "bf16", 1), normal((k, n), "bf16", 2), 8 * normal(n, "f32", 3)
    c = load(EXAMPLES / "matmul_bias_relu.mlir").run(device, *inputs, Output((m, n), "bf16"))
    assert_formula(c, lambda a, b, bias: np.maximum(a @ b + bias, 0), inputs, "bf16")


@pytest.mark.parametrize("m,n,k", SHAPES)
def test_dual_gemm(load, device, m, n, k):
    def swiglu(a, b1, b2):
        gate = a @ b1
        return gate / (1 + np.exp(-gate)) * (a @ b2)

    # The gates stay near zero, where silu differs most from relu.
    inputs = normal((m, k), "bf16", 1) / 16, normal((k, n), "bf16", 2), normal((k, n), "bf16", 3)
    c = load(EXAMPLES / "dual_matmul.mlir").run(device, *inputs, Output((m, n), "bf16"))
    assert_formula(c, swiglu, inputs, "bf16")


@pytest.mark.parametrize(
    "example",
    [
        "matmul_bias_relu",
        "dual_matmul",
        pytest.param("attention_pingpong", marks=pytest.mark.hopper),
    ],
)
def test_specialized_without_fallback_or_spill(request, load, example):
    if (example, TARGET) == ("matmul_bias_relu", "sm_100a"):
        request.applymarker(pytest.mark.xfail(reason="it spills; docs/blackwell.md", strict=True))
    assert_clean_and_specialized(load(EXAMPLES / f"{example}.mlir").report)


def softmax(x):
    """With a running sum, as a plain loop would take it."""
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / np.cumsum(e, axis=1)[:, -1:]


@pytest.mark.parametrize("shape", [(1, 1), (67, 7), (64, 512), (37, 513), (35, 1000), (33, 2500)])
def test_softmax(load, device, shape):
    x = 3 * normal(shape, "f32", 1)
    y = load(EXAMPLES / "softmax.mlir").run(device, x, Output(shape, "f32"))
    assert_formula(y, softmax, [x], "f32")


def test_softmax_of_extreme_values(load, device):
    x = 3 * normal((36, 1100), "f32", 1)
    x[0::3] += 1e4
    x[1::3] -= 1e4  # would lose to a padding of zero
    x[2::3, :600] = -np.inf
    y = load(EXAMPLES / "softmax.mlir").run(device, x, Output(x.shape, "f32"))
    assert_formula(y, softmax, [x], "f32")


def check_attention(load, device, queries, keys, **options):
    q = normal((queries, 128), "bf16", 1)
    k, v = normal((keys, 128), "bf16", 2), normal((keys, 128), "bf16", 3)
    scale = 0.125
    attention = load(EXAMPLES / "attention_pingpong.mlir")
    o = attention.run(device, q, k, v, Output(q.shape, "bf16"), f"f32={scale}", **options)
    if keys:
        exact = softmax(scale * q.astype(np.float64) @ k.T) @ v
        plain = rounded(rounded(softmax(scale * q @ k.T), "bf16") @ v, "bf16")
    else:
        exact = plain = np.zeros(q.shape)
    assert_within_tolerance(o, exact, plain)
    return o


@pytest.mark.parametrize("trips", range(6))
def test_ping_pong_attention(load, device, trips):
    check_attention(load, device, 200, 128 * trips)


@pytest.mark.parametrize("trips", range(6))
def test_ping_pong_attention_across_tiles(load, trips):
    # On one processor the rings and turns run on through three tiles. The last trip is masked.
    keys = max(0, 128 * trips - 37)
    first = check_attention(load, "emulator", 300, keys, sms=1, seed=2)
    assert_same_bits(check_attention(load, "emulator", 300, keys, sms=3, seed=3), first)


@pytest.mark.hopper
def test_attention_has_a_loader_and_two_groups_that_compute(load):
    report = load(EXAMPLES / "attention_pingpong.mlir").report
    assert [role["groups"] for role in report["roles"]] == [1, 2]
