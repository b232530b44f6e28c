"""The kernels of the kit, each with the mappings and shapes that it runs under."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.cases import AMD, HOPPER, TARGETS, Operand
from runner.formulas import TRITON_RIVALS
from sources import ROOT, Source, library_attention, mlir_example, python_example

sys.path.append(str(ROOT / "test" / "e2e"))

# Beside the compiler's keys, OPTIMUM picks one of the optimal schedules that it lists.
Mapping = dict[str, int | bool]
OPTIMUM = "optimum"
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
    # One of the formula's rivals, to be timed beside in place of its baseline.
    rival: str | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Source
    # A key of runner.formulas.FORMULAS.
    formula: str
    # Takes the extents of a shape.
    operands: Callable[..., list[Operand]]
    # For Hopper. The other targets take those that `portable` leaves.
    sweeps: Sequence[Sweep]
    targets: Sequence[str] = TARGETS


def portable(sweeps: Sequence[Sweep]) -> list[Sweep]:
    """The goals, the rivals and the mappings worth trying are all Hopper's."""
    return [
        replace(sweep, mappings=[{}], goal=None)
        for sweep in sweeps
        if {} in sweep.mappings and not sweep.rival
    ]


def gemm(
    name: str, sweeps: Sequence[Sweep], targets: Sequence[str] = TARGETS, **options: Any
) -> Kernel:
    """A GEMM from the generator that the end-to-end tests use."""
    spec = importlib.import_module("gemms").Gemm(**options)
    # No final rounding hides a float32 result's order of summation, so take sums that are exact.
    role = "integers" if spec.out_dtype == "f32" else "normal"

    def operands(m: int, n: int, k: int) -> list[Operand]:
        return [
            Operand(role, spec.dtype, (m, k), spec.a),
            Operand(role, spec.dtype, (k, n), spec.b),
            Operand("output", spec.out_dtype, (m, n), spec.c),
        ]

    return Kernel(name, lambda target: spec.source, "matmul", operands, sweeps, targets)


def bf16(*shape: int, deviation: float = 1.0) -> Operand:
    return Operand("normal", "bf16", shape, value=deviation)


def output(*shape: int, dtype: str = "bf16") -> Operand:
    return Operand("output", dtype, shape)


def scalar(value: float, dtype: str = "f32") -> Operand:
    return Operand("scalar", dtype, value=value)


def in_python(
    name: str,
    formula: str,
    operands: Callable[..., list[Operand]],
    sweeps: Sequence[Sweep],
    *constants: object,
) -> Kernel:
    source = python_example(name, operands(*sweeps[0].shapes[0]), *constants)
    return Kernel(name, source, formula, operands, sweeps)


def attention(size: int, causal: bool, dtype: str = "bf16") -> Kernel:
    """A shape is the batch, the queries, the keys, the heads and the key heads."""

    def operands(batch: int, queries: int, keys: int, heads: int, kv_heads: int) -> list[Operand]:
        q = Operand("normal", dtype, (batch, queries, heads, size))
        k = v = Operand("normal", dtype, (batch, keys, kv_heads, size))
        # The kernel's causal mask is a window that reaches no key to the right.
        mask = [scalar(0, "i64")] * causal
        return [q, k, v, output(*q.shape, dtype=dtype), scalar(size**-0.5), *mask]

    # As in FlashAttention-3's measurements: 16k tokens, and 2048 channels over all heads.
    long, *shorter = ((16384 // n, n, n, *[2048 // size] * 2) for n in (16384, 4096, 1024))
    sweeps = [Sweep(CORRECT, [(2, 113, 403, 2, 1), (1, 300, 100, 2, 2)])]
    if (size, dtype) == (128, "bf16"):
        others: list[Mapping] = [{"persistent": False}, {"solve": False}]
        sweeps += [
            Sweep(HEADLINE, [long], timed=True, goal=0.95),
            *(Sweep(CORRECT, [long], timed=True, rival=rival) for rival in TRITON_RIVALS),
            Sweep(TUNING, [long], [*OPTIMA, *others], timed=True),
            Sweep(BREADTH, [(1, 200, 403, 2, 1)], OPTIMA),
            Sweep(BREADTH, shorter, timed=True),
        ]
    else:
        sweeps.append(Sweep(BREADTH, [long], timed=True))
    name = f"attention_d{size}" + "_causal" * causal + f"_{dtype}" * (dtype != "bf16")
    formula = "causal_attention" if causal else "full_attention"
    return Kernel(name, library_attention(operands(*long)[0], causal), formula, operands, sweeps)


def dual_operands(m: int, n: int, k: int) -> list[Operand]:
    # The gates stay near zero, where silu differs most from relu.
    return [bf16(m, k, deviation=k**-0.5), bf16(k, n), bf16(k, n), output(m, n)]


def scan_operands(batch: int, length: int, heads: int) -> list[Operand]:
    x, b = bf16(batch, length, heads, 64), bf16(batch, length, 64, deviation=0.25)
    dt = Operand("magnitudes", "f32", (batch, heads, length), value=0.05)
    return [x, dt, Operand("magnitudes", "f32", (heads,), value=-1), b, b, output(*x.shape)]


OPTIMA: list[Mapping] = [{OPTIMUM: index} for index in range(4)]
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
        mlir_example("matmul"),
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
        mlir_example("matmul_bias_relu"),
        "bias_relu",
        lambda m, n, k: [
            bf16(m, k),
            bf16(k, n),
            Operand("normal", "f32", (n,), value=8),
            output(m, n),
        ],
        FUSED_SWEEPS,
    ),
    Kernel("dual_matmul", mlir_example("dual_matmul"), "swiglu", dual_operands, FUSED_SWEEPS),
    Kernel(
        "softmax",
        mlir_example("softmax"),
        "softmax",
        lambda r, c: [Operand("normal", "f32", (r, c), value=3), output(r, c, dtype="f32")],
        [
            Sweep(CORRECT, [(37, 513), (64, 1024)]),
            Sweep(BREADTH, [(16384, 4096)], [{}, {"persistent": False}], timed=True),
        ],
    ),
    Kernel(
        "attention_pingpong",
        mlir_example("attention_pingpong"),
        "attention",
        lambda queries, keys: [
            bf16(queries, 128),
            bf16(keys, 128),
            bf16(keys, 128),
            output(queries, 128),
            scalar(0.125),
        ],
        [
            Sweep(CORRECT, [(200, 0), (200, 128), (300, 603)]),
            # One tile of queries for each of an H100's 132 processors.
            Sweep(CORRECT, [(16896, 8192)], timed=True),
            Sweep(BREADTH, [(16896, 8192)], [{"persistent": False}], timed=True),
        ],
        targets=[HOPPER],
    ),
    *(attention(size, causal) for size in (128, 64, 256) for causal in (False, True)),
    attention(128, causal=True, dtype="f16"),
    in_python("gated_matmul", "swiglu", dual_operands, VARIANT_SWEEPS),
    in_python(
        "norm_matmul",
        "norm_matmul",
        lambda m, n, k: [bf16(m, k), bf16(k, n), output(m, n), scalar(1e-6)],
        VARIANT_SWEEPS,
    ),
    in_python(
        "sigmoid_attention",
        "sigmoid_attention",
        lambda *shape: [*[bf16(*shape, 128)] * 3, output(*shape, 128), scalar(0.125), scalar(-3)],
        [Sweep(CORRECT, [(1, 300, 2)]), Sweep(BREADTH, [(1, 4096, 16)], timed=True)],
        128,
    ),
    in_python(
        "chunked_scan",
        "scan",
        scan_operands,
        [Sweep(CORRECT, [(1, 300, 2)]), Sweep(BREADTH, [(4, 1024, 64)], timed=True)],
    ),
    gemm(
        "matmul_256x256x64",
        [Sweep(HEADLINE, [CUBE, LARGE_CUBE], timed=True), Sweep(CORRECT, [ALIGNED, UNALIGNED])],
        targets=AMD,
        tile=(256, 256, 64),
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
