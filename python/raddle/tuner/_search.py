"""Tries candidates, a batch at a time, and keeps the best that passes the checks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from raddle.host.processes import Failure, map_apart
from raddle.tuner._bench_process import BenchProcess
from raddle.tuner._checks import Checks
from raddle.tuner._results import Trial
from raddle.tuner._space import Space
from raddle.tuner._subject import Candidate, Subject
from raddle.tuner._tree import Path, Tree

Proposer = Callable[[Trial], Iterable[Candidate] | None]

# Times that differ by less are a tie.
_TIE = 1.01
# A candidate whose guess is this many times the best one's is not compiled.
_HOPELESS = 1.3
_MOST_TIED = 4


class Limits(NamedTuple):
    workers: int
    timeout: float


class Search:
    def __init__(
        self, subject: Subject, checks: Checks, bench: BenchProcess | None, limits: Limits
    ) -> None:
        self._subject, self._checks, self._bench, self._limits = subject, checks, bench, limits
        # What is tried before anything of the tree's.
        self.proposed: list[Candidate] = []
        self.notes: list[str] = []
        self._tree = Tree({})
        self._bundles: dict[int, bytes] = {}
        # Guesses are compared only with each other, since they may all be off in one direction.
        self._best_guess = subject.guess(subject.works, {})
        self.best = self._measure(*self._compile({}))
        if self.best.failure:
            raise RuntimeError(f"rd.tune: the given call failed: {self.best.failure}")
        self.trials = [self.best]

    def plant(self, space: Space) -> None:
        self._space, self._tree = space, Tree(space.guess(*self._limits))

    def _compile(self, candidate: Candidate) -> tuple[Trial, bytes]:
        trial = self._subject.model(candidate)
        return trial, self._subject.compile(candidate).bundle if self._bench else b""

    def _measure(self, trial: Trial, bundle: bytes) -> Trial:
        self._bundles[id(trial)] = bundle
        if self._bench:
            answer = self._bench.measure("seconds", bundle)
            trial.basis = "measured"
            if isinstance(answer, Failure):
                trial.seconds, trial.failure = None, answer.reason
            else:
                trial.seconds = answer
        return trial

    def _select(self, count: int) -> list[tuple[Candidate, Path | None]]:
        batch: list[tuple[Candidate, Path | None]] = []
        self._tree.prune(_HOPELESS * self._best_guess)
        seen = [trial.candidate for trial in self.trials]
        while len(batch) < count:
            path = None if self.proposed else self._tree.select()
            if path is None and not self.proposed:
                break
            candidate = self.proposed.pop(0) if path is None else self._space[path]
            if candidate not in seen:
                seen.append(candidate)
                batch.append((candidate, path))
        return batch

    def _passes(self, trial: Trial) -> bool:
        if trial.candidate:
            # They compile other variants, and emulate.
            timeout = 4 * self._limits.timeout
            [(_, answer)] = map_apart(self._checks.find_failure, [trial.candidate], 1, timeout)
            trial.failure = answer.reason if isinstance(answer, Failure) else answer
        return trial.failure is None

    def step(self, most: int) -> list[Trial]:
        """Tries up to `most` candidates. It gives none when none is left."""
        batch = self._select(min(most, self._limits.workers))
        answers = dict(
            map_apart(lambda i: self._compile(batch[i][0]), range(len(batch)), *self._limits)
        )
        trials = []
        for index, (candidate, _) in enumerate(batch):
            answer = answers[index]
            failed = isinstance(answer, Failure)
            trials.append(Trial(candidate, failure=answer[0]) if failed else self._measure(*answer))  # type: ignore[arg-type]
        self.trials += trials
        for trial in sorted(trials, key=_time):
            if _time(trial) * _TIE < _time(self.best) and self._passes(trial):
                self.best = trial
        for trial, (_, path) in zip(trials, batch, strict=True):
            if path is not None and trial is self.best:
                self._best_guess = self._tree.guesses[path]
            if path is not None:
                self._tree.record(path, None if trial.failure else trial.seconds)
        return trials

    def propose_optima(self) -> None:
        """Only a GPU can tell these apart."""
        [(_, found)] = map_apart(self._subject.list_optima, [self.best.candidate], *self._limits)
        self.proposed += [] if isinstance(found, Failure) else found

    def break_tie(self) -> None:
        """By energy, among those that were measured to be as fast as the best."""
        tied = [each for each in self.trials if _time(each) <= _TIE * _time(self.best)]
        tied = sorted(tied, key=_time)[:_MOST_TIED]
        if not self._bench or len(tied) < 2:
            return
        for trial in tied:
            answer = self._bench.measure("joules", self._bundles[id(trial)])
            if isinstance(answer, Failure):
                self.notes.append(f"a tie was not broken, since NVML failed: {answer.reason}")
                return
            trial.joules = answer
        ranked = sorted(tied, key=lambda trial: trial.joules or 0)
        self.best = next((t for t in ranked if t is self.best or self._passes(t)), self.best)


def _time(trial: Trial) -> Any:
    return math.inf if trial.failure else trial.seconds
