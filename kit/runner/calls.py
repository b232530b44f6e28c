"""Checks and times whole calls of the library, through the Python package."""

import importlib
from collections.abc import Sequence
from typing import Any

from runner import (
    matmul_calls,
    moe_calls,
    ranking_calls,
    retrieval_calls,
    serving_calls,
    sparse_calls,
    switching_calls,
    training_calls,
)
from runner.cases import TARGETS, Case
from runner.check import Setup
from runner.package import CODE, import_package
from runner.results import FAILED, PASSED, Result
from runner.stopwatch import Stopwatch

MODULES = [
    matmul_calls,
    moe_calls,
    ranking_calls,
    retrieval_calls,
    serving_calls,
    sparse_calls,
    switching_calls,
    training_calls,
]
CALLS = {call.name: call for module in MODULES for call in module.CALLS}
CASES = [
    Case(
        kernel=call.name,
        mapping="default",
        shape="x".join(map(str, shape)),
        bundle=CODE,
        formula=call.name,
        operands=[],
        timed=shape in call.timed,
        goal=call.timed.get(shape),
        floor=call.floors.get(shape),
        target=None,
    )
    for call in CALLS.values()
    for shape in (*call.checked, *call.timed)
]


def is_call(case: Case) -> bool:
    return case.bundle == CODE and case.kernel in CALLS


def _extents(case: Case) -> list[int]:
    return [int(extent) for extent in case.shape.split("x")]


def compile_all(rd: Any, cases: Sequence[Case]) -> None:
    for case in filter(is_call, cases):
        for target in (*TARGETS, "sm_86"):
            CALLS[case.kernel].compile(rd, target, *_extents(case))


def _as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def run_trial(torch: Any, rd: Any, device: str, case: Case) -> Result:
    torch.manual_seed(0)
    call = CALLS[case.kernel]
    trial = call.prepare(torch, rd, device, *_extents(case))
    first = trial.run()
    error, plain = trial.measure(first)
    allowed = trial.factor * plain
    result = Result(FAILED, error=error, allowed=allowed)
    if not error <= allowed:
        result.message = f"the largest error is {error:.3g}; {allowed:.3g} is allowed"
        return result
    later = trial.run()
    agrees = all(map(torch.equal, _as_tuple(first), _as_tuple(later)))
    if not agrees and not trial.same_bits:
        error, plain = trial.measure(later)
        agrees = error <= trial.factor * plain
    if not agrees:
        result.message = "a later launch gave another result"
        return result
    result.status = PASSED
    if case.timed:
        try:
            baseline = trial.baseline()
            baseline()
        except Exception as problem:  # a library that is missing or refuses says nothing of ours
            result.remark = f"{case.name} is not timed, as {call.baseline_name} failed: {problem}"
        else:
            seconds = Stopwatch(torch).time([trial.run, baseline])
            result.speed, result.baseline_speed = (trial.work / each for each in seconds)
    return result


def check(setup: Setup, case: Case) -> Result:
    return run_trial(importlib.import_module("torch"), import_package(setup.kit), "cuda", case)
