"""From a Python function and descriptions of its arguments to tile IR."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from raddle import dtypes
from raddle.language.arrays import Array, extent_of
from raddle.language.builder import Builder
from raddle.language.errors import CompileError, Location
from raddle.language.ir import Block, Value, walk
from raddle.language.tile import Tile, element_type
from raddle.translator.diagnostics import compile_error
from raddle.translator.frame import Context, locate
from raddle.translator.functions import helper_of
from raddle.translator.parameters import parameter_kinds
from raddle.translator.printing import Printer, quoted
from raddle.translator.pruning import prune
from raddle.translator.signature import (
    ArrayArgument,
    ArrayClass,
    ParameterKind,
    Path,
    RuntimeParameter,
)
from raddle.translator.structure import check_structure, written_arrays


class Translation:
    """A kernel in tile IR, but for the classes of its arrays."""

    def __init__(
        self,
        location: Location,
        parameters: dict[Value, RuntimeParameter],
        body: Block,
    ) -> None:
        written = written_arrays(body)
        self.name = re.sub(r"\W", "_", location.function, flags=re.ASCII)
        self.parameters = tuple(replace(p, written=v in written) for v, p in parameters.items())
        self._location, self._values, self._body = location, tuple(parameters), body

    def text(self, classes: Sequence[ArrayClass] | None = None) -> str:
        """The IR, given a class for each array; by default they are row-major and aligned."""
        pairs = list(zip(self._values, self.parameters, strict=True))
        arrays = [(value, p.dtype, p.rank) for value, p in pairs if p.rank is not None]
        chosen = [ArrayClass()] * len(arrays) if classes is None else classes
        lines = [
            f"{value.type} = {each.memref(dtype, rank)}"
            for (value, dtype, rank), each in zip(arrays, chosen, strict=True)
        ]
        printer = Printer()
        loc = printer.loc(self._location)
        declared = ", ".join(f"{v}: {v.type} {{{_attributes(p)}}} {loc}" for v, p in pairs)
        lines += [
            f"func.func @{self.name}({declared}) {{",
            *printer.block(self._body, f"return {loc}"),
        ]
        return "\n".join([*lines, f"}} {loc}\n"])

    def error(self, diagnostics: str) -> CompileError:
        """What the compiler said about this IR, as an error that quotes the Python."""
        known = [self._location, *(op.location for op in walk(self._body))]
        return compile_error(diagnostics, known, self._location)


def _attributes(parameter: RuntimeParameter) -> str:
    unsigned = parameter.dtype.is_integer and not parameter.dtype.signed
    return f"tile.name = {quoted(parameter.name)}{', tile.unsigned' if unsigned else ''}"


class _Parameters:
    """Makes the values that stand for the run-time arguments."""

    def __init__(self, builder: Builder) -> None:
        self.declared: dict[Value, RuntimeParameter] = {}
        self._builder = builder
        self._arrays: dict[Path, Array] = {}

    def declare(self, name: str, path: Path, argument: Any) -> Any:
        if argument is None:
            return None
        if isinstance(argument, tuple):
            return tuple(
                self.declare(f"{name}[{i}]", (*path, i), x) for i, x in enumerate(argument)
            )
        if isinstance(argument, ArrayArgument):
            same = argument.same_as
            array = self._array(name, path, argument) if same is None else self._arrays[same]
            return self._arrays.setdefault(path, array)
        dtype = dtypes.as_dtype(argument)
        value = self._builder.value(element_type(dtype))
        self.declared[value] = RuntimeParameter(name, path, dtype, None)
        return Tile(value, dtype, weak=dtype.is_float)

    def _array(self, name: str, path: Path, argument: ArrayArgument) -> Array:
        value = self._builder.value(f"!array{len(self.declared)}")
        self.declared[value] = RuntimeParameter(name, path, argument.dtype, argument.rank)
        extents = [extent_of(value, axis) for axis in range(argument.rank)]
        return Array(name, argument.dtype, value, extents)


def translate(function: FunctionType, arguments: Sequence[Any]) -> Translation:
    """Translates a kernel, given one description for each of its parameters.

    That is an `ArrayArgument`, the type `int` or `float`, the value of a `Const`, a tuple of
    descriptions, or None.
    """
    try:
        return _translate(function, arguments)
    except CompileError as error:
        # The translator's own frames would only bury the quoted line.
        raise error.with_traceback(None) from error.__cause__


def _translate(function: FunctionType, arguments: Sequence[Any]) -> Translation:
    code = function.__code__
    builder = Builder(Location(code.co_filename, code.co_firstlineno))
    context = Context(builder)
    kernel = helper_of(context, function)
    if kernel is None:
        raise CompileError(
            f"the source of `{code.co_name}` cannot be found",
            "define the kernel with `def` in a file or a notebook; Python keeps no copy of what it "
            "reads from a pipe or a plain prompt, and a string for `exec` must be in a variable. "
            "If its file has changed, import it again",
            builder.location,
        )
    builder.location = location = locate(kernel.source, kernel.node, kernel.__name__, None)
    parameters = _Parameters(builder)
    values = {}
    with builder.active():
        kinds = parameter_kinds(function).items()
        for i, ((name, kind), argument) in enumerate(zip(kinds, arguments, strict=True)):
            if kind is ParameterKind.CONST:
                values[name] = argument
            else:
                values[name] = parameters.declare(name, (i,), argument)
        kernel.inline(values, None)
    prune(builder.block)
    check_structure(builder.block, location)
    return Translation(location, parameters.declared, builder.block)
