"""What the choice of a tile needs to know about the target."""

from __future__ import annotations

import raddle as rd


def count_registers(target: rd.Target) -> int:
    """Of 32 bits, in one processor."""
    return 2**17 if target.name.startswith("gfx") else 2**16


def multiplies_from_shared(target: rd.Target) -> bool:
    """Whether the matrix unit reads operands from shared memory, so that they take no registers."""
    return target.name.endswith("a")


def computes_in_bfloat16(target: rd.Target) -> bool:
    """Whether threads have instructions for it, and need not round each result from float32."""
    return not target.name.startswith("gfx")


def multiplies_float8(target: rd.Target, *dtypes: rd.DType) -> bool:
    """Whether the matrix unit takes these fp8 types as they are."""
    own = [dtype.name.endswith("fnuz") == (target.name == "gfx942") for dtype in dtypes]
    return all(own) and not target.name.startswith("sm_8")


def copies_through_registers(target: rd.Target) -> bool:
    """Whether a tile takes registers on its way to shared memory."""
    return target.name == "gfx942"
