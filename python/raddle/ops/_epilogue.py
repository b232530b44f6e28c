"""What follows the sum of a matrix product: a bias, an activation and the result's type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import raddle as rd
from raddle.dtypes import as_dtype

Activation = Callable[[rd.Tile], Any]


def _gelu_tanh(x: rd.Tile) -> Any:
    return 0.5 * x * (1 + rd.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ACTIVATIONS: dict[str, Activation] = {
    "relu": lambda x: rd.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + rd.erf(x * math.sqrt(0.5))),
    "gelu_tanh": _gelu_tanh,
    "silu": lambda x: x / (1 + rd.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + rd.exp(-x)),
    "tanh": rd.tanh,
}


def find_activation(activation: str | Activation | None) -> Activation | None:
    if activation is None or callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        known = ", ".join(ACTIVATIONS)
        raise ValueError(
            f"`activation` is {activation!r}, but must be a function or one of {known}"
        )
    return ACTIVATIONS[activation]


def result_dtype(out_dtype: Any, default: rd.DType) -> rd.DType:
    try:
        return default if out_dtype is None else as_dtype(out_dtype)
    except TypeError as error:
        raise TypeError(f"`out_dtype`: {error}") from None


def finish(
    c: rd.Array,
    offsets: Sequence[Any],
    total: Any,
    bias: rd.Array | None,
    activation: Activation | None,
) -> None:
    """In a kernel, stores `activation(total + bias)` into one matrix of `c`."""
    *batch, m, n = offsets
    x = total if bias is None else total + bias.load(n, total.shape[1])
    y = x if activation is None else activation(x)
    if not isinstance(y, rd.Tile) or y.shape != x.shape:
        raise ValueError(f"`activation` must work element by element, but turns {x} into {y}")
    c[*batch].store((m, n), y)
