"""The tile IR of the kit's kernels. Each is made only when it is asked for."""

import importlib
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from runner.cases import Operand

ROOT = Path(__file__).resolve().parents[1]

# Takes the target.
Source = Callable[[str], str]
_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}


def mlir_example(name: str) -> Source:
    return lambda target: (ROOT / "examples" / f"{name}.mlir").read_text()


def _describe(operand: Operand) -> object:
    if operand.role == "scalar":
        return float if operand.dtype in _TYPES else int
    dtype = getattr(importlib.import_module("raddle"), _TYPES[operand.dtype])
    return importlib.import_module("raddle.translator").ArrayArgument(dtype, len(operand.shape))


def _translate(kernel: Any, arguments: Sequence[object]) -> str:
    translator = importlib.import_module("raddle.translator")
    return str(translator.translate(kernel.__wrapped__, arguments).text())


def python_example(name: str, operands: Sequence[Operand], *constants: object) -> Source:
    """For operands of these types and ranks. The constants that are left out have defaults."""

    def source(target: str) -> str:
        kernel = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name]
        return _translate(
            kernel, [*map(_describe, operands), *constants, *kernel.__wrapped__.__defaults__]
        )

    return source


def library_attention(q: Operand, causal: bool) -> Source:
    """The kernel that rd.ops.attention launches for a positive scale."""

    def source(target: str) -> str:
        module = importlib.import_module("raddle.ops._attention")
        options = [None, float, None, None, int if causal else None, True]
        plain = module.attention_tiles.__wrapped__.__defaults__
        with importlib.import_module("raddle").emulate(target):
            tile = module.choose_tile(q.shape[-1], causal)
        return _translate(module.attention_tiles, [*[_describe(q)] * 4, *options, tile, *plain])

    return source
