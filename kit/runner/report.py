"""Prints the results as a table, then the goals, failures and totals."""

import re
import statistics
from collections.abc import Sequence

from runner.calls import CALLS, is_call
from runner.cases import Case
from runner.formulas import Formula, formula_of
from runner.results import FAILED, PASSED, Result
from runner.stopwatch import score
from runner.trials import LibraryCall

Outcomes = Sequence[tuple[Case, Result]]


def _peer_of(case: Case) -> Formula | LibraryCall:
    return CALLS[case.kernel] if is_call(case) else formula_of(case)


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _check_cells(case: Case, result: Result) -> list[str]:
    variants = ",".join(re.findall(r"^variant '(.*?)'", result.variant, re.MULTILINE))
    errors = ["" if value is None else f"{value:.2g}" for value in (result.error, result.allowed)]
    return [case.title, case.mapping, case.shape, variants, result.status, *errors]


def _model_error(case: Case, result: Result) -> float | None:
    modelled, measured = case.modelled_seconds, result.seconds
    return modelled / measured - 1 if modelled and measured else None


def _speed_cells(case: Case, result: Result) -> list[str]:
    if result.ratio is None:
        return [""] * 5
    formula, seconds, share = _peer_of(case), result.seconds, None
    if seconds and case.least_seconds:
        share = score(seconds, seconds * result.ratio, case.least_seconds)
    error = _model_error(case, result)
    return [
        f"{result.speed:.4g} {formula.unit}",
        f"{result.baseline_speed:.4g} {formula.baseline_name}",
        f"{result.ratio:.3f}",
        "" if share is None else f"{share:.2f}",
        "" if error is None else f"{error:+.0%}",
    ]


def _goals(outcomes: Outcomes) -> list[str]:
    lines = []
    for case, result in outcomes:
        if case.floor is not None and result.speed is not None:
            lines.append(
                f"goal {'met' if result.speed >= case.floor else 'MISSED'}: {case.name} runs at "
                f"{result.speed:.4g} {_peer_of(case).unit}, and the goal for an H100 is "
                f"{case.floor:.4g}"
            )
        if case.goal is None or result.ratio is None:
            continue
        best, mapping = max(
            (r.ratio, c.mapping)
            for c, r in outcomes
            if (c.title, c.shape, c.rival) == (case.title, case.shape, case.rival)
            and r.ratio is not None
        )
        lines.append(
            f"goal {'met' if result.ratio >= case.goal else 'MISSED'}: {case.name} runs at "
            f"{result.ratio:.3f}x {_peer_of(case).baseline_name}, and the goal is "
            f"{case.goal}x; the best mapping so far is {mapping}, at {best:.3f}x"
        )
    if errors := [abs(e) for each in outcomes if (e := _model_error(*each)) is not None]:
        lines.append(
            f"over {len(errors)} cases, the modelled time is off the measured one by "
            f"{statistics.median(errors):.0%} at the median, and {max(errors):.0%} at most"
        )
    return lines


def format_report(outcomes: Outcomes, pending: int) -> str:
    """`outcomes` holds the cases that passed or failed. Speeds show only if some were measured."""
    timed = any(result.ratio is not None for _, result in outcomes)
    header = ["kernel", "mapping", "shape", "variant", "result", "error", "allowed"]
    rows = [header + ["measured speed", "baseline", "ratio", "score", "modelled time"] * timed]
    rows += [_check_cells(*each) + _speed_cells(*each) * timed for each in outcomes]

    failures = [f"{case.name}: {r.message}" for case, r in outcomes if r.status == FAILED]
    remarks = sorted({f"remark: {result.remark}" for _, result in outcomes if result.remark})
    passed = sum(result.status == PASSED for _, result in outcomes)
    totals = f"{passed} passed, {len(failures)} failed"
    if pending:
        totals += f", {pending} not run yet; run the same command again to go on"
    return "\n".join([*_align(rows), "", *_goals(outcomes), *remarks, *failures, totals])
