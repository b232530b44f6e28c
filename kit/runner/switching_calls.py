"""The pack and unpack kernels of rd.distributed beside PyTorch's strided and indexed copies.

A shape is the items, the rows of each, the parts of a row, and the words of 4 bytes in a part. The
timed ones are Qwen3-235B's on eight ranks: a layer's `w2`, and pages of 16 tokens with 4 heads.
"""

import functools
import runpy
from pathlib import Path
from typing import Any

from runner.trials import LibraryCall, Trial


@functools.cache
def _kernels(rd: Any) -> dict[str, Any]:
    # Importing the package would import PyTorch, which building the kit does not need.
    return runpy.run_path(str(Path(rd.__file__).parent / "distributed" / "_packing.py"))


def _compile(paged: bool, rd: Any, target: str, *shape: int) -> None:
    items, rows, parts, words = shape
    strides = rows * parts * words, words, parts * words, 1
    array = rd.Spec((items, parts, rows, words), rd.int32, strides)
    wire = rd.Spec((parts, items, rows, words), rd.int32)
    pages, pairs = (rd.Spec(s, rd.int32) if paged else None for s in ((items,), (items, 2)))
    kernels = _kernels(rd)
    tile = kernels["choose_tile"](rows, words)
    rd.compile(kernels["pack_blocks"], array, wire, pages, tile, target=target)
    rd.compile(kernels["unpack_blocks"], wire, array, pairs, tile, target=target)


def _prepare(paged: bool, torch: Any, rd: Any, device: str, *shape: int) -> Trial:
    items, rows, parts, words = shape
    source = torch.randint(2**31 - 1, shape, dtype=torch.int32, device=device).transpose(1, 2)
    target = torch.full_like(source, -1)
    wire = source.new_full((parts, items, rows, words), -1)
    order = torch.randperm(items, device=device)
    pages = order.int() if paged else None
    pairs = torch.stack([torch.arange(items, device=device), order], 1).int() if paged else None
    kernels = _kernels(rd)
    tile = kernels["choose_tile"](rows, words)

    def run() -> tuple[Any, Any]:
        kernels["pack_blocks"](source, wire, pages, tile)
        kernels["unpack_blocks"](wire, target, pairs, tile)
        return wire, target

    def measure(results: Any) -> tuple[float, float]:
        packed = (source[order] if paged else source).transpose(0, 1)
        if not all(map(torch.equal, results, (packed, source))):
            raise AssertionError("a word is wrong")
        return 0.0, 0.0

    def copy() -> None:
        if paged:
            torch.index_select(source.transpose(0, 1), 1, order, out=wire)
            target.index_copy_(0, order, wire.transpose(0, 1))
        else:
            wire.copy_(source.transpose(0, 1))
            target.copy_(wire.transpose(0, 1))

    return Trial(run, measure, lambda: copy, 4 * source.nbytes / 1e12)


CALLS = [
    LibraryCall(
        name,
        functools.partial(_compile, paged),
        functools.partial(_prepare, paged),
        baseline_name="PyTorch's copies",
        unit="TB/s",
        checked=[checked],
        timed={timed: None},
    )
    for name, paged, checked, timed in [
        ("switch_weights", False, (2, 70, 2, 96), (16, 4096, 8, 96)),
        ("switch_pages", True, (5, 16, 4, 64), (16384, 16, 4, 64)),
    ]
]
