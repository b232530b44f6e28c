"""What a kernel or an rd.function may read from outside its arguments.

A launch checks that none of it has changed. The search runs no code of the user's. It starts at the
function and its constants, and follows globals, cells, items, helpers and methods. Of an object it
follows each attribute that any code met so far names; if the object is used whole, as by `getattr`
or `[]`, it follows all. So it errs towards tracing again. It leaves out the code of other installed
packages, through which it would soon reach most of the process.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import operator
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from raddle.host.mentions import find_mentions
from raddle.host.places import MISSING, Read
from raddle.translator.libraries import is_installed, is_library

# A launch pays for each object, item, or run of this many bytes that is watched.
MAX_ITEMS = 10_000
_BYTES_PER_ITEM = 256

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, object)
# Objects that hand a call on, and their attributes that hold what is called.
_WRAPPERS = {
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    BuiltinMethodType: ("__self__",),
    MethodWrapperType: ("__self__",),
}
# What runs when an object is made or changed, and not when it is read.
_MAKERS = ("__new__", "__init__", "__post_init__", "__setattr__", "__delattr__", "__del__")

_getter = functools.cache(operator.attrgetter)
_get_bytes = operator.methodcaller("tobytes")
# Not `tuple` itself, which as a class would be taken for a namespace.
_get_items = functools.partial(tuple)


def _get_entries(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    return (*mapping, *mapping.values())


def _count_members(kind: type) -> int:
    return len(vars(kind))


def _is_settled(module: object) -> bool:
    """Whether nobody is expected to change what this module holds."""
    return is_library(str(module)) or str(module).startswith("raddle.")


def _package(module: object) -> str:
    return str(module).partition(".")[0]


class _Search:
    def __init__(self, function: FunctionType, arguments: Mapping[str, object]) -> None:
        self._attributes = {"__getattr__", "__getattribute__", "__wrapped__"}
        self._whole: set[str] = set()
        given = (each for each in (function, *arguments.values()) if callable(each))
        self._own_packages = {_package(getattr(each, "__module__", None)) for each in given}
        if _is_settled(function.__module__):
            self._whole.update(arguments)
        # Code that is met late may name attributes of an object that was met early.
        count = -1
        while count != (count := len(self._attributes) + len(self._whole)):
            self.reads: list[Read] = []
            self.skipped: list[str] = []
            self._room = MAX_ITEMS
            self._seen: dict[tuple[int, bool], object] = {}
            self._queue: collections.deque[tuple[Any, str, bool]] = collections.deque()
            for name, value in [(function.__name__, function), *arguments.items()]:
                self._reach(value, name, name in self._whole)
            while self._queue:
                self._visit(*self._queue.popleft())

    def _is_searched(self, module: object) -> bool:
        package = _package(module)
        return not _is_settled(module) and (
            package in self._own_packages or not is_installed(package)
        )

    def _reach(self, value: object, name: str, is_whole: bool) -> None:
        """`name` is the variable or attribute through which it was reached."""
        if type(value) not in _ATOMS and (id(value), is_whole) not in self._seen:
            self._seen[id(value), is_whole] = value
            self._queue.append((value, name, is_whole))

    def _reach_all(self, values: Iterable[object], name: str) -> None:
        for value in values:
            self._reach(value, name, is_whole=True)

    def _watch(self, holder: object, key: object = None) -> Any:
        self.reads.append(Read.now(holder, key))
        return self.reads[-1].value

    def _afford(self, items: int, name: str) -> bool:
        if items > self._room:
            self.skipped.append(name)
            return False
        self._room -= items
        return True

    def _visit(self, value: Any, name: str, is_whole: bool) -> None:
        # Not isinstance, which would ask the object.
        kind = type(value)
        if kind is MethodType:
            self._reach(value.__func__, name, is_whole=False)
            is_opaque = not self._is_searched(getattr(value.__func__, "__module__", None))
            self._reach(value.__self__, name, is_opaque or "self" in self._whole)
        elif kind in _WRAPPERS:
            self._reach_all((getattr(value, part) for part in _WRAPPERS[kind]), name)
        elif issubclass(kind, ModuleType) and _is_settled(value.__name__):
            return
        elif self._afford(1, name):
            if kind is FunctionType:
                self._visit_code(value)
            self._visit_items(value, name)
            if not str(kind.__module__).startswith("raddle."):
                is_whole |= self._is_read_unseen(kind)
                is_whole &= not issubclass(kind, FunctionType | enum.Enum)
                self._visit_attributes(value, name, is_whole)

    def _is_read_unseen(self, kind: type) -> bool:
        """Whether code that is not searched may read such an object for the user."""
        return issubclass(kind, Mapping) or any(
            hasattr(type(vars(each)[key]), "__get__")
            for each in kind.__mro__
            if not _is_settled(each.__module__) and not self._is_searched(each.__module__)
            for key in self._attributes.intersection(vars(each))
        )

    def _visit_code(self, function: FunctionType) -> None:
        space = function.__globals__
        if not self._is_searched(space.get("__name__")):
            # It may be a wrapper or a composition of the user's functions.
            cells = (Read.now(cell).value for cell in function.__closure__ or ())
            self._reach_all(
                (each for each in cells if type(each) is FunctionType), function.__name__
            )
            return
        mentions = find_mentions(function.__code__)
        self._attributes |= mentions.attributes
        self._whole |= mentions.whole
        for name in mentions.globals:
            self._reach(self._watch(space, name), name, name in self._whole)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name != "__class__":
                self._reach(self._watch(cell), name, name in self._whole)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._reach_all(defaults, function.__name__)
        for name in mentions.imports:
            package = space.get("__package__")
            for each in (name, name.partition(".")[0], f"{package}.{name}".rstrip(".")):
                self._reach(sys.modules.get(each), each, each in self._whole)

    def _visit_items(self, value: Any, name: str) -> None:
        kind, numpy = type(value), sys.modules.get("numpy")
        if issubclass(kind, tuple | frozenset):
            self._reach_all(value, name)
        elif issubclass(kind, dict):
            if self._afford(len(value), name):
                keys = self._watch(_get_items, value)
                self._reach_all([*keys, *(self._watch(value, key) for key in keys)], name)
        elif issubclass(kind, list | set | collections.deque | MappingProxyType):
            if self._afford(len(value), name):
                snapshot = _get_entries if kind is MappingProxyType else _get_items
                self._reach_all(self._watch(snapshot, value), name)
        elif (
            numpy
            and issubclass(kind, numpy.ndarray)
            and self._afford(value.nbytes // _BYTES_PER_ITEM, name)
        ):
            self._watch(_get_bytes, value)

    def _visit_attributes(self, owner: Any, name: str, is_whole: bool) -> None:
        is_class = issubclass(type(owner), type)
        classes = [*(owner.__mro__ if is_class else ()), *type(owner).__mro__]
        classes = [each for each in classes if not _is_settled(each.__module__)]
        searched = [each for each in classes if self._is_searched(each.__module__)]
        own = [] if is_class else _find_namespaces(owner)
        spaces = [*own, *map(vars, classes)]
        wanted = {each for space in spaces for each in self._attributes.intersection(space)}
        if is_whole:
            wanted.update(
                key
                for space in [*own, *map(vars, searched)]
                for key, value in space.items()
                if (not str(key).startswith("__") or callable(value))
                and (is_class or key not in _MAKERS)
            )
        if not self._afford(len(wanted), name):
            return
        for holder in [*own, *searched] if is_whole else ():
            self._watch(len if isinstance(holder, dict) else _count_members, holder)
        for key in sorted(wanted, key=str):
            is_used_whole = is_whole or key in self._whole
            # An empty place counts, because filling it would hide the ones after it.
            for space in own:
                self._reach(self._watch(space, key), key, is_used_whole)
            last = max((i for i, each in enumerate(classes) if key in vars(each)), default=-1)
            for each in classes[: last + 1]:
                self._visit_member(owner, name, key, self._watch(each, key), is_used_whole)

    def _visit_member(self, owner: Any, name: str, key: str, member: Any, is_whole: bool) -> None:
        """`member` is what a class of `owner` holds under `key`."""
        kind = type(member)
        if kind is MemberDescriptorType:
            if not issubclass(type(owner), type):
                self._reach(self._watch(_getter(key), owner), key, is_whole)
        elif kind is FunctionType or kind in _WRAPPERS:
            self._reach(member, key, is_whole=False)
            if "self" in self._whole:
                self._reach(owner, name, is_whole=True)
        elif hasattr(kind, "__get__") and not _is_settled(kind.__module__):
            self._reach_all((member, owner), name)
        else:
            self._reach(member, key, is_whole)


def _find_namespaces(owner: object) -> list[dict[str, Any]]:
    try:
        own = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return []
    # A PyTorch module keeps its submodules apart.
    spaces = (own, own.get("_modules")) if isinstance(own, dict) else ()
    return [space for space in spaces if isinstance(space, dict)]


class Reads:
    """A trace holds while each of these places holds what it did."""

    def __init__(self) -> None:
        self._reads: dict[Hashable, Read] = {}
        # The names of what was too large to watch.
        self.skipped: list[str] = []

    @contextlib.contextmanager
    def watching(self, function: FunctionType, arguments: Mapping[str, object]) -> Iterator[None]:
        """Adds what `function` may read when it runs in this block."""
        self.add(function, arguments)
        yield
        # It may have imported or made something at its first use.
        self.add(function, arguments)

    def add(self, function: FunctionType, arguments: Mapping[str, object]) -> None:
        search = _Search(function, arguments)
        self.skipped += search.skipped
        for read in search.reads:
            known = self._reads.get(read.place)
            if known is None or known.value is None or known.value is MISSING:
                self._reads[read.place] = read

    def watch(self, read: Read) -> None:
        self._reads[read.place] = read

    def finish(self) -> list[Read]:
        """Leaves out what the trace has itself changed, such as a counter or a log."""
        return [read for read in self._reads.values() if read.is_unchanged()]
