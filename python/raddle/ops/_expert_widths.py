"""Quantizes experts, and chooses a width for each by the error that it causes.

This is work for before a model is served: it waits for the device.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import raddle as rd
from raddle.ops._mixed_weights import MixedWeights, mix
from raddle.ops._moe import moe
from raddle.ops._quantize import QuantizedWeights, quantize

# Each expert is also tried on this many tokens that the router may not have sent it.
_PROBES = 8


def _as_widths(name: str, given: Any) -> Any:
    """An integer or a list of them, from any such array too."""
    widths = given.tolist() if hasattr(given, "tolist") else given
    try:
        is_one = not isinstance(widths, Iterable)
        each = [operator.index(bits) for bits in ([widths] if is_one else widths)]
    except TypeError:
        raise TypeError(f"`{name}` is {given!r}, but must hold integers") from None
    if not all(1 <= bits <= 8 for bits in each):
        raise ValueError(f"`{name}` is {given!r}, but must hold integers from 1 to 8")
    return each[0] if is_one else each


def quantize_experts(
    w1: Any,
    w2: Any,
    *,
    bits: int | Sequence[int],
    group_size: int = 128,
    exponent_bits: int = 0,
    mapping: Any = None,
) -> tuple[QuantizedWeights, QuantizedWeights] | tuple[MixedWeights, MixedWeights]:
    """`w1[E, 2I, H]` and `w2[E, H, I]` for `moe`, with one width or with one for each expert.

    Only widths that differ give `MixedWeights`, whose kernel is slower.
    """
    for name, w in ("w1", w1), ("w2", w2):
        if not hasattr(w, "swapaxes"):
            raise TypeError(f"`{name}` is a {type(w).__name__}, but must be an array")
    if w1.ndim != 3 or w2.ndim != 3 or w1.shape[0] != w2.shape[0]:
        raise ValueError(
            f"`w1` has shape {tuple(w1.shape)} and `w2` has shape {tuple(w2.shape)}, but they "
            "need the axes [E, 2I, H] and [E, H, I]"
        )
    first, second = w1.swapaxes(1, 2), w2.swapaxes(1, 2)
    each = _as_widths("bits", bits)
    options = {"group_size": group_size, "exponent_bits": exponent_bits, "mapping": mapping}
    if isinstance(each, list):
        if len(each) != w1.shape[0]:
            raise ValueError(f"`bits` has {len(each)} widths, but there are {w1.shape[0]} experts")
        if len(set(each)) > 1:
            if exponent_bits:
                raise ValueError("experts of several widths are integers, without `exponent_bits`")
            return mix(first, each, **options), mix(second, each, **options)
        each = max(each, default=8)
    options["bits"] = each
    return quantize(first, **options), quantize(second, **options)


@rd.kernel
def add_up_errors(
    exact: rd.Array, rounded: rd.Array, errors: rd.Array, WIDTH: rd.Const = 1024
) -> None:
    for row in rd.grid(exact.shape[0]):
        total = rd.zeros(WIDTH)
        for n in range(0, exact.shape[1], WIDTH):
            total += (
                rounded[row].load(n, WIDTH).astype(rd.float32) - exact[row].load(n, WIDTH)
            ) ** 2
        errors[row] = rd.sum(total)


def _to_host(array: Any) -> Any:
    import numpy as np  # `import raddle` does without it

    return np.array(array.tolist()).reshape(array.shape)


def _measure(x: Any, exact: Any, rounded: Any, ids: Any, mapping: Any) -> Any:
    """For each slot, the squared distance between what its expert gives in the two forms."""
    ones = rd.empty((x.shape[0], 1), rd.float32, like=x)
    ones[:] = 1
    errors = rd.empty(ids.shape, rd.float32, like=x)
    for j in range(ids.shape[1]):
        results = (moe(x, *w, ones, ids[:, j : j + 1], mapping=mapping) for w in (exact, rounded))
        add_up_errors(*results, errors[:, j], mapping=mapping)
    return _to_host(errors)


def measure_expert_errors(
    x: Any,
    w1: Any,
    w2: Any,
    weights: Any,
    ids: Any,
    widths: Sequence[int],
    group_size: int,
    mapping: Any = None,
) -> Any:
    """`[E, widths]`: the squared error that an expert of that width adds to the layer's result."""
    import numpy as np

    experts, probes = w1.shape[0], min(x.shape[0], _PROBES)
    probe_x = rd.empty((experts, probes, x.shape[1]), x.dtype, like=x)
    probe_ids = rd.empty((experts, probes), rd.int32, like=x)
    probe_x[:] = x[:probes]
    for e in range(experts):
        probe_ids[e] = e
    probe_x, probe_ids = probe_x.reshape(-1, x.shape[1]), probe_ids.reshape(-1, 1)

    owners = _to_host(ids)
    is_served = (owners >= 0) & (owners < experts)
    if not is_served.any():
        raise ValueError("`ids` sends no token to any expert, so there is no error to measure")
    shares = _to_host(weights)[is_served] ** 2
    errors = np.empty((experts, len(widths)))
    for column, bits in enumerate(widths):
        rounded = quantize_experts(w1, w2, bits=bits, group_size=group_size, mapping=mapping)
        seen = _measure(x, (w1, w2), rounded, ids, mapping)[is_served]
        # As if each expert got one more token, so that none counts for nothing.
        prior = _measure(probe_x, (w1, w2), rounded, probe_ids, mapping)
        errors[:, column] = np.bincount(owners[is_served], shares * seen, experts)
        errors[:, column] += shares.mean() * prior.reshape(experts, -1).mean(1)
    return errors


def spend_bits(errors: Any, widths: Sequence[int], total: int) -> list[int]:
    """The widths, of at most `total` together, whose errors have the least sum. A knapsack."""
    import numpy as np

    total = min(total, len(errors) * max(widths))
    least, choices = np.zeros(total + 1), []  # for the experts so far, by the bits allowed
    for own in errors:
        options = np.full((len(widths), total + 1), np.inf)
        for option, bits, error in zip(options, widths, own, strict=True):
            option[bits:] = least[: max(total + 1 - bits, 0)] + error
        least = options.min(0)
        choices.append(options.argmin(0).astype(np.uint8))
    chosen = []
    for choice in reversed(choices):
        chosen.append(widths[choice[total]])
        total -= chosen[-1]
    return chosen[::-1]


def _count_bytes(w1: Any, w2: Any, group_size: int) -> tuple[int, int]:
    """What the quantized experts take whatever their widths, and for each bit of one's width."""
    fixed = per_bit = 0
    for experts, columns, rows in (w1.shape, w2.shape):
        shape = experts, rows, columns
        one: Any = QuantizedWeights.spec(shape, w1.dtype, bits=1, group_size=group_size)
        fixed += math.prod(one.scales.shape) * one.scales.dtype.itemsize + 4 * (experts + 1)
        per_bit += math.prod(one.codes.shape[1:]) * 4
    return fixed, per_bit


def choose_expert_bits(
    x: Any,
    w1: Any,
    w2: Any,
    weights: Any,
    ids: Any,
    *,
    budget: int,
    widths: Sequence[int] = (2, 3, 4, 8),
    group_size: int = 128,
    mapping: Any = None,
) -> list[int]:
    """One of `widths` for each expert, so that `quantize_experts` needs at most `budget` bytes.

    The other arguments are those of `moe`, on tokens like those to come. The choice has the least
    sum of the experts' squared errors on them.
    """
    if not isinstance(widths := _as_widths("widths", widths), list) or not widths:
        raise ValueError(f"`widths` is {widths}, but must list at least one width")
    widths = sorted(set(widths))
    if isinstance(w1, tuple) or isinstance(w2, tuple):
        raise TypeError("`w1` and `w2` must be the experts before they are quantized")
    # The result is integers, so no gradient is lost.
    x, w1, w2, weights = (a.detach() if hasattr(a, "detach") else a for a in (x, w1, w2, weights))
    moe(x, w1, w2, weights, ids, mapping=mapping)  # for its checks of the arguments
    fixed, per_bit = _count_bytes(w1, w2, group_size)
    if budget < (least := fixed + w1.shape[0] * widths[0] * per_bit):
        raise ValueError(f"`budget` is {budget} bytes, but {widths[0]} bits a weight take {least}")
    errors = measure_expert_errors(x, w1, w2, weights, ids, widths, group_size, mapping)
    if not math.isfinite(errors.sum()):
        raise ValueError("the experts' errors are not finite; see to `x`, `w1` and `w2`")
    return spend_bits(errors, widths, (int(budget) - fixed) // max(per_bit, 1))
