"""The function that a model's attention layers call."""

from __future__ import annotations

from typing import Any

import torch

import raddle as rd
from raddle.transformers._patterns import Pattern

_UNSUPPORTED = {"s_aux": "attention sinks", "position_bias": "a learned position bias"}


def _shows(b: Any, h: Any, i: Any, j: Any, mask: rd.Array) -> Any:
    return mask.gather((b, h, i, j))


def _adds(s: Any, b: Any, h: Any, i: Any, j: Any, mask: rd.Array) -> Any:
    # Masks spell "hidden" as the least number of their type, which for float16 is not very low.
    bias = mask.gather((b, h, i, j)).astype(rd.float32)
    return s + rd.where(bias <= mask.dtype.min, -rd.inf, bias)


def _refuse(dropout: float, others: dict[str, Any]) -> None:
    lacking = [what for name, what in _UNSUPPORTED.items() if others.get(name) is not None]
    lacking += ["dropout"] * (dropout > 0)
    lacking += ["continuous batching"] * ("Paged" in type(others.get("cache")).__name__)
    if lacking:
        raise NotImplementedError(
            f"Raddle's attention does not support {lacking[0]}; choose another attn_implementation"
        )


def _narrow(x: Any) -> Any:
    if torch.is_autocast_enabled(x.device.type):
        x = x.to(torch.get_autocast_dtype(x.device.type))
    if x.dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(
            f"Raddle's attention needs float16 or bfloat16, but the model computes in {x.dtype}; "
            "load it with dtype=torch.bfloat16, or run it under torch.autocast"
        )
    return x


def _guess_pattern(module: Any, others: dict[str, Any]) -> Pattern:
    """For a model that makes no mask."""
    causal, reach = others.get("is_causal"), others.get("sliding_window")
    causal = getattr(module, "is_causal", True) if causal is None else causal
    return Pattern(bool(causal), (reach - 1,) * 2 if isinstance(reach, int) else reach)


def attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    **others: Any,
) -> tuple[Any, None]:
    """Takes `[B, H, S, D]`, and gives `[B, S, H, D]` and no weights."""
    _refuse(dropout, others)
    q, k, v = arrays = [_narrow(x).transpose(1, 2) for x in (query, key, value)]
    options: dict[str, Any] = {"scale": scaling, "softcap": softcap}
    if isinstance(attention_mask, torch.Tensor):
        if attention_mask.dtype != torch.bool and not attention_mask.is_floating_point():
            raise TypeError(
                f"a mask of rank 4 is {attention_mask.dtype}, but must be bool or float"
            )
        mask = attention_mask[..., : k.shape[1]].expand(*query.shape[:3], k.shape[1])
        options |= {"mask_mod": _shows} if mask.dtype == torch.bool else {"score_mod": _adds}
        return rd.ops.attention(q, k, v, extra=(mask,), **options), None

    pattern = attention_mask or _guess_pattern(module, others)
    options |= {"causal": pattern.causal, "window": pattern.window}
    offsets = pattern.offsets
    if offsets is None and others.get("cu_seq_lens_q") is not None:
        offsets = others["cu_seq_lens_q"], others["cu_seq_lens_k"]
    elif pattern.bounds and q.shape[1] < k.shape[1] and not any(x.requires_grad for x in arrays):
        starts, lengths = pattern.bounds
        return rd.ops.attention_paged(q, k, v, None, lengths, starts=starts, **options), None
    if offsets is None:
        return rd.ops.attention(q, k, v, **options), None
    packed = rd.ops.attention_varlen(*[x.flatten(0, 1) for x in arrays], *offsets, **options)
    return packed.unflatten(0, q.shape[:2]), None
