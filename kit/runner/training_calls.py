"""Attention's backward pass beside cuDNN's, and packed sequences beside cuDNN on each alone.

A shape is the sequences, their length, the heads, the key heads and D. Packed sequences have that
length on average. The speed counts five products for the backward pass and two for the forward one,
and half of that under a causal mask.
"""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from runner.trials import LibraryCall, Trial

_SMALL = (2, 70, 2, 1, 128)
_LONG, _NARROW, _SHARED = (1, 16384, 16, 16, 128), (1, 16384, 32, 32, 64), (4, 4096, 32, 8, 128)
_PACKED = (8, 4096, 16, 16, 128)


@dataclass(frozen=True)
class Form:
    causal: bool
    is_packed: bool = False
    is_backward: bool = True
    deterministic: bool = False

    def lengths(self, count: int, length: int) -> list[int]:
        """Packed ones rise evenly, from near 0 to near twice the mean."""
        ends = [length * i * i // count if self.is_packed else length * i for i in range(count + 1)]
        return [stop - start for start, stop in itertools.pairwise(ends)]

    def rows(self, count: int, length: int) -> tuple[int, ...]:
        return (count * length,) if self.is_packed else (count, length)

    def calls(self, rd: Any) -> tuple[Any, Any]:
        if self.is_packed:
            return rd.ops.attention_varlen, rd.ops.attention_varlen_backward
        return rd.ops.attention, rd.ops.attention_backward


def _compile(form: Form, rd: Any, target: str, count: int, length: int, *heads: int) -> None:
    (*rows, last), (many, few, size) = form.rows(count, length), heads
    do, q, k, v, o = (
        rd.Spec((*rows, last, each, size), rd.bfloat16) for each in (many, many, few, few, many)
    )
    offsets = [rd.Spec((count + 1,), rd.int32) for _ in range(2 * form.is_packed)]
    (forward, backward), options = form.calls(rd), {"causal": form.causal, "target": target}
    rd.compile(forward, q, k, v, *offsets, return_lse=True, **options)
    if form.is_backward:
        arrays = do, q, k, v, o, rd.Spec((*rows, many, last), rd.float32), *offsets
        rd.compile(backward, *arrays, deterministic=form.deterministic, **options)


def _formula(torch: Any, form: Form, dtype: Any, do: Any, *inputs: Any) -> list[Any]:
    """The result, or the gradients, for one key head of one sequence."""
    q, k, v = (x.to(dtype).requires_grad_() for x in inputs)
    gradients = []
    for own, given in zip(q.unbind(1), do.to(dtype).unbind(1), strict=True):
        scores = own @ k[:, 0].T * q.shape[-1] ** -0.5
        if form.causal:
            scores = scores.masked_fill(torch.ones_like(scores).bool().triu(1), -torch.inf)
        o = scores.softmax(-1) @ v[:, 0]
        gradients.append(torch.autograd.grad(o, (q, k, v), given) if form.is_backward else o)
    if form.is_backward:
        return [sum(parts) for parts in zip(*gradients, strict=True)]
    return [torch.stack(gradients, 1).detach()]


def _prepare(
    form: Form, torch: Any, rd: Any, device: str, count: int, length: int, *heads: int
) -> Trial:
    (many, few, size), lengths = heads, form.lengths(count, length)
    do, q, k, v = (
        torch.randn(*form.rows(count, length), each, size, device=device).bfloat16()
        for each in (many, many, few, few)
    )
    ends = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)
    offsets, (forward, backward) = (ends, ends.clone()) if form.is_packed else (), form.calls(rd)
    run = functools.partial(forward, q, k, v, *offsets, causal=form.causal, return_lse=True)
    if form.is_backward:
        options = {"causal": form.causal, "deterministic": form.deterministic}
        run = functools.partial(backward, do, q, k, v, *run(), *offsets, **options)

    def pieces(*arrays: Any) -> Iterator[tuple[Any, ...]]:
        cut = [x.reshape(count * length, -1, size).split(lengths) for x in arrays]
        for sequence in zip(*cut, strict=True):
            yield from zip(*(x.chunk(few, 1) for x in sequence), strict=True)

    def measure(results: Any) -> tuple[float, float]:
        results = results if form.is_backward else results[:1]
        errors = torch.zeros(len(results), 2, dtype=torch.float64, device=device)
        for piece in pieces(do, q, k, v, *results):
            types = torch.float64, torch.bfloat16
            exact, plain = (_formula(torch, form, dtype, *piece[:4]) for dtype in types)
            for worst, right, *others in zip(errors, exact, piece[4:], plain, strict=True):
                worst.copy_(worst.maximum(torch.stack([(x - right).abs().max() for x in others])))
        error, allowed = errors[(errors[:, 0] / errors[:, 1]).argmax()].tolist()
        return error, allowed

    def baseline() -> Callable[[], object]:
        choice = importlib.import_module("torch.nn.attention")
        is_cudnn = device == "cuda" and not torch.version.hip
        backend = getattr(choice.SDPBackend, "CUDNN_ATTENTION" if is_cudnn else "FLASH_ATTENTION")
        cut = [x[None].split(lengths, 1) if form.is_packed else [x] for x in (do, q, k, v)]
        batches = [
            [x.transpose(1, 2).detach().requires_grad_(form.is_backward) for x in batch]
            for batch in zip(*cut, strict=True)
        ]
        attend = torch.nn.functional.scaled_dot_product_attention

        def attend_all() -> list[Any]:
            with choice.sdpa_kernel(backend):
                return [
                    attend(*x[1:], is_causal=form.causal, enable_gqa=many > few) for x in batches
                ]

        if not form.is_backward:
            return attend_all
        results, inputs = attend_all(), [x for batch in batches for x in batch[1:]]
        given = [batch[0].detach() for batch in batches]
        return lambda: torch.autograd.grad(results, inputs, given, retain_graph=True)

    products = (5 if form.is_backward else 2) / (1 + form.causal)
    work = 2 * products * many * size * sum(each**2 for each in lengths) / 1e12
    is_atomic = form.is_backward and not form.deterministic
    return Trial(run, measure, baseline, work, 2 + form.is_backward, same_bits=not is_atomic)


def _call(name: str, form: Form, timed: dict[tuple[int, ...], float | None]) -> LibraryCall:
    steps = functools.partial(_compile, form), functools.partial(_prepare, form)
    return LibraryCall(name, *steps, "cuDNN", "TFLOP/s", checked=[_SMALL], timed=timed)


CALLS = [
    _call("attention_backward", Form(causal=False), {_LONG: 0.9}),
    _call(
        "attention_backward_causal", Form(causal=True), {_LONG: 0.9, _NARROW: 0.9, _SHARED: None}
    ),
    _call("attention_backward_deterministic", Form(causal=True, deterministic=True), {_LONG: None}),
    _call(
        "attention_varlen", Form(causal=True, is_packed=True, is_backward=False), {_PACKED: None}
    ),
    _call("attention_varlen_backward", Form(causal=True, is_packed=True), {_PACKED: None}),
]
