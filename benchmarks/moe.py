"""Compares the products of rd.ops.moe with Triton's through the same ptxas. No GPU is used."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import raddle as rd
from benchmarks import gemm
from benchmarks.comparison import Figures, Rows, judge, measure_triton, print_table, start
from benchmarks.loops import UNIT_OF_WORK, read_program

# H, I, the experts, and how many a token takes.
MODELS = {
    "Qwen3-235B": (4096, 1536, 128, 8),
    "Qwen3-30B": (2048, 768, 128, 8),
    "Mixtral-8x7B": (4096, 14336, 8, 2),
    "DeepSeek-V3": (7168, 2048, 256, 8),
}
PREFILL, DECODE = 4096, 8
STEP = 128 * 256 * 64
ROWS: Rows = {name: cell for name, cell in gemm.ROWS.items() if "compile" not in name}


def compile_products(model: str, tokens: int, target: str = "sm_90a", form: Any = "bf16") -> Any:
    """The layer's two kernels that multiply. A `form` is "bf16", "fp8", a width or several."""
    size, inner, experts, k = MODELS[model]
    w: list[Any] = []
    scales = {}
    for name, rows, depth in (("w1", 2 * inner, size), ("w2", size, inner)):
        if form in ("bf16", "fp8"):
            narrow = rd.float8_e4m3fnuz if target == "gfx942" else rd.float8_e4m3fn
            w.append(rd.Spec((experts, rows, depth), narrow if form == "fp8" else rd.bfloat16))
        elif isinstance(form, int):
            shape = experts, depth, rows
            w.append(rd.ops.QuantizedWeights.spec(shape, rd.bfloat16, bits=form, group_size=128))
        else:
            bits = [form[e % len(form)] for e in range(experts)]
            w.append(rd.ops.MixedWeights.spec((experts, depth, rows), rd.bfloat16, bits=bits))
        if form == "fp8":
            scales[f"{name}_scale"] = rd.Spec((experts, rows // 128, depth // 128), rd.float32)
    x = rd.Spec((tokens, size), rd.bfloat16)
    route = rd.Spec((tokens, k), rd.float32), rd.Spec((tokens, k), rd.int32)
    kernels = rd.compile(rd.ops.moe, x, *w, *route, target=target, **scales)
    return [kernel for kernel in kernels if kernel.report["loops"]]


def measure_raddle(tools: Path, *arguments: Any, **options: Any) -> list[Figures]:
    kernels = compile_products(*arguments, **options)
    return [Figures.of_report(tools, each.binary, each.report, 0) for each in kernels]


def count_loader(tools: Path, binary: bytes) -> float:
    """The loader's instructions in the unit of the other loops, whose trip a warp group makes."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(binary)
        [trip] = read_program(Path(file.name), tools).loader_loops()
    groups = 1 if trip.count("LDGSTS") else 1 / 4  # one warp serves TMA
    return len(trip.instructions) * groups * UNIT_OF_WORK / STEP


def main() -> int:
    tools, _ = start(__doc__, "bf16 mixture of experts, tiles of 128x256x64, sm_90a")
    ours = measure_raddle(tools, "Qwen3-235B", PREFILL)
    theirs = [
        measure_triton(tools, f"benchmarks.triton_moe:{name}_variant", 1)
        for name in ("gated", "grouped")
    ]
    names = ("gate and up", "down")
    pairs = list(zip(names, ours, theirs, strict=True))
    columns: dict[str, Figures] = {}
    for name, *sides in pairs:
        columns |= {f"Raddle, {name}": sides[0], f"Triton, {name}": sides[1]}
    print_table(ROWS, columns)
    print("Triton's loops include their loads. With Raddle's loader, in the same unit:\n")
    for (name, a, b), kernel in zip(pairs, compile_products("Qwen3-235B", PREFILL), strict=True):
        own, loader = a.loops[-1].normalized_length, count_loader(tools, kernel.binary)
        other = b.loops[-1].normalized_length
        print(f"{name}: {own:g} + {loader:.0f} = {own + loader:.0f}, against Triton's {other:g}")
    print()

    print("Raddle's other forms of weights, as gate and up / down:\n")
    forms = {"fp8": "fp8", "4 bits": 4, "2, 3, 4 and 8 bits": (2, 3, 4, 8)}
    others = {
        name: measure_raddle(tools, "Qwen3-235B", PREFILL, form=form)
        for name, form in forms.items()
    }
    both: Any = {
        row: lambda pair, cell=cell: " / ".join(str(cell(each)) for each in pair)
        for row, cell in ROWS.items()
    }
    table: Any = others
    print_table(both, table)

    every = [each for pair in others.values() for each in pair]
    for model in MODELS:
        every += [each for T in (DECODE, PREFILL * 2) for each in measure_raddle(tools, model, T)]
    return judge(
        {
            "no block barrier in either": not any(each.loops[-1].block_barriers for each in ours),
            "no spill, for any of four models": not any(each.spill_bytes for each in every),
            "no C75xx message": not any(each.messages for each in every),
        }
    )


if __name__ == "__main__":
    sys.exit(main())
