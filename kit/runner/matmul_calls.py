"""The library's matrix products beside PyTorch's. A shape is M, N and K, and weights are `w.T`."""

import functools
from collections.abc import Callable
from typing import Any

from runner.trials import LibraryCall, Trial

_BLOCK = 128
_CUBE, _SMALL_DECODE = (4096, 4096, 4096), (3, 136, 1024)
# Weights far larger than any L2 cache, as in a layer of a model of 70 billion parameters.
_DECODE = [(1, 8192, 28672), (16, 28672, 8192), (64, 8192, 28672)]


def _measure(torch: Any, a: Any, b: Any) -> Callable[[Any], tuple[float, float]]:
    def measure(c: Any) -> tuple[float, float]:
        exact, plain = a.double() @ b.double(), (a.float() @ b.float()).to(c.dtype)
        return float((c.double() - exact).abs().max()), float((plain.double() - exact).abs().max())

    return measure


def _compile_splits(compile: Callable[..., object]) -> Callable[..., None]:
    """Whether K is split depends on the GPU, so the kit holds the code for either."""

    def both(rd: Any, target: str, *shape: int) -> None:
        for split_k in (1, 2):
            compile(rd, target, *shape, split_k=split_k)

    return both


def _operands(rd: Any, dtype: Any, m: int, n: int, k: int) -> list[Any]:
    return [rd.Spec((m, k), dtype), rd.Spec((k, n), dtype, (1, k))]


def _compile_decode(rd: Any, target: str, *shape: int, **options: int) -> None:
    rd.compile(rd.ops.matmul, *_operands(rd, rd.bfloat16, *shape), **options, target=target)


def _prepare_decode(torch: Any, rd: Any, device: str, m: int, n: int, k: int) -> Trial:
    x, w = (torch.randn(rows, k, device=device).bfloat16() for rows in (m, n))
    run = functools.partial(rd.ops.matmul, x, w.T)
    return Trial(run, _measure(torch, x, w.T), lambda: lambda: x @ w.T, w.nbytes / 1e12)


def _float8(target: str) -> str:
    return "float8_e4m3fnuz" if target.startswith("gfx942") else "float8_e4m3fn"


def _scale_shapes(kind: str, m: int, n: int, k: int) -> list[tuple[int, ...]]:
    if kind == "blocks":
        return [(m, k // _BLOCK), (k // _BLOCK, n // _BLOCK)]
    return [(m, 1), (1, n)] if kind == "lines" else [(), ()]


def _compile_scaled(kind: str, rd: Any, target: str, *shape: int, **options: int) -> None:
    operands = _operands(rd, getattr(rd, _float8(target)), *shape)
    scales = [rd.Spec(each, rd.float32) for each in _scale_shapes(kind, *shape)]
    rd.compile(rd.ops.scaled_matmul, *operands, *scales, **options, target=target)


def _prepare_scaled(kind: str, torch: Any, rd: Any, device: str, m: int, n: int, k: int) -> Trial:
    chip = (
        torch.cuda.get_device_properties(0).gcnArchName if torch.version.hip else rd.target().name
    )
    dtype = getattr(torch, _float8(chip))
    a, w = (torch.randn(rows, k, device=device).to(dtype) for rows in (m, n))
    scales = [torch.rand(each, device=device) + 0.5 for each in _scale_shapes(kind, m, n, k)]
    left, right = scales
    if kind == "blocks":
        left = left.repeat_interleave(_BLOCK, 1)
        right = right.repeat_interleave(_BLOCK, 0).repeat_interleave(_BLOCK, 1)

    def baseline() -> Callable[[], object]:
        # A scale for each tensor is the kind that every version of PyTorch gives to cuBLASLt.
        given = [each.flatten()[0].clone() for each in scales]
        return lambda: torch._scaled_mm(a, w.T, *given, out_dtype=torch.bfloat16)

    run = functools.partial(rd.ops.scaled_matmul, a, w.T, *scales)
    measure = _measure(torch, a.double() * left, w.T.double() * right)
    return Trial(run, measure, baseline, 2 * m * n * k / 1e12)


def _compile_quantized(
    format: dict[str, int], rd: Any, target: str, m: int, n: int, k: int, **options: int
) -> None:
    x, w = _operands(rd, rd.bfloat16, m, n, k)
    qw = rd.ops.QuantizedWeights.spec((k, n), rd.bfloat16, **format)
    rd.compile(rd.ops.quantize, w, **format, target=target)
    rd.compile(rd.ops.dequantize, qw, target=target)
    rd.compile(rd.ops.quantized_matmul, x, qw, **options, target=target)


def _prepare_quantized(
    format: dict[str, int], torch: Any, rd: Any, device: str, m: int, n: int, k: int
) -> Trial:
    x, w = (torch.randn(rows, k, device=device).bfloat16() for rows in (m, n))
    qw = rd.ops.quantize(w.T, **format)
    back = qw.dequantize()
    # For normal weights, 4 bits of either kind leave about a tenth.
    if not (back - w.T).float().norm() < 0.15 * w.float().norm():
        raise AssertionError("the quantized weights are far from the weights")
    run = functools.partial(rd.ops.quantized_matmul, x, qw)
    return Trial(run, _measure(torch, x, back), lambda: lambda: x @ w.T, 2 * m * n * k / 1e12)


def _scaled(kind: str, timed: dict[tuple[int, ...], float | None]) -> LibraryCall:
    return LibraryCall(
        f"scaled_matmul_{kind}",
        _compile_splits(functools.partial(_compile_scaled, kind)),
        functools.partial(_prepare_scaled, kind),
        baseline_name="torch._scaled_mm",
        unit="TFLOP/s",
        checked=[(80, 256, 256)] if kind == "blocks" else [],
        timed=timed,
    )


def _quantized(name: str, timed: list[tuple[int, int, int]], **format: int) -> LibraryCall:
    return LibraryCall(
        f"quantized_matmul_{name}",
        _compile_splits(functools.partial(_compile_quantized, format)),
        functools.partial(_prepare_quantized, format),
        baseline_name="torch.matmul in bf16",
        unit="TFLOP/s",
        checked=[] if "exponent_bits" in format else [(3, 136, 256)],
        timed=dict.fromkeys(timed),
    )


CALLS = [
    LibraryCall(
        "matmul_decode",
        _compile_splits(_compile_decode),
        _prepare_decode,
        baseline_name="torch.matmul",
        unit="TB/s",
        checked=[_SMALL_DECODE],
        timed=dict.fromkeys(_DECODE),
    ),
    _scaled("tensors", {_CUBE: 0.95, (8192, 8192, 8192): 0.95}),
    _scaled("lines", {_CUBE: 0.95}),
    _scaled("blocks", {(4096, 7168, 16384): None}),
    _quantized("int4", [*_DECODE[:2], _CUBE], bits=4, group_size=128),
    _quantized("e3m2", _DECODE[1:2], bits=6, group_size=128, exponent_bits=3),
]
