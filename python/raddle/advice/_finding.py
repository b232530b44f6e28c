"""One reason why a kernel is slow."""

from __future__ import annotations

import os
from typing import NamedTuple


class Finding(NamedTuple):
    kind: str
    file: str
    line: int
    message: str
    size: float
    unit: str
    basis: str  # of the size: "counted", "modelled" or "measured"
    remedy: str

    def __str__(self) -> str:
        size = f"{self.size:,.0f}" if self.size >= 100 else f"{self.size:.3g}"
        return (
            f"{os.path.basename(self.file)}:{self.line}: {self.kind}: {self.message}\n"
            f"  size: {size} {self.unit} ({self.basis})\n"
            f"  remedy: {self.remedy}"
        )
