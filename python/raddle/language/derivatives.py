"""The derivative of elementwise code, by the chain rule over the ops that it has emitted."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from raddle import dtypes
from raddle.language import checks, ir
from raddle.language.builder import builtin, current
from raddle.language.casts import cast
from raddle.language.elementwise import exp, exp2, rsqrt, tanh, where
from raddle.language.errors import CompileError
from raddle.language.shapes import broadcast_to
from raddle.language.tile import Tile

_TYPES = {dtype.mlir: dtype for dtype in dtypes.ALL if dtype.is_float}
_LN2 = math.log(2)


def _of_greater(a: Tile, b: Tile) -> Any:
    return where(a == b, 0.5, a > b)


# The partial derivatives, each a function of all operands.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "arith.addf": (lambda a, b: 1, lambda a, b: 1),
    "arith.subf": (lambda a, b: 1, lambda a, b: -1),
    "arith.mulf": (lambda a, b: b, lambda a, b: a),
    "arith.divf": (lambda a, b: 1 / b, lambda a, b: -(a / b) / b),
    "arith.maximumf": (_of_greater, lambda a, b: _of_greater(b, a)),
    "arith.minimumf": (lambda a, b: _of_greater(b, a), _of_greater),
    "arith.negf": (lambda a: -1,),
    "math.fma": (lambda a, b, c: b, lambda a, b, c: a, lambda a, b, c: 1),
    "math.absf": (lambda a: where(a == 0, 0.0, where(a < 0, -1.0, 1.0)),),
    "math.copysign": (lambda a, b: where(a * b < 0, -1.0, 1.0), lambda a, b: 0),
    "math.exp": (exp,),
    "math.exp2": (lambda a: exp2(a) * _LN2,),
    "math.log": (lambda a: 1 / a,),
    "math.log2": (lambda a: 1 / _LN2 / a,),
    "math.sqrt": (lambda a: 0.5 * rsqrt(a),),
    "math.rsqrt": (lambda a: -0.5 * rsqrt(a) / a,),
    "math.tanh": (lambda a: 1 - tanh(a) ** 2,),
    "math.erf": (lambda a: 2 / math.sqrt(math.pi) * exp(-a * a),),
}
_CASTS = ("arith.extf", "arith.truncf")
_FLAT = ("arith.cmpf", "arith.fptosi", "arith.fptoui", "math.floor", "math.ceil", "math.roundeven")


def _name(op: ir.Op) -> str:
    return op.text.partition(" ")[0] if isinstance(op, ir.Line) else ""


def _passes(op: ir.Op) -> tuple[list[str], list[ir.Value]]:
    """The names that an op reads, those in its regions aside, and its results."""
    if isinstance(op, ir.Line):
        return op.operands, list(op.results)
    links = op.merged if isinstance(op, ir.If) else getattr(op, "carried", [])
    return [value.name for link in links for value in link], [link.result for link in links]


def _find_dependents(x: Tile) -> dict[str, ir.Op] | None:
    """What changes with `x`, in order, if the present block defines that."""
    found: dict[str, ir.Op] | None = None
    written: set[ir.Value] = set()
    for op in current().block:
        results = _passes(op)[1]
        if found is None:
            found = {} if x.value in results else None
        elif _name(op) not in _FLAT:
            parts = list(ir.walk([op]))
            names = [name for part in parts for name in _passes(part)[0]]
            accesses = [part.access for part in parts if isinstance(part, ir.Line) and part.access]
            is_reached = any(name in found or name == x.value.name for name in names)
            if is_reached or any(access.array in written for access in accesses):
                found |= dict.fromkeys([value.name for value in results], op)
                written.update(access.array for access in accesses if access.writes)
    return found


def _widen(dtype: dtypes.DType) -> dtypes.DType:
    return dtype if dtype.bits >= 32 else dtypes.float32


def _times(a: Any, b: Any) -> Any:
    """Zero times infinity is zero: a function that is flat here stays so under a steep one."""
    if isinstance(a, Tile) and isinstance(b, Tile):
        return where((a == 0) | (b == 0), 0.0, a * b)
    number, other = (b, a) if isinstance(a, Tile) else (a, b)
    return other if number == 1 else 0 if number == 0 else number * other


def _apply_chain_rule(op: ir.Op, slopes: dict[str, Any], shape: tuple[int, ...]) -> Any:
    name = _name(op)
    if not isinstance(op, ir.Line) or name not in (*_PARTIALS, *_CASTS, "arith.select"):
        raise CompileError(
            f"the code at {op.location} has no derivative, as it is not elementwise arithmetic",
            "choose with rd.where and not with `if`, unroll loops with rd.static_range, and keep "
            "values in variables and not in arrays",
        )
    names, type_ = op.operands, op.results[0].type
    if name in _CASTS:
        return slopes[names[0]]
    if name == "arith.select":
        types = op.text.partition(" : ")[2]
        flags = ir.Value(names[0], types.partition(",")[0] if "," in types else "i1")
        condition = Tile(flags, dtypes.bool, shape if "," in types else ())
        return where(condition, *(slopes.get(each, 0.0) for each in names[1:]))
    dtype = _TYPES[type_.rstrip(">").rpartition("x")[2]]
    operands = [cast(Tile(ir.Value(each, type_), dtype, shape), _widen(dtype)) for each in names]
    first, *others = [
        _times(partial(*operands), slopes[each])
        for each, partial in zip(names, _PARTIALS[name], strict=True)
        if each in slopes
    ]
    return sum(others, first)


def find_slope(y: Tile, x: Tile) -> Any:
    """The derivative, as a Python number where that is known at compile time."""
    dependents = _find_dependents(x)
    if not x.dtype.is_float or dependents is None:
        raise CompileError(
            f"rd.derivative needs an `x` of floats that is computed in the same loop or arm, "
            f"but has {x!r}"
        )
    needed = {y.value.name}
    for name, op in reversed(dependents.items()):
        if name in needed:
            needed.update(_passes(op)[0])
    slopes: dict[str, Any] = {x.value.name: 1}
    for name, op in dependents.items():
        if name in needed:
            slopes[name] = _apply_chain_rule(op, slopes, x.shape)
    return slopes.get(y.value.name, 0)


@builtin
def derivative(y: Tile, x: Tile) -> Tile:
    """`dy / dx` for each element: a tile like `x`, but of at least 32 bits."""
    y, x = checks.tile(y, "rd.derivative"), checks.tile(x, "rd.derivative")
    return broadcast_to(cast(find_slope(y, x), _widen(x.dtype)), x.shape)
