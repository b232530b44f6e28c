"""What follows the sum of a matrix product: a bias, an activation and the result's type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import raddle as rd
from raddle.dtypes import as_dtype
from raddle.language.builder import current
from raddle.language.ir import Line

Activation = Callable[[rd.Tile], Any]

_FOREIGN = ("cupy", "jax", "math", "numpy", "scipy", "torch")
_MIXING = ("tile.dot", "tile.reduce", "tile.scan", "tile.sort")


def _gelu_tanh(x: rd.Tile) -> Any:
    return 0.5 * x * (1 + rd.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def sigmoid(x: rd.Tile) -> Any:
    return rd.reciprocal(1 + rd.exp(-x))


def silu(x: rd.Tile) -> Any:
    return x * sigmoid(x)


ACTIVATIONS: dict[str, Activation] = {
    "relu": lambda x: rd.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1 + rd.erf(x * math.sqrt(0.5))),
    "gelu_tanh": _gelu_tanh,
    "silu": silu,
    "sigmoid": sigmoid,
    "tanh": rd.tanh,
}


def find_activation(activation: str | Activation | None) -> Activation | None:
    known = ", ".join(ACTIVATIONS)
    if callable(activation):
        module = getattr(activation, "__module__", None) or type(activation).__module__
        if (package := module.partition(".")[0]) in _FOREIGN:
            raise TypeError(
                f"`activation` is a function of {package}, which cannot take a tile; pass one of "
                f"{known}, or a function in the kernel language"
            )
    if activation is None or callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        raise ValueError(
            f"`activation` is {activation!r}, but must be a function or one of {known}"
        )
    return ACTIVATIONS[activation]


def result_dtype(out_dtype: Any, default: rd.DType) -> rd.DType:
    try:
        return default if out_dtype is None else as_dtype(out_dtype)
    except TypeError as error:
        raise TypeError(f"`out_dtype`: {error}") from None


def _find_mixing(ops: Sequence[Any]) -> str | None:
    """The first op that combines several elements of a tile."""
    names = (op.text.split()[0] for op in ops if isinstance(op, Line))
    return next((name for name in names if name in _MIXING), None)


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
    first = len(current().block)
    y = x if activation is None else activation(x)
    if not isinstance(y, rd.Tile) or y.shape != x.shape:
        raise ValueError(f"`activation` must work element by element, but turns {x} into {y}")
    if mixing := _find_mixing(current().block[first:]):
        raise ValueError(
            f"`activation` must work element by element, but uses {mixing}, which would see only "
            "one tile of the result"
        )
    if not (y.dtype.is_float or c.dtype.is_float) and c.dtype is not rd.bool:  # else a cast wraps
        y = rd.maximum(y, c.dtype.min) if c.dtype.min > y.dtype.min else y
        y = rd.minimum(y, c.dtype.max) if c.dtype.max < y.dtype.max else y
    c[*batch].store((m, n), y)
