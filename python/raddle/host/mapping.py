"""The choices about a kernel's speed that a caller may pin."""

from __future__ import annotations

import json
import operator
import os
from collections import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from raddle.host.cache import write_file

# Of a saved mapping, as in Mapping.h. One that names none is of version 1.
_VERSION = 1
_NUMBERS = (
    "groups",
    "stages",
    "cluster",
    "order",
    "registers",
    "reserve",
    "work",
    "optima",
    "seed",
    "compute_roles",
)
_FLAGS = ("persistent", "specialize", "register_operands", "solve")
KEYS = (*_NUMBERS, *_FLAGS, "loops")


def _is_integer(value: object) -> bool:
    return type(value) is not bool and hasattr(value, "__index__")


def _freeze(value: Any, form: Any, path: str) -> Any:
    """A copy that cannot change, of a value that must have the form given by example."""
    if form is int:
        if not _is_integer(value):
            raise TypeError(f"Mapping: {path} must be an int, not {value!r}")
        return operator.index(value)
    if form is str:
        if not isinstance(value, str):
            raise TypeError(f"Mapping: {path} must be a str, not {value!r}")
        return value
    if isinstance(form, list):
        if not isinstance(value, list | tuple):
            raise TypeError(f"Mapping: {path} must be a list, not {value!r}")
        return tuple(_freeze(each, form[0], f"{path}[{i}]") for i, each in enumerate(value))
    if value is None and form is _LOOP:
        return None
    if not isinstance(value, abc.Mapping):
        raise TypeError(f"Mapping: {path} must be a dict, not {value!r}")
    members = {}
    for key in sorted(value, key=str):
        if not isinstance(key, str) or not (inner := form.get(key, form.get(str))):
            known = "names of steps" if str in form else ", ".join(form)
            raise TypeError(f"Mapping: {path} has no {key!r}; its keys are: {known}")
        if value[key] is not None:
            members[key] = _freeze(value[key], inner, f"{path}[{key!r}]")
    return MappingProxyType(members)


_LOOP = {"ii": int, "steps": {str: {"role": str, "stage": int, "starts": [int]}}}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Mapping:
    """How a kernel is laid on the chip. The compiler chooses whatever is None.

    A mapping never changes; `replace` gives one that differs. docs/compiling.md has the keys.
    """

    __module__ = "raddle"

    groups: int | None = None
    stages: int | None = None
    cluster: int | None = None
    order: int | None = None
    persistent: bool | None = None
    specialize: bool | None = None
    registers: int | None = None
    register_operands: bool | None = None
    solve: bool | None = None
    reserve: int | None = None
    work: int | None = None
    optima: int | None = None
    seed: int | None = None
    compute_roles: int | None = None
    loops: Sequence[abc.Mapping[str, Any] | None] | None = None
    # What a launch looks code up by.
    _key: str = field(init=False, default="")

    def __post_init__(self) -> None:
        # torch.compile traces this, and cannot trace the json module.
        members = []
        for name in _NUMBERS + _FLAGS:
            if (value := getattr(self, name)) is None:
                continue
            if name in _NUMBERS and type(value) is not int and _is_integer(value):
                object.__setattr__(self, name, value := operator.index(value))
            if type(value) is not (bool if name in _FLAGS else int):
                wanted = "True or False" if name in _FLAGS else "an int"
                raise TypeError(f"Mapping: '{name}' must be {wanted}, not {value!r}")
            if name in _NUMBERS and not (0 if name == "seed" else 1) <= value < 2**31:
                wanted = "non-negative" if name == "seed" else "positive"
                raise ValueError(f"Mapping: '{name}' must be a {wanted} int32, not {value}")
            members.append(f'"{name}": {str(value).lower()}')
        if self.loops is not None:
            object.__setattr__(self, "loops", _freeze(self.loops, [_LOOP], "loops"))
            members.append(f'"loops": {json.dumps(self.loops, default=dict)}')
        object.__setattr__(self, "_key", "{" + ", ".join(members) + "}")

    def to_dict(self) -> dict[str, Any]:
        """The choices that are pinned, as a copy that may be edited."""
        values = {name: getattr(self, name) for name in KEYS}
        if self.loops is not None:
            values["loops"] = json.loads(self._key)["loops"]
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def from_dict(cls, members: abc.Mapping[str, Any]) -> Mapping:
        """Takes what `to_dict` gives, a report holds, or a file of any release does."""
        if not isinstance(members, abc.Mapping):
            raise TypeError('Mapping: a mapping is a JSON object, such as {"stages": 3}')
        version = members.get("version", 1)
        if type(version) is not int or version < 1:
            raise ValueError(f"Mapping: 'version' must be a positive integer, not {version!r}")
        if version > _VERSION:
            raise ValueError(
                f"Mapping: it is of version {version}, and this release reads up to {_VERSION}; "
                "upgrade Raddle"
            )
        return cls().replace(**{key: value for key, value in members.items() if key != "version"})

    def replace(self, /, **choices: Any) -> Mapping:
        """This mapping with other choices. None leaves one to the compiler again."""
        for name in choices:
            if name not in KEYS:
                raise TypeError(f"Mapping: unknown key {name!r}; the keys are: {', '.join(KEYS)}")
        return type(self)(**self.to_dict() | choices)

    def to_json(self) -> str:
        """What `raddle-compile --mapping` reads."""
        return self._key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `Mapping.load` and `raddle-compile --mapping`."""
        text = json.dumps({"version": _VERSION, **self.to_dict()}, indent=2)
        write_file(path, f"{text}\n".encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Mapping:
        """Reads what `save` or `raddle-compile --save-mapping` wrote, in any release so far."""
        with open(os.fspath(path), "rb") as file:
            text = file.read()
        try:
            members = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{os.fspath(path)}: not valid JSON: {error}") from None
        try:
            return cls.from_dict(members)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)}: {str(error).removeprefix('Mapping: ')}") from None

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Mapping) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).from_dict, ({"version": _VERSION, **self.to_dict()},)

    def __repr__(self) -> str:
        return f"rd.Mapping({', '.join(f'{k}={v}' for k, v in self.to_dict().items())})"


Mappings = Mapping | dict[str, Mapping]


def check_mappings(callee: str, given: object) -> Mappings:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, dict) and all(
        isinstance(name, str) and isinstance(each, Mapping) for name, each in given.items()
    ):
        return given
    raise TypeError(
        f"{callee}(): argument 'mapping' must be an rd.Mapping, or a dict of them by kernel name"
    )


def mapping_for(kernel: str, callers: Sequence[Mappings]) -> Mapping:
    """Merges what each caller asks for. They come outermost first, and the outermost wins."""
    pinned = {}
    for given in reversed(callers):
        pinned.update(
            (given.get(kernel, Mapping()) if isinstance(given, dict) else given).to_dict()
        )
    return Mapping(**pinned)
