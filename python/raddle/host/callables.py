"""rd.kernel and rd.function."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from raddle import _core
from raddle._core import Kind
from raddle.host import tuned
from raddle.host.backends import mode
from raddle.host.compiling import CodeStore
from raddle.host.mapping import mapping_for
from raddle.host.notices import warn
from raddle.host.places import Read
from raddle.host.plans import make_plan
from raddle.host.signature import function_kind, list_parameters, make_dispatcher, name_arguments
from raddle.host.symbols import RuntimeFloat
from raddle.host.tracing import Launch, Trace, map_leaves
from raddle.host.views import TracedArray
from raddle.language import CompileError
from raddle.translator import ArrayArgument, parameter_kinds, translate

if TYPE_CHECKING:
    from raddle.host.torch_ops import Operator

_kernel_names: set[str] = set()

# These give False and 0 until PyTorch has been imported.
_is_dynamo_compiling: Callable[[], bool] = bool
_count_torch_modes: Callable[[], int] = int
is_torch_transforming: Callable[[], bool] = bool


def meet_torch(torch: Any) -> None:
    global _is_dynamo_compiling, _count_torch_modes, is_torch_transforming
    _is_dynamo_compiling = torch.compiler.is_dynamo_compiling
    _count_torch_modes = torch._C._len_torch_dispatch_stack
    is_tracing, forward_ad = torch._C._is_tracing, torch.autograd.forward_ad
    is_functional = torch._C._are_functorch_transforms_active

    def is_transforming() -> bool:
        """Whether torch.jit.trace, forward-mode differentiation or torch.func is at work."""
        return is_tracing() or forward_ad._current_level >= 0 or is_functional()  # type: ignore[no-any-return]

    is_torch_transforming = is_transforming


class Launchable:
    """What kernels and functions share. The extension binds a call, and asks here for a plan."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], kinds: dict[str, Kind]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function: Any = function
        self._parameters = list_parameters(function)
        # Every callee takes `mapping=`.
        self._kinds = {**kinds, "mapping": kinds.get("mapping", Kind.CONST)}
        self._dispatcher = make_dispatcher(self.__name__, self._parameters, self._kinds)
        self._is_library = str(function.__module__).startswith("raddle.ops.")
        self._operator: Operator | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_dynamo_compiling():
            from raddle.host import torch_ops

            return torch_ops.call_while_compiling(self, args, kwargs)
        chosen = mode.get()
        if type(chosen) is Trace:
            return self._call_in(chosen, args, kwargs)
        # A tracer such as make_fx, or a profiler, sees only operators.
        if self._operator and _count_torch_modes() and self._operator.has_tensors(args, kwargs):
            return self._operator.call(args, kwargs)
        if is_torch_transforming():
            from raddle.host.torch_refusals import find_transformed

            if name := find_transformed(self.__name__, name_arguments(self._kinds, args, kwargs)):
                return self._call_through_torch(name, args, kwargs)
        return self._dispatcher.call(self, chosen, args, kwargs)  # type: ignore[arg-type]

    def _become_operator(self, registered: Operator) -> None:
        self._operator = registered
        # Earlier traces were not checked against what the operator declares.
        self._dispatcher = make_dispatcher(self.__name__, self._parameters, self._kinds)

    def _call_in(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return trace.call(self, args, kwargs)

    def _call_through_torch(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The argument `name` holds a tensor that cannot be launched on as it is."""
        if self._operator:
            return self._operator.call(args, kwargs)
        from raddle.host.torch_refusals import explain

        raise ValueError(explain(self.__name__, name, name_arguments(self._kinds, args, kwargs)))

    def _plan(
        self, described: Sequence[Any], backend: _core.Backend
    ) -> tuple[_core.Plan, list[Read]]:
        trace = Trace(self.__name__, backend.target).run(self, described)
        plan = make_plan(trace, backend.interprets)
        if self._operator:
            self._operator.check_written(name for at, name in plan.written if at != trace.out)
        if trace.reads.skipped:
            warn(
                f"{self.__name__}() reads '{trace.reads.skipped[0]}', which is too large to check "
                "at each call, so a change to it may go unnoticed; pass what is needed instead",
                RuntimeWarning,
            )
        return plan, trace.reads.finish()

    def _record(self, trace: Trace, values: list[Any], outermost: bool) -> Any:
        """Adds a call to the trace. There is a value for each parameter, and then each option."""
        options = dict(list(zip(self._kinds, values, strict=True))[len(self._parameters) :])
        mapping = options.get("mapping")
        arguments = {
            each.name: value for each, value in zip(self._parameters, values, strict=False)
        }
        with trace.mapped(self.__name__, mapping):
            choice = tuned.find(self, trace, arguments)
            values = [choice.values.get(name, value) for name, value in arguments.items()]
            with (
                trace.taking(self.__name__, choice),
                trace.reads.watching(self._function, arguments),
            ):
                result = self._record_body(trace, values, options.get("out"), outermost)
        # A function may launch other kernels at other sizes, so any kernel's name will do.
        if isinstance(mapping, dict) and (unknown := sorted(set(mapping) - _kernel_names)):
            launched = ", ".join(dict.fromkeys(each.translation.name for each in trace.launches))
            raise ValueError(
                f"{self.__name__}(): argument 'mapping' names {unknown[0]!r}, which is no kernel; "
                f"this call launches {launched or 'none'}"
            )
        return result

    def _record_body(self, trace: Trace, values: list[Any], out: Any, outermost: bool) -> Any:
        raise NotImplementedError

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<rd.{type(self).__name__.lower()} {self.__qualname__}>"


class Kernel(Launchable):
    """A kernel. It is compiled when it is first called with each kind of arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function) or isinstance(function, Launchable):
            raise TypeError(f"rd.kernel takes a Python function, not {function!r}")
        kinds = {name: Kind[kind.name] for name, kind in parameter_kinds(function).items()}
        super().__init__(function, kinds)
        self._code = CodeStore()
        _kernel_names.add(self.__name__)

    def _call_in(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not trace.is_dry:
            trace.call(self, args, kwargs)

    def _record_body(self, trace: Trace, values: list[Any], out: Any, outermost: bool) -> None:
        if trace.is_dry:
            return
        arrays: list[tuple[TracedArray, tuple[int, ...]]] = []

        def describe(value: Any, path: tuple[int, ...], kind: Kind) -> object:
            if value is None or kind is Kind.CONST:
                return value
            if isinstance(value, tuple):
                return tuple(describe(item, (*path, i), kind) for i, item in enumerate(value))
            if isinstance(value, TracedArray):
                earlier = next((at for other, at in arrays if other.is_same(value)), None)
                arrays.append((value, path))
                return ArrayArgument(value.dtype, value.ndim, earlier)
            return float if kind is Kind.FLOAT or isinstance(value, RuntimeFloat | float) else int

        kinds = list(self._kinds.values())
        arguments = [describe(value, (i,), kinds[i]) for i, value in enumerate(values)]
        try:
            translation = translate(self._function, arguments)
        except CompileError as error:
            # The line may be right, and an argument's rank or type wrong.
            error.add_note(self._list_arrays(values))
            raise
        operands: list[Any] = [
            functools.reduce(operator.getitem, parameter.path, values)
            for parameter in translation.parameters
        ]
        mapping = mapping_for(self.__name__, trace.mappings)
        asked = [each for each in trace.mappings if not isinstance(each, tuned.SavedMappings)]
        untuned = mapping_for(self.__name__, asked) if len(asked) < len(trace.mappings) else None
        paths = [choice.path for choice in trace.tuned if choice.path]
        trace.launches.append(Launch(translation, self._code, mapping, operands, untuned, paths))

    def _list_arrays(self, values: list[Any]) -> str:
        arrays = [
            f"'{name}' is {'None' if value is None else f'{value.dtype} of shape {value.shape}'}"
            for (name, kind), value in zip(self._kinds.items(), values, strict=False)
            if kind is Kind.ARRAY
        ]
        return f"In this call of {self.__name__}(), {', '.join(arrays) or 'there is no array'}"


class Function(Launchable):
    """Host code that launches kernels. It is traced, and later calls replay the trace."""

    def __init__(self, function: Callable[..., Any]) -> None:
        kinds = {each.name: function_kind(each) for each in list_parameters(function)}
        super().__init__(function, {**kinds, "out": kinds.get("out", Kind.ARRAY)})

    def _record_body(self, trace: Trace, values: list[Any], out: Any, outermost: bool) -> Any:
        bound = list(zip(self._parameters, values, strict=True))
        for each, value in bound if self._is_library else ():
            if value is None and "None" not in str(each.annotation):
                raise TypeError(f"{self.__name__}(): argument '{each.name}' cannot be None")
        args = [value for each, value in bound if each.kind is not each.KEYWORD_ONLY]
        kwargs = {each.name: value for each, value in bound if each.kind is each.KEYWORD_ONLY}
        body = functools.partial(self._function, *args, **kwargs)
        if out is None:
            result = body()
        else:
            from raddle.host.outputs import record_into

            def refuse_same(value: Any) -> None:
                if isinstance(value, TracedArray) and value.is_same(out):
                    raise ValueError(
                        f"{self.__name__}(): argument 'out' shares memory with "
                        f"'{value.storage.name}'; pass a copy"
                    )

            map_leaves(refuse_same, values)
            if outermost:
                trace.out = out.storage.argument
            result = record_into(trace, self.__name__, body, out)
        return result


def kernel(function: Callable[..., Any]) -> Kernel:
    """Makes a kernel of a function in the kernel language."""
    return Kernel(function)


def function(function: Callable[..., Any]) -> Function:
    """Makes one callable of host code that allocates arrays and launches kernels."""
    return Function(function)
