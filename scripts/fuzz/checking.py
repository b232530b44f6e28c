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
from scripts.fuzz.programs import SIDE, SLOTS, SMALL, TRIPS, WRITTEN, Input

# A program may ask for more than a chip has, and a mapping for what a chip cannot do.
_BEYOND_THE_CHIP = re.compile(
    r"the kernel needs \d+ (bytes of shared memory|columns of tensor memory)"
    r"|is too large for the registers of"
)
_BEYOND_THE_MAPPING = re.compile(
    r"the mapping asks for|at most \d+( warp groups|$)|slots, but the schedule holds"
    r"|cannot have a budget of its own|the roles ask for"
)
# With these the compiler falls back from a fault of its own.
_RETREATS = re.compile(r"was not proved|could not be built|internal error")
# One case in so many is compiled for aligned arrays, so that others take the general variant.
_GENERAL_EVERY = 16


class Outcome(NamedTuple):
    # Why the compiler would not take it, with good reason.
    refusal: str | None
    features: frozenset[str]


def make_arguments(inputs: Sequence[Any], grid: Sequence[int], seed: int) -> list[Any]:
    random = np.random.default_rng(seed)

    def draw(dtype: str, shape: tuple[int, ...], is_transposed: bool = False) -> Any:
        if is_transposed:
            return draw(dtype, (*shape[:-2], shape[-1], shape[-2])).swapaxes(-1, -2)
        values = random.integers(-SMALL, SMALL + 1, shape)
        return (abs(values) if dtype.startswith("uint") else values).astype(as_dtype(dtype).numpy)

    *read, edges = (Input(*each) for each in inputs)
    rows, steps = random.integers(-2, 200, 300, np.int32), random.integers(0, TRIPS, 8, np.int32)
    # They do not start as zeros, or a store of a tile's padding would not show.
    outputs = [draw("float32", (*lead, SIDE, SIDE)) for lead in ((*grid, SLOTS), grid, ())]
    outputs.append(draw(edges.dtype, (*grid, *edges.shape), edges.is_transposed))
    count = int(random.choice([0, 1, 2, 3, 4, TRIPS, TRIPS]))
    return [*(draw(*each) for each in read), rows, steps, *outputs, count]


def _is_excused(error: str, mapping: dict[str, Any]) -> bool:
    return bool(_BEYOND_THE_CHIP.search(error) or (mapping and _BEYOND_THE_MAPPING.search(error)))


def _define(source: str) -> rd.Kernel:
    name, space = "<fuzzed>", {"rd": rd}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), space)
    return rd.kernel(space["kernel"])  # type: ignore[arg-type]


def _list_features(target: str, artifacts: dict[str, bytes], reasons: list[str]) -> frozenset[str]:
    """Pairs of neighbouring ops after scheduling, instructions, and the reasons of fallbacks."""
    ops = re.findall(r"\b(?:tile|tilegpu|aref|scf)\.(?!place)\w+", artifacts["aref"].decode())
    code = artifacts.get("ptx") or artifacts["amdgcn"]
    features = [*map(" ".join, itertools.pairwise(ops))]
    features += re.findall(r"(?m)^\t(?:@\S+ )?([a-z][\w.:]+)", code.decode())
    features += [re.sub(r"\d+", "", reason) for reason in reasons]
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

    is_general = seed % _GENERAL_EVERY == _GENERAL_EVERY - 1
    aligned = [rd.Spec((16,) * x.ndim, as_dtype(x.dtype)) for x in found[:-1]]
    described = kernel._dispatcher.describe((*aligned, 1) if is_general else tuple(found), {})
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
    options = {"targets": [target], "mapping": mapping, "general": is_general}
    error, artifacts = compile_source(text, options)
    if error is not None:
        assert _is_excused(error, mapping), f"it does not compile: {error}"
        return Outcome(error, frozenset())
    reasons = [each["reason"] for each in json.loads(artifacts["report"])["fallbacks"]]
    for reason in filter(_RETREATS.search, reasons):
        assert _is_excused(reason, mapping), reason.partition("because ")[2]

    with warnings.catch_warnings(), rd.emulate(target, sanitize=True, sms=4, seed=seed):
        warnings.simplefilter("ignore", rd.FallbackWarning)
        rd.Loaded(artifacts["bundle"])(*found)
    for name, x, y in zip(WRITTEN, found[5:-1], expected[5:-1], strict=True):
        wrong = np.argwhere(x != y)
        assert not len(wrong), f"wrong result: {len(wrong)} elements of `{name}`, from {wrong[0]}"
    return Outcome(None, _list_features(target, artifacts, reasons))
