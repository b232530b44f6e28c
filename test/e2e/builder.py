"""Writes tile-dialect text, working out the types, so that a test kernel takes a few lines.

Each call prints exactly one op, apart from the constants that stand for Python numbers.
"""

import itertools
import math
from contextlib import contextmanager
from dataclasses import dataclass


def join(items):
    return ", ".join(map(str, items))


def is_float(dtype):
    return dtype[0] in "bf"


def width(dtype):
    return int(dtype.lstrip("bfi"))


@dataclass(frozen=True)
class ArrayType:
    dtype: str
    rank: int = 2
    attributes: tuple[str, ...] = ()

    def __str__(self):
        return f"memref<{join(['?x' * self.rank + self.dtype, *self.attributes])}>"


def type_of(dtype, shape):
    return f"tensor<{'x'.join([*map(str, shape), dtype])}>" if shape else dtype


def binary(float_op, integer_op, dtype=None):
    def emit(self, other):
        other = self.builder.value(other, self.dtype, self.shape)
        op = float_op if is_float(self.dtype) else integer_op
        return self.derive(f"arith.{op} {self}, {other} : {self.type}", dtype)

    return emit


class Value:
    """A tile, or a scalar if its shape is empty."""

    def __init__(self, builder, dtype, shape=()):
        self.builder, self.dtype, self.shape = builder, dtype, tuple(shape)
        self.name = f"%v{next(builder.numbers)}"
        self.type = type_of(dtype, shape)

    def __str__(self):
        return self.name

    def derive(self, text, dtype=None):
        return self.builder.define(text, dtype or self.dtype, self.shape)

    def at(self, **place):
        """Gives the op that was just written, which made this value, a place in the schedule."""
        self.builder.place(**place)
        return self

    def reshaped(self, text, shape):
        result = type_of(self.dtype, shape)
        return self.builder.define(f"{text} : {self.type} -> {result}", self.dtype, shape)

    __add__ = binary("addf", "addi")
    __sub__ = binary("subf", "subi")
    __mul__ = binary("mulf", "muli")
    __mod__ = binary("remf", "remsi")
    __and__ = binary(None, "andi")
    __xor__ = binary(None, "xori")
    __rshift__ = binary(None, "shrsi")
    __lt__ = binary("cmpf olt,", "cmpi slt,", "i1")
    __ge__ = binary("cmpf oge,", "cmpi sge,", "i1")
    maximum = binary("maximumf", "maxsi")

    def apply(self, op):
        return self.derive(f"{op} {self} : {self.type}")

    def to(self, dtype):
        if dtype == self.dtype:
            return self
        if "index" in (dtype, self.dtype):
            op = "index_cast"
        elif is_float(dtype) != is_float(self.dtype):
            op = "sitofp" if is_float(dtype) else "fptosi"
        elif width(dtype) < width(self.dtype):
            op = "truncf" if is_float(dtype) else "trunci"
        else:
            op = "extf" if is_float(dtype) else "extui" if self.dtype == "i1" else "extsi"
        return self.derive(
            f"arith.{op} {self} : {self.type} to {type_of(dtype, self.shape)}", dtype
        )

    def select(self, chosen, other):
        other = self.builder.value(other, chosen.dtype, chosen.shape)
        return chosen.derive(f"arith.select {self}, {chosen}, {other} : {self.type}, {chosen.type}")

    def dot(self, b, acc=0):
        acc = self.builder.value(acc, "f32", (self.shape[0], b.shape[1]))
        return acc.derive(f"tile.dot {self}, {b}, {acc} : {self.type}, {b.type} -> {acc.type}")

    def reduce(self, kind, axis):
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return self.reshaped(f"tile.reduce {kind} {self} along {axis}", shape)

    def broadcast(self, shape, along=None):
        return self.reshaped(f"tile.broadcast {self}{f' along {along}' if along else ''}", shape)

    def transpose(self, permutation=(1, 0)):
        shape = [self.shape[axis] for axis in permutation]
        return self.reshaped(f"tile.transpose {self} [{join(permutation)}]", shape)


class Array:
    def __init__(self, builder, name, type):
        self.builder, self.name, self.type = builder, f"%{name}", type

    def __str__(self):
        return self.name

    def dim(self, axis):
        return self.builder.define(f"memref.dim {self}, {self.builder.value(axis)} : {self.type}")

    def _at(self, offsets, axes):
        return f"{self}[{join(map(self.builder.value, offsets))}]{f' axes {axes}' if axes else ''}"

    def load(self, offsets, shape, pad=None, axes=None):
        dtype = self.type.dtype
        padding = "" if pad is None else f" pad {self.builder.value(pad, dtype)}"
        types = f"{self.type} -> {type_of(dtype, shape)}"
        text = f"tile.load {self._at(offsets, axes)}{padding} : {types}"
        return self.builder.define(text, dtype, shape)

    def store(self, offsets, tile, axes=None):
        tile = tile.to(self.type.dtype)
        at = self._at(offsets, axes)
        self.builder.line(f"tile.store {tile}, {at} : {tile.type} -> {self.type}")


class Builder:
    def __init__(self):
        self.lines = []
        self.attributes = ""
        self.depth = 1
        self.numbers = itertools.count()

    def line(self, text):
        self.lines.append("  " * self.depth + text)

    def place(self, **place):
        if place:
            fields = join(f"{key} = {value}" for key, value in place.items())
            attribute = f" {{aref.place = #aref.place<{fields}>}} : "
            self.lines[-1] = self.lines[-1].replace(" : ", attribute, 1)

    def roles(self, *groups):
        roles = join(f"#aref.role<groups = {count}>" for count in groups)
        self.attributes = f" attributes {{aref.roles = [{roles}]}}"

    def define(self, text, dtype="index", shape=()):
        result = Value(self, dtype, shape)
        self.line(f"{result} = {text}")
        return result

    def value(self, number, dtype="index", shape=()):
        """A constant, unless `number` is a Value already."""
        if isinstance(number, Value):
            return number
        literal = float(number) if is_float(dtype) else number
        if literal == -math.inf:
            literal = {"f32": "0xFF800000", "bf16": "0xFF80", "f16": "0xFC00"}[dtype]
        literal = f"dense<{literal}>" if shape else literal
        return self.define(f"arith.constant {literal} : {type_of(dtype, shape)}", dtype, shape)

    def zeros(self, shape):
        return self.value(0, "f32", shape)

    def iota(self, size, dtype="i32"):
        return self.define(f"tile.iota : {type_of(dtype, [size])}", dtype, [size])

    @contextmanager
    def _block(self, opening):
        self.line(opening + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    @contextmanager
    def grid(self, extents, steps):
        offsets = [Value(self, "index") for _ in steps]
        extents = join(map(self.value, extents))
        with self._block(f"tile.grid ({join(offsets)}) in ({extents}) step [{join(steps)}]"):
            yield offsets

    def _yield(self, values):
        values = [values] if isinstance(values, Value) else list(values or [])
        if values:
            self.line(f"scf.yield {join(values)} : {join(v.type for v in values)}")
        return values

    def _name_results(self, header, like):
        """Completes the first line of an op, now that its regions have shown what it yields."""
        results = [Value(self, value.dtype, value.shape) for value in like]
        if results:
            op, types = self.lines[header].strip(" {"), join(value.type for value in like)
            self.lines[header] = f"{'  ' * self.depth}{join(results)} = {op} -> ({types}) {{"
        return results[0] if len(results) == 1 else results

    def loop(self, start, stop, step, body, *initial):
        """body(index, *carried) returns the next carried values."""
        start, stop, step = map(self.value, (start, stop, step))
        index = Value(self, "index")
        carried = [Value(self, value.dtype, value.shape) for value in initial]
        pairs = join(f"{a} = {b}" for a, b in zip(carried, initial, strict=True))
        iter_args = f" iter_args({pairs})" if initial else ""
        header = len(self.lines)
        with self._block(f"scf.for {index} = {start} to {stop} step {step}{iter_args}"):
            self._yield(body(index, *carried))
        return self._name_results(header, initial)

    def branch(self, condition, then, otherwise=None):
        header = len(self.lines)
        with self._block(f"scf.if {condition}"):
            values = self._yield(then())
        if otherwise:
            self.lines.pop()
            with self._block("} else"):
                self._yield(otherwise())
        return self._name_results(header, values)


def kernel(**parameters):
    """Turns `def name(builder, ...)` into a kernel's text. A type is an ArrayType or a name."""

    def trace(function):
        builder = Builder()
        values = {
            name: Array(builder, name, type)
            if isinstance(type, ArrayType)
            else Value(builder, type)
            for name, type in parameters.items()
        }
        function(builder, **values)
        signature = join(f"{value}: {value.type}" for value in values.values())
        header = f"func.func @{function.__name__}({signature}){builder.attributes} {{"
        return "\n".join([header, *builder.lines, "  return", "}", ""])

    return trace
