"""Hands a trace to the extension, which replays it at each call."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raddle import _core
from raddle.host.compiling import decode_classes
from raddle.host.frameworks import find_framework, type_code
from raddle.host.notices import FallbackWarning, warn
from raddle.host.symbols import Extent, RuntimeFloat
from raddle.host.tracing import Launch, Trace, map_leaves
from raddle.host.views import TracedArray, substitute

_find_framework = functools.lru_cache(maxsize=64)(find_framework)


@dataclass
class Builder:
    """Gives the extension one kernel's code, for the array classes that a call has."""

    launch: Launch
    target: str | None  # None for the interpreter, which takes the text

    def __call__(self, classes: bytes) -> _core.Bundle | bytes:
        launch = self.launch
        if self.target is None:
            return launch.translation.text(decode_classes(classes)).encode(errors="surrogateescape")
        return launch.get_code(classes, [self.target]).bundle

    def generalize(self, classes: bytes, refusal: str) -> _core.Bundle | bytes:
        """The same code with the general variant, for arguments that it has refused."""
        launch = self.launch
        if self.target is None:
            return self(classes)
        code = launch.get_code(classes, [self.target], general=True)
        if not code.has_stood_in:
            code.has_stood_in = True
            reason = self.reword(refusal.rpartition("requires: ")[2])
            warn(
                f"{launch.translation.name}: these arrays take the slow general variant, because "
                f"the fast one requires that {reason}",
                FallbackWarning,
            )
        return code.bundle

    @staticmethod
    def reword(message: str) -> str:
        """The runtime's positions count neither constants nor an array that is passed again."""
        return re.sub(r"argument \d+ \(([^()]+)\)", r"argument '\1'", message)

    def error(self, message: str) -> Exception:
        """For IR that the interpreter refuses."""
        marked = re.sub(r"^(.*?:\d+:\d+: )(?!error: )", r"\1error: ", message)
        return self.launch.translation.error(marked)


def _context(trace: Trace, launch: Launch) -> str:
    """The runtime names a kernel's parameters, so this says what the function passed for them."""
    name = launch.translation.name
    passed = [
        f"{parameter.name}={array.storage.name}"
        for parameter, array in zip(launch.translation.parameters, launch.operands, strict=True)
        if isinstance(array, TracedArray) and array.storage.name != parameter.name
    ]
    if name == trace.name and not passed:
        return f"{name}(): "
    return f"{trace.name}(): in {name}({', '.join(passed)}): "


def assemble_result(trace: Trace, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
    """What the function returns, given a call's inputs and allocations, and its nodes' values."""

    def make(value: Any) -> Any:
        if isinstance(value, TracedArray):
            array = arrays[trace.index(value.storage)]
            for operation, argument in value.history:
                framework = _find_framework(type(array))  # type: ignore[arg-type]
                assert framework
                array = framework.view(array, operation, substitute(argument, numbers))
            return array
        if isinstance(value, RuntimeFloat):
            return arrays[trace.graph.nodes[value.node].a]
        return numbers[value.node] if isinstance(value, Extent) else value

    return map_leaves(make, trace.result)


def make_plan(trace: Trace, interprets: bool) -> _core.Plan:
    plan, node = _core.Plan(), trace.graph.node
    for array in trace.allocations:
        extents = list(map(node, array.shape))
        plan.add_allocation(array.storage.argument, array.dtype, extents, array.storage.zeroed)

    written = {}
    for launch in trace.launches:
        operands = []
        for value, parameter in zip(launch.operands, launch.translation.parameters, strict=True):
            if isinstance(value, TracedArray):
                layout = (
                    () if trace.is_whole(value) else (value.offset, *value.shape, *value.strides)
                )
                index = trace.index(value.storage)
                operands.append(_core.Operand.array(index, parameter.written, [*map(node, layout)]))
                if parameter.written and not value.storage.is_allocated:
                    written[index] = value.storage.name
            else:
                is_float = isinstance(value, RuntimeFloat | float)
                operands.append(
                    _core.Operand.scalar(node(value), is_float, type_code(parameter.dtype))
                )
        build = Builder(launch, None if interprets else trace.target.name)
        plan.add_step(_context(trace, launch), operands, build)
    plan.written = list(written.items())
    if trace.out is not None:
        plan.out = trace.out

    if trace.result is None:
        plan.set_result(None)
    elif isinstance(trace.result, TracedArray) and not trace.result.history:
        plan.set_result(trace.index(trace.result.storage))
    else:
        plan.set_result(functools.partial(assemble_result, trace))
    for op, a, b in trace.graph.nodes:
        plan.add_node(op, a, b)
    return plan
