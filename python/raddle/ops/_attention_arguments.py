"""Checks of the arguments that the attention calls share."""

from __future__ import annotations

import numbers
from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOAT8, check_dtype
from raddle.ops._attention_scores import Options

HALVES = (rd.float16, rd.bfloat16)
LARGEST_HEAD = 256
# Factors in this range stay normal numbers in float32.
SMALLEST, LARGEST = 1e-18, 1e18
# Fused with its scale, a row's largest score leaves the exponential a rounding error and not 0.
# That grows with the scale, so one above this is applied first.
FUSED = 16


def check_heads(q: Any, k: Any, v: Any, names: tuple[str, str] = ("k", "v")) -> None:
    """The last two axes, which are the heads and their elements."""
    (heads, size), kv_heads = q.shape[-2:], k.shape[-2]
    if size > LARGEST_HEAD:
        raise ValueError(f"`q` has heads of size {size}, but the most is {LARGEST_HEAD}")

    def shapes() -> str:  # showing an extent ties the trace to it
        return f"`{names[0]}` has shape {k.shape} and `q` has shape {q.shape}"

    if k.shape[-1] != size:
        raise ValueError(f"{shapes()}, but their last axes must agree")
    if heads % kv_heads != 0 if kv_heads > 0 else heads > 0:
        raise ValueError(
            f"{shapes()}: {heads} query heads cannot share {kv_heads} key heads evenly"
        )
    check_like(names[1], v, names[0], k)


def check_like(name: str, x: Any, model_name: str, model: Any) -> None:
    check_dtype(name, x, (model.dtype,))
    if x.shape != model.shape:
        raise ValueError(
            f"`{name}` has shape {x.shape}, but needs the shape of `{model_name}`, {model.shape}"
        )


def check_arrays(q: Any, k: Any, v: Any, *, is_packed: bool = False, float8: bool = False) -> None:
    rank, axes = (3, "three axes [T, H, D]") if is_packed else (4, "four axes [B, S, H, D]")
    check_dtype("q", q, HALVES + FLOAT8 if float8 else HALVES)
    for name, x in (("q", q), ("k", k), ("v", v)):
        check_dtype(name, x, (q.dtype,))
        if x.ndim != rank:
            raise ValueError(f"`{name}` has rank {x.ndim}, but needs the {axes}")
    if not is_packed and k.shape[0] != q.shape[0]:
        raise ValueError(
            f"`k` has shape {k.shape} and `q` has shape {q.shape}, but their first axes must agree"
        )
    check_heads(q, k, v)


def check_flags(**flags: Any) -> None:
    for name, flag in flags.items():
        if flag not in (False, True):
            raise TypeError(f"`{name}` is {flag!r}, but must be True or False")


def _check_number(name: str, value: Any, least: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"`{name}` is {value!r}, but must be a number or None")
    if not least <= value <= LARGEST:
        raise ValueError(f"`{name}` is {value}, but must be from {least:g} to {LARGEST:g}")


def _sides(window: Any, causal: bool) -> tuple[Any, Any]:
    sides = (-1, -1) if window is None else window
    is_pair = isinstance(sides, tuple | list) and len(sides) == 2
    if not is_pair or not all(isinstance(side, numbers.Integral) for side in sides):
        raise TypeError(f"`window` is {window!r}, but must be two integers, (left, right)")
    if any(side < -1 for side in sides):
        raise ValueError(f"`window` is {window}, but a side must be 0 or more, or -1 for no limit")
    left, right = (None if side == -1 else side for side in sides)
    return left, 0 if causal else right


def read_options(head_size: Any, causal: bool, scale: Any, window: Any, softcap: Any) -> Options:
    """Checks a call's options, and fills in the defaults."""
    check_flags(causal=causal)
    left, right = _sides(window, causal)
    if scale is None:
        scale = max(int(head_size), 1) ** -0.5
    _check_number("scale", scale, -LARGEST)
    # FlashAttention spells "no cap" as 0.
    softcap = None if softcap == 0 else softcap
    if softcap is not None:
        _check_number("softcap", softcap, SMALLEST)
    is_late = (softcap is not None or scale >= SMALLEST) and -FUSED <= scale <= FUSED
    return Options(scale, softcap, left, right, is_late)
