"""AutoKernel's five checks. A candidate's code runs on the emulator, under the sanitizer, and must
agree with the interpreter's run of the call as it was given."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raddle.dtypes import as_dtype
from raddle.host import tuned
from raddle.host.backends import emulate, interpret
from raddle.host.callables import Function, Kernel
from raddle.host.frameworks import TYPES
from raddle.host.reshaping import dense_strides
from raddle.host.samples import Sizes, list_leaves, make_inputs
from raddle.host.signature import ArrayInput
from raddle.host.tracing import map_leaves
from raddle.tuner._subject import Candidate, Subject, find_omission

Inputs = Callable[[Callable[[int], int]], Sequence[Any]]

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


class Checks:
    def __init__(self, subject: Subject, inputs: Inputs | None, tolerance: float) -> None:
        self._subject, self._inputs, self._tolerance = subject, inputs, tolerance
        # Sums in memory are made in any order.
        self._repeats_exactly = not any(a.adds for work in subject.works for a in work.accesses)
        self._cases = [self._prepare(*case) for case in _CASES]

    def _make(self, sizes: Sizes, factor: float) -> dict[str, Any]:
        callee, described = self._subject.callee, self._subject.described
        arguments = dict(zip(callee._kinds, make_inputs(described, sizes), strict=True))
        if self._inputs:
            arguments |= zip(callee._kinds, self._inputs(sizes), strict=False)

        def scale(leaf: Any) -> Any:
            if not isinstance(leaf, np.ndarray) or not as_dtype(leaf.dtype).is_float:
                return leaf
            return (leaf.astype(np.float64) * factor).astype(leaf.dtype)

        return arguments if factor == 1 else {k: map_leaves(scale, v) for k, v in arguments.items()}

    def _prepare(self, name: str, length: int, trim: int, factor: float) -> tuple[str, Any, Any]:
        # The callee may refuse to have its tied extents trimmed.
        for cut in dict.fromkeys([trim, 0]):
            arguments = self._make(Sizes(self._subject.described, length, cut), factor)
            try:
                with interpret():
                    return name, arguments, self._run({}, arguments)
            except ValueError as error:
                refusal = error
        raise ValueError(
            f"rd.tune checks candidates at other sizes, which it cannot make by itself here; pass "
            f"`inputs`. {self._subject.callee.__name__}() said: {refusal}"
        )

    def _run(self, candidate: Candidate, arguments: dict[str, Any]) -> list[Any]:
        """Every array afterwards. A new callee has no trace of another candidate."""
        given = self._subject.callee
        callee = (Kernel if isinstance(given, Kernel) else Function)(given._function)
        arrays = {id(x): copy.copy(x) for x in list_leaves(arguments, np.ndarray)}
        own = map_leaves(lambda leaf: arrays.get(id(leaf), leaf), arguments)
        positional = [own.pop(p.name) for p in given._parameters if p.kind is not p.KEYWORD_ONLY]
        with tuned.trying(self._subject.as_choice(candidate)):
            result = callee(*positional, **own)
        return [*arrays.values(), *list_leaves(result, np.ndarray)]

    def _check_largest(self, candidate: Candidate) -> str | None:
        """The result will serve its whole class of shapes, whose largest is too large to run."""
        subject = self._subject

        def enlarge(leaf: Any) -> Any:
            if not isinstance(leaf, ArrayInput):
                return leaf
            shape = tuple(1 << max(n - 1, 0).bit_length() for n in leaf.shape)
            return leaf._replace(shape=shape, strides=dense_strides(shape))  # type: ignore[arg-type]

        for described in (subject.described, map_leaves(enlarge, list(subject.described))):
            with contextlib.suppress(ValueError):  # no call has such shapes
                given = subject.count({}, described)
                if omission := find_omission(given, subject.count(candidate, described)):
                    return omission
        return None

    def find_failure(self, candidate: Candidate) -> str | None:
        if omission := self._check_largest(candidate):
            return f"shape sweep: {omission}"

        def run(arguments: dict[str, Any], sms: int, seed: int) -> list[Any]:
            with emulate(self._subject.target.name, sanitize=True, sms=sms, seed=seed):
                return self._run(candidate, arguments)

        for name, arguments, expected in self._cases:
            found = run(arguments, sms=2, seed=1)
            if difference := find_difference(found, expected, self._tolerance):
                return f"{name}: {difference}"
        arguments, tolerance = self._cases[1][1], 0 if self._repeats_exactly else self._tolerance
        difference = find_difference(run(arguments, 2, 2), run(arguments, 2, 3), tolerance)
        return difference and f"identical reruns: {difference}"
