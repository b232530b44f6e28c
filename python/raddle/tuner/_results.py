"""What a search tried, and what it found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from raddle.advice import Finding
from raddle.host.mapping import Mapping
from raddle.model.times import format_seconds


@dataclass
class Trial:
    # Consts and keys of the mapping, by name. The call as it was given has none.
    candidate: dict[str, Any]
    seconds: float | None = None
    basis: str = "modelled"  # or "measured"
    findings: list[Finding] = field(default_factory=list)
    # Why it cannot win.
    failure: str | None = None
    joules: float | None = None  # measured, and only to break a tie

    def __str__(self) -> str:
        shown = (f"{k}={'...' if k == 'loops' else repr(v)}" for k, v in self.candidate.items())
        time = self.failure or f"{format_seconds(self.seconds or 0)} ({self.basis})"
        return f"{', '.join(shown) or 'as given'}: {time}"


@dataclass
class Tuned:
    best: Trial
    # The winner's candidate, as a call takes it.
    values: dict[str, Any]
    mapping: dict[str, Mapping]
    # The first is the call as it was given.
    trials: list[Trial]
    space_size: int
    # Where the result is saved.
    path: str | None
    notes: list[str]

    def __str__(self) -> str:
        failed = sum(trial.failure is not None for trial in self.trials)
        lines = [
            f"best: {self.best}",
            str(self.trials[0]),
            f"tried {len(self.trials) - 1} of {self.space_size} candidates; {failed} failed",
        ]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    __repr__ = __str__
