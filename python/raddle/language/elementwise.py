"""Builtins that work element by element. On Python numbers they give Python numbers."""

from __future__ import annotations

import builtins
import math
import typing
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from raddle import dtypes
from raddle.language import checks
from raddle.language.builder import builtin
from raddle.language.casts import cast
from raddle.language.errors import CompileError
from raddle.language.operators import apply, binary, multiply_add, select
from raddle.language.shapes import conform
from raddle.language.tile import Operand, Tile

inf = math.inf
nan = math.nan


def _known(number: object) -> Tile:
    """A compile-time result. It serves wherever a scalar does, so it is typed as one."""
    return typing.cast(Tile, number)


def _real(name: str, x: Operand, exact: Callable[[float], float]) -> Tile:
    """A function of the reals, for which integers become float32."""
    x = checks.operand(x, f"rd.{name}")
    if not isinstance(x, Tile):
        return _known(exact(x))
    checks.refuse_float8(x.dtype, f"rd.{name}")
    return apply(f"math.{name}", x if x.dtype.is_float else cast(x, dtypes.float32))


def _rounded(name: str, op: str, x: Operand, exact: Callable[[float], int]) -> Tile:
    x = checks.operand(x, f"rd.{name}")
    if not isinstance(x, Tile):
        return _known(float(exact(x)) if isinstance(x, float) and math.isfinite(x) else x)
    checks.refuse_float8(x.dtype, f"rd.{name}")
    return apply(f"math.{op}", x) if x.dtype.is_float else x


def _logarithm(exact: Callable[[float], float]) -> Callable[[float], float]:
    return lambda x: exact(x) if x > 0 else -inf if x == 0 else nan


@builtin
def exp(x: Operand) -> Tile:
    """e to the power `x`."""
    return _real("exp", x, math.exp)


@builtin
def exp2(x: Operand, *, polynomial: float = 0) -> Tile:
    """2 to the power `x`, which is what the hardware computes.

    `polynomial` is the share of a float32 tile that the arithmetic units compute in its place, to a
    relative error of 1.1e-4. That helps where exponentials are the limit.
    """
    if type(polynomial) not in (int, float) or not 0 <= polynomial <= 1:
        raise CompileError(
            f"`polynomial` must be a number from 0 to 1 known at compile time, not {polynomial!r}"
        )
    if not polynomial or not isinstance(x, Tile):
        return _real("exp2", x, math.exp2)
    if x.dtype is not dtypes.float32:
        raise CompileError(f"`polynomial` needs float32, but has {x!r}", "use .astype(rd.float32)")
    return apply("math.exp2", x, attributes=f"tile.polynomial = {polynomial:.6f} : f64")


@builtin
def log(x: Operand) -> Tile:
    """The natural logarithm."""
    return _real("log", x, _logarithm(math.log))


@builtin
def log2(x: Operand) -> Tile:
    """The logarithm to base 2."""
    return _real("log2", x, _logarithm(math.log2))


@builtin
def sqrt(x: Operand) -> Tile:
    """The square root."""
    return _real("sqrt", x, math.sqrt)


@builtin
def rsqrt(x: Operand) -> Tile:
    """One over the square root."""
    return _real("rsqrt", x, lambda x: 1 / math.sqrt(x))


@builtin
def reciprocal(x: Operand) -> Tile:
    """`1 / x` by the chip's approximation, which is one instruction where `/` takes a branch."""
    x = checks.operand(x, "rd.reciprocal")
    if not isinstance(x, Tile):
        return _known(1 / x if x else math.copysign(inf, x))
    checks.refuse_float8(x.dtype, "rd.reciprocal")
    x = x if x.dtype.is_float else cast(x, dtypes.float32)
    return apply("arith.divf", conform(1, x.dtype, x.shape), x, flags="afn")


@builtin
def tanh(x: Operand) -> Tile:
    """The hyperbolic tangent."""
    return _real("tanh", x, math.tanh)


@builtin
def erf(x: Operand) -> Tile:
    """The error function."""
    return _real("erf", x, math.erf)


@builtin
def round(x: Operand) -> Tile:
    """The nearest whole number, ties to even, in the same type."""
    return _rounded("round", "roundeven", x, builtins.round)


@builtin
def floor(x: Operand) -> Tile:
    """The next whole number downwards, in the same type."""
    return _rounded("floor", "floor", x, math.floor)


@builtin
def ceil(x: Operand) -> Tile:
    """The next whole number upwards, in the same type."""
    return _rounded("ceil", "ceil", x, math.ceil)


def _absolute(x: Operand) -> Tile:
    if not isinstance(x, Tile):
        return _known(builtins.abs(x))
    checks.refuse_float8(x.dtype, "rd.abs")
    if x.dtype.is_float:
        return apply("math.absf", x)
    return binary("maximum", x, -x) if x.dtype.signed else x


@builtin
def abs(x: Operand) -> Tile:
    """The absolute value."""
    return _absolute(checks.operand(x, "rd.abs"))


def _extreme(name: str, a: Operand, b: Operand, exact: Callable[[Any, Any], Any]) -> Tile:
    a, b = checks.operand(a, f"rd.{name}"), checks.operand(b, f"rd.{name}")
    if isinstance(a, Tile) or isinstance(b, Tile):
        return binary(name, a, b)
    if isinstance(a, float) or isinstance(b, float):
        return _known(nan if math.isnan(a) or math.isnan(b) else float(exact(a, b)))
    return _known(exact(a, b))


@builtin
def maximum(a: Operand, b: Operand) -> Tile:
    """The greater of each pair, or NaN if either is."""
    return _extreme("maximum", a, b, max)


@builtin
def minimum(a: Operand, b: Operand) -> Tile:
    """The lesser of each pair, or NaN if either is."""
    return _extreme("minimum", a, b, min)


@builtin
def fma(a: Operand, b: Operand, c: Operand) -> Tile:
    """`a * b + c`, rounded once."""
    a, b, c = (checks.operand(x, "rd.fma") for x in (a, b, c))
    if isinstance(a, Tile) or isinstance(b, Tile) or isinstance(c, Tile):
        return multiply_add(a, b, c)
    plain = a * b + c
    if not isinstance(plain, float) or not math.isfinite(plain):
        return _known(plain)
    return _known(float(Fraction(a) * Fraction(b) + Fraction(c)))


@builtin
def where(condition: Operand, a: Operand, b: Operand) -> Tile:
    """`a` where `condition` is not zero, and `b` elsewhere."""
    condition, a, b = (checks.operand(x, "rd.where") for x in (condition, a, b))
    if any(isinstance(x, Tile) for x in (condition, a, b)):
        return select(condition, a, b)
    chosen: Any = a if condition else b
    return _known(float(chosen) if isinstance(a, float) or isinstance(b, float) else chosen)


def cdiv(a: Any, b: Any) -> Any:
    """`a / b` rounded up, for integers. It also works outside kernels."""
    if isinstance(a, int) and isinstance(b, int):
        return -(-a // b)
    if not isinstance(a, Tile) and not isinstance(b, Tile):
        return (a + b - 1) // b
    for x in (a, b):
        if not checks.tile(x, "rd.cdiv").dtype.is_integer:
            raise CompileError(f"rd.cdiv takes integers, but has {checks.describe(x)}")
    return binary("cdiv", a, b)
