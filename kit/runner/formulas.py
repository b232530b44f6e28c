"""What each kernel computes, and the library call that it is timed beside."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.backends import Array

Rounding = Callable[[Array], Array]
Call = Callable[[], object]


@dataclass(frozen=True)
class Formula:
    # reference(xp, narrow, *inputs) runs once in float64, where `narrow` does nothing, and once in
    # float32, where it rounds to the output's type as a plain implementation would.
    reference: Callable[..., Array]
    # baseline(torch, *inputs) prepares the library call, on tensors of the kernel's own types.
    baseline: Callable[..., Call]
    baseline_name: str
    # work(*inputs) counts what `unit` measures.
    work: Callable[..., int]
    unit: str = "TFLOP/s"


def _gemm_flops(a: Array, b: Array, *_: Array) -> int:
    return int(2 * a.shape[0] * a.shape[1] * b.shape[1])


def _matmul_baseline(torch: Any, a: Array, b: Array) -> Call:
    c = torch.matmul(a, b)
    return lambda: torch.matmul(a, b, out=c)


def _bias_relu_baseline(torch: Any, a: Array, b: Array, bias: Array) -> Call:
    narrow_bias = bias.to(a.dtype)
    return lambda: torch.addmm(narrow_bias, a, b).relu_()


def _swiglu(xp: Any, narrow: Rounding, a: Array, b1: Array, b2: Array) -> Array:
    gate = a @ b1
    return gate / (1 + xp.exp(-gate)) * (a @ b2)


def _swiglu_baseline(torch: Any, a: Array, b1: Array, b2: Array) -> Call:
    return lambda: torch.nn.functional.silu(a @ b1, inplace=True).mul_(a @ b2)


def _softmax(xp: Any, narrow: Rounding, x: Array) -> Array:
    e = xp.exp(x - xp.amax(x, 1)[:, None])
    # A running sum, as a plain loop takes it. Each library's own sum rounds in its own way.
    return e / functools.reduce(operator.add, e.T)[:, None]


def _attention(xp: Any, narrow: Rounding, q: Array, k: Array, v: Array, scale: float) -> Array:
    if len(k) == 0:
        return xp.zeros_like(q)
    return narrow(_softmax(xp, narrow, scale * q @ k.T)) @ v


def _attention_baseline(torch: Any, q: Array, k: Array, v: Array, scale: float) -> Call:
    heads = q[None, None], k[None, None], v[None, None]
    return lambda: torch.nn.functional.scaled_dot_product_attention(*heads, scale=scale)


FORMULAS = {
    "matmul": Formula(lambda xp, narrow, a, b: a @ b, _matmul_baseline, "cuBLAS", _gemm_flops),
    "bias_relu": Formula(
        lambda xp, narrow, a, b, bias: (a @ b + bias).clip(min=0),
        _bias_relu_baseline,
        "cuBLAS + relu",
        _gemm_flops,
    ),
    "swiglu": Formula(
        _swiglu, _swiglu_baseline, "2 cuBLAS + silu", lambda a, b1, b2: 2 * _gemm_flops(a, b1)
    ),
    "softmax": Formula(
        _softmax,
        lambda torch, x: lambda: torch.softmax(x, 1),
        "torch.softmax",
        lambda x: 2 * 4 * x.shape[0] * x.shape[1],
        "TB/s",
    ),
    "attention": Formula(
        _attention, _attention_baseline, "torch SDPA", lambda q, k, *_: 2 * _gemm_flops(q, k.T)
    ),
}
