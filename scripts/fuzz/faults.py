"""Plants faults in passes, one at a time, and expects generated programs to find each.

A fault goes into a copy of its file and of the library, so the checkout stays as it is.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from scripts import BUILD, ROOT


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    # Those on which it can show.
    targets: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return ROOT / "lib" / "Dialect" / self.file


FAULTS = {
    "a sum replaces the one that a dot already has": Fault(
        "Tile/Transforms/Simplify.cpp", "matchPattern(dot.getAcc(), m_AnyZeroFloat())", "true"
    ),
    "no barrier between a loop's trips": Fault(
        "TileGPU/Transforms/OrderMemory.cpp", "!shareLoop(access, other)", "true"
    ),
    "a wait leaves one dot too many": Fault(
        "TileGPU/Transforms/CountWaits.cpp", "setPending(", "setPending(1 + ", ("sm_90a",)
    ),
    "the prologue runs for an empty loop": Fault(
        "Aref/Transforms/Pipeline.cpp", "CmpIPredicate::slt", "CmpIPredicate::sle"
    ),
    "the range of a mask lacks a term": Fault(
        "TileGPU/Transforms/SkipMasks.cpp", "a->greatest + b->greatest", "a->greatest"
    ),
}
_LIBRARY = "libraddle.so.1"


def _run_with(command: str, changes: dict[str, str], *more: str) -> None:
    """Runs a command of the build with some of its words changed."""
    program, *words = (changes.get(word, word) for word in shlex.split(command))
    subprocess.run([program, *more, *words], cwd=BUILD, check=True)


def plant(fault: Fault, folder: Path) -> None:
    """Leaves a Python package in `folder` whose compiler has the fault."""
    source, code = folder / fault.path.name, str(folder / "fault.o")
    source.write_text(fault.path.read_text().replace(fault.right, fault.wrong))
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if entry["file"] == str(fault.path))
    words = shlex.split(command)
    changes = {str(fault.path): str(source), words[words.index("-o") + 1]: code}
    _run_with(command, changes, f"-I{fault.path.parent}", "-w")

    package = shutil.copytree(BUILD / "python" / "raddle", folder / "raddle", symlinks=True)
    (package / "lib").unlink()
    (package / "lib").mkdir()
    (package / "lib" / "libraddle-rt.so.1").symlink_to(BUILD / "lib" / "libraddle-rt.so.1")
    listed = subprocess.check_output(["ninja", "-C", BUILD, "-t", "commands", "raddle"], text=True)
    link = next(each for each in listed.split(" && ") if f"-o lib/{_LIBRARY} " in each)
    # Since the object comes first, the linker leaves the right one in its archive.
    _run_with(link, {f"lib/{_LIBRARY}": str(package / "lib" / _LIBRARY)}, code)


def find(fault: Fault, seed: int, programs: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        plant(fault, Path(folder))
        # Not beside the faulty package, which pytest would then import.
        out = Path(folder, "found")
        command = [sys.executable, "-m", "scripts.fuzz", "--first", f"--out={out}"]
        command += [f"--seed={seed}", f"--programs={programs}"]
        command += [f"--target={target}" for target in fault.targets]
        own = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
        own["RADDLE_PTXAS"] = os.environ.get("RADDLE_PTXAS", str(BUILD / "bin" / "ptxas"))
        subprocess.run(command, env=os.environ | own)
        tests = [str(test) for test in out.glob("test_*.py")]
        # The failure is the fault's only if it does not come without it.
        pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
        return bool(tests) and subprocess.call(pytest, stdout=subprocess.DEVNULL) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--programs", type=int, default=1000, help="for each fault, at most")
    args = parser.parse_args()
    found = 0
    for name, fault in FAULTS.items():
        print(f"== {name}", flush=True)
        found += find(fault, args.seed, args.programs)
    print(f"{found} of {len(FAULTS)} faults were found")
    return int(found < len(FAULTS))


if __name__ == "__main__":
    sys.exit(main())
