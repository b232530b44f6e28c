"""Checks Raddle's kernels on this machine's GPU and times them beside cuBLAS."""

import sys
from pathlib import Path

from runner.main import main

if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent))
