"""Tells PyTorch's tracers what a function returns, for tensors whose sizes may be symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from raddle import _core
from raddle.host import backends
from raddle.host.callables import Launchable
from raddle.host.plans import assemble_result
from raddle.host.spec import Spec
from raddle.host.symbols import OPERATORS
from raddle.host.tracing import Trace, map_leaves
from raddle.host.views import TracedArray

_TESTS = ("eq", "lt", "le", "and", "or")
# The example for a size that depends on data.
_ANY_EXTENT = 64


def _hint(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Spec(map(_hint, value.shape), value.dtype, map(_hint, value.stride()))
    if isinstance(value, torch.SymInt | torch.SymFloat):
        return _ANY_EXTENT if value.node.hint is None else value.node.hint
    return value


class _Lazy:
    """Computes only what is asked for, because each use of a symbol may add a guard."""

    def __init__(self, compute: Callable[[int], Any]) -> None:
        self._compute = compute
        self._known: dict[int, Any] = {}

    def __getitem__(self, index: int) -> Any:
        if index not in self._known:
            self._known[index] = self._compute(index)
        return self._known[index]


class _Evaluator:
    def __init__(self, trace: Trace, inputs: list[Any]) -> None:
        self._trace, self._nodes, self._inputs = trace, trace.graph.nodes, inputs
        self.numbers: Any = _Lazy(self._number)
        self.arrays: Any = _Lazy(self._array)

    def truth(self, node: int) -> Any:
        op, a, b = self._nodes[node]
        if op in ("and", "or"):
            return OPERATORS[op](self.truth(a), self.truth(b))
        if op == "eq" and self._nodes[a].op in _TESTS and self._nodes[b][:2] == ("constant", 0):
            return torch.sym_not(self.truth(a))
        if op in _TESTS:
            return OPERATORS[op](self.numbers[a], self.numbers[b])
        return self.numbers[node] != 0

    def _number(self, node: int) -> Any:
        op, a, b = self._nodes[node]
        if op in _TESTS:
            return int(bool(self.truth(node)))
        if op in OPERATORS:
            apply = {"min": torch.sym_min, "max": torch.sym_max}.get(op, OPERATORS[op])
            return apply(self.numbers[a], self.numbers[b])
        if op in ("extent", "stride"):
            return self._inputs[a].shape[b] if op == "extent" else self._inputs[a].stride(b)
        if op == "scalar" and isinstance(self._inputs[a], torch.SymInt):
            return self._inputs[a]
        return self._trace.graph.examples[node]

    def _array(self, index: int) -> Any:
        if index < len(self._inputs):
            return self._inputs[index]
        array = self._trace.allocations[index - len(self._inputs)]
        shape = [self.numbers[self._trace.graph.node(extent)] for extent in array.shape]
        like = self._inputs[array.storage.argument]
        return like.new_empty(shape, dtype=getattr(torch, array.dtype.name))


def _target(inputs: dict[str, Any]) -> backends.Target:
    device = next((v.device for v in inputs.values() if isinstance(v, torch.Tensor)), None)
    if device and device.type == "cuda" and torch.cuda.is_available():
        # PyTorch for ROCm calls its devices "cuda" too.
        driver = _core.Driver.HIP if torch.version.hip else _core.Driver.CUDA
        return backends.open_gpu(driver, device.index or 0).target
    return backends.target()


def _name_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _name_leaves(f"{name}[{index}]", item)
    else:
        yield name, value


def fake_results(callee: Launchable, arguments: dict[str, Any]) -> Any:
    """Traces the function without its kernels."""
    inputs = dict(pair for each in arguments.items() for pair in _name_leaves(*each))
    trace = Trace(callee.__name__, _target(inputs))
    trace.is_dry = True
    trace.run(callee, callee._dispatcher.describe((), map_leaves(_hint, arguments)))
    # A parameter that was left out has its default, which is no tensor and no symbol.
    evaluator = _Evaluator(trace, [inputs.get(name) for name in trace.input_names])

    # PyTorch must compile again where a branch would go the other way. In the library, what comes
    # after the results are allocated only picks kernels, and the launch does that anew each time.
    ends = [len(trace.graph.nodes)]
    if callee._is_library:
        ends = []
        map_leaves(
            lambda v: ends.append(v.storage.nodes_before if isinstance(v, TracedArray) else 0),
            trace.result,
        )
    for op, a, _ in trace.graph.nodes[: max(ends, default=0)]:
        if op == "require":
            torch._check(evaluator.truth(a))
    return assemble_result(trace, evaluator.arrays, evaluator.numbers)
