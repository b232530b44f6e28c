"""The product that stands for each target in the model. The figures are the vendors' own."""

from __future__ import annotations

import functools
from typing import NamedTuple

from raddle.host.toolchain import describe_targets

# Name, processors, GHz behind the peak, TB/s of memory, and MiB of the last cache.
_PRODUCTS = {
    "sm_90a": ("H100", 132, 1.83, 3.35, 50),
    "sm_100a": ("B200", 148, 1.85, 8.0, 126),
    "sm_80": ("A100", 108, 1.41, 2.0, 40),
    "sm_86": ("A40", 84, 1.74, 0.696, 6),
    "gfx942": ("MI300X", 304, 2.1, 5.3, 256),
    "gfx950": ("MI355X", 256, 2.4, 8.0, 256),
}
# These are estimates, and the same for all.
CACHE_BYTES_PER_CYCLE = 48  # into one processor
LAUNCH_CYCLES = 3600
STEP_CYCLES = 15  # for the barriers of a loop's iteration
SECTOR_BYTES = 32
MOST_THREADS = 2048  # of a processor


class Chip(NamedTuple):
    product: str
    processors: int
    hertz: float
    bytes_per_second: float
    cache_bytes: int
    # Those of the compiler's table: for a cycle and a processor, and in cycles.
    rates: dict[str, int]
    latencies: dict[str, int]
    shared_bytes: int
    registers: int
    matrix_rows: int
    has_roles: bool
    has_float8: bool
    tensor_columns: int

    def dot_rate(self, itemsize: int, is_float: bool = True, is_fast: bool = False) -> int:
        """Multiply-adds for a cycle and a processor."""
        if not uses_matrix_unit(itemsize, is_float, is_fast):
            return self.rates["arithmetic"] // (2 if itemsize == 8 else 1)
        is_widened = itemsize == 1 and is_float and not self.has_float8
        return self.rates["matrix"] * 2 // (2 if is_widened else itemsize)


def uses_matrix_unit(itemsize: int, is_float: bool, is_fast: bool) -> bool:
    return itemsize == 1 or (is_float and (itemsize == 2 or (itemsize == 4 and is_fast)))


@functools.cache
def find_chip(target: str) -> Chip:
    product, processors, gigahertz, terabytes, megabytes = _PRODUCTS[target]
    table = describe_targets()[target]
    if target == "sm_86":  # its table is that of sm_80, whose code it runs at half the rate
        table = table | {"rates": table["rates"] | {"matrix": table["rates"]["matrix"] // 2}}
    keys = "rates", "latencies", "shared_bytes", "registers", "matrix_rows", "has_roles"
    return Chip(
        *(product, processors, gigahertz * 1e9, terabytes * 1e12, megabytes << 20),
        **{key: table[key] for key in (*keys, "tensor_columns")},
        has_float8=bool(table["float8"]),
    )
