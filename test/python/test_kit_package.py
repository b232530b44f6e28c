"""The package that the kit carries. Its checks of streams and graphs need a GPU."""

import shutil
import sys

import pytest
from harness import BIN, ROOT, check_tool
from hosting import run_program, write_program

# The kit has no emulator, so it is lent one.
PROGRAM = """
    import sys
    from pathlib import Path
    from runner import package, torch_checks

    kit = Path(__file__).parent
    rd = package.import_package(kit)
    assert rd.__file__.startswith(str(kit))
    (kit / "python/raddle/lib/libraddle.so.1").symlink_to(sys.argv[1])
    if sys.argv[2] == "checks":
        import torch
        with rd.emulate():
            torch_checks.compiled(torch, rd, "cpu")
            torch_checks.opcheck(torch, rd, "cpu")
    else:
        import numpy as np
        x = np.ones((torch_checks.ROWS[1], torch_checks.SIZE), rd.bfloat16.numpy)
        with rd.emulate():
            assert (rd.ops.matmul(x, x[: torch_checks.SIZE].copy()) == torch_checks.SIZE).all()
            assert (rd.ops.softmax(x) == 1 / torch_checks.SIZE).all()
"""


@pytest.mark.parametrize("depth", ["calls", pytest.param("checks", marks=pytest.mark.slow)])
def test_a_moved_kit_has_the_code_that_its_checks_call(tmp_path, monkeypatch, depth):
    options = ["--build-dir", BIN.parent, "--out", tmp_path / "built", "--only=pytorch/*"]
    assert "4 cases" in check_tool(sys.executable, ROOT / "kit" / "build.py", *options).stdout
    kit = shutil.move(tmp_path / "built", tmp_path / "moved")
    if depth == "checks":
        next((kit / "python" / "raddle").glob("_core.*.so")).unlink()
    monkeypatch.setenv("RADDLE_PTXAS", "/bin/false")
    monkeypatch.setenv("RADDLE_CACHE_DIR", str(tmp_path / "cache"))
    run_program(write_program(kit / "try.py", PROGRAM), BIN.parent / "lib" / "libraddle.so", depth)
