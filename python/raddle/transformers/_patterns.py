"""Turns a model's mask into bounds, once for each forward pass, so that kernels can skip steps."""

from __future__ import annotations

import dataclasses
import inspect
import warnings
from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from transformers import masking_utils

import raddle as rd

_NOT_A_TENSOR = (
    "this model computes with its attention mask, and does not leave that to the attention "
    "interface of transformers, so it cannot use Raddle's attention; choose another "
    "attn_implementation"
)


@dataclasses.dataclass
class Pattern:
    """Stands in for a mask. With no offsets, the last query stands at the last key."""

    causal: bool = False
    window: tuple[int, int] | None = None
    # Those of `attention_varlen`, for the whole batch as one run of queries and one of keys.
    offsets: tuple[Any, Any] | None = None
    # Each sequence's first key and its end, if `attention_paged` means the same with them.
    bounds: tuple[Any, Any] | None = None
    # Which sequence each token is of, where a row holds several.
    documents: Any = None
    # transformers asks this of a mask that `generate` made ahead.
    ndim = 4

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"the mask has no attribute {name!r}: {_NOT_A_TENSOR}")

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(_NOT_A_TENSOR)

    __getitem__ = __invert__ = __add__ = __mul__ = __rmul__ = __rsub__ = __torch_function__

    def absorb(self, function: Any) -> bool:
        """Narrows the pattern by one of transformers' mask functions, if it is a known one."""
        if getattr(function, "__module__", None) != masking_utils.__name__:
            return False
        name = function.__qualname__.partition(".")[0]
        try:
            return self._absorb(name, inspect.getclosurevars(function).nonlocals)
        except KeyError:  # another version of transformers has renamed a variable
            return False

    def _absorb(self, name: str, captured: Mapping[str, Any]) -> bool:
        match name:
            case "causal_mask_function":
                self.causal = True
            case "bidirectional_mask_function":
                pass
            case "and_masks":
                return all(map(self.absorb, captured["mask_functions"]))
            case "remap_positions_for_packed_sequence":  # it shifts both indices alike
                return self.absorb(captured["mask_function"])
            case "sliding_window_overlay" if self.window is None:
                self.window = captured["sliding_window"] - 1, -1
            case "sliding_window_bidirectional_overlay" if self.window is None:
                self.window = (captured["sliding_window"],) * 2
            case "packed_sequence_mask_function" if self.documents is None:
                self.documents = captured["packed_sequence_mask"]
            case _:
                return False
        return True

    def confine(self, live: Any, queries: int, lead: Any) -> bool:
        """To the keys in `live[B, Sk]`, if those have no gaps. Query 0 stands at key `lead`."""
        batch, keys = live.shape
        is_placed = self.causal or self.window is not None
        start = live.int().argmax(1)
        stop = start + live.sum(1)
        has_no_gap = (live.flip(1).int().argmax(1) == keys - stop) | (start == stop)
        ends_with_queries = stop == lead + queries
        facts = [has_no_gap, ends_with_queries, stop - start == keys, stop <= lead + queries]
        # The only wait for the device.
        no_gap, is_flush, is_whole, is_behind = torch.stack(facts).all(1).tolist()
        if not no_gap or (is_placed and not is_behind):
            return False
        if is_flush or not is_placed:
            self.bounds = start, stop
            if is_whole:
                return True

        row = torch.arange(batch, device=live.device)
        first, last = 0, queries
        if is_placed:
            first, last = ((each - lead).clamp(0, queries) for each in (start, stop))
        first, last = first + row * queries, last + row * queries
        start, stop = start + row * keys, stop + row * keys
        # Before each sequence come queries with no keys, and then keys with no queries.
        before = torch.nn.functional.pad(stop[:-1], (1, 0))
        of_queries, of_keys = (
            torch.nn.functional.pad(torch.stack(ends, 1).flatten(), (1, 0))
            for ends in ((first, first, last), (before, start, stop))
        )
        self.offsets = of_queries, of_keys
        return True


def _find_offsets(documents: Any) -> Any:
    starts = documents.diff(prepend=documents[:, :1] - 1).flatten().nonzero()[:, 0]
    return torch.nn.functional.pad(starts, (0, 1), value=documents.numel())


def describe_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any = 0,
    kv_offset: Any = 0,
    mask_function: Any = masking_utils.causal_mask_function,
    attention_mask: Any = None,
    **others: Any,
) -> Any:
    """A `Pattern`, or else the mask itself, `[B, 1, Sq, Sk]`. Takes what `sdpa_mask` does."""
    if isinstance(attention_mask, Pattern):
        return attention_mask
    pattern, lead, device = Pattern(), q_offset - kv_offset, others.get("device")
    if pattern.absorb(mask_function):
        if pattern.documents is None:
            live = torch.ones((batch_size, kv_length), dtype=torch.bool, device=device)
            positions = torch.arange(kv_length, device=device)
            if attention_mask is not None:
                padded = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
                live = live & padded[:, positions + kv_offset]
            if pattern.causal:  # a static cache has slots that are not yet written
                live = live & (positions < lead + q_length)
            if pattern.confine(live, q_length, lead):
                return pattern
        elif attention_mask is None and q_length == kv_length:
            pattern.offsets = (_find_offsets(pattern.documents),) * 2
            return pattern

    message = "attention reads this model's mask element by element and skips no step, because "
    message += "it is not causal, sliding or packed, or its padding lies between tokens"
    warnings.warn(message, rd.FallbackWarning, stacklevel=1)
    others |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    extents = batch_size, q_length, kv_length, q_offset, kv_offset
    return masking_utils.sdpa_mask(*extents, mask_function, attention_mask, **others)
