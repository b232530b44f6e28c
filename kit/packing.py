"""Puts the Python package into a kit, with the code that its cases will ask for."""

import importlib
import lzma
import pickle
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner import calls, torch_checks
from runner.cases import LIBRARY, Case
from runner.package import CODE, PACKAGES, SOURCES, TARGETS, request_key
from sources import ROOT


def _record_code(cases: Sequence[Case]) -> dict[str, Any]:
    compiling: Any = importlib.import_module("raddle.host.compiling")
    answers, fetch_or_compile = {}, compiling.fetch_or_compile

    def record(translation: Any, text: str, options: Any) -> Any:
        answers[request_key(text, options)] = code = fetch_or_compile(translation, text, options)
        return code

    compiling.fetch_or_compile = record
    rd = importlib.import_module("raddle")
    if any(case.kernel == torch_checks.KERNEL for case in cases):
        torch_checks.compile_all(rd)
    calls.compile_all(rd, cases)
    return answers | {TARGETS: importlib.import_module("raddle.host.toolchain").describe_targets()}


def pack_package(build_dir: Path, kit: Path, cases: Sequence[Case]) -> None:
    package, sources = kit / PACKAGES / "raddle", kit / SOURCES
    skip = shutil.ignore_patterns("__pycache__", "lib")
    shutil.copytree(build_dir / "python" / "raddle", package, ignore=skip)
    (package / "lib").mkdir()
    shutil.copy(build_dir / "lib" / LIBRARY, package / "lib")
    (kit / CODE).write_bytes(lzma.compress(pickle.dumps(_record_code(cases)), preset=2))

    shutil.copytree(ROOT / "python" / "src", sources)
    shutil.copytree(ROOT / "include" / "raddle-c", sources / "raddle-c")
    nanobind = Path(str(importlib.import_module("nanobind").__file__)).parent
    for folder in ("include", "src", "ext"):
        shutil.copytree(nanobind / folder, sources / "nanobind" / folder)
