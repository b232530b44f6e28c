"""Checks and times one case, in the process that was started for it."""

import gzip
import math
from dataclasses import dataclass
from pathlib import Path

from runner.backends import Array, Backend, NumPy, Torch
from runner.cases import LIBRARY, Case, Operand
from runner.formulas import Formula, formula_of
from runner.results import FAILED, PASSED, Result
from runner.runtime import Argument, Device, Launch
from runner.stopwatch import Stopwatch

# NaNs before and after each array, which a kernel must neither read nor overwrite.
GUARD_ELEMENTS = 4096


@dataclass(frozen=True)
class Setup:
    kit: Path
    # The emulator's stand-in for a driver, or None for the GPU.
    emulator: Path | None
    backend: str

    def open(self) -> tuple[Device, Backend]:
        device = Device(self.kit / LIBRARY, self.emulator)
        if self.backend == "numpy":
            return device, NumPy(device)
        return device, Torch(device, emulated=self.emulator is not None)


class Buffer:
    """An operand in device memory. `array` has the operand's shape and order."""

    def __init__(self, backend: Backend, operand: Operand) -> None:
        self._backend = backend
        shape, count = tuple(operand.shape), math.prod(operand.shape)
        self._memory, address = backend.allocate(count + 2 * GUARD_ELEMENTS, operand.dtype)
        self._memory[:] = math.nan
        elements = self._memory[GUARD_ELEMENTS:-GUARD_ELEMENTS]
        stored = shape if operand.form == "rows" else shape[::-1]
        self.array = elements.reshape(stored)
        if operand.form != "rows":
            self.array = self.array.T

        if operand.role == "normal":
            self.array[:] = operand.value * backend.normal(shape)
        elif operand.role == "magnitudes":
            self.array[:] = operand.value * abs(backend.normal(shape))
        elif operand.role == "integers":
            self.array[:] = backend.normal(shape).round()

        address += GUARD_ELEMENTS * self._memory.itemsize
        strides = tuple(math.prod(stored[axis + 1 :]) for axis in range(len(stored)))
        layout = (shape, strides[::-1]) if operand.form == "columns" else (stored, strides)
        self.argument = Argument.array(operand.dtype, address, *layout)

    def read(self, dtype: str) -> Array:
        # Adding zero copies even where the type stays.
        return self._backend.cast(self.array, dtype) + 0

    def guards_are_intact(self) -> bool:
        guards = self._memory[:GUARD_ELEMENTS], self._memory[-GUARD_ELEMENTS:]
        return all(self._backend.xp.isnan(self._backend.cast(g, "f32")).all() for g in guards)


def _largest(errors: Array) -> float:
    """NaN if any is."""
    return float(abs(errors).max()) if math.prod(errors.shape) else 0.0


def _measure_error(
    backend: Backend, formula: Formula, inputs: list[Buffer | float], actual: Array, dtype: str
) -> tuple[float, float]:
    """The largest error against float64, and its limit: twice a plain implementation's."""

    def read(dtype: str) -> list[Array]:
        return [each.read(dtype) if isinstance(each, Buffer) else each for each in inputs]

    def narrow(array: Array) -> Array:
        return backend.cast(backend.cast(array, dtype), "f32")

    exact = formula.reference(backend.xp, lambda array: array, *read("f64"))
    plain = narrow(formula.reference(backend.xp, narrow, *read("f32")))
    return _largest(actual - exact), 2 * _largest(plain - exact)


def check(setup: Setup, case: Case) -> Result:
    device, backend = setup.open()
    formula = formula_of(case)
    values = [o.value if o.role == "scalar" else Buffer(backend, o) for o in case.operands]
    pairs = list(zip(case.operands, values, strict=True))
    inputs = [value for operand, value in pairs if operand.role != "output"]
    [(dtype, output)] = [(o.dtype, v) for o, v in pairs if o.role == "output"]
    assert isinstance(output, Buffer)

    arguments = [
        value.argument if isinstance(value, Buffer) else Argument.scalar(operand.dtype, value)
        for operand, value in pairs
    ]
    code = (setup.kit / case.bundle).read_bytes()
    code = gzip.decompress(code) if case.bundle.endswith(".gz") else code
    launch = Launch(device, code, arguments, backend.stream)
    result = Result(FAILED, variant=launch.explanation)
    if not setup.emulator:
        result.remark = launch.load_remark

    launch()
    device.synchronize(backend.stream)
    first = output.read("f32")
    result.error, result.allowed = _measure_error(backend, formula, inputs, first, dtype)
    if not result.error <= result.allowed:
        result.message = f"the largest error is {result.error:.3g}; {result.allowed:.3g} is allowed"
        return result

    output.array[:] = math.nan
    seconds = None
    if case.timed:
        torch = backend.xp
        tensors = [each.array if isinstance(each, Buffer) else each for each in inputs]
        try:
            baseline = formula.baseline(torch, *tensors)
            baseline()
        except Exception as error:  # a library that is missing or refuses says nothing of ours
            problem = f"{case.name} is not timed, because {formula.baseline_name} failed: {error}"
            result.remark = "; ".join(filter(None, [result.remark, problem]))
        else:
            seconds = Stopwatch(torch).time([launch, baseline])
    launch()
    device.synchronize(backend.stream)

    if not (output.read("f32") == first).all():
        result.message = "a later launch gave another result"
    elif not all(value.guards_are_intact() for value in values if isinstance(value, Buffer)):
        result.message = "the kernel wrote outside an array"
    else:
        result.status = PASSED
        if seconds:
            result.seconds = seconds[0]
            result.speed, result.baseline_speed = (
                formula.work(*tensors) / s / 1e12 for s in seconds
            )
    return result
