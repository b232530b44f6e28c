"""The candidates of a search, and the model's guess at each."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable
from typing import Any

from raddle.host.processes import Failure, map_apart
from raddle.language import CompileError
from raddle.model.work import Work
from raddle.tuner._subject import Candidate, Subject
from raddle.tuner._tree import Path

# Of a larger space, these many combinations of Consts and of mappings are drawn.
_MOST_CONSTANTS, _MOST_MAPPINGS = 400, 100


def _is_step(subject: Subject, name: str, value: int) -> bool:
    """Whether half of it takes more trips for the same work. Half a window takes fewer."""

    def count_trips(works: list[Work]) -> float:
        return sum(loop.trips for work in works for loop in work.loops)

    try:
        return count_trips(subject.count({name: value // 2})) > count_trips(subject.works)
    except (CompileError, ValueError):
        return False


def _propose_space(subject: Subject, is_timed: bool) -> dict[str, list[Any]]:
    """Consts that are steps of the grid or of a loop, or the library's tiles, and some mappings."""
    space: dict[str, list[Any]] = dict(subject.offered)
    for name, value in {} if subject.callee._is_library else subject.constants.items():
        if type(value) is int and value % 16 == 0 and _is_step(subject, name, value):
            space[name] = [value, value // 2, value * 2]
    if not any(work.dots for work in subject.works):
        return space | {"groups": [None, 1, 2, 4]}
    space |= {"stages": [None, 3], "groups": [None, 1, 2]}
    if is_timed:  # the model does not see it
        space["order"] = [None, 4, 16]
    return space | ({"cluster": [None, 1]} if subject.chip.has_roles else {})


class Space:
    def __init__(self, subject: Subject, given: Any, is_timed: bool) -> None:
        if given is not None and not isinstance(given, dict):
            raise TypeError(f"rd.tune: 'space' is a dict of lists, not {given!r}")
        levels = {}
        for name, values in (_propose_space(subject, is_timed) if given is None else given).items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"rd.tune: space[{name!r}] must list values, but is {values!r}")
            levels[name] = [subject.adopt({name: value}) for value in values]
            if not levels[name]:
                raise ValueError(f"rd.tune: space[{name!r}] lists no value")
        self._subject = subject
        # How many candidates were found wanting before they were compiled, by the reason.
        self.dropped: Counter[str] = Counter()
        # Consts come first in a path, since they decide most.
        self._constants = [each for name, each in levels.items() if name in subject.tunable]
        self._mappings = [each for name, each in levels.items() if name not in subject.tunable]
        self.size = math.prod(map(len, levels.values()))

    def __getitem__(self, path: Path) -> Candidate:
        """A path may stop after the Consts."""
        return _pick(self._constants + self._mappings, path)

    def guess(self, workers: int, timeout: float) -> dict[Path, float]:
        """Each combination of Consts is translated apart, since that runs the caller's code."""
        subject = self._subject
        guesses: dict[Path, float] = {}
        tails = [
            (tail, _pick(self._mappings, tail)) for tail in _draw(self._mappings, _MOST_MAPPINGS)
        ]
        heads = _draw(self._constants, _MOST_CONSTANTS)
        for head, works in map_apart(lambda at: subject.count(self[at]), heads, workers, timeout):
            if isinstance(works, Failure):
                self.dropped[f"with {self[head]}, {works.reason}"] += len(tails)
            else:
                guesses |= {head + tail: subject.guess(works, mapping) for tail, mapping in tails}
        if unfit := sum(guess == math.inf for guess in guesses.values()):
            self.dropped["they would not fit the chip, or would leave out a part of an array"] = (
                unfit
            )
        return guesses


def _pick(levels: list[list[Candidate]], path: Path) -> Candidate:
    return {k: v for level, i in zip(levels, path, strict=False) for k, v in level[i].items()}


def _draw(levels: list[list[Candidate]], most: int) -> list[Path]:
    if math.prod(map(len, levels)) <= most:
        return list(itertools.product(*(range(len(level)) for level in levels)))
    draw = random.Random(0).randrange
    return sorted({tuple(draw(len(level)) for level in levels) for _ in range(most)})
