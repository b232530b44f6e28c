"""How a whole call of the library is described to the kit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Trial:
    """A call on the inputs of one shape."""

    # Gives a tensor or a tuple of them.
    run: Callable[[], Any]
    # Takes that, and gives its largest error against float64 and that of a plain implementation.
    # It raises for any other fault.
    measure: Callable[[Any], tuple[float, float]]
    # Prepares the peer's call.
    baseline: Callable[[], Callable[[], object]]
    # What the unit counts, in one run.
    work: float
    # The error may be this many times that of the plain implementation.
    factor: int = 2
    # If not, because floats are added atomically, a later launch is measured too.
    same_bits: bool = True


@dataclass(frozen=True)
class LibraryCall:
    name: str
    # compile(rd, target, *shape) asks rd.compile for all the code that the trial runs.
    compile: Callable[..., object]
    # prepare(torch, rd, device, *shape)
    prepare: Callable[..., Trial]
    baseline_name: str
    # Of work in a second.
    unit: str
    # Small enough to emulate.
    checked: Sequence[Shape]
    # Each with its goal, as a multiple of the baseline's speed, or None.
    timed: dict[Shape, float | None]
    # For some of those shapes, the goal on an H100 in the call's own unit.
    floors: dict[Shape, float] = field(default_factory=dict)
