"""The programs behind ./dev."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
TARGETS = ("sm_90a", "sm_100a", "sm_80", "gfx942", "gfx950")
