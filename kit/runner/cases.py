"""What the kit runs: the cases that build.py lists in cases.json."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

MANIFEST = "cases.json"
LIBRARY = "libraddle-rt.so.1"
HOPPER, AMPERE, AMD = "sm_90a", "sm_80", ("gfx942", "gfx950")
TARGETS = (HOPPER, AMPERE, *AMD)


@dataclass(frozen=True)
class Operand:
    """One argument of a kernel."""

    # "normal", "magnitudes" or "integers" for a random input, "output", or "scalar".
    role: str
    dtype: str
    shape: Sequence[int] = ()
    # "rows" is row-major and "columns" column-major. "transposed" is column-major too, but is
    # passed as its row-major transpose.
    form: str = "rows"
    # A scalar's value, or the factor on a standard normal input or on its magnitudes.
    value: float = 1.0


@dataclass(frozen=True)
class Case:
    """One kernel under one mapping on one shape."""

    kernel: str
    mapping: str
    shape: str
    bundle: str
    # A key of formulas.FORMULAS.
    formula: str
    operands: Sequence[Operand]
    # Large enough to time, and so too large to emulate.
    timed: bool = False
    # The least speed, as a multiple of the baseline's, that the project aims for.
    goal: float | None = None
    # The least speed in its own unit that the project aims for, on an H100.
    floor: float | None = None
    # Both are modelled, for the product that stands for the target.
    least_seconds: float | None = None
    modelled_seconds: float | None = None
    # A key of the formula's rivals, which then stands in for its baseline.
    rival: str | None = None
    # What the bundle is for. None runs on any GPU.
    target: str | None = HOPPER

    @property
    def title(self) -> str:
        return self.kernel if self.target in (HOPPER, None) else f"{self.target}:{self.kernel}"

    @property
    def name(self) -> str:
        return f"{self.title}/{self.mapping}/{self.shape}" + f"/{self.rival}" * bool(self.rival)

    def runs_on(self, best_target: str) -> bool:
        """Every later NVIDIA GPU takes the PTX for Ampere."""
        is_nvidia = best_target.startswith("sm_")
        return self.target in (None, best_target) or (self.target == AMPERE and is_nvidia)


def select(cases: Sequence[Case], patterns: Sequence[str]) -> list[Case]:
    """The cases whose names match any of the shell patterns; all of them if there is none."""
    return [c for c in cases if not patterns or any(fnmatchcase(c.name, p) for p in patterns)]


def write_manifest(kit: Path, cases: Sequence[Case]) -> None:
    (kit / MANIFEST).write_text(json.dumps([dataclasses.asdict(c) for c in cases], indent=1))


def read_manifest(kit: Path) -> list[Case]:
    """The most important case comes first."""
    return [
        Case(**{**case, "operands": [Operand(**operand) for operand in case["operands"]]})
        for case in json.loads((kit / MANIFEST).read_text())
    ]
