"""Classes a kernel on the roofline, and gathers the findings that fit that class."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass, field
from typing import Any

from raddle.advice._analyses import Facts, analyse
from raddle.advice._finding import Finding
from raddle.host.notices import SanitizerError
from raddle.host.tracing import Launch
from raddle.model.chips import Chip, find_chip
from raddle.model.times import estimate, format_seconds, speed_of_light
from raddle.model.work import count_work

# A kernel that waits for memory gains nothing from a busier matrix unit.
_ONLY_FOR_COMPUTE = "period", "serialized_dot"


@dataclass
class Advice:
    """The times are modelled, but for `measured_seconds`."""

    chip: str
    roofline: str  # "compute" or "memory"
    limit: str
    speed_of_light_seconds: float
    modelled_seconds: float
    findings: list[Finding]
    measured_seconds: float | None = None
    # What the analyses had to guess or leave out.
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """In a form that JSON takes."""
        return vars(self) | {"findings": [finding._asdict() for finding in self.findings]}

    def __str__(self) -> str:
        limit = "memory" if self.roofline == "memory" else f"compute, on the {self.limit} unit"
        lines = [
            f"at these shapes, on the {self.chip}: bound by {limit}",
            f"speed of light {format_seconds(self.speed_of_light_seconds)} (modelled), "
            f"this kernel {format_seconds(self.modelled_seconds)} (modelled)",
        ]
        if self.measured_seconds is not None:
            lines[1] += f", {format_seconds(self.measured_seconds)} (measured)"
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, "", *([*map(str, self.findings)] or ["no findings"]), ""])


def advise(
    launch: Launch, report: dict[str, Any], bundle: bytes | None = None, chip: Chip | None = None
) -> Advice:
    """`report` is the compiler's. The code in `bundle`, if there is one, is run for counters."""
    work, chip = count_work(launch), chip or find_chip(report["target"])
    bound, time = speed_of_light(work, chip), estimate(work, chip, report=report)
    roofline = "memory" if bound.limit == "memory" else "compute"
    findings = [
        Finding(**each)
        for each in report["findings"]
        if roofline == "compute" or not work.exact or each["kind"] not in _ONLY_FOR_COMPUTE
    ]
    findings += analyse(facts := Facts(work, chip, report, bound, time))
    advice = Advice(chip.product, roofline, bound.limit, bound.seconds, time.seconds, findings)
    advice.notes += [f"it takes the result of rd.tune in {path}" for path in launch.tuned_by]
    if not work.exact:
        advice.notes.append("a bound or a condition is read from memory, so the times are guesses")
    if bundle is None:
        return advice

    from raddle.advice import _counters  # it imports NumPy

    try:
        findings += _counters.find_bank_conflicts(launch, bundle, report["target"])
    except (SanitizerError, ValueError) as error:
        advice.notes.append(f"the emulator did not run it on random data: {error}")
    try:
        counters = _counters.profile(launch, bundle)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        advice.notes.append(f"nothing was measured by Nsight Compute: {error}")
    else:
        advice.measured_seconds = _counters.read_seconds(counters)
        findings += _counters.find_measured(counters, facts)
    return advice
