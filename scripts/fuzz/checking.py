"""Runs one case on the interpreter and on the emulator, and tells what of the compiler it met."""

import itertools
import json
import linecache
import re
import subprocess
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import raddle as rd
from raddle.dtypes import as_dtype
from raddle.host.compiling import decode_classes
from raddle.host.toolchain import Toolchain
from raddle.host.tracing import Trace
from scripts import BUILD
from scripts.fuzz.programs import SIDE, SLOTS, SMALL, TRIPS, Input

# A program may ask for more than a chip has, and a mapping for what a chip cannot do.
_REFUSALS = re.compile(
    r"bytes of shared memory|columns of tensor memory|registers|the mapping asks for"
    r"|at most \d+ warp groups|slots, but the schedule holds|a budget of its own"
)


class Outcome(NamedTuple):
    # Why the compiler would not take it, with good reason.
    refusal: str | None
    features: frozenset[str]


def make_arguments(inputs: Sequence[Any], grid: Sequence[int], seed: int) -> list[Any]:
    random = np.random.default_rng(seed)
    arrays = []
    for dtype, shape, is_transposed in (Input(*each) for each in inputs):
        values = random.integers(-SMALL, SMALL + 1, shape[::-1] if is_transposed else shape)
        array = (abs(values) if dtype.startswith("uint") else values).astype(as_dtype(dtype).numpy)
        arrays.append(array.T if is_transposed else array)
    rows, steps = random.integers(-2, 200, 300, np.int32), random.integers(0, TRIPS, 8, np.int32)
    outputs = [np.zeros((*lead, SIDE, SIDE), np.float32) for lead in ((*grid, SLOTS), grid, ())]
    return [*arrays, rows, steps, *outputs, int(random.choice([0, 1, 2, 3, 4, TRIPS, TRIPS]))]


def _define(source: str) -> rd.Kernel:
    name, space = "<fuzzed>", {"rd": rd}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), space)
    return rd.kernel(space["kernel"])  # type: ignore[arg-type]


def _list_features(target: str, artifacts: dict[str, bytes]) -> frozenset[str]:
    """Pairs of neighbouring ops after scheduling, instructions, and the reasons of fallbacks."""
    ops = re.findall(r"\b(?:tile|tilegpu|aref|scf)\.(?!place)\w+", artifacts["aref"].decode())
    code = artifacts.get("ptx") or artifacts["amdgcn"]
    features = [*map(" ".join, itertools.pairwise(ops))]
    features += re.findall(r"(?m)^\t(?:@\S+ )?([a-z][\w.:]+)", code.decode())
    features += [
        re.sub(r"\d+", "", f["reason"]) for f in json.loads(artifacts["report"])["fallbacks"]
    ]
    return frozenset(f"{target}: {feature}" for feature in features)


def compile_source(source: str, options: dict[str, Any]) -> tuple[str | None, dict[str, bytes]]:
    return Toolchain.current().compiler.compile(source.encode(), json.dumps(options))[:2]


def check(
    source: str,
    inputs: Sequence[Any],
    grid: Sequence[int],
    *,
    seed: int,
    target: str,
    passes: Sequence[str],
    mapping: dict[str, Any],
) -> Outcome:
    """Raises if the code is not right."""
    kernel = _define(source)
    expected, found = (make_arguments(inputs, grid, seed) for _ in range(2))
    with rd.interpret():
        kernel(*expected)

    described = kernel._dispatcher.describe(tuple(found), {})
    [launch] = Trace("kernel", rd.Target.named(target)).run(kernel, described).launches
    text = launch.translation.text(decode_classes(launch.example_classes()))
    if passes:
        command = [
            str(BUILD / "bin" / "raddle-opt"),
            "--mlir-print-debuginfo",
            *(f"-{p}" for p in passes),
        ]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode == 0, f"raddle-opt failed: {done.stderr}"
        text = done.stdout
    options = {"targets": [target], "mapping": mapping, "general": False}
    error, artifacts = compile_source(text, options)
    if error is not None:
        assert _REFUSALS.search(error), f"it does not compile: {error}"
        return Outcome(error, frozenset())

    with warnings.catch_warnings(), rd.emulate(target, sanitize=True, sms=4, seed=seed):
        warnings.simplefilter("ignore", rd.FallbackWarning)
        rd.Loaded(artifacts["bundle"])(*found)
    for name, x, y in zip(("out", "kept", "shared"), found[5:], expected[5:], strict=False):
        wrong = np.argwhere(x != y)
        assert not len(wrong), f"wrong result: {len(wrong)} elements of `{name}`, from {wrong[0]}"
    return Outcome(None, _list_features(target, artifacts))
