"""The call that is being tuned, and what can be learnt of a candidate without running it."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

from raddle._core import Kind
from raddle.advice import advise
from raddle.host import tuned
from raddle.host.backends import Target
from raddle.host.callables import Launchable
from raddle.host.compiled import CompiledFunction
from raddle.host.mapping import KEYS, Mapping
from raddle.host.signature import as_constant
from raddle.host.tracing import Trace
from raddle.model.chips import find_chip
from raddle.model.times import estimate
from raddle.model.work import Work, count_work
from raddle.tuner._results import Trial

Candidate = dict[str, Any]


class Subject:
    def __init__(self, callee: Launchable, described: Sequence[Any], target: Target) -> None:
        self.callee, self.described, self.target = callee, described, target
        self.chip = find_chip(target.name)._replace(processors=target.processors)
        with tuned.trying(tuned.NOTHING):
            given = Trace(callee.__name__, target).run(callee, described)
        if not given.launches:
            raise ValueError(f"rd.tune: {callee.__name__}() launches no kernel for these arguments")
        assert given.tuned_call
        self.call, self.offered = given.tuned_call, given.offered
        self.works = list(map(count_work, given.launches))
        # A mapping is for the kernel that takes longest.
        self.kernel = max(self.works, key=lambda work: estimate(work, self.chip).seconds).kernel
        pairs = zip(callee._parameters, described, strict=False)
        self.constants = {p.name: v for p, v in pairs if callee._kinds[p.name] is Kind.CONST}
        self.tunable = [*self.constants, *self.offered]

    def adopt(self, candidate: Any) -> Candidate:
        """Checks one that the caller made."""
        if not isinstance(candidate, dict):
            raise TypeError(f"rd.tune: a candidate is a dict of choices, not {candidate!r}")
        if unknown := [name for name in candidate if name not in (*self.tunable, *KEYS)]:
            raise ValueError(
                f"rd.tune: {unknown[0]!r} is no Const of {self.callee.__name__}() and no key of a "
                f"mapping; there are {', '.join([*self.tunable, *KEYS])}"
            )
        adopted = dict(candidate)
        for name in candidate.keys() & set(self.tunable):
            adopted[name] = as_constant(candidate[name], f"rd.tune: {name!r}")
            tuned.encode(adopted[name])
            if name in self.offered and adopted[name] not in self.offered[name]:
                raise ValueError(f"rd.tune: {name!r} must be one of {self.offered[name]}")
        self.as_choice(adopted)
        return {k: v for k, v in adopted.items() if v is not None or k in self.tunable}

    def as_choice(self, candidate: Candidate) -> tuned.Choice:
        values = {name: value for name, value in candidate.items() if name in self.tunable}
        mapping = Mapping(**{k: v for k, v in candidate.items() if k not in values})
        return tuned.Choice(values, {self.kernel: mapping} if mapping.to_dict() else {})

    def trace(self, candidate: Candidate, described: Sequence[Any] | None = None) -> Trace:
        with tuned.trying(self.as_choice(candidate)):
            return Trace(self.callee.__name__, self.target).run(
                self.callee, described or self.described
            )

    def count(self, candidate: Candidate, described: Sequence[Any] | None = None) -> list[Work]:
        return list(map(count_work, self.trace(candidate, described).launches))

    def guess(self, works: list[Work], mapping: dict[str, Any]) -> float:
        """The seconds, before compiling. Infinite if it cannot fit, or would leave out work."""
        if _leaves_out_work(self.works, works):
            return math.inf
        return sum(
            estimate(work, self.chip, mapping if work.kernel == self.kernel else {}).seconds
            for work in works
        )

    def compile(self, candidate: Candidate) -> CompiledFunction:
        return CompiledFunction(self.callee, [self.trace(candidate)])

    def model(self, candidate: Candidate) -> Trial:
        advice = [
            advise(each._launch, json.loads(each._artifacts["report"]), chip=self.chip)
            for each in self.compile(candidate)
        ]
        findings = [finding for each in advice for finding in each.findings]
        return Trial(candidate, sum(each.modelled_seconds for each in advice), findings=findings)

    def list_optima(self, candidate: Candidate) -> list[Candidate]:
        """The same with each other schedule that the model cannot tell from its own."""
        kernel = next(each for each in self.compile(candidate) if each.name == self.kernel)
        values = self.as_choice(candidate).values
        return [mapping.to_dict() | values for mapping in kernel.optima(4)[1:]]


def _leaves_out_work(given: list[Work], works: list[Work]) -> bool:
    """Whether the given call covers an array that this one does not, as with too narrow a tile."""

    def cover(launches: list[Work]) -> dict[Any, float]:
        return {
            (work.kernel, array.name, array.shape, writes): total / array.bytes
            for work in launches
            if work.exact
            for (array, writes), total in work.traffic().items()
            if array.bytes
        }

    before, after = cover(given), cover(works)
    return any(before[key] > 0.9999 > after[key] for key in before.keys() & after.keys())
