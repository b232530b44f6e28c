"""rd.tune."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

from raddle.benchmarking import Gpu, find_gpu, list_arrays
from raddle.host import backends, tuned
from raddle.host.callables import Launchable
from raddle.host.notices import FallbackWarning, warn
from raddle.host.samples import list_leaves
from raddle.host.signature import ArrayInput, ScalarInput
from raddle.host.toolchain import check_target
from raddle.model.chips import find_chip
from raddle.model.times import format_seconds
from raddle.tuner._bench_process import BenchProcess
from raddle.tuner._checks import Checks, Inputs, default_tolerance
from raddle.tuner._results import Tuned
from raddle.tuner._search import Limits, Proposer, Search
from raddle.tuner._space import Space
from raddle.tuner._subject import Subject

_MOST_WORKERS = 4
# With a GPU, the last part in this many of the budget goes to the best one's tied schedules.
_OPTIMA_PART = 6


def _choose_target(gpu: Gpu | None, name: str | None) -> backends.Target:
    if gpu:
        if name not in (None, gpu.target.name):
            raise ValueError(f"rd.tune: the arrays are on {gpu.target.name}, and not on {name}")
        return gpu.target
    check_target(name := name or backends.target().name)
    chip = find_chip(name)
    return backends.Target(name, chip.shared_bytes, chip.processors)


def _list_inputs(subject: Subject, named: dict[str, Any]) -> list[Any]:
    """What a bundle of the call takes."""
    arrays = iter(list_arrays([named.get(name) for name in subject.callee._kinds]))
    leaves = list_leaves(list(subject.described), ArrayInput | ScalarInput)
    return [leaf.value if isinstance(leaf, ScalarInput) else next(arrays) for leaf in leaves]


class _Keeper:
    """Saves each new best, so that nothing is lost when the search is stopped."""

    def __init__(self, subject: Subject, search: Search, saves: bool) -> None:
        self._subject, self._search, self._kept = subject, search, search.best
        self.path = subject.call.path if saves else None
        earlier = tuned.read(self.path) if self.path else None
        if earlier and (earlier.basis, search.best.basis) == ("measured", "modelled"):
            search.notes.append("this is not saved, since a measured result is")
            self.path = None
        elif earlier:  # a later search starts from it, and so is never worse
            mapping = earlier.choice.mappings.get(subject.kernel)
            with contextlib.suppress(ValueError):
                candidate = (mapping.to_dict() if mapping else {}) | earlier.choice.values
                search.proposed.append(subject.adopt(candidate))
                search.step(1)

    def keep(self, *, is_final: bool = False) -> None:
        best = self._search.best
        if not self.path or (best is self._kept and not is_final):
            return
        choice, self._kept = self._subject.as_choice(best.candidate), best
        try:
            tuned.save(self._subject.call, choice, best.seconds or 0, best.basis)
        except OSError as error:
            warn(f"rd.tune cannot save its result: {error}", RuntimeWarning)
            self.path = None


def tune(
    callee: Launchable,
    /,
    *args: Any,
    space: dict[str, Iterable[Any]] | None = None,
    budget: int = 24,
    seconds: float | None = None,
    target: str | None = None,
    propose: Proposer | None = None,
    inputs: Inputs | None = None,
    tolerance: float | None = None,
    timeout: float = 60,
    workers: int | None = None,
    save: bool = True,
    progress: bool | None = None,
    **kwargs: Any,
) -> Tuned:
    """Finds the fastest Consts and mapping for a call, which later calls like it then use.

    It compiles at most `budget` candidates of `space`, and starts none after `seconds`. They are
    timed if the arrays are on a GPU, and else ranked by the model. docs/tuning.md has the options.
    """
    if not isinstance(callee, Launchable):
        raise TypeError(f"rd.tune takes an rd.kernel or an rd.function, not {callee!r}")
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if workers is None else workers
    for name, value in {"budget": budget, "workers": workers, "timeout": timeout}.items():
        if not isinstance(value, int | float if name == "timeout" else int) or value <= 0:
            raise ValueError(f"rd.tune: '{name}' must be a positive number, not {value!r}")
    for name, limit in {"seconds": seconds, "tolerance": tolerance}.items():
        if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
            raise ValueError(
                f"rd.tune: '{name}' must be a number that is not negative, not {limit!r}"
            )
    start, gpu = time.monotonic(), find_gpu([args, kwargs])
    subject = Subject(
        callee, callee._dispatcher.describe(args, kwargs), _choose_target(gpu, target)
    )
    named = dict(zip(callee._kinds, args, strict=False)) | kwargs
    candidates = Space(subject, space, is_timed=bool(gpu))
    tolerance = default_tolerance(subject.described) if tolerance is None else tolerance

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", FallbackWarning)  # each trial has its findings
        hidden = None if progress is None else not progress
        bar = stack.enter_context(
            tqdm(desc=f"tuning {callee.__name__}", total=budget, disable=hidden)
        )
        checks, bench = Checks(subject, named, inputs, tolerance), None
        if gpu:
            given = _list_inputs(subject, named), gpu.ordinal, subject.compile({}).bundle
            bench = stack.enter_context(
                contextlib.closing(BenchProcess(*given, tolerance, timeout))
            )
        search = Search(subject, checks, bench, Limits(workers, timeout))
        search.plant(candidates)
        keeper = _Keeper(subject, search, save)

        def spend(most: int, latest: Iterable[Any] = ()) -> None:
            while len(search.trials) <= most:
                for trial in latest if propose else ():
                    search.proposed += map(subject.adopt, propose(trial) or ())  # type: ignore[misc]
                is_late = seconds is not None and time.monotonic() - start > seconds
                if is_late or not (latest := search.step(most + 1 - len(search.trials))):
                    return
                keeper.keep()
                best = search.best
                bar.set_postfix_str(f"best {format_seconds(best.seconds or 0)} ({best.basis})")
                bar.update(len(latest))

        spend(budget - (budget // _OPTIMA_PART if gpu else 0), search.trials[:1])
        if gpu:
            search.propose_optima()
            spend(budget)
            search.break_tie()
        keeper.keep(is_final=True)

    search.notes += [f"{count} not compiled: {why}" for why, count in candidates.dropped.items()]
    if not gpu:
        search.notes.append(
            f"nothing was timed, since the arrays are on no GPU: the model of the "
            f"{subject.chip.product} ranked the candidates"
        )
    if not all(work.exact for work in subject.works):
        search.notes.append(
            "the model had to guess a bound or a condition that is read from memory"
        )
    choice = subject.as_choice(search.best.candidate)
    return Tuned(
        search.best, *choice[:2], search.trials, candidates.size, keeper.path, search.notes
    )
