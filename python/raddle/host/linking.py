"""Turns the traces of an rd.function into one bundle."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

from raddle import _core
from raddle.dtypes import DType
from raddle.host.backends import bundled_name
from raddle.host.symbols import OPERATORS, Integer, RuntimeFloat
from raddle.host.tracing import Operand, Trace, map_leaves
from raddle.host.views import TracedArray

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "rem": "%"}
_SIGNS |= {"eq": "==", "lt": "<", "le": "<=", "and": "and", "or": "or"}
_OPPOSITES = {"eq": "!=", "lt": ">=", "le": ">"}
# Written out in full, a condition can be exponentially longer than the code that made it.
_MAX_OPERAND_TEXT = 400


def _type_name(dtype: DType) -> str:
    return f"u{dtype.bits}" if dtype.is_integer and not dtype.signed else dtype.mlir


class _TargetPlan:
    """One trace, in the form that raddleLink reads."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # The plan's "values": each operator stands once, however often it is used.
        self._values: list[Any] = []
        self._references: dict[int, Any] = {}
        self._texts: list[str] = []
        self._outputs: list[TracedArray] = []
        map_leaves(self._add_output, trace.result)
        returned = [array.storage for array in self._outputs]
        self._buffers = [array for array in trace.allocations if array.storage not in returned]

    def _add_output(self, value: Any) -> None:
        # The caller has its own arguments already.
        if value is None or (isinstance(value, TracedArray) and not value.storage.is_allocated):
            return
        if (
            not isinstance(value, TracedArray)
            or not value.is_whole_allocation
            or any(value.storage is other.storage for other in self._outputs)
        ):
            is_view = isinstance(value, TracedArray) and value.history
            what = "a view, such as a slice or a transpose" if is_view else repr(value)
            raise ValueError(
                f"{self._trace.name}() returns {what}; to be saved, it may return only whole "
                "arrays from rd.empty and rd.zeros, each once"
            )
        self._outputs.append(value)

    def parameters(self) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        for value, name in zip(self._trace.inputs, self._trace.input_names, strict=True):
            if isinstance(value, TracedArray):
                found.append({"name": name, "type": _type_name(value.dtype), "rank": value.ndim})
            else:
                is_float = isinstance(value, RuntimeFloat)
                found.append({"name": name, "type": "f32" if is_float else "i64"})
        for number, array in enumerate(self._outputs):
            name = f"result{number}" if len(self._outputs) > 1 else "result"
            while name in self._trace.input_names:
                name += "_"
            found.append({"name": name, "type": _type_name(array.dtype), "rank": array.ndim})
            found[-1]["output"] = True
        return found

    def _reference(self, root: int) -> Any:
        nodes, known = self._trace.graph.nodes, self._references
        pending = [root]
        while root not in known:
            op, a, b = nodes[pending[-1]]
            if op not in OPERATORS:
                known[pending.pop()] = self._leaf(op, a, b)
            elif a in known and b in known:
                known[pending.pop()] = ["value", len(self._values)]
                self._values.append([op, known[a], known[b]])
            else:
                pending.append(b if a in known else a)
        return known[root]

    def _leaf(self, op: str, a: int, b: int) -> Any:
        if op in ("constant", "processors"):
            return a if op == "constant" else [op]
        if isinstance(self._trace.inputs[a], RuntimeFloat):
            raise ValueError(
                f"{self._trace.name}() computes with the float '{self._trace.input_names[a]}', "
                "which a saved function cannot; pass it on as it is, or annotate it rd.Const"
            )
        return [op, a] if op == "scalar" else [op, a, b]

    def _expression(self, value: Integer) -> Any:
        return self._reference(self._trace.graph.node(value))

    def _text(self, node: int) -> str:
        while len(self._texts) <= node:
            self._texts.append(self._spell(*self._trace.graph.nodes[len(self._texts)]))
        return self._texts[node]

    def _operand_text(self, node: int) -> str:
        text = self._texts[node]
        if len(text) > _MAX_OPERAND_TEXT:
            return "(...)"
        return f"({text})" if self._trace.graph.nodes[node].op in _SIGNS else text

    def _spell(self, op: str, a: int, b: int) -> str:
        nodes = self._trace.graph.nodes
        if op in ("constant", "processors", "require"):
            return str(a) if op == "constant" else op
        if op not in OPERATORS:
            suffix = {"extent": f".shape[{b}]", "stride": f".strides[{b}]", "scalar": ""}[op]
            return self._trace.input_names[a] + suffix
        if op in ("min", "max"):
            return f"{op}({self._operand_text(a)}, {self._operand_text(b)})"
        sign = _SIGNS[op]
        if op == "eq" and nodes[b][:2] == ("constant", 0) and nodes[a].op in _OPPOSITES:
            sign, (_, a, b) = _OPPOSITES[nodes[a].op], nodes[a]
        return f"{self._operand_text(a)} {sign} {self._operand_text(b)}"

    def _argument(self, value: Operand) -> dict[str, Any]:
        if isinstance(value, RuntimeFloat):
            return {"parameter": self._trace.graph.nodes[value.node].a}
        if isinstance(value, float):
            return {"float": value if math.isfinite(value) else str(value)}
        if not isinstance(value, TracedArray):
            return {"integer": self._expression(value)}

        outputs, buffers = ([a.storage for a in each] for each in (self._outputs, self._buffers))
        if value.storage in buffers:
            place, whole = {"buffer": buffers.index(value.storage)}, None
        elif value.storage in outputs:
            at = outputs.index(value.storage)
            place, whole = {"parameter": len(self._trace.inputs) + at}, self._outputs[at]
        else:
            place = {"parameter": value.storage.argument}
            whole = self._trace.whole(value.storage)
        if whole is not None and value.is_same(whole):
            return place
        return place | {
            "offset": self._expression(value.offset),
            "extents": list(map(self._expression, value.shape)),
            "strides": list(map(self._expression, value.strides)),
        }

    def _bytes(self, array: TracedArray) -> Any:
        size: Any = array.dtype.itemsize
        for extent in array.shape:
            size = ["mul", size, self._expression(extent)]
        return size

    def plan(self, kernels: list[bytes]) -> dict[str, Any]:
        """Adds the bundles that it launches to `kernels`."""
        trace, launches = self._trace, []
        for launch in trace.launches:
            code = launch.get_code(launch.example_classes(), [trace.target.name], general=True)
            bundle = code.artifacts["bundle"]
            if bundle not in kernels:
                kernels.append(bundle)
            arguments = list(map(self._argument, launch.operands))
            launches.append({"kernel": kernels.index(bundle), "arguments": arguments})
        conditions = [
            node.a
            for number, node in enumerate(trace.graph.nodes)
            if node.op == "require" and number not in trace.graph.preferences
        ]
        return {
            "name": bundled_name(trace.target.name),
            "conditions": [
                {"holds": self._reference(n), "text": self._text(n)} for n in conditions
            ],
            "outputs": [
                {"extents": list(map(self._expression, a.shape)), "zeroed": a.storage.zeroed}
                for a in self._outputs
            ],
            "buffers": [
                {"bytes": self._bytes(a), "zeroed": a.storage.zeroed} for a in self._buffers
            ],
            "launches": launches,
            "values": self._values,
        }


def link(traces: Sequence[Trace]) -> bytes:
    """Takes a trace for each target."""
    name, targets = traces[0].name, [_TargetPlan(trace) for trace in traces]
    parameters = targets[0].parameters()
    if any(target.parameters() != parameters for target in targets):
        raise ValueError(f"{name}() returns other types or ranks on different targets")
    kernels: list[bytes] = []
    plan = {"name": name, "parameters": parameters, "targets": [t.plan(kernels) for t in targets]}
    error, artifacts, _ = _core.link(json.dumps(plan), kernels)
    if error is not None:
        raise ValueError(f"cannot link {name}(): {error}")
    return artifacts["bundle"]
