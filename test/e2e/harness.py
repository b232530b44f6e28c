"""Drives raddle-compile and raddle-run, and judges their results."""

import fcntl
import hashlib
import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import forms
import ml_dtypes
import numpy as np

from scripts import TARGETS

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BIN = Path(os.environ.get("RADDLE_BIN_DIR", ROOT / "build" / "bin")).absolute()
FLOATS = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}

HOPPER, OTHER_TARGETS = TARGETS[0], TARGETS[1:]
# What the tests compile for and emulate. pytest's --target sets it before it imports them.
TARGET = HOPPER

# Only there to end a hang.
TIME_LIMIT_SECONDS = 300


def run_tool(tool, *arguments, **options):
    """`tool` is a name in BIN, or an absolute path."""
    command = [str(BIN / tool), *map(str, arguments)]
    print("$", shlex.join(command))  # pytest shows this when a test fails
    return subprocess.run(
        command, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS, **options
    )


def check_tool(tool, *arguments, **options):
    __tracebackhide__ = True
    result = run_tool(tool, *arguments, **options)
    if result.returncode:
        raise AssertionError(f"{tool} ended with status {result.returncode}\n{result.stderr}")
    return result


@dataclass(frozen=True)
class Output:
    """An array that raddle-run creates and poisons, and that Kernel.run returns."""

    shape: tuple[int, ...]
    dtype: str

    def __str__(self):
        return "x".join([*map(str, self.shape), self.dtype])


@dataclass(frozen=True)
class InOut:
    """An array with given contents that Kernel.run returns."""

    array: np.ndarray


class Kernel:
    """A source and a mapping. Each form is compiled when first asked for, once per session."""

    def __init__(self, cache, scratch, source, target=None, **mapping):
        text = source.read_text() if isinstance(source, Path) else source
        self.mapping = json.dumps(mapping, sort_keys=True) if mapping else ""
        self.scratch = scratch
        self.target = target or TARGET
        key = text + self.mapping + self.target
        self.folder = cache / hashlib.sha256(key.encode()).hexdigest()[:12]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.source = self._produce("kernel.mlir", lambda path: path.write_text(text))

    def _produce(self, name, write):
        path = self.folder / name
        with open(self.folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                write(path)
        return path

    def _compile(self, emit, name):
        options = [
            "--target",
            self.target,
            "--emit",
            emit,
            "--report",
            self.folder / f"{emit}.json",
        ]
        if self.mapping:
            mapping = self._produce("mapping.json", lambda path: path.write_text(self.mapping))
            options += ["--mapping", mapping]
        return self._produce(
            name, lambda path: check_tool("raddle-compile", self.source, *options, "-o", path)
        )

    @property
    def bundle(self):
        return self._compile("bundle", "kernel.rdl")

    @property
    def cubin(self):
        return self._compile("binary", "kernel.cubin")

    @property
    def ptx(self):
        return self._compile("asm", "kernel.ptx")

    @property
    def report(self):
        return json.loads(self.bundle.with_name("bundle.json").read_text())

    def run(self, device, *arguments, sms=2, seed=1, precompiled=True):
        """Takes arrays, Outputs, InOuts and scalars such as "i32=5"; returns what was written."""
        if device == "interpreter":
            command = [self.source, "--device", device]
        else:
            program = [self.bundle] if precompiled else [self.source, "--target", self.target]
            command = [*program, "--device", device, "--sanitize", "--sms", sms, "--seed", seed]

        saved = []
        for index, argument in enumerate(arguments):
            if isinstance(argument, Output | InOut):
                saved.append(self.scratch / f"out{index}.npy")
                saved[-1].unlink(missing_ok=True)
                command += ["--save", f"{index}={saved[-1]}"]
            value = argument.array if isinstance(argument, InOut) else argument
            if isinstance(value, np.ndarray):
                np.save(self.scratch / f"arg{index}.npy", value)
                value = self.scratch / f"arg{index}.npy"
            command += ["--arg", value]

        executed = self.scratch / "forms"
        check_tool("raddle-run", *command, env={**os.environ, forms.VARIABLE: str(executed)})
        forms.assert_calibrated(executed)
        results = [np.load(path) for path in saved]
        return results[0] if len(results) == 1 else results


def rounded(array, dtype):
    """The nearest values of `dtype`, held in float32."""
    return np.asarray(array).astype(FLOATS[dtype]).astype(np.float32)


def normal(shape, dtype, seed):
    return rounded(np.random.default_rng(seed).standard_normal(shape), dtype)


def small_integers(shape, seed, dtype=np.float32):
    """Values whose sums of products are exact in float32, in whatever order they are added."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def assert_within_tolerance(actual, exact, plain, factor=2):
    """The largest error against float64 is at most `factor` times a plain implementation's."""
    __tracebackhide__ = True
    assert exact.dtype == np.float64
    assert actual.shape == exact.shape
    allowed = factor * np.abs(plain - exact).max(initial=0)
    error = np.abs(actual - exact)
    wrong = np.argwhere(~(error <= allowed))  # NaN is wrong
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{len(wrong)} of {exact.size} elements are off by more than {allowed:.3g} "
            f"({np.isnan(actual).sum()} are NaN), between {wrong.min(0)} and {wrong.max(0)}; "
            f"at {first}: {actual[first]}, expected {exact[first]}"
        )


def assert_formula(actual, formula, inputs, dtype):
    """Judges by `formula` in float64. The plain implementation is that formula in float32."""
    __tracebackhide__ = True
    exact = formula(*(array.astype(np.float64) for array in inputs))
    assert_within_tolerance(actual, exact, rounded(formula(*inputs), dtype))


def assert_same_bits(actual, expected):
    __tracebackhide__ = True
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


def assert_clean_and_specialized(report):
    assert report["fallbacks"] == []
    assert report["spill_bytes"] == 0
    assert "C75" not in str(report["assembler_messages"])
    if TARGET == HOPPER:  # the others have no role that only loads
        assert len(report["roles"]) >= 2
        assert max(ring["depth"] for ring in report["rings"]) >= 2
