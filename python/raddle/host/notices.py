"""The warnings and errors of the host side."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class SanitizerError(RuntimeError):
    """An emulated kernel faulted or deadlocked, or the sanitizer found a hazard."""

    __module__ = "raddle"


class FallbackWarning(UserWarning):
    """Code is right, but slower than it might be."""

    __module__ = "raddle"


class EmulationWarning(UserWarning):
    """Host arrays were run on the emulator without being asked for."""

    __module__ = "raddle"


def warn(message: str, category: type[Warning], file: str = "", line: int = 0) -> None:
    """Warns at that line, or at the user's call if there is none or it is Raddle's own."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back and _is_internal(frame):
        frame = frame.f_back
    assert frame
    if line and not file.startswith(_PACKAGE):
        warnings.warn_explicit(message, category, file, line)
    else:
        module = frame.f_globals.get("__name__", "")
        warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module)


def _is_internal(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in (
        "raddle",
        "torch",
        "contextlib",
    )


def report_load(name: str, remark: str) -> None:
    warn(f"{name}: {remark}", FallbackWarning)
