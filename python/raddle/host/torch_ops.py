"""Registers functions as PyTorch operators, and calls them that way when PyTorch must see it."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from raddle import ops
from raddle.dtypes import DType, as_dtype
from raddle.host import torch_captures, torch_records
from raddle.host.backends import mode
from raddle.host.callables import Function, Launchable, meet_torch
from raddle.host.mapping import Mapping, check_mappings
from raddle.host.torch_constants import look_up, name_constant
from raddle.host.torch_gradients import FORMULAS, Call
from raddle.host.torch_refusals import refuse_functional_tangents, refuse_tangents
from raddle.host.torch_schema import (
    ANY_NUMBER,
    Argument,
    count_results,
    describe_argument,
    format_schema,
)
from raddle.host.torch_shapes import fake_results

meet_torch(torch)


def _encode_mapping(callee: str, given: object) -> str:
    mappings = check_mappings(callee, given)
    if isinstance(mappings, Mapping):
        return mappings.to_json()
    return "{" + ", ".join([f'"{k}": {v.to_json()}' for k, v in mappings.items()]) + "}"


def _decode_mapping(text: str) -> object:
    members = json.loads(text)
    if any(isinstance(each, dict) for each in members.values()):
        return {name: Mapping(**each) for name, each in members.items()}
    return Mapping(**members)


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "raddle::missing_gradient",
    mutates_args=(),
    schema="(str message, Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor",
)
def _missing_gradient(message: str, gradient: Any, shape: Any, dtype: Any) -> Any:
    """Fails when a backward pass runs, and not when torch.compile merely traces one."""
    raise NotImplementedError(message)


_missing_gradient.register_fake(lambda _, like, shape, dtype: like.new_empty(shape, dtype=dtype))


class Operator:
    def __init__(self, name: str, callee: Launchable, mutates: Iterable[str] | None) -> None:
        self.name, self.callee = name, callee
        self.formula = FORMULAS.get(name) if callee._is_library else None
        self.results = count_results(callee._function) if isinstance(callee, Function) else 0
        self.arguments = [describe_argument(each) for each in callee._parameters]
        if callee._is_library:
            # Their integers, such as k, choose the kernel, so a graph might as well fix them.
            self.arguments = [
                each._replace(type=each.type.replace("SymInt", "int")) for each in self.arguments
            ]
        function = inspect.unwrap(callee._function)
        self.records = []
        for index, each in enumerate(callee._parameters):
            if torch_records.find_record(function, each.annotation):
                self.records.append(each.name)
                self.arguments[index] = self.arguments[index]._replace(type="Tensor")
        # An operator returns only arrays, from which such a class can make the whole result.
        returned = torch_records.find_record(function, function.__annotations__.get("return"))
        self.result_record = returned if hasattr(returned, "_from_arrays") else None
        self.positional = [p.name for p in callee._parameters if p.kind is not p.KEYWORD_ONLY]
        if all(each.name != "mapping" for each in self.arguments):
            self.arguments.append(Argument("mapping", "str", True, True, None))
        self.declared = [*self.arguments, *(torch_records.ARGUMENTS if self.records else ())]

        arrays = [each.name for each in self.arguments if each.type.startswith("Tensor")]
        if mutates is None:
            mutates = () if self.results else arrays
        self.mutated = (mutates,) if isinstance(mutates, str) else tuple(mutates)
        if unknown := sorted(set(self.mutated) - set(arrays)):
            raise ValueError(f"'mutates' names {unknown[0]!r}, which is no array of {name}")
        if set(self.mutated) & set(self.records):
            self.mutated += (torch_records.ARRAYS,)
        self.definition = torch.library.custom_op(
            name,
            self._launch,
            mutates_args=self.mutated,
            schema=format_schema(self.declared, self.mutated, self.results),
        )
        self.definition.register_fake(self._fake)
        if self.results and not self.mutated:
            self.definition.register_autograd(self._backward, setup_context=self._save)
        self.overload = self.definition._opoverload
        declared = self.overload._schema.arguments
        self._required = [each.name for each in declared if not each.has_default_value()]

    def _decode(self, values: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        decoded = {}
        for argument, value in zip(self.declared, values, strict=False):
            named[argument.name] = value
        for argument in self.declared:
            value = named.get(argument.name)
            if value is None and argument.has_default:
                continue
            if argument.name == "mapping":
                value = _decode_mapping(str(value))
            elif isinstance(value, str):
                value = look_up(value)
            decoded[argument.name] = value
        torch_records.put_together(decoded)
        return decoded

    def _check_results(self, results: list[Any], arguments: dict[str, Any]) -> None:
        """PyTorch's rules for the results of an operator."""
        others = [
            (f"its argument '{name}'", item)
            for name, value in arguments.items()
            for item in (value if isinstance(value, list | tuple) else [value])
            if isinstance(item, torch.Tensor)
        ]
        for index, result in enumerate(results):
            if not isinstance(result, torch.Tensor):
                raise TypeError(f"an operator returns only arrays, but {self.name} gave {result!r}")
            for what, other in others:
                if torch._C._is_alias_of(result, other):
                    raise ValueError(
                        f"result {index} of {self.name} is a view of {what}, but each result of an "
                        "operator needs memory of its own; take views outside the function"
                    )
            others.append((f"the same array as result {index}", result))

    def _as_declared(self, result: Any, arguments: dict[str, Any]) -> Any:
        arrays = list(result) if isinstance(result, tuple | list) else [result]
        arrays = [] if result is None else arrays
        if self.result_record:
            arrays = [each for each in arrays if isinstance(each, torch.Tensor)]
        if not self.callee._is_library:
            self._check_results(arrays, arguments)
        if self.results == ANY_NUMBER:
            return arrays
        if len(arrays) != self.results:
            raise TypeError(
                f"{self.name} was taken to return {self.results} arrays, but returned "
                f"{len(arrays)}; annotate its result, as in `-> tuple[rd.Array, rd.Array]`"
            )
        return tuple(arrays) if len(arrays) > 1 else next(iter(arrays), None)

    def _launch(self, *values: Any, **named: Any) -> Any:
        chosen: Any = mode.get()
        arguments = self._decode(values, named)
        refuse_tangents(self.callee.__name__, arguments.items())
        refuse_functional_tangents(self.name)
        if self.callee._is_library and "lse" in arguments:  # a backward pass, perhaps compiled
            for captures in torch_captures.recall(arguments["lse"]):
                captures.check()
        with torch.no_grad():
            result = self.callee._dispatcher.call(self.callee, chosen, (), arguments)
        if self.formula and self.formula.saves:
            torch_captures.remember(self.callee, arguments, result)
        return self._as_declared(result, arguments)

    def _fake(self, *values: Any, **named: Any) -> Any:
        arguments = self._decode(values, named)
        return self._as_declared(fake_results(self.callee, arguments), arguments)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.inputs = [self._describe(each) for each in inputs]
        if self.formula:
            # Autograd notices if a saved tensor is written, and can free or offload it.
            leaves, ctx.tree = pytree.tree_flatten((inputs, output if self.formula.saves else []))
            ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in leaves))
            ctx.leaves = [None if isinstance(x, torch.Tensor) else x for x in leaves]
            ctx.set_materialize_grads(False)
            # A saved tensor that is offloaded comes back in other memory.
            ctx.captures = torch_captures.recall(output)

    def _describe(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], torch.Tensor):
            return [self._describe(item) for item in value]
        return (value.shape, value.dtype) if getattr(value, "requires_grad", False) else None

    def _backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        given = gradients[0] if self.results == ANY_NUMBER else gradients
        gradient = next((each for each in given if each is not None), None)
        inputs = {each.name: x for each, x in zip(self.declared, ctx.inputs, strict=True)}
        found: dict[str, Any] | str = {}
        if self.formula and gradient is not None:
            for captures in ctx.captures:
                captures.check()
            pairs = zip(ctx.saved_tensors, ctx.leaves, strict=True)
            leaves = [other if tensor is None else tensor for tensor, other in pairs]
            values, results = pytree.tree_unflatten(leaves, ctx.tree)
            wanted = [name for name, each in inputs.items() if each]
            call = Call(dict(zip(inputs, values, strict=True)), results, wanted)
            found = self.formula.differentiate(call, given)

        lack, found = (found, {}) if isinstance(found, str) else (None, found)

        def missing(name: str, each: Any) -> Any:
            if isinstance(each, list):
                return [missing(name, item) for item in each]
            if each is None or gradient is None:
                return None
            return _missing_gradient(self._explain_missing(name, lack), gradient, *each)

        # The last arguments are not passed if they have their defaults.
        passed = list(inputs.items())[: len(ctx.needs_input_grad)]
        return tuple(found[name] if name in found else missing(name, x) for name, x in passed)

    def _explain_missing(self, argument: str, lack: str | None) -> str:
        if self.formula and not lack:
            return f"{self.name} has no gradient for its argument '{argument}'; detach that"
        if lack:
            return f"{self.name} has no gradient {lack}; call it under torch.no_grad()"
        return (
            f"{self.name} has no gradient. Call it under torch.no_grad(), detach its inputs, or "
            f"give it one with torch.library.register_autograd({self.name!r}, ...)"
        )

    def check_written(self, names: Iterable[str]) -> None:
        for name in names:
            if name.partition("[")[0] not in self.mutated:
                raise ValueError(
                    f"{self.callee.__name__}() writes its argument '{name}'; tell PyTorch so with "
                    "rd.torch_op(..., mutates=[...])"
                )

    def has_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return any(
            self.has_tensors(each, {})
            if isinstance(each, tuple)
            else isinstance(each, torch.Tensor)
            for each in (*args, *kwargs.values())
        )

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Takes what the function takes. Dynamo traces this, so it is plain Python."""
        callee = self.callee.__name__
        given = dict(zip(self.positional, args, strict=False))
        if len(given) < len(args) or any(name in given for name in kwargs):
            raise TypeError(f"{callee}() got too many positional arguments")
        given.update(kwargs)
        values = {}
        for argument in self.arguments:
            if argument.name not in given and not argument.has_default:
                raise TypeError(f"{callee}() is missing the argument '{argument.name}'")
            # Dynamo starts over when it meets a float, so a default is left to the schema.
            if argument.name in given or argument.name in self._required:
                value = given.pop(argument.name, argument.default)
                values[argument.name] = _encode(callee, argument, value)
        out = given.pop("out", None)
        if given:
            raise TypeError(f"{callee}() got an unexpected keyword argument '{next(iter(given))}'")

        torch_records.take_apart(values, self.records)
        for argument in self.arguments:
            _check_type(callee, argument, values.get(argument.name))
        saves = self.formula.saves if self.formula else None
        if saves and not values.get(saves) and _records_gradients(values):
            result = self.overload(**{**values, saves: True})[:1]
        else:
            result = self.overload(**values)
        if self.result_record and out is None:
            return self.result_record._from_arrays(result, values)
        if self.results == ANY_NUMBER:
            result = tuple(result) if len(result) > 1 else result[0] if result else None
        if out is None:
            return result
        if not isinstance(result, torch.Tensor) or out.dtype != result.dtype:
            raise TypeError(f"{callee}(): argument 'out' must be of the type of the one result")
        if out.shape != result.shape:
            raise ValueError(f"{callee}(): argument 'out' must have the shape of the result")
        return out.copy_(result)


def _records_gradients(values: dict[str, Any]) -> bool:
    tensors = [value for value in values.values() if isinstance(value, torch.Tensor)]
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors)


def _check_type(callee: str, argument: Argument, value: Any) -> None:
    """PyTorch's own complaint is a dump of the schema."""
    is_list = argument.type.endswith("[]")
    if value is None:
        return
    if is_list and not isinstance(value, tuple | list):
        raise TypeError(
            f"{callee}(): argument '{argument.name}' must be a tuple, not {type(value).__name__}"
        )
    for item in (value if is_list else [value]) if argument.type.startswith("Tensor") else ():
        if not isinstance(item, torch.Tensor):
            raise TypeError(
                f"{callee}(): under autograd or a tracer of PyTorch, argument '{argument.name}' "
                f"takes only tensors, not {type(item).__name__}; convert it with torch.tensor"
            )


def _encode(callee: str, argument: Argument, value: Any) -> Any:
    if value is None:
        return None
    if argument.name == "mapping":
        return _encode_mapping(callee, value)
    if argument.type == "ScalarType" and not isinstance(value, torch.dtype):
        return getattr(torch, (value if isinstance(value, DType) else as_dtype(value)).name)
    if argument.type == "str" and not isinstance(value, str):
        return name_constant(value)
    return value


def register(name: str, callee: Launchable, mutates: Iterable[str] | None) -> Any:
    if not isinstance(callee, Launchable):
        raise TypeError(f"rd.torch_op takes an rd.function or an rd.kernel, not {callee!r}")
    parts = name.split("::")
    if len(parts) != 2 or not all(part.isidentifier() for part in parts):
        raise ValueError(f'an operator is named as in "namespace::name", not {name!r}')
    operator = Operator(name, callee, mutates)
    callee._become_operator(operator)
    return operator.definition


def register_library() -> None:
    """Each rd.ops.NAME becomes torch.ops.raddle.NAME."""
    for name in ops.__all__:
        if isinstance(callee := getattr(ops, name), Function):
            register(f"raddle::{name}", callee, None)


def call_while_compiling(callee: Launchable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if callee._operator is None:
        return call_outside_graph_for_lack_of_rd_torch_op(callee, args, kwargs)
    return callee._operator.call(args, kwargs)


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def call_outside_graph_for_lack_of_rd_torch_op(
    callee: Launchable, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Breaks the graph. With fullgraph=True, PyTorch's error quotes the call of this name."""
    return callee(*args, **kwargs)
