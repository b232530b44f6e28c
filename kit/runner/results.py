"""The outcome of each case, saved as soon as it is known."""

import dataclasses
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from runner.cases import LIBRARY, Case

PASSED = "passed"
FAILED = "FAILED"
# The budget ran out before the case's own time limit did, so nothing is known yet.
CUT_SHORT = "cut short"


@dataclass
class Result:
    status: str
    # Why it failed.
    message: str = ""
    variant: str = ""
    remark: str = ""
    error: float | None = None
    allowed: float | None = None
    # In the formula's unit.
    speed: float | None = None
    baseline_speed: float | None = None
    seconds: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.speed / self.baseline_speed if self.speed and self.baseline_speed else None


class Journal:
    """A file of one JSON object a line. A result counts only for its own code and device."""

    def __init__(self, path: Path, kit: Path, device: str) -> None:
        self._path = path
        self._kit = kit
        self._device = device
        self._base = hashlib.sha256(device.encode() + (kit / LIBRARY).read_bytes())
        self._results: dict[str, Result] = {}
        path.touch()
        text = path.read_text()
        for line in text.splitlines():
            try:
                record = json.loads(line)
                self._results[record["key"]] = Result(**record["result"])
            except (ValueError, KeyError, TypeError):
                continue  # a run was killed while it wrote this line
        if text and not text.endswith("\n"):
            self._append("")

    def _key(self, case: Case) -> str:
        digest = self._base.copy()
        digest.update(repr(case).encode() + (self._kit / case.bundle).read_bytes())
        return digest.hexdigest()[:16]

    def _append(self, line: str) -> None:
        with self._path.open("a") as file:
            print(line, file=file, flush=True)
            os.fsync(file.fileno())

    def find(self, case: Case) -> Result | None:
        return self._results.get(self._key(case))

    def save(self, case: Case, result: Result) -> None:
        key = self._key(case)
        self._results[key] = result
        record = {"case": case.name, "device": self._device, "key": key}
        self._append(json.dumps({**record, "result": dataclasses.asdict(result)}))
