"""Runs the cases that have no result yet, the most important first, until the budget is spent."""

import argparse
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from runner import calls, torch_checks
from runner.cases import Case, read_manifest, select
from runner.check import Setup, check
from runner.isolation import ChildError, Isolator
from runner.package import CODE
from runner.report import format_report
from runner.results import CUT_SHORT, FAILED, PASSED, Journal, Result

ALL_PASSED, SOME_FAILED, CANNOT_RUN, UNFINISHED = range(4)
STARTUP_SECONDS = 120


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Exit status: 0 all passed, 1 a case failed, 2 cannot run, 3 cases remain.",
    )
    add = parser.add_argument
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="stop after this long")
    add("--time-limit", type=float, default=60, metavar="SECONDS", help="for one case (default 60)")
    add("--only", action="append", default=[], metavar="PATTERN", help="as in 'matmul/*/4096x*'")
    add("--redo", choices=["failed", "all"], help="run cases again that have a result")
    add("--results", type=Path, metavar="FILE", help="default: results.jsonl in the kit")
    add("--emulator", type=Path, metavar="LIBRARY", help="check small cases on this driver")
    add("--backend", choices=["torch", "numpy"], default="torch", help="numpy needs --emulator")
    args = parser.parse_args()
    if args.backend == "numpy" and not args.emulator:
        parser.error("--backend numpy needs --emulator")
    if not (args.budget >= 0 and 0 < args.time_limit <= 86400):
        parser.error("--budget must not be negative, and --time-limit must be from 0 to a day")
    return args


def _probe(setup: Setup) -> tuple[str, str]:
    """What results are filed under, and the best target for the device."""
    device, backend = setup.open()
    return f"{device.name}, {setup.backend} {backend.xp.__version__}", device.target


def _order(cases: Sequence[Case], journal: Journal, redo: str | None) -> list[Case]:
    """A case that was cut short goes last: if it hangs, it must not use up every short budget."""
    again = {None: [], "failed": [FAILED], "all": [FAILED, PASSED]}[redo]
    known = [(case, journal.find(case)) for case in cases]
    return [
        *(case for case, result in known if not result or result.status in again),
        *(case for case, result in known if result and result.status == CUT_SHORT),
    ]


def _run_case(isolator: Isolator, setup: Setup, case: Case, limit: float, left: float) -> Result:
    run = check
    if case.bundle == CODE:
        # These may have to build the extension, and to start PyTorch's compiler.
        run, limit = calls.check if calls.is_call(case) else torch_checks.check, 3 * limit
    try:
        return isolator.call(min(limit, left), run, setup, case)
    except TimeoutError:
        if left < limit:
            return Result(CUT_SHORT)
        return Result(FAILED, f"it did not finish in {limit:g} seconds")
    except ChildError as error:
        return Result(FAILED, str(error))


def _run(kit: Path, args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.budget
    setup = Setup(kit, args.emulator and args.emulator.resolve(), args.backend)
    isolator = Isolator([args.backend])
    device, target = isolator.call(STARTUP_SECONDS, _probe, setup)
    if not target:
        raise ValueError(f"{device}: Raddle needs sm_80 or later, gfx942 or gfx950")
    cases = [case for case in select(read_manifest(kit), args.only) if case.runs_on(target)]
    if args.emulator:
        cases = [case for case in cases if not case.timed and case.bundle != CODE]
    if not cases:
        raise ValueError("no case that can run here matches --only")

    print(f"{device}: {'emulated, so nothing is timed' if args.emulator else 'measured'}")
    journal = Journal(args.results or kit / "results.jsonl", kit, device)
    for case in _order(cases, journal, args.redo):
        left = deadline - time.monotonic()
        if left <= 0:
            break
        result = _run_case(isolator, setup, case, args.time_limit, left)
        journal.save(case, result)
        ratio = f" at {result.ratio:.3f}x" if result.ratio else ""
        print(f"{case.name}: {result.status}{ratio}", file=sys.stderr, flush=True)

    outcomes = [(c, r) for c in cases if (r := journal.find(c)) and r.status != CUT_SHORT]
    print(format_report(outcomes, pending=len(cases) - len(outcomes)))
    if any(result.status == FAILED for _, result in outcomes):
        return SOME_FAILED
    return ALL_PASSED if len(outcomes) == len(cases) else UNFINISHED


def main(kit: Path) -> int:
    args = _parse_arguments()
    try:
        return _run(kit, args)
    except TimeoutError:
        print(f"error: the device did not start in {STARTUP_SECONDS} seconds", file=sys.stderr)
    except (ChildError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
    return CANNOT_RUN
