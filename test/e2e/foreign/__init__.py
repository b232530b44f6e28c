"""Kernels for other compilers, whose PTX calibrates the emulator."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raddle"
