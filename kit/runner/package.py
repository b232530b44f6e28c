"""The Python package in a kit. The compiler is too large to travel, so its answers do instead."""

import hashlib
import importlib
import json
import lzma
import os
import pickle
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from runner.cases import LIBRARY

PACKAGES = "python"
SOURCES = "python/sources"
CODE = "python/code.pickle.xz"
# The key of the compiler's tables among its answers.
TARGETS = "targets"


def request_key(text: str, options: object) -> str:
    """Leaves out the names of files, which change when the kit is moved."""
    request = json.dumps([re.sub(r'"[^"]*\.py"', "", text), options])
    return hashlib.sha256(request.encode()).hexdigest()


def answer_from(path: Path) -> Any:
    """A stand-in for raddle.host.compiling.fetch_or_compile."""
    answers = pickle.loads(lzma.decompress(path.read_bytes()))
    return lambda translation, text, options: answers[request_key(text, options)]


def build_extension(kit: Path) -> None:
    """For a Python other than the one that the kit was made with."""
    sources, package = kit / SOURCES, kit / PACKAGES / "raddle"
    compiler = os.environ.get("CXX", "c++")
    includes = [sources, sources / "nanobind/include", sources / "nanobind/ext/robin_map/include"]
    flags = ["-std=c++20", "-O1", "-fPIC", "-fno-strict-aliasing", "-fvisibility=hidden"]
    flags += [f"-I{folder}" for folder in (*includes, sysconfig.get_path("include"))]

    def run(*arguments: str | Path) -> None:
        done = subprocess.run([compiler, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"cannot build the extension for this Python:\n{done.stderr[-2000:]}")

    with tempfile.TemporaryDirectory(dir=package) as scratch, ThreadPoolExecutor() as pool:
        files = [*sources.glob("*.cpp"), sources / "nanobind/src/nb_combined.cpp"]
        objects = [Path(scratch, f"{file.stem}.o") for file in files]
        list(pool.map(lambda file, out: run(*flags, "-c", file, "-o", out), files, objects))
        link = [f"-L{package / 'lib'}", f"-l:{LIBRARY}", "-ldl", "-Wl,-rpath,$ORIGIN/lib"]
        run("-shared", *objects, *link, "-o", Path(scratch, "module"))
        Path(scratch, "module").rename(_extension(kit))


def _extension(kit: Path) -> Path:
    return kit / PACKAGES / "raddle" / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"


def import_package(kit: Path) -> Any:
    if not _extension(kit).exists():
        build_extension(kit)
    sys.path.insert(0, str(kit / PACKAGES))
    compiling: Any = importlib.import_module("raddle.host.compiling")
    compiling.fetch_or_compile = answer_from(kit / CODE)
    tables = pickle.loads(lzma.decompress((kit / CODE).read_bytes()))[TARGETS]
    core: Any = importlib.import_module("raddle._core")
    core.target_names = lambda: list(tables)
    core.describe_target = lambda name: json.dumps(tables[name])
    return importlib.import_module("raddle")
