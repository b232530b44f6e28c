"""Checks of the arguments of `ShardedMoE`."""

from __future__ import annotations

import operator
from typing import Any

import torch

from raddle.distributed._pages import CacheShape
from raddle.distributed._slots import OTHER, Layout

FLOATS = (torch.float16, torch.bfloat16, torch.float32)


def check_dtype(name: str, dtype: Any, *allowed: torch.dtype) -> None:
    if dtype not in allowed:
        raise TypeError(f"`{name}` is {dtype!r}, but must be {' or '.join(map(str, allowed))}")


def check_count(name: str, value: Any, ranks: int = 1) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}, but must be an integer") from None
    if count <= 0:
        raise ValueError(f"`{name}` is {count}, but must be positive")
    if count % ranks:
        raise ValueError(f"`{name}` is {count}, which {ranks} ranks cannot share evenly")
    return count


def check_layout(layout: Layout) -> None:
    if layout not in OTHER:
        raise ValueError(f'`layout` is {layout!r}, but must be "ep" or "tp"')


def check_tensor(name: str, tensor: Any, *dtypes: torch.dtype) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"`{name}` is a {type(tensor).__name__}, but must be a tensor")
    check_dtype(name, tensor.dtype, *dtypes)


def check_cache(cache: CacheShape, ranks: int) -> None:
    if not isinstance(cache, CacheShape):
        raise TypeError(f"`cache` is a {type(cache).__name__}, but must be a CacheShape")
    for name in ("pages", "page", "heads", "head_size"):
        check_count(f"cache.{name}", getattr(cache, name))
    if cache.heads % ranks and ranks % cache.heads:
        raise ValueError(
            f"`cache.heads` is {cache.heads}, but must be a multiple or a divisor of the "
            f"{ranks} ranks"
        )
    if not isinstance(cache.dtype, torch.dtype | None):
        raise TypeError(f"`cache.dtype` is {cache.dtype!r}, but must be one of PyTorch's types")


def check_tokens(
    x: torch.Tensor,
    weights: torch.Tensor,
    ids: torch.Tensor,
    max_tokens: int | None,
    hidden: int,
    dtype: torch.dtype,
    device: torch.device,
) -> None:
    check_tensor("x", x, dtype)
    check_tensor("weights", weights, *FLOATS)
    check_tensor("ids", ids, torch.int32, torch.int64)
    if x.ndim != 2 or x.shape[1] != hidden:
        raise ValueError(f"`x` has shape {tuple(x.shape)}, but needs (tokens, {hidden})")
    if ids.ndim != 2 or len(ids) != len(x) or not ids.shape[1] or weights.shape != ids.shape:
        raise ValueError(
            f"`weights` and `ids` have shapes {tuple(weights.shape)} and {tuple(ids.shape)}, "
            f"but both need ({len(x)}, k) with k > 0"
        )
    for name, tensor in (("x", x), ("weights", weights), ("ids", ids)):
        if tensor.device != device:
            raise ValueError(f"`{name}` is on {tensor.device}, not on {device}")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"`{name}` requires a gradient; call this under torch.no_grad()")
    if max_tokens is not None and len(x) > check_count("max_tokens", max_tokens):
        raise ValueError(f"`x` has {len(x)} tokens, but `max_tokens` is {max_tokens}")
