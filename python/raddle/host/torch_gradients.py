"""The formulas by which autograd differentiates the library's operators.

A formula gets a call's arguments by name, as the operator took them, and calls only operators, so
that torch.compile can trace it. It leaves out any gradient that it cannot give, and if it can give
none it says when that is so, as in "for fp8".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch

aten: Any = torch.ops.aten
library: Any = torch.ops.raddle


class Call(NamedTuple):
    arguments: dict[str, Any]
    # Empty unless the formula keeps them.
    results: Sequence[Any]
    # The names of the arguments that require grad.
    wanted: Collection[str]


class Formula(NamedTuple):
    # Takes a call and the gradient of each result, which is None if nothing used that.
    differentiate: Callable[[Call, Sequence[Any]], dict[str, Any] | str]
    # A flag that has the operator also return what the formula needs. Results are then kept.
    saves: str | None = None


def _as_operand(gradient: Any) -> Any:
    """A sum's gradient is one broadcast element, which only the slow copy could read."""
    strides = gradient.stride()
    is_plain = 1 in strides[-2:] and 0 not in strides
    return gradient if is_plain else gradient.contiguous()


def _attention(forward: str) -> Formula:
    def differentiate(call: Call, gradients: Sequence[Any]) -> dict[str, Any] | str:
        backward = getattr(library, f"{forward}_backward").default
        known = {each.name for each in backward._schema.arguments} - {"mapping"}
        dtype = call.arguments["q"].dtype
        if dtype.itemsize == 1:
            return "for fp8"
        given = {name: value for name, value in call.arguments.items() if name in known}
        results = call.results
        if len(results) == 1:  # the operator itself was called, and without return_lse
            results = getattr(library, forward)(**{**call.arguments, "return_lse": True})
        do, dlse = (*gradients, None)[:2]
        o = results[0].to(dtype)
        dq, dk, dv = backward(
            do=torch.zeros_like(o) if do is None else _as_operand(do.to(dtype)),
            o=o,
            lse=results[1],
            dlse=dlse,
            deterministic=torch.are_deterministic_algorithms_enabled(),
            **given,
        )
        return {"q": dq, "k": dk, "v": dv}

    return Formula(differentiate, saves="return_lse")


# From the gradient of an activation's result and its argument, to the gradient of that.
_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    "relu": lambda g, x: aten.threshold_backward(g, x, 0),
    "gelu": aten.gelu_backward,
    "gelu_tanh": lambda g, x: aten.gelu_backward(g, x, approximate="tanh"),
    "silu": lambda g, x: g * x.sigmoid() * (1 + x * (-x).sigmoid()),
    "sigmoid": lambda g, x: aten.sigmoid_backward(g, x.sigmoid()),
    "tanh": lambda g, x: aten.tanh_backward(g, x.tanh()),
}


def _product_like(x: Any, left: Any, right: Any, precision: str | None) -> Any:
    """`left @ right`, summed over the axes along which `x` was broadcast."""
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if batch == x.shape[:-2]:
        return library.matmul(left, right, precision=precision)
    whole = library.matmul(left, right, out_dtype=torch.float32, precision=precision)
    return whole.sum_to_size(x.shape).to(x.dtype)


def _matmul(call: Call, gradients: Sequence[Any]) -> dict[str, Any] | str:
    names = "a", "b", "bias", "activation", "precision"
    a, b, bias, activation, precision = (call.arguments[name] for name in names)
    if a.element_size() == 1:
        return "for operands of 8 bits"
    if activation not in (None, *_SLOPES):
        return "through an activation that is a function"
    [g] = gradients
    if activation:
        wide = {"bias": bias, "out_dtype": torch.float32, "precision": precision}
        g = _SLOPES[activation](g.float(), library.matmul(a, b, **wide))
    found = {}
    if "bias" in call.wanted:
        found["bias"] = g.sum(tuple(range(g.ndim - 1)), dtype=torch.float32).to(bias.dtype)
    g = _as_operand(g.to(a.dtype))
    if "a" in call.wanted:
        found["a"] = _product_like(a, g, b.mT, precision)
    if "b" in call.wanted:
        if b.ndim == 2:  # the sum over the batch is then a part of the product's
            a, g = (x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) for x in (a, g))
        found["b"] = _product_like(b, a.mT, g, precision)
    return found


FORMULAS = {
    "raddle::attention": _attention("attention"),
    "raddle::attention_varlen": _attention("attention_varlen"),
    "raddle::matmul": Formula(_matmul),
}
