"""Records what a call allocates and launches, with its extents left open."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from raddle import _core
from raddle.dtypes import DType
from raddle.host import backends
from raddle.host.backends import Target
from raddle.host.frameworks import TYPES, type_code
from raddle.host.mapping import Mapping, Mappings, check_mappings
from raddle.host.notices import FallbackWarning, warn
from raddle.host.reads import Reads
from raddle.host.reshaping import Shape, dense_strides
from raddle.host.signature import ArrayInput, Items, ScalarInput, like_tuple
from raddle.host.symbols import Graph, Integer, Node, RuntimeFloat, binding, example, float_bits
from raddle.host.views import Storage, TracedArray
from raddle.language import CompileError
from raddle.translator import Translation

if TYPE_CHECKING:
    from raddle.host.callables import Launchable
    from raddle.host.compiling import Code, CodeStore
    from raddle.host.tuned import Call, Choice

Operand = TracedArray | Integer | RuntimeFloat | float


@dataclass
class Launch:
    translation: Translation
    code: CodeStore
    mapping: Mapping
    operands: list[Operand]  # one for each of the translation's parameters
    # The mapping without what rd.tune saved, if that is another.
    untuned: Mapping | None = None
    # The files of the results that it takes.
    tuned_by: Sequence[str] = ()

    def get_code(self, classes: bytes, targets: Sequence[str], general: bool = False) -> Code:
        try:
            return self.code.get(self.translation, classes, self.mapping, targets, general)
        except CompileError as error:
            if self.untuned is None:
                raise
            name, reason = self.translation.name, str(error).partition("\n")[0]
            warn(f"{name}: the mapping that rd.tune saved is not used: {reason}", FallbackWarning)
            self.mapping, self.untuned = self.untuned, None
            return self.get_code(classes, targets, general)

    def example_classes(self) -> bytes:
        classes = []
        for array, parameter in zip(self.operands, self.translation.parameters, strict=True):
            if isinstance(array, TracedArray):
                address = array.storage.address + example(array.offset) * array.dtype.itemsize
                shape, strides = (list(map(example, each)) for each in (array.shape, array.strides))
                code = type_code(array.dtype)
                classes.append(
                    _core.classify(code, address % 16, shape, strides, parameter.written)
                )
        return bytes(classes)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Items):
        return dict(map_leaves(function, tuple(value)))
    if isinstance(value, tuple) and not isinstance(value, ArrayInput | ScalarInput):
        return like_tuple(value, [map_leaves(function, item) for item in value])
    if isinstance(value, list):
        return [map_leaves(function, item) for item in value]
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    return function(value)


def as_distinct(described: Sequence[Any]) -> Any:
    """Forgets which of a call's arrays are one and the same."""
    return map_leaves(
        lambda each: each._replace(first=each.number) if isinstance(each, ArrayInput) else each,
        list(described),
    )


class Trace:
    def __init__(self, name: str, target: Target) -> None:
        self.name = name
        self.graph = Graph()
        processors = self.graph.leaf(target.processors, "processors")
        self.target = Target(target.name, target.shared_bytes, cast(int, processors))
        # The arrays and run-time scalars of the call, and their names.
        self.inputs: list[Operand] = []
        self.input_names: list[str] = []
        self.allocations: list[TracedArray] = []
        self.launches: list[Launch] = []
        self.result: Any = None
        self.reads = Reads()
        self.mappings: list[Mappings] = []
        # For each call under way, what rd.tune gave it.
        self.tuned: list[Choice] = []
        self.has_tuned_constants = False
        # For rd.tune: the outermost call, and the values that it offers beside its Consts.
        self.tuned_call: Call | None = None
        self.offered: dict[str, list[Any]] = {}
        # The input that `out=` gave.
        self.out: int | None = None
        # When only the shapes of results are wanted, kernels are skipped.
        self.is_dry = False
        # Gives the array that stands in for an allocation, by how many came before that.
        self.stand_ins: dict[int, Callable[[Shape, bool], TracedArray]] = {}
        self.allocation_count = 0

    @binding
    def run(self, callee: Launchable, described: Sequence[Any]) -> Trace:
        """Takes the arguments as the callee's dispatcher describes them."""
        try:
            with backends.use(self):
                values = map_leaves(self._adopt, list(described))
                self.result = callee._record(self, values, outermost=True)
            map_leaves(self.check_own, self.result)
        finally:
            self.graph.is_open = False
        return self

    def _adopt(self, given: Any) -> Any:
        value: Operand
        if isinstance(given, ArrayInput) and given.first != given.number:
            value = self.inputs[given.first]
        elif isinstance(given, ArrayInput):
            shape, strides = (
                tuple(self.graph.leaf(n, op, given.number, axis) for axis, n in enumerate(numbers))
                for op, numbers in (("extent", given.shape), ("stride", given.strides))
            )
            storage = Storage(given.name, given.number, address=given.address)
            value = TracedArray(storage, TYPES[given.type_code], shape, strides)
        elif isinstance(given, ScalarInput) and isinstance(given.value, float):
            node = self.graph.add(Node("scalar", given.number), float_bits(given.value))
            value = RuntimeFloat(self.graph, node)
        elif isinstance(given, ScalarInput):
            value = self.graph.leaf(int(given.value), "scalar", given.number)
        else:
            return self.check_own(given)
        self.inputs.append(value)
        self.input_names.append(given.name)
        return value

    def check_own(self, value: Any) -> Any:
        if isinstance(value, TracedArray):
            arrays = (a for a in [*self.inputs, *self.allocations] if isinstance(a, TracedArray))
            if not any(array.storage is value.storage for array in arrays):
                raise TypeError(f"'{value.storage.name}' is an array of another rd.function's call")
        return value

    @binding
    def call(self, callee: Launchable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call that the traced function makes."""

        def unwrap(given: Any) -> Any:
            if isinstance(given, ArrayInput):
                raise TypeError(
                    f"{callee.__name__}(): argument '{given.name}' comes from outside "
                    f"{self.name}(); pass it to that function, or make it with rd.empty"
                )
            return given.value if isinstance(given, ScalarInput) else self.check_own(given)

        values = map_leaves(unwrap, callee._dispatcher.describe(args, kwargs))
        return callee._record(self, values, outermost=False)

    @contextlib.contextmanager
    def mapped(self, callee: str, given: object) -> Iterator[None]:
        """Within this block, kernels get the `mapping=` that `callee` was given."""
        depth = len(self.mappings)
        if given is not None:
            self.mappings.append(check_mappings(callee, given))
        try:
            yield
        finally:
            del self.mappings[depth:]

    @contextlib.contextmanager
    def taking(self, callee: str, choice: Choice) -> Iterator[None]:
        self.tuned.append(choice)
        try:
            with self.mapped(callee, choice.mappings or None):
                yield
        except Exception as error:
            if choice.path:
                error.add_note(f"{callee}() took the result of rd.tune in {choice.path}")
            raise
        finally:
            self.tuned.pop()

    @binding
    def allocate(self, shape: Shape, dtype: DType, like: object, zeroed: bool) -> TracedArray:
        if like is None:
            like = next((a for a in self.inputs if isinstance(a, TracedArray)), None)
        if not isinstance(like, TracedArray):
            raise TypeError(f"in {self.name}(), 'like' must be one of the function's arrays")
        self.check_own(like)
        if any(extent < 0 for extent in shape):
            raise ValueError(f"the shape {shape} has a negative extent")
        self.allocation_count += 1
        if stand_in := self.stand_ins.pop(self.allocation_count - 1, None):
            return stand_in(shape, zeroed)
        name = f"rd.{'zeros' if zeroed else 'empty'} #{len(self.allocations) + 1}"
        storage = Storage(name, like.storage.argument, is_allocated=True, zeroed=zeroed)
        self.allocations.append(TracedArray(storage, dtype, shape, dense_strides(shape)))
        storage.number, storage.nodes_before = self.allocation_count - 1, len(self.graph.nodes)
        return self.allocations[-1]

    def whole(self, storage: Storage) -> TracedArray:
        if storage.is_allocated:
            return next(array for array in self.allocations if array.storage is storage)
        return cast(TracedArray, self.inputs[storage.argument])

    def is_whole(self, array: TracedArray) -> bool:
        return array.is_same(self.whole(array.storage))

    def index(self, storage: Storage) -> int:
        """Its place among the inputs followed by the allocations."""
        if not storage.is_allocated:
            return storage.argument
        return len(self.inputs) + [array.storage for array in self.allocations].index(storage)
