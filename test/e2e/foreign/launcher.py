"""Compiles a Triton kernel without a GPU, and passes arguments as Triton does."""

import math
from dataclasses import dataclass

import numpy as np
import triton
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

from benchmarks.triton_compiling import TARGETS
from foreign import CACHE

TYPE_NAMES = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "float32": "fp32",
    "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2": "fp8e5",
    "float8_e5m2fnuz": "fp8e5b16",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "uint32": "u32",
    "uint64": "u64",
}

# The rules of the ISA that Triton's code breaks, with their values in `emulator::Waiver`.
WAIVERS = {"parity": 1, "cp-async-fence": 2, "unused-mbarrier": 4, "repeated-setmaxnreg": 8}
TENSOR_WAIVERS = {"tensor-fence": 16, "mma-order": 64, "late-commit": 128}


@dataclass
class Tiled:
    """An array that is passed as a tensor descriptor."""

    array: np.ndarray
    box: tuple


def type_of(argument):
    if isinstance(argument, Tiled):
        return f"tensordesc<{TYPE_NAMES[argument.array.dtype.name]}{list(argument.box)}>"
    if isinstance(argument, np.ndarray):
        return "*" + TYPE_NAMES[argument.dtype.name]
    return "fp32" if isinstance(argument, float) else "i32"


def owner(array):
    return array if array.base is None else array.base


class Program:
    """A kernel bound to its arguments. Upper-case keywords are its constants; others, options.

    For AMD, `buffers` lets Triton use buffer instructions, and `to_lds` loads straight to LDS.
    """

    waivers = sum(WAIVERS.values()) + sum(TENSOR_WAIVERS.values())

    def __init__(
        self, kernel, *arguments, target="sm_90a", buffers=False, to_lds=False, **keywords
    ):
        constants = {name: value for name, value in keywords.items() if name.isupper()}
        options = {name: value for name, value in keywords.items() if not name.isupper()}
        types = [*map(type_of, arguments), *["constexpr"] * len(constants)]
        aligned = {
            (index,): [["tt.divisibility", 16]]
            + [["tt.pointer_range", 32]] * (buffers and types[index][0] == "*")
            for index, argument in enumerate(arguments)
            if isinstance(argument, np.ndarray) or (type(argument) is int and argument % 16 == 0)
        }
        source = (GluonASTSource if kernel.is_gluon() else ASTSource)(
            kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, aligned
        )
        with triton.knobs.cache.scope(), triton.knobs.amd.scope():
            triton.knobs.amd.use_async_copy = to_lds
            triton.knobs.cache.dir = str(CACHE / "triton")
            compiled = triton.compile(source, TARGETS[target], options)
        self.arguments, self.meta = arguments, compiled.metadata
        self.code = compiled.asm["llir" if target.startswith("gfx") else "ptx"]

    def run(self, driver, *grid):
        meta, grid = self.meta, (*grid, 1, 1)[:3]
        scratch = np.zeros(
            math.prod(grid) * getattr(meta, "global_scratch_size", 0) + 128, np.uint8
        )
        values, arrays = [], [scratch]
        descriptors = iter(getattr(meta, "tensordesc_meta", None) or [])
        for argument in self.arguments:
            if isinstance(argument, Tiled):
                array, layout = argument.array, next(descriptors)
                values.append(driver.tensor_map(array, layout["block_size"], layout["swizzle"]))
                values += map(np.int32, array.shape)
                values += [np.int64(stride // array.itemsize) for stride in array.strides]
                arrays.append(owner(array))
            elif isinstance(argument, np.ndarray):
                values.append(np.uint64(argument.ctypes.data))
                arrays.append(owner(argument))
            else:
                values.append((np.float32 if isinstance(argument, float) else np.int32)(argument))
        values += [np.uint64(scratch.ctypes.data + -scratch.ctypes.data % 128), np.uint64(0)]
        driver.launch(
            self.code,
            meta.name,
            values,
            arrays,
            grid=(grid[0] * meta.num_ctas, *grid[1:]),
            threads=meta.target.warp_size * meta.num_warps,
            shared=meta.shared,
            cluster=meta.num_ctas,
            waivers=self.waivers,
        )
