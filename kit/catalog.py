"""The kernels of the kit, each with the mappings and shapes that it runs under."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.cases import Operand

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "test" / "e2e"))

Mapping = dict[str, int | bool]
Shape = tuple[int, ...]

# Priorities: lower runs first.
HEADLINE, CORRECT, TUNING, BREADTH = range(4)


@dataclass(frozen=True)
class Sweep:
    """Every one of these mappings on every one of these shapes."""

    priority: int
    shapes: Sequence[Shape]
    mappings: Sequence[Mapping] = ({},)
    timed: bool = False
    goal: float | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    # A key of runner.formulas.FORMULAS.
    formula: str
    # Takes the extents of a shape.
    operands: Callable[..., list[Operand]]
    sweeps: Sequence[Sweep]


def example(name: str) -> str:
    return (ROOT / "examples" / f"{name}.mlir").read_text()


def gemm(name: str, sweeps: Sequence[Sweep], **options: Any) -> Kernel:
    """A GEMM from the generator that the end-to-end tests use."""
    spec = importlib.import_module("kernels").Gemm(**options)
    # No final rounding hides a float32 result's order of summation, so take sums that are exact.
    role = "integers" if spec.out_dtype == "f32" else "normal"

    def operands(m: int, n: int, k: int) -> list[Operand]:
        return [
            Operand(role, spec.dtype, (m, k), spec.a),
            Operand(role, spec.dtype, (k, n), spec.b),
            Operand("output", spec.out_dtype, (m, n), spec.c),
        ]

    return Kernel(name, spec.source, "matmul", operands, sweeps)


def bf16(*shape: int, deviation: float = 1.0) -> Operand:
    return Operand("normal", "bf16", shape, value=deviation)


def output(*shape: int, dtype: str = "bf16") -> Operand:
    return Operand("output", dtype, shape)


CUBE = (4096, 4096, 4096)
LARGE_CUBE = (8192, 8192, 8192)
# Rows of a multiple of 16 bytes in either order, and a partial tile on every axis.
ALIGNED = (200, 520, 328)
UNALIGNED = (129, 257, 511)

# The neighbours of the default, those most likely to beat it first.
GEMM_MAPPINGS: list[Mapping] = [
    {"cluster": 1},
    {"stages": 3},
    {"order": 4},
    {"order": 16},
    {"stages": 3, "cluster": 1},
    {"order": 1},
    {"stages": 2},
    {"persistent": False},
    {"persistent": False, "cluster": 1},
    {"specialize": False, "cluster": 1},
]
FUSED_MAPPINGS: list[Mapping] = [{"cluster": 1}, {"stages": 3}, {"persistent": False}]
FUSED_SWEEPS = [
    Sweep(CORRECT, [ALIGNED, UNALIGNED]),
    Sweep(CORRECT, [CUBE], timed=True),
    Sweep(BREADTH, [CUBE], FUSED_MAPPINGS, timed=True),
]
VARIANT_SWEEPS = [Sweep(CORRECT, [ALIGNED]), Sweep(BREADTH, [CUBE], timed=True)]

KERNELS = [
    Kernel(
        "matmul",
        example("matmul"),
        "matmul",
        lambda m, n, k: [bf16(m, k), bf16(k, n), output(m, n)],
        [
            Sweep(HEADLINE, [CUBE, LARGE_CUBE], timed=True, goal=0.97),
            Sweep(CORRECT, [(1, 8, 16), ALIGNED, UNALIGNED, (328, 520, 136), (200, 264, 0)]),
            Sweep(TUNING, [CUBE, LARGE_CUBE], GEMM_MAPPINGS, timed=True),
            Sweep(BREADTH, [(328, 520, 136)], GEMM_MAPPINGS),
            Sweep(
                BREADTH,
                [(2048, 2048, 2048), (8192, 8192, 512), (4000, 4104, 4072), (4097, 4097, 4097)],
                timed=True,
            ),
        ],
    ),
    Kernel(
        "matmul_bias_relu",
        example("matmul_bias_relu"),
        "bias_relu",
        lambda m, n, k: [
            bf16(m, k),
            bf16(k, n),
            Operand("normal", "f32", (n,), value=8),
            output(m, n),
        ],
        FUSED_SWEEPS,
    ),
    Kernel(
        "dual_matmul",
        example("dual_matmul"),
        "swiglu",
        # The gates stay near zero, where silu differs most from relu.
        lambda m, n, k: [bf16(m, k, deviation=k**-0.5), bf16(k, n), bf16(k, n), output(m, n)],
        FUSED_SWEEPS,
    ),
    Kernel(
        "softmax",
        example("softmax"),
        "softmax",
        lambda r, c: [Operand("normal", "f32", (r, c), value=3), output(r, c, dtype="f32")],
        [
            Sweep(CORRECT, [(37, 513), (64, 1024)]),
            Sweep(BREADTH, [(16384, 4096)], [{}, {"persistent": False}], timed=True),
        ],
    ),
    Kernel(
        "attention_pingpong",
        example("attention_pingpong"),
        "attention",
        lambda queries, keys: [
            bf16(queries, 128),
            bf16(keys, 128),
            bf16(keys, 128),
            output(queries, 128),
            Operand("scalar", "f32", value=0.125),
        ],
        [
            Sweep(CORRECT, [(200, 0), (200, 128), (300, 603)]),
            # One tile of queries for each of an H100's 132 processors.
            Sweep(CORRECT, [(16896, 8192)], timed=True),
            Sweep(BREADTH, [(16896, 8192)], [{"persistent": False}], timed=True),
        ],
    ),
    gemm("matmul_f16", VARIANT_SWEEPS, dtype="f16", out_dtype="f16"),
    gemm("matmul_nt", VARIANT_SWEEPS, b="transposed"),
    gemm("matmul_tn", VARIANT_SWEEPS, a="transposed"),
    gemm("matmul_tt", VARIANT_SWEEPS, a="columns", b="columns"),
    gemm("matmul_f32_out", [Sweep(CORRECT, [ALIGNED])], out_dtype="f32"),
    gemm("matmul_256x128x64", VARIANT_SWEEPS, tile=(256, 128, 64)),
    gemm("matmul_192x176x48", VARIANT_SWEEPS, tile=(192, 176, 48)),
    gemm(
        "matmul_128x128x64",
        [*VARIANT_SWEEPS, Sweep(BREADTH, [CUBE], [{"groups": 1}], timed=True)],
        tile=(128, 128, 64),
    ),
]
