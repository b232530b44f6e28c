"""The results of rd.tune: their files, and how a later call finds its own. docs/tuning.md."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
from collections.abc import Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from raddle._core import Kind
from raddle.dtypes import DType, as_dtype
from raddle.host import cache
from raddle.host.mapping import Mapping
from raddle.host.notices import warn
from raddle.host.places import Read
from raddle.host.reads import Reads
from raddle.host.symbols import Extent, Integer, RuntimeFloat, combine, example, tuning
from raddle.host.views import TracedArray

if TYPE_CHECKING:
    from raddle.host.callables import Launchable
    from raddle.host.tracing import Trace

VERSION = 1


class Choice(NamedTuple):
    values: dict[str, Any]  # of Consts
    mappings: dict[str, Mapping]  # by kernel
    path: str = ""  # of its file


class SavedMappings(dict[str, Mapping]):
    """Those that nobody asked for in this call, so that one which cannot be met is no error."""


NOTHING = Choice({}, {})
_trial: ContextVar[Choice | None] = ContextVar("raddle.trial", default=None)
# Traces watch this, so that they are made again once there is a new result.
_saved = {"count": 0}


@contextlib.contextmanager
def trying(choice: Choice) -> Iterator[None]:
    """What is traced in this block takes `choice`, and no saved result."""
    token = _trial.set(choice)
    try:
        yield
    finally:
        _trial.reset(token)


def find_limit(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def encode(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, DType):
        return {"dtype": value.name}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"a tuned value is a number, a string, a dtype or a tuple of these: {value!r}")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(decode, value))
    return as_dtype(value["dtype"]) if isinstance(value, dict) else value


@functools.lru_cache(maxsize=256)
def _hash_source(function: Any) -> str:
    try:
        return cache.make_key(inspect.getsource(function))
    except (OSError, TypeError):
        return str(getattr(function, "__qualname__", type(function).__name__))


def _hash_program(callee: Launchable, arguments: dict[str, Any]) -> str:
    """Of the callee, and of all that it reads from outside: helpers, kernels and numbers."""
    parts, pending, seen = [], [callee._function], set()
    while pending:
        if (function := pending.pop()) in seen:
            continue
        seen.add(function)
        (reads := Reads()).add(function, arguments if function is callee._function else {})
        parts.append(_hash_source(function))
        for value in (read.value for read in reads.finish()):
            if hasattr(type(value), "_record_body"):  # a kernel or a function
                pending += [] if value._is_library else [value._function]  # type: ignore[attr-defined]
            elif isinstance(value, FunctionType):
                is_ours = str(value.__module__).startswith("raddle.")
                parts += [] if is_ours else [_hash_source(value)]
            else:
                with contextlib.suppress(TypeError):
                    parts.append(json.dumps(encode(value)))
    return cache.make_key(sorted(parts))


class Call(NamedTuple):
    """What a result is for."""

    folder: str
    # All but the sizes, in a form that JSON keeps.
    form: dict[str, Any]
    sizes: list[Integer]

    @staticmethod
    def describe(callee: Launchable, trace: Trace, values: dict[str, Any]) -> Call:
        sizes: list[Integer] = []

        def spell(value: Any, is_constant: bool) -> Any:
            if isinstance(value, TracedArray):
                sizes.extend(value.shape)
                return [value.dtype.name, [example(stride) == 1 for stride in value.strides]]
            if isinstance(value, Mapping):
                return value.to_json()
            if isinstance(value, tuple | list | dict):
                items = value.items() if isinstance(value, dict) else value
                return [spell(item, is_constant) for item in items]
            if isinstance(value, Extent) or (type(value) is int and not is_constant):
                sizes.append(value)
                return "int"
            if isinstance(value, RuntimeFloat) or (type(value) is float and not is_constant):
                return "float"
            is_function = callable(value) and not isinstance(value, DType)
            return _hash_source(value) if is_function else repr(value)

        # What has its default is left out, so that a further parameter orphans no result.
        defaults = {each.name: each.default for each in callee._parameters}
        arguments = {
            name: spell(value, callee._kinds[name] is Kind.CONST)
            for name, value in values.items()
            if type(value) is not type(defaults[name]) or value != defaults[name]
        }
        # A later release's library takes the results of this one.
        program = None if callee._is_library else _hash_program(callee, values)
        form = {"program": program, "arguments": arguments, "mapping": spell(trace.mappings, True)}
        return Call(_folder(callee, trace), form, sizes)

    @property
    def limits(self) -> list[int]:
        """Its class of shapes: each size is above half of its limit."""
        return [find_limit(example(size)) for size in self.sizes]

    def is_within(self, limits: list[int], binds: bool) -> bool:
        """If it is, and `binds`, a saved function takes no call that is not."""
        holds: Integer = len(limits) == len(self.sizes)
        for size, limit in zip(self.sizes, limits, strict=False):
            above = combine("lt", limit // 2, size) if limit > 1 else 1
            holds = combine("and", holds, combine("and", above, combine("le", size, limit)))
        with contextlib.nullcontext() if binds and example(holds) else tuning():
            return bool(holds)

    @property
    def path(self) -> str:
        return os.path.join(self.folder, f"{cache.make_key(self.form, self.limits)[:32]}.json")


def _folder(callee: Launchable, trace: Trace) -> str:
    root = os.environ.get("RADDLE_TUNING_DIR") or os.path.join(cache.folder(), "tuning")
    name = f"raddle.ops.{callee.__name__}" if callee._is_library else callee.__name__
    return os.path.join(root, trace.target.name, name)


class Saved(NamedTuple):
    form: dict[str, Any]
    limits: list[int]
    choice: Choice
    seconds: float
    basis: str


def read(path: str) -> Saved | None:
    """A file that cannot be read costs only its speed."""
    try:
        with open(path, "rb") as file:
            found = json.load(file)
        if found["version"] > VERSION:
            raise ValueError(f"it is of version {found['version']}; upgrade Raddle")
        values = {name: decode(value) for name, value in found["values"].items()}
        mappings = {name: Mapping.from_dict(each) for name, each in found["mappings"].items()}
        limits = [int(limit) for limit in found["limits"]]
        return Saved(
            found["call"], limits, Choice(values, mappings, path), found["seconds"], found["basis"]
        )
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        why = error if isinstance(error, OSError | ValueError) else "it is damaged; tune again"
        warn(f"{path}: this result of rd.tune is not used: {why}", RuntimeWarning)
        return None


def save(call: Call, choice: Choice, seconds: float, basis: str) -> None:
    members = {
        "version": VERSION,
        "call": call.form,
        "limits": call.limits,
        "values": {name: encode(value) for name, value in choice.values.items()},
        "mappings": {name: each.to_dict() for name, each in choice.mappings.items()},
        "seconds": seconds,
        "basis": basis,
    }
    os.makedirs(call.folder, exist_ok=True)
    cache.write_atomically(call.path, json.dumps(members, indent=1).encode())
    _saved["count"] += 1


def find(callee: Launchable, trace: Trace, values: dict[str, Any]) -> Choice:
    """For a call that is being traced, with these arguments."""
    if (trial := _trial.get()) is not None:
        if trace.tuned:
            return NOTHING
        trace.tuned_call = Call.describe(callee, trace, values)
        return trial
    trace.reads.watch(Read.now(_saved, "count"))
    try:
        names = [] if trace.is_dry else sorted(os.listdir(_folder(callee, trace)))
    except OSError:
        return NOTHING
    if not names:
        return NOTHING
    call = Call.describe(callee, trace, values)
    for name in names:
        saved = read(os.path.join(call.folder, name)) if name.endswith(".json") else None
        if not saved or saved.form != call.form:
            continue
        # A mapping and the library's tiles suit any shape. Other Consts were checked for these.
        binds = bool(saved.choice.values) and not callee._is_library
        if call.is_within(saved.limits, binds):
            trace.has_tuned_constants |= binds
            return saved.choice._replace(mappings=SavedMappings(saved.choice.mappings))
    return NOTHING
