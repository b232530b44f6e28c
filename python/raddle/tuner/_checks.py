"""AutoKernel's five checks. A candidate's code runs on the emulator, under the sanitizer, and must
agree with the interpreter's run of the call as it was given."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raddle.benchmarking import find_gpu
from raddle.dtypes import as_dtype
from raddle.host import tuned
from raddle.host.backends import emulate, interpret
from raddle.host.callables import Function, Kernel
from raddle.host.frameworks import TYPES
from raddle.host.samples import Sizes, as_numpy, list_leaves, make_inputs, resize_axes
from raddle.host.signature import ArrayInput, ScalarInput
from raddle.host.spec import Spec
from raddle.host.tracing import map_leaves
from raddle.tuner._subject import Candidate, Subject

Resize = Callable[[int], int]
Inputs = Callable[[Resize], Sequence[Any]]
# The check's name, the arguments, and every array after the given call.
Case = tuple[str, dict[str, Any], list[Any]]

# The name, the length of the long extents, what the tied ones lose, and a factor on the floats.
_CASES = [
    ("smoke", 64, 0, 1),
    ("shape sweep", 256, 0, 1),
    ("shape sweep", 400, 0, 1),
    ("extreme values", 144, 0, 16),
    ("extreme values", 144, 0, 2**-8),
    ("awkward sizes", 257, 1, 1),
    ("awkward sizes", 1, 0, 1),
]
_LONGER = 272, 1040
# Above these many multiply-adds or elements moved, a run takes too long. Axes are then cut short.
_MOST_PRODUCTS, _MOST_ELEMENTS, _SHORT = 3e9, 3e7, 40
# By the bits of the coarsest float: a few of its last places, as a share of an array's largest.
_TOLERANCES = {"float64": 2**-40, "float32": 2**-14, "float16": 2**-8}
_COARSE_TOLERANCE = 2**-6


def default_tolerance(described: Sequence[Any]) -> float:
    types = (TYPES[array.type_code] for array in list_leaves(described, ArrayInput))
    names = [dtype.name for dtype in types if dtype.is_float] or ["float32"]
    return max(_TOLERANCES.get(name, _COARSE_TOLERANCE) for name in names)


def find_difference(found: list[Any], expected: list[Any], tolerance: float) -> str | None:
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in expected]:
        return "the results have other shapes or types"
    for x, y in zip(found, expected, strict=True):
        if not (dtype := as_dtype(x.dtype)).is_float:
            if not np.array_equal(x, y):
                return "integers differ"
            continue
        # A result at the edge of its type may round to either side of it.
        x, y = (np.clip(each.astype(np.float64), dtype.min, dtype.max) for each in (x, y))
        if not np.array_equal(np.isnan(x), np.isnan(y)):
            return "NaN is in other places"
        allowed = tolerance * np.abs(y).max(initial=0, where=np.abs(y) < dtype.max)
        with np.errstate(over="ignore"):
            error = np.abs(x - y).max(initial=0, where=~np.isnan(y))
        if error > allowed:
            return f"a result is off by {error:.3g}, where {allowed:.3g} is allowed"
    return None


def _move_float(leaf: Any) -> Any:
    is_float = isinstance(leaf, ScalarInput) and isinstance(leaf.value, float)
    return leaf._replace(value=1.5 * leaf.value + 0.75) if is_float else leaf


class Checks:
    def __init__(
        self, subject: Subject, given: dict[str, Any], inputs: Inputs | None, tolerance: float
    ) -> None:
        """`given` has the call's own arguments, by name."""
        self._subject, self._inputs, self._tolerance = subject, inputs, tolerance
        # Sums in memory are made in any order.
        self._repeats_exactly = not any(a.adds for work in subject.works for a in work.accesses)
        self._cases = [self._prepare(*case) for case in _CASES]
        # Random data may not reach what the caller's does. A GPU runs that itself.
        is_real = not list_leaves(given, Spec) and not find_gpu(given)
        self._given = given if is_real and self._is_affordable(subject.described) else None

    def _make(
        self, described: Any, sizes: Resize, factor: float = 1, integers: int = 64
    ) -> dict[str, Any]:
        callee = self._subject.callee
        arguments = dict(zip(callee._kinds, make_inputs(described, sizes, integers), strict=True))
        if self._inputs:
            arguments |= zip(callee._kinds, self._inputs(sizes), strict=False)

        def scale(leaf: Any) -> Any:
            if not isinstance(leaf, np.ndarray) or not as_dtype(leaf.dtype).is_float:
                return leaf
            return (leaf.astype(np.float64) * factor).astype(leaf.dtype)

        return arguments if factor == 1 else {k: map_leaves(scale, v) for k, v in arguments.items()}

    def _prepare(self, name: str, length: int, trim: int, factor: float) -> Case:
        # The callee may refuse to have its tied extents trimmed, or its long ones cut so short.
        tries = [(length, trim), (length, 0), *((n, 0) for n in _LONGER if n > length)]
        for each in dict.fromkeys(tries):
            arguments = self._make(
                self._subject.described, Sizes(self._subject.described, *each), factor
            )
            try:
                return self._expect(name, arguments)
            except ValueError as error:
                refusal = error
        raise ValueError(
            f"rd.tune checks candidates at other sizes, which it cannot make by itself here; pass "
            f"`inputs`. {self._subject.callee.__name__}() said: {refusal}"
        )

    def _expect(self, name: str, arguments: dict[str, Any]) -> Case:
        with interpret():
            return name, arguments, self._run({}, arguments)

    def _run(self, candidate: Candidate, arguments: dict[str, Any]) -> list[Any]:
        """Every array afterwards. A new callee has no trace of another candidate."""
        given = self._subject.callee
        callee = (Kernel if isinstance(given, Kernel) else Function)(given._function)
        arrays = {id(x): copy.copy(x) for x in list_leaves(arguments, np.ndarray)}
        own = map_leaves(lambda leaf: arrays.get(id(leaf), leaf), arguments)
        positional = [own.pop(p.name) for p in given._parameters if p.kind is p.POSITIONAL_ONLY]
        with tuned.trying(self._subject.as_choice(candidate)):
            result = callee(*positional, **own)
        return [*arrays.values(), *list_leaves(result, np.ndarray)]

    def _is_affordable(self, described: Any) -> bool:
        works = self._subject.count({}, described)
        products = sum(dot.useful for work in works for dot in work.dots)
        elements = sum(access.useful for work in works for access in work.accesses)
        return products <= _MOST_PRODUCTS and elements <= _MOST_ELEMENTS

    def _prepare_beyond(self, candidate: Candidate) -> list[Case]:
        """A Const may mean something, as a window or a row's width does. That shows only at
        extents beyond both of its values, as far as the result's class of shapes has those."""
        subject, given = self._subject, self._subject.constants
        changed = [(given[name], v) for name, v in candidate.items() if given.get(name, v) != v]
        numbers = [abs(n) for n in list_leaves(changed, int)]
        if not numbers:
            return []
        small, reach = Sizes(subject.described, _SHORT), 2 * max(numbers) + 16

        def expect(described: Any, sizes: Resize) -> list[Case]:
            """A float of 0 or 1 may hide a term, so floats take other values too."""
            moved = map_leaves(_move_float, list(described))
            made = (
                self._make(each, sizes, 1, reach)
                for each in [described, moved][: 1 + (moved != list(described))]
            )
            return [self._expect("shape sweep", arguments) for arguments in made]

        for ceiling in (tuned.find_limit, int):  # the callee may refuse a class's largest

            def grow(n: int, ceiling: Resize = ceiling) -> int:
                return min(ceiling(n), reach) if n > 2 else n

            def long(n: int, grow: Resize = grow) -> int:
                return small(n) if small(n) == 2 else grow(n)

            # If all axes at once cost too much, the last one and the others take turns.
            ways: list[tuple[Resize, Resize]] = [(long, long)]
            with contextlib.suppress(ValueError):
                if self._inputs:
                    return expect(subject.described, long)
                if not self._is_affordable(resize_axes(subject.described, long, long)):
                    ways = [(small, long), (long, small)]
                shapes = [resize_axes(subject.described, *way) for way in ways]
                if all(map(self._is_affordable, shapes)):
                    return [case for each in shapes for case in expect(each, int)]
        raise ValueError("shape sweep: its Consts cannot be checked at sizes that can be emulated")

    def find_failure(self, candidate: Candidate) -> str | None:
        """A candidate that faults or refuses a case raises."""
        largest = resize_axes(self._subject.described, tuned.find_limit, tuned.find_limit)
        try:
            self._subject.trace({}, largest)
        except ValueError:  # no call has such shapes
            pass
        else:
            self._subject.trace(candidate, largest)

        def run(arguments: dict[str, Any], sms: int, seed: int) -> list[Any]:
            with emulate(self._subject.target.name, sanitize=True, sms=sms, seed=seed):
                return self._run(candidate, arguments)

        cases = [*self._cases, *self._prepare_beyond(candidate)]
        if self._given and candidate.keys() & self._subject.constants.keys():
            cases.append(self._expect("the given arguments", map_leaves(as_numpy, self._given)))
        for name, arguments, expected in cases:
            found = run(arguments, sms=2, seed=1)
            if difference := find_difference(found, expected, self._tolerance):
                return f"{name}: {difference}"
        arguments, tolerance = self._cases[1][1], 0 if self._repeats_exactly else self._tolerance
        difference = find_difference(run(arguments, 2, 2), run(arguments, 2, 3), tolerance)
        return difference and f"identical reruns: {difference}"
