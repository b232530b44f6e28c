"""Carries named tuples of arrays and integers through operators, whose schemas have no such type.

A record's first array stands in the place of its parameter, so a parameter can take either an array
or a record. The rest of all the records of a call travels in three last arguments.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from raddle.host.signature import annotation_names
from raddle.host.torch_schema import Argument

ARRAYS, NUMBERS, FORMS = "record_arrays", "record_numbers", "record_forms"
ARGUMENTS = [
    Argument(name, type_name, True, True, None)
    for name, type_name in [(ARRAYS, "Tensor[]"), (NUMBERS, "SymInt[]"), (FORMS, "str")]
]


def find_record(function: Callable[..., Any], annotation: object) -> Any:
    """The class of named tuples that an annotation of `function` names, if any."""
    members = [annotation, *getattr(annotation, "__args__", ())]
    members += [function.__globals__.get(name) for name in sorted(annotation_names(annotation))]
    return next((m for m in members if isinstance(m, type) and hasattr(m, "_fields")), None)


def _flatten(value: Any, arrays: list[Any], numbers: list[Any]) -> str:
    """Gives a word for each tuple and each leaf, in prefix order."""
    if isinstance(value, tuple):
        cls = type(value)
        words = [_flatten(item, arrays, numbers) for item in value]
        return " ".join([f"{cls.__module__}:{cls.__name__}:{len(value)}", *words])
    if isinstance(value, torch.Tensor):
        arrays.append(value)
        return "array"
    if value is None:
        return "None"
    numbers.append(value)
    return "number"


def take_apart(values: dict[str, Any], names: list[str]) -> None:
    """Replaces the records among these of an operator's arguments. Dynamo traces this."""
    rest: list[Any] = []
    numbers: list[Any] = []
    forms = []
    for name in names:
        if isinstance(values.get(name), tuple):
            arrays: list[Any] = []
            forms.append(f"{name} {_flatten(values[name], arrays, numbers)}")
            values[name] = arrays[0]
            rest += arrays[1:]
    if forms:
        values.update({ARRAYS: rest, NUMBERS: numbers, FORMS: " ".join(forms)})


def put_together(values: dict[str, Any]) -> None:
    """Undoes `take_apart`."""
    arrays, numbers = list(values.pop(ARRAYS, ())), iter(values.pop(NUMBERS, ()))

    def build(words: Iterator[str]) -> Any:
        word = next(words)
        if word in ("array", "number", "None"):
            return arrays.pop(0) if word == "array" else next(numbers) if word == "number" else None
        module, name, length = word.split(":")
        items = [build(words) for _ in range(int(length))]
        return tuple(items) if name == "tuple" else getattr(sys.modules[module], name)._make(items)

    words = iter(values.pop(FORMS, "").split())
    for name in words:
        arrays.insert(0, values[name])
        values[name] = build(words)
