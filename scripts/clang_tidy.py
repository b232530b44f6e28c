"""Runs clang-tidy on the files that have not passed it before in their present form."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from scripts import BUILD, ROOT

CLANG_TIDY = "clang-tidy-22"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raddle" / "clang-tidy"


@cache
def included_names(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)', file.read_text(), re.MULTILINE)


@cache
def configuration() -> bytes:
    version = subprocess.check_output([CLANG_TIDY, "--version"])
    shared = [ROOT / ".clang-tidy", ROOT / "cmake" / "Precompiled.h"]
    return version + b"".join(file.read_bytes() for file in shared)


@dataclass
class Unit:
    """One entry of the compilation database."""

    file: Path
    command: str

    @cached_property
    def inputs(self) -> list[Path]:
        """The file and all it includes from this checkout. TableGen's output stands for the .td."""
        words = [Path(word.removeprefix("-I")) for word in shlex.split(self.command)]
        folders = [word for word in words if word.is_relative_to(ROOT) and word.is_dir()]
        found = [self.file]
        for file in found:
            for name in included_names(file):
                candidates = (folder / name for folder in [file.parent, *folders])
                header = next((path.resolve() for path in candidates if path.is_file()), None)
                if header and header not in found:
                    found.append(header)
        return found

    @cached_property
    def stamp(self) -> Path:
        """Exists once these contents have passed, in any checkout."""
        digest = hashlib.sha256(configuration() + self.command.replace(str(ROOT), "").encode())
        for file in self.inputs:
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        return PASSED / digest.hexdigest()


def build(target: str) -> None:
    result = subprocess.run(["ninja", "-C", BUILD, target], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{result.stdout}{result.stderr}error: could not build {target}")


def check_unit(unit: Unit, fix: bool) -> bool:
    stamp = unit.stamp
    options = ["--fix"] if fix else []
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", f"-p={BUILD}", *options, unit.file], capture_output=True, text=True
    )
    if result.returncode:
        print(result.stdout + result.stderr, end="", flush=True)
    elif not result.stdout:
        stamp.touch()
    return result.returncode == 0


def check(files: list[Path], fix: bool) -> bool:
    """Checks each source file, and each header through a source file that includes it."""
    build("RaddleGenerated")
    database = json.loads((BUILD / "compile_commands.json").read_text())
    units = {Path(e["file"]): Unit(Path(e["file"]), e["command"]) for e in database}
    chosen = {file: units[file] for file in files if file in units}
    passed = True
    for file in files:
        users = (unit for unit in [*chosen.values(), *units.values()] if file in unit.inputs)
        if unit := next(users, None):
            chosen[unit.file] = unit
        elif file.suffix == ".cpp":
            print(f"{file}: error: no CMake target compiles this file")
            passed = False

    pending = [unit for unit in chosen.values() if not unit.stamp.exists()]
    print(f"clang-tidy: {len(pending)} to check, {len(chosen) - len(pending)} cached", flush=True)
    if any("-include-pch" in unit.command for unit in pending):
        build("RaddlePCH")
    PASSED.mkdir(parents=True, exist_ok=True)
    # Two fixes at once could write the same header.
    with ThreadPoolExecutor(1 if fix else len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check_unit(unit, fix), pending))
    return passed and all(results)
