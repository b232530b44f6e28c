"""Decoding over a paged cache beside a plain copy, and attention's variants beside PyTorch's.

A shape is the batch, the keys, the query heads, the key heads and the size of a page, which is 0
for attention with as many queries as keys. Heads have 128 elements.
"""

import functools
from collections.abc import Callable
from typing import Any

from runner.trials import LibraryCall, Trial

SIZE = 128
# Of the speed of a copy.
_DECODE_GOAL = 0.85
# Of a long sequence, the last so many queries are checked.
_CHECKED_QUERIES = 256


def _alibi(s: Any, b: Any, h: Any, i: Any, j: Any, slopes: Any) -> Any:
    return s + slopes.gather(h) * (j - i)


def _call_of(rd: Any, form: str, paged: bool, make: Callable[..., Any]) -> tuple[Any, Any]:
    """The function and its options. `make(n)` gives a float32 vector."""
    options: dict[str, Any] = {"causal": True}
    if form == "fp8":
        options |= {name: make(1) for name in ("q_scale", "k_scale", "v_scale")[paged:]}
    elif form == "alibi":
        options |= {"score_mod": _alibi, "extra": (make(64),)}
    return rd.ops.attention_paged if paged else rd.ops.attention, options


def _compile(
    form: str, rd: Any, target: str, batch: int, keys: int, heads: int, kv_heads: int, page: int
) -> None:
    stored = rd.float8_e4m3fn if form == "fp8" else rd.bfloat16
    function, options = _call_of(rd, form, page > 0, lambda n: rd.Spec((n,), rd.float32))
    if page:
        q = rd.Spec((batch, 1, heads, SIZE), rd.bfloat16)
        k = rd.Spec((batch * keys // page, page, kv_heads, SIZE), stored)
        tables = [rd.Spec(shape, rd.int32) for shape in ((batch, keys // page), (batch,))]
    else:
        q, k = (rd.Spec((batch, keys, n, SIZE), stored) for n in (heads, kv_heads))
        tables = []
    rd.compile(function, q, k, k, *tables, target=target, **options)


def _formula(torch: Any, arrays: Any, options: Any, precise: Any, narrow: Any) -> Any:
    """Causal attention of one sequence, whose queries are its last tokens."""
    q, k, v = (
        x.to(precise).transpose(0, 1) * options.get(f"{name}_scale", 1)
        for name, x in zip("qkv", arrays, strict=True)
    )
    heads, queries, _ = q.shape
    j = torch.arange(k.shape[1], device=q.device)
    ahead = j - j[-queries:, None]
    scores = (q.reshape(len(k), -1, SIZE) @ k.mT).view(heads, queries, -1) * SIZE**-0.5
    for slopes in options.get("extra", ()):
        scores += slopes[:heads, None, None] * ahead
    weights = scores.masked_fill(ahead > 0, -torch.inf).softmax(-1).to(narrow).to(precise)
    return (weights.view(len(k), -1, len(j)) @ v).view(q.shape).transpose(0, 1).to(narrow)


def _prepare(form: str, torch: Any, rd: Any, device: str, *shape: int) -> Trial:
    batch, keys, heads, kv_heads, page = shape
    stored = torch.float8_e4m3fn if form == "fp8" else torch.bfloat16
    function, options = _call_of(rd, form, page > 0, lambda n: 0.5 + torch.rand(n, device=device))

    def draw(dtype: Any, *extents: int) -> Any:
        return torch.randn((*extents, SIZE), dtype=torch.bfloat16, device=device).to(dtype)

    if page:
        q = draw(torch.bfloat16, batch, 1, heads)
        k, v = (draw(stored, batch * keys // page, page, kv_heads) for _ in range(2))
        table = torch.randperm(len(k), dtype=torch.int32, device=device).view(batch, -1)
        lengths = torch.randint(1 if form == "ragged" else keys - 7, keys + 1, (batch,))
        tables = [table, lengths.to(device, torch.int32)]
        live = 2 * int(lengths.sum()) * k[0, 0].nbytes
    else:
        q, k, v = (draw(stored, batch, keys, n) for n in (heads, kv_heads, kv_heads))
        tables = []

    def sequence(x: Any, b: int) -> Any:
        if not page:
            return x[b]
        return x.view(torch.uint8)[table[b].long()].view(stored).flatten(0, 1)[: lengths[b]]

    def measure(o: Any) -> tuple[float, float]:
        errors = []
        for b in range(batch):
            arrays = q[b, -_CHECKED_QUERIES:], sequence(k, b), sequence(v, b)
            exact = _formula(torch, arrays, options, torch.float64, torch.float64)
            plain = _formula(torch, arrays, options, torch.float32, torch.bfloat16)
            errors.append(torch.stack([o[b, -_CHECKED_QUERIES:] - exact, plain - exact]))
        ours, theirs = torch.stack(errors, 1).flatten(1).abs().amax(1).tolist()
        return ours, theirs

    def baseline() -> Callable[[], object]:
        if page:  # it reads half the bytes and writes the other half
            source, copy = torch.zeros((2, live // 32 * 16), dtype=torch.uint8, device=device)
            return lambda: copy.copy_(source)
        arrays = [x.bfloat16().transpose(1, 2) for x in (q, k, v)]
        attend = torch.nn.functional.scaled_dot_product_attention
        return lambda: attend(*arrays, is_causal=True, enable_gqa=True)

    work = live if page else 2 * batch * heads * keys**2 * SIZE
    return Trial(lambda: function(q, k, v, *tables, **options), measure, baseline, work / 1e12)


def _call(name: str, form: str, checked: Any, timed: Any) -> LibraryCall:
    steps = functools.partial(_compile, form), functools.partial(_prepare, form)
    peer = ("a copy", "TB/s") if checked[-1] else ("PyTorch's attention in bf16", "TFLOP/s")
    return LibraryCall(name, *steps, *peer, checked=[checked], timed=timed)


_SMALL, _BATCH = (2, 2048, 4, 1, 16), (64, 8192, 32, 8, 16)
_LONG, _SINGLE_SLOTS = (1, 262_144, 32, 8, 16), (64, 8192, 32, 8, 1)
CALLS = [
    _call("decode", "bf16", _SMALL, dict.fromkeys([_BATCH, _LONG, _SINGLE_SLOTS], _DECODE_GOAL)),
    _call("decode_ragged", "ragged", _SMALL, {_BATCH: _DECODE_GOAL}),
    _call("decode_fp8", "fp8", _SMALL, {_BATCH: _DECODE_GOAL}),
    *(
        _call(f"attention_{form}", form, (1, 150, 2, 2, 0), {(1, 16_384, 16, 16, 0): None})
        for form in ("fp8", "alibi")
    ),
]
