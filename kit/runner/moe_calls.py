"""The mixture of experts, beside PyTorch's grouped GEMM and a fused layer in Triton.

A layer's shape is the tokens, H, I, the experts and k. Raddle routes and sorts in each timed call;
the peers are given both.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from runner.trials import LibraryCall, Trial

QWEN = (4096, 1536, 128, 8)
PREFILL, DECODE = (4096, *QWEN), (32, *QWEN)
# The same kernels as those two take, but for the sort.
SMALL_PREFILL, SMALL_DECODE = (52, 256, 128, 3, 3), (3, 256, 128, 4, 3)
BLOCK = 128


def _compile_layer(form: str, rd: Any, target: str, *shape: int) -> None:
    tokens, size, inner, experts, k = shape
    shapes = {"w1": (experts, 2 * inner, size), "w2": (experts, size, inner)}
    w = [
        rd.Spec(each, rd.float8_e4m3fn if form == "fp8" else rd.bfloat16)
        for each in shapes.values()
    ]
    scales = {}
    for i, (name, (_, rows, depth)) in enumerate(shapes.items()):
        if form == "fp8":
            scales[f"{name}_scale"] = rd.Spec((experts, rows // BLOCK, depth // BLOCK), rd.float32)
        elif form == "int4":
            turned = rd.Spec((experts, depth, rows), rd.bfloat16, (rows * depth, 1, depth))
            rd.compile(rd.ops.quantize, turned, bits=4, group_size=BLOCK, target=target)
            w[i] = rd.ops.QuantizedWeights.spec(turned.shape, rd.bfloat16, bits=4, group_size=BLOCK)
            rd.compile(rd.ops.dequantize, w[i], target=target)
    rd.compile(rd.ops.moe_route, rd.Spec((tokens, experts), rd.float32), k, target=target)
    route = rd.Spec((tokens, k), rd.float32), rd.Spec((tokens, k), rd.int32)
    rd.compile(
        rd.ops.moe, rd.Spec((tokens, size), rd.bfloat16), *w, *route, target=target, **scales
    )


def _draw(torch: Any, device: str, *shape: int, deviation: float = 1) -> Any:
    return torch.empty(shape, dtype=torch.bfloat16, device=device).normal_(std=deviation)


def _to_float8(torch: Any, w: Any) -> tuple[Any, Any]:
    """The weights and their scales, which are powers of two. `w` becomes what they stand for."""
    blocks = w.unflatten(2, (-1, BLOCK)).unflatten(1, (-1, BLOCK))
    scales = 2.0 ** torch.randint_like(blocks[:, :, :1, :, :1], -9, -5)
    narrow = (blocks / scales).to(torch.float8_e4m3fn)
    blocks.copy_(narrow).mul_(scales)
    return narrow.view(w.shape), scales[:, :, 0, :, 0].float().contiguous()


def _round_rows(torch: Any, x: Any) -> Any:
    blocks = x.float().unflatten(1, (-1, BLOCK))
    scales = blocks.abs().amax(2, keepdim=True) / 448
    return ((blocks / scales).to(torch.float8_e4m3fn).float() * scales).flatten(1).to(x.dtype)


def _layer(torch: Any, operand: Any, x: Any, w1: Any, w2: Any, weights: Any, ids: Any) -> Any:
    """An expert at a time, in the type of `x`. `operand` rounds the rows that enter a product."""
    y = torch.zeros_like(x, dtype=torch.float64)
    for e in range(len(w1)):
        tokens, slots = torch.where(ids == e)
        gate, up = (operand(x[tokens]) @ w1[e].to(x.dtype).T).chunk(2, 1)
        outputs = operand(torch.nn.functional.silu(gate) * up) @ w2[e].to(x.dtype).T
        y.index_add_(0, tokens, outputs * weights[tokens, slots, None])
    return y.to(x.dtype)


def _grouped_mm_layer(torch: Any, x: Any, w1: Any, w2: Any, weights: Any, ids: Any) -> Any:
    slots = ids.flatten().argsort(stable=True)
    tokens, rows, weights = slots // ids.shape[1], slots.argsort(), weights.to(x.dtype)[:, None]
    ends = torch.bincount(ids.flatten(), minlength=len(w1)).cumsum(0).int()

    def launch() -> Any:
        gate, up = torch._grouped_mm(x[tokens], w1.mT, offs=ends).chunk(2, 1)
        outputs = torch._grouped_mm(torch.nn.functional.silu(gate).mul_(up), w2.mT, offs=ends)
        return (weights @ outputs[rows].unflatten(0, ids.shape))[:, 0]

    return launch


def _triton_layer(*arguments: Any) -> Any:
    return importlib.import_module("triton_moe").bind(*arguments)


def _prepare_layer(form: str, peer: Any, torch: Any, rd: Any, device: str, *shape: int) -> Trial:
    tokens, size, inner, experts, k = shape
    x, logits = _draw(torch, device, tokens, size), torch.randn(tokens, experts, device=device)
    w1 = _draw(torch, device, experts, 2 * inner, size, deviation=size**-0.5)
    w2 = _draw(torch, device, experts, size, inner, deviation=inner**-0.5)
    given, scales = (w1, w2), {}
    if form == "fp8":
        given, found = zip(_to_float8(torch, w1), _to_float8(torch, w2), strict=True)
        scales = dict(zip(("w1_scale", "w2_scale"), found, strict=True))
    elif form == "int4":
        given = rd.ops.quantize_experts(w1, w2, bits=4, group_size=BLOCK)
        w1, w2 = (each.dequantize().mT.contiguous() for each in given)
    best, ids = logits.double().topk(k)
    weights = best.softmax(1)

    def run() -> Any:
        return rd.ops.moe(x, *given, *rd.ops.moe_route(logits, k), **scales)

    def measure(y: Any) -> tuple[float, float]:
        exact = _layer(torch, torch.clone, x.double(), w1, w2, weights, ids)
        operand = functools.partial(_round_rows, torch) if form == "fp8" else torch.clone
        plain = _layer(torch, operand, x, w1, w2, weights, ids)
        return float((y - exact).abs().max()), float((plain - exact).abs().max())

    def baseline() -> Any:
        return peer(torch, x, w1, w2, weights.float(), ids)

    return Trial(run, measure, baseline, 6 * tokens * k * size * inner / 1e12)


def _compile_groups(
    rd: Any, target: str, rows: int, depth: int, columns: int, experts: int
) -> None:
    w = rd.Spec((experts, depth, columns), rd.bfloat16, (depth * columns, 1, depth))
    x, offsets = rd.Spec((rows, depth), rd.bfloat16), rd.Spec((experts + 1,), rd.int32)
    rd.compile(rd.ops.grouped_matmul, x, w, offsets, target=target)


def _prepare_groups(torch: Any, rd: Any, device: str, *shape: int) -> Trial:
    rows, depth, columns, experts = shape
    x, w = _draw(torch, device, rows, depth), _draw(torch, device, experts, columns, depth).mT
    sizes = torch.bincount(torch.randint(1, experts + 1, (rows,)), minlength=experts + 1)
    offsets = sizes.cumsum(0).int().to(device)

    def measure(y: Any) -> tuple[float, float]:
        parts = x.double().split(sizes[1:].tolist())
        exact = torch.cat([part @ own.double() for part, own in zip(parts, w, strict=True)])
        return float((y - exact).abs().max()), float((exact.bfloat16() - exact).abs().max())

    def baseline() -> Callable[[], object]:
        return functools.partial(torch._grouped_mm, x, w, offs=offsets[1:].clone())

    run = functools.partial(rd.ops.grouped_matmul, x, w, offsets)
    return Trial(run, measure, baseline, 2 * rows * depth * columns / 1e12)


def _call(name: str, form: str, peer: Any, **shapes: Any) -> LibraryCall:
    steps = functools.partial(_compile_layer, form), functools.partial(_prepare_layer, form, peer)
    baseline_name = "Triton" if peer is _triton_layer else "bf16 grouped_mm"
    return LibraryCall(name, *steps, baseline_name, "TFLOP/s", **shapes)


_GOALS = {PREFILL: 1, DECODE: 1}
CALLS = [
    _call("moe", "bf16", _grouped_mm_layer, checked=[SMALL_DECODE, SMALL_PREFILL], timed=_GOALS),
    _call("moe_triton", "bf16", _triton_layer, checked=[], timed=_GOALS),
    _call("moe_fp8", "fp8", _grouped_mm_layer, checked=[SMALL_PREFILL], timed={PREFILL: None}),
    _call("moe_int4", "int4", _grouped_mm_layer, checked=[SMALL_DECODE], timed={DECODE: None}),
    LibraryCall(
        "grouped_matmul",
        _compile_groups,
        _prepare_groups,
        "grouped_mm",
        "TFLOP/s",
        checked=[(150, 72, 40, 3)],
        timed={(32768, 4096, 3072, 128): None},
    ),
]
