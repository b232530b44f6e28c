"""What a call adds to attention: the scales of fp8 arrays, and functions for scores and masks."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import check_dtype
from raddle.ops._attention_scores import Scoring

Mod = Callable[..., Any]


class Variant(NamedTuple):
    """Kernels take the fields as arguments."""

    # None at all, or those of q, k and v, each None or [B, Hkv].
    scales: tuple[Any, ...]
    extra: tuple[Any, ...]
    # The score's function and the mask's, or None for either.
    mods: tuple[Mod | None, Mod | None]

    def apply(self, plain: Scoring, b: Any, group: Any, h: Any, i: Any) -> Scoring:
        """In a kernel, the scoring of the queries `i` in the heads `h`, of key head `group`."""
        of_q, of_k, gain = [1 if x is None else x[b, group] for x in self.scales or (None,) * 3]
        by = of_q * of_k
        scoring = plain.scaled(by, is_positive=False) if isinstance(by, rd.Tile) else plain
        (score_mod, mask_mod), extra = self.mods, self.extra
        if score_mod is not None:
            scoring = scoring._replace(
                modify=lambda s, j: _as_scores(score_mod(s, b, h, i, j, *extra), s), is_late=False
            )
        if mask_mod is not None:
            scoring = scoring._replace(shows=lambda j: _as_mask(mask_mod(b, h, i, j, *extra)))
        return scoring._replace(gain=gain)


def _as_scores(new: Any, old: rd.Tile) -> Any:
    if not (isinstance(new, float) or (isinstance(new, rd.Tile) and new.dtype is not rd.bool)):
        raise TypeError(f"`score_mod` must give scores, but gives {new}; pass a mask as `mask_mod`")
    return rd.broadcast_to(rd.float32(new), old.shape)


def _as_mask(seen: Any) -> Any:
    if not (isinstance(seen, bool) or (isinstance(seen, rd.Tile) and seen.dtype is rd.bool)):
        raise TypeError(f"`mask_mod` must give whether each key is seen, but gives {seen}")
    return seen


def _read_scale(name: str, scale: Any, scaled: Any, shape: tuple[Any, Any]) -> Any:
    if scale is None:
        return None
    if not scaled.dtype.is_float8:
        raise TypeError(f"`{name}` is for an fp8 array, but that is {scaled.dtype}")
    check_dtype(name, scale, [rd.float32])
    extents = zip(reversed(scale.shape), reversed(shape), strict=False)
    if scale.ndim > 2 or any(given != 1 and given != needed for given, needed in extents):
        raise ValueError(f"`{name}` has shape {scale.shape}, but must broadcast to {shape}")
    return scale.broadcast_to(shape)


def _broadcast_bias(item: Any, shape: tuple[Any, ...]) -> Any:
    """An array of rank 4 is taken for a bias or a mask. A gather would give 0 past an axis of 1."""
    if getattr(item, "ndim", 0) != 4:
        return item
    pairs = zip(item.shape, shape, strict=True)
    return item.broadcast_to(tuple(whole if own == 1 else own for own, whole in pairs))


def _check_mod(name: str, mod: Any, letters: str, extra: Any) -> None:
    try:
        if mod is not None:
            inspect.signature(mod).bind(*letters, *extra)
    except TypeError as error:
        raise TypeError(
            f"`{name}` must be a function of {', '.join(letters)} and the {len(extra)} items of "
            f"`extra`: {error}"
        ) from None


def read_variant(
    q: Any,
    k: Any,
    score_mod: Any,
    mask_mod: Any,
    extra: Any,
    scales: Any = (None,) * 3,
    positions: tuple[Any, Any] | None = None,
) -> Variant:
    """Checks a call's arguments. `scales` are those of q, k and v.

    `positions` are the numbers of values of `i` and `j`, if not those of the queries and the keys.
    """
    extra = () if extra is None else extra
    if not isinstance(extra, tuple | list):
        raise TypeError("`extra` must be a tuple of arrays and numbers")
    if extra and score_mod is None and mask_mod is None:
        raise TypeError("`extra` is passed on to `score_mod` and `mask_mod`, but both are None")
    _check_mod("score_mod", score_mod, "sbhij", extra)
    _check_mod("mask_mod", mask_mod, "bhij", extra)
    named = zip(("q_scale", "k_scale", "v_scale"), scales, (q, k, k), strict=True)
    views = tuple(_read_scale(*each, (q.shape[0], k.shape[-2])) for each in named)
    is_scaled = any(x is not None for x in views)
    shape = q.shape[0], q.shape[2], *(positions or (q.shape[1], k.shape[1]))
    extra = tuple(_broadcast_bias(item, shape) for item in extra)
    return Variant(views if is_scaled else (), extra, (score_mod, mask_mod))
