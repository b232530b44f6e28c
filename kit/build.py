"""Assembles the kit: one folder that checks and times Raddle's kernels on a GPU machine."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from catalog import KERNELS, OPTIMA, OPTIMUM, Kernel, Mapping, portable
from modelling import add_model
from packing import pack_package
from runner import calls, torch_checks
from runner.cases import HOPPER, LIBRARY, MANIFEST, TARGETS, Case, select, write_manifest
from runner.package import CODE
from sources import ROOT

MAX_BYTES = 55 * 2**20


class BuildError(Exception):
    pass


def plan(kernels: Sequence[Kernel]) -> tuple[list[Case], dict[str, tuple[Kernel, str, Mapping]]]:
    """The cases in order of priority, and what each bundle is compiled from."""
    cases, recipes = [], {}
    sweeps = [
        (target, kernel, sweep)
        for target in TARGETS
        for kernel in kernels
        if target in kernel.targets
        for sweep in (kernel.sweeps if target == HOPPER else portable(kernel.sweeps))
    ]
    for target, kernel, sweep in sorted(sweeps, key=lambda each: each[2].priority):
        for mapping in sweep.mappings:
            label = ",".join(f"{k}={json.dumps(v)}" for k, v in mapping.items()) or "default"
            bundle = f"bundles/{kernel.name}.{target}.{label}.rdl.gz"
            recipes[bundle] = kernel, target, mapping
            cases += [
                Case(
                    kernel=kernel.name,
                    mapping=label,
                    shape="x".join(map(str, shape)),
                    bundle=bundle,
                    formula=kernel.formula,
                    operands=kernel.operands(*shape),
                    timed=sweep.timed,
                    goal=sweep.goal,
                    rival=sweep.rival,
                    target=target,
                )
                for shape in sweep.shapes
            ]
    return cases, recipes


def compile_bundle(
    compiler: Path, name: str, source: str, target: str, mapping: Mapping, bundle: Path
) -> Any:
    """Gives the report, or None if the mapping asks for an optimum past the kernel's last."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{name}.mlir").write_text(source)

        def run(chosen: object, *options: str | Path) -> None:
            Path(folder, "mapping.json").write_text(json.dumps(chosen))
            command: list[str | Path] = [
                compiler,
                f"{name}.mlir",
                "--target",
                target,
                "--mapping",
                "mapping.json",
            ]
            done = subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise BuildError(f"{bundle.name} does not compile:\n{done.stderr.rstrip()}")

        if OPTIMUM in mapping:
            run({"optima": len(OPTIMA)}, "--emit=binary", "--report=report.json", "-o", "cubin")
            listed = json.loads(Path(folder, "report.json").read_text())["loops"][0]["optima"]
            if mapping[OPTIMUM] >= len(listed):
                return None
            mapping = listed[mapping[OPTIMUM]]
        run(mapping, "--report=report.json", "-o", "kernel.rdl")
        bundle.write_bytes(gzip.compress(Path(folder, "kernel.rdl").read_bytes(), 6, mtime=0))
        return json.loads(Path(folder, "report.json").read_text())


def copy_runner(build_dir: Path, kit: Path, cases: Sequence[Case]) -> None:
    """Puts everything but the bundles into `kit`."""
    here = Path(__file__).parent
    shutil.copytree(here / "runner", kit / "runner", ignore=shutil.ignore_patterns("__pycache__"))
    triton = [ROOT / "benchmarks" / f"triton_{name}.py" for name in ("attention", "moe")]
    for file in (here / "run.py", *triton, build_dir / "lib" / LIBRARY, ROOT / "LICENSE"):
        shutil.copy(file, kit)
    shutil.copy(ROOT / "docs" / "kit.md", kit / "README.md")
    write_manifest(kit, cases)
    (kit / "bundles").mkdir()


def build(build_dir: Path, out: Path, patterns: Sequence[str]) -> str:
    if out.exists() and any(out.iterdir()) and not (out / MANIFEST).exists():
        raise BuildError(f"{out} is not a kit, and will not be replaced")
    cases, recipes = plan(KERNELS)
    cases = select([*cases, *calls.CASES, *torch_checks.CASES], patterns)
    if not cases:
        raise BuildError("no case matches --only")
    bundles = sorted({case.bundle for case in cases} & recipes.keys())

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        kit = Path(scratch, "new")
        copy_runner(build_dir, kit, cases)
        compiler = build_dir / "bin" / "raddle-compile"
        sys.path.insert(0, str(build_dir / "python"))
        jobs = [
            (kernel.name, kernel.source(target), target, mapping, kit / bundle)
            for bundle in bundles
            for kernel, target, mapping in [recipes[bundle]]
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            made = list(pool.map(lambda job: compile_bundle(compiler, *job), jobs))
        built = {b: (job[1], report) for b, job, report in zip(bundles, jobs, made, strict=True)}
        cases = [
            add_model(case, *built[case.bundle]) if case.timed and case.bundle in built else case
            for case in cases
            if case.bundle not in built or built[case.bundle][1]
        ]
        write_manifest(kit, cases)
        if any(case.bundle == CODE for case in cases):
            pack_package(build_dir, kit, cases)

        size = sum(file.stat().st_size for file in kit.rglob("*"))
        if size >= MAX_BYTES:
            raise BuildError(f"the kit takes {size} bytes, and must stay under {MAX_BYTES}")
        if out.exists():
            # A result names the code that it is about, so those that still apply are used again.
            for results in out.glob("*.jsonl"):
                shutil.copy(results, kit)
            out.rename(Path(scratch, "old"))
        kit.rename(out)
    return f"{out}: {len(cases)} cases, {sum(map(bool, made))} bundles, {size / 2**20:.1f} MiB"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev kit", description=__doc__)
    add = parser.add_argument
    add("--build-dir", type=Path, required=True, help="holds the compiler and the runtime")
    add("--out", type=Path, required=True, help="the folder to create or replace")
    add("--only", action="append", default=[], metavar="PATTERN", help="as in 'matmul/*/4096x*'")
    args = parser.parse_args()
    try:
        print(build(args.build_dir.resolve(), args.out.resolve(), args.only))
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("Copy it to a machine with a GPU and PyTorch, and there run: python run.py")
    return 0


if __name__ == "__main__":
    sys.exit(main())
