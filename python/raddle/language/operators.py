"""Python's operators on tiles."""

from __future__ import annotations

from collections.abc import Callable

from raddle import dtypes
from raddle.dtypes import DType
from raddle.language import checks, promotion
from raddle.language.builder import emit
from raddle.language.casts import cast, constant
from raddle.language.errors import CompileError
from raddle.language.shapes import conform
from raddle.language.tile import Number, Operand, Tile, value_type


def apply(op: str, first: Tile, *others: Tile, flags: str = "", attributes: str = "") -> Tile:
    """An elementwise op on tiles of one type and shape, with these of `fastmath`."""
    operands = ", ".join(x.value.name for x in (first, *others))
    operands += f" fastmath<{flags}>" if flags else ""
    operands += f" {{{attributes}}}" if attributes else ""
    value = emit(f"{op} {operands} : {first.value.type}", first.value.type)
    return Tile(value, first.dtype, first.shape, weak=first.weak and not others)


def _by_kind(floats: str, signed: str, unsigned: str, bools: str) -> Callable[[Tile, Tile], Tile]:
    def rule(a: Tile, b: Tile) -> Tile:
        integers = signed if a.dtype.signed else unsigned
        return apply(f"arith.{(bools, integers, floats)[a.dtype.kind]}", a, b)

    return rule


def select(condition: Operand, a: Operand, b: Operand) -> Tile:
    dtype, shape = promotion.result_type(a, b), promotion.result_shape(condition, a, b)
    _refuse_wrapping(dtype, a, b)
    c, x, y = conform(condition, dtypes.bool, shape), *(conform(v, dtype, shape) for v in (a, b))
    types = x.value.type if c.value.type == "i1" else f"{c.value.type}, {x.value.type}"
    value = emit(f"arith.select {c.value}, {x.value}, {y.value} : {types}", x.value.type)
    return Tile(value, dtype, shape, weak=not shape and _stays_weak(a, b))


def _refuse_wrapping(dtype: DType, *operands: Operand) -> None:
    for x in operands:
        if dtype.is_integer and not isinstance(x, Tile) and not dtype.min <= x <= dtype.max:
            raise CompileError(
                f"{x} does not fit in {dtype}, the type of the other operand",
                f"widen that with .astype, or write rd.{dtype}({x}) to wrap the number",
            )


def _stays_weak(*operands: Operand) -> bool:
    return all(map(promotion.is_weak, operands)) and promotion.result_type(*operands).is_float


def _float_divmod(a: Tile, b: Tile) -> tuple[Tile, Tile]:
    dtype = a.dtype
    a, b = (cast(x, promotion.promote(dtype, dtypes.float32)) for x in (a, b))
    quotient = apply("math.floor", a / b)
    rest = select(quotient == 0, a, apply("math.fma", -quotient, b, a))
    # The division may have rounded up to a whole number.
    over = (rest != 0) & ((rest < 0) ^ (b < 0))
    quotient, rest = select(over, quotient - 1, quotient), select(over, rest + b, rest)
    return cast(quotient, dtype), cast(apply("math.copysign", rest, b), dtype)


def _floor_divide(a: Tile, b: Tile) -> Tile:
    if a.dtype.is_float:
        return _float_divmod(a, b)[0]
    if _is_power_of_two(b):
        return a >> (int(b.literal or 0).bit_length() - 1)
    return apply("arith.floordivsi" if a.dtype.signed else "arith.divui", a, b)


def _remainder(a: Tile, b: Tile) -> Tile:
    if a.dtype.is_float:
        return _float_divmod(a, b)[1]
    if _is_power_of_two(b):
        return a & (int(b.literal or 0) - 1)
    if not a.dtype.signed:
        return apply("arith.remui", a, b)
    rest = apply("arith.remsi", a, b)
    positive = b.literal is not None and b.literal > 0
    return select(rest < 0 if positive else (rest != 0) & ((rest ^ b) < 0), rest + b, rest)


def _is_power_of_two(x: Tile) -> bool:
    return isinstance(x.literal, int) and x.literal > 0 and x.literal.bit_count() == 1


def _shift(op: str, a: Tile, count: Tile) -> Tile:
    """A count that is negative, or not below the width, shifts everything out."""
    last = a.dtype.bits - 1
    if count.literal is not None and 0 <= count.literal <= last:
        return apply(op, a, count)
    safe = apply("arith.minui", count, constant(last, a.dtype, a.shape))
    shifted = apply(op, a, safe)
    return shifted if op == "arith.shrsi" else select(safe == count, shifted, 0)


def _power(a: Tile, b: Tile) -> Tile:
    if b.literal is not None and abs(b.literal) <= 64 and b.literal == int(b.literal):
        return _whole_power(a, int(b.literal))
    if not a.dtype.is_float:
        return _integer_power(a, b)
    if b.literal in (0.5, -0.5):
        return apply("math.sqrt" if b.literal == 0.5 else "math.rsqrt", a)
    dtype = a.dtype
    a, b = (cast(x, promotion.promote(dtype, dtypes.float32)) for x in (a, b))
    size = apply("math.exp2", b * apply("math.log2", abs(a)))
    whole, even = (apply("math.floor", x) == x for x in (b, b * 0.5))
    signed = select(a < 0, select(whole, select(even, size, -size), float("nan")), size)
    return cast(select((b == 0) | (a == 1), 1, signed), dtype)


def _whole_power(a: Tile, exponent: int) -> Tile:
    if exponent < 0:
        if not a.dtype.is_float:
            raise CompileError("an integer has no negative powers", "cast it to a float first")
        return 1 / _whole_power(a, -exponent)
    if exponent < 2:
        return a if exponent else constant(1, a.dtype, a.shape)
    half = _whole_power(a * a, exponent // 2)
    return half * a if exponent % 2 else half


def _integer_power(a: Tile, b: Tile) -> Tile:
    one = constant(1, a.dtype, a.shape)
    if a.literal == 2:
        return one << b
    result, square = one, a
    for bit in range(a.dtype.bits - a.dtype.signed):
        result = select((b & (1 << bit)) != 0, result * square, result)
        square = square * square
    return select((b < 0) & (abs(a) != 1), 0, result)


_RULES: dict[str, Callable[[Tile, Tile], Tile]] = {
    "+": _by_kind("addf", "addi", "addi", "ori"),
    "-": _by_kind("subf", "subi", "subi", ""),
    "*": _by_kind("mulf", "muli", "muli", "andi"),
    "/": lambda a, b: apply("arith.divf", a, b),
    "//": _floor_divide,
    "%": _remainder,
    "**": _power,
    "<<": lambda a, b: _shift("arith.shli", a, b),
    ">>": lambda a, b: _shift("arith.shrsi" if a.dtype.signed else "arith.shrui", a, b),
    "&": lambda a, b: apply("arith.andi", a, b),
    "|": lambda a, b: apply("arith.ori", a, b),
    "^": lambda a, b: apply("arith.xori", a, b),
    "cdiv": _by_kind("", "ceildivsi", "ceildivui", ""),
    "maximum": _by_kind("maximumf", "maxsi", "maxui", "ori"),
    "minimum": _by_kind("minimumf", "minsi", "minui", "andi"),
}
# These give the same bits whether a number wraps before them or after.
_MODULAR = ("+", "-", "*", "&", "|", "^")
_NOT_ON_FLOATS = ("<<", ">>", "&", "|", "^")
_NOT_ON_BOOLS = ("-", "//", "%", "**", "<<", ">>")


def _operands(symbol: str, left: object, right: object) -> tuple[Operand, Operand]:
    a, b = checks.operand(left, f"`{symbol}`"), checks.operand(right, f"`{symbol}`")
    for x in (a, b):
        checks.refuse_float8(promotion.dtype_of(x), f"`{symbol}`")
    return a, b


def binary(symbol: str, left: object, right: object) -> Tile:
    a, b = _operands(symbol, left, right)
    dtype, shape = promotion.result_type(a, b), promotion.result_shape(a, b)
    if symbol == "/" and not dtype.is_float:
        dtype = dtypes.float32
    if dtype.is_float and symbol in _NOT_ON_FLOATS:
        raise CompileError(
            f"`{symbol}` takes integers, but has {checks.describe(a)} and {checks.describe(b)}",
            "put comparisons in parentheses, or get at a float's bits with rd.bitcast",
        )
    if dtype is dtypes.bool and symbol in _NOT_ON_BOOLS:
        raise CompileError(f"`{symbol}` does not take two bools", "cast one to an integer")
    if dtype is dtypes.bool and symbol == "+" and not shape:
        raise CompileError(
            "`+` of two bools is their sum in Python, but their `or` in a tile",
            "use `|`, or count with int(a) + int(b)",
        )
    if symbol in ("<<", ">>") and dtype is not dtypes.uint64:
        b = _count_within(b, dtype.bits)
    elif symbol not in _MODULAR:
        _refuse_wrapping(dtype, a, b)
    inner = promotion.arithmetic_type(dtype, a, b) if symbol in ("+", "-", "*", "/") else dtype
    result = cast(_RULES[symbol](conform(a, inner, shape), conform(b, inner, shape)), dtype)
    return Tile(result.value, dtype, shape, weak=_stays_weak(a, b))


def multiply_add(a: Operand, b: Operand, c: Operand) -> Tile:
    for x in (a, b, c):
        checks.refuse_float8(promotion.dtype_of(x), "rd.fma")
    dtype, shape = promotion.result_type(a, b, c), promotion.result_shape(a, b, c)
    x, y, z = (conform(v, dtype, shape) for v in (a, b, c))
    result = apply("math.fma", x, y, z) if dtype.is_float else x * y + z
    return Tile(result.value, dtype, shape, weak=_stays_weak(a, b, c))


def _count_within(count: Operand, bits: int) -> Operand:
    """Keeps a large shift count from wrapping to a small one in a narrower type."""
    if not isinstance(count, Tile):
        return count if 0 <= count < bits else bits
    if count.dtype.bits <= bits:
        return count
    return apply("arith.minui", count, constant(bits, count.dtype, count.shape))


# The predicates for floats, signed integers and unsigned ones.
_PREDICATES = {
    "<": ("olt", "slt", "ult"),
    "<=": ("ole", "sle", "ule"),
    ">": ("ogt", "sgt", "ugt"),
    ">=": ("oge", "sge", "uge"),
    "==": ("oeq", "eq", "eq"),
    "!=": ("une", "ne", "ne"),
}


def compare(symbol: str, left: object, right: object) -> Tile:
    a, b = _operands(symbol, left, right)
    dtype, shape = promotion.comparison_type(a, b), promotion.result_shape(a, b)
    x, y = conform(a, dtype, shape).value, conform(b, dtype, shape).value
    floats, signed, unsigned = _PREDICATES[symbol]
    op = f"cmpf {floats}" if dtype.is_float else f"cmpi {signed if dtype.signed else unsigned}"
    value = emit(f"arith.{op}, {x}, {y} : {x.type}", value_type(shape, "i1"))
    return Tile(value, dtypes.bool, shape)


def negate(x: Tile) -> Tile:
    checks.refuse_float8(x.dtype, "`-`")
    if x.dtype is dtypes.bool:
        raise CompileError("`-` does not take a bool", "invert it with ~, or cast it to an integer")
    return apply("arith.negf", x) if x.dtype.is_float else 0 - x


def invert(x: Tile) -> Tile:
    if x.dtype.is_float:
        raise CompileError(f"`~` takes integers and bools, but has {x!r}")
    ones: Number = True if x.dtype is dtypes.bool else -1
    return x ^ ones
