"""What the model says of a case, for the kit to compare with what it measures."""

import dataclasses
import importlib
import math
from typing import Any

from runner.cases import Case, Operand


def _describe(work: Any, name: str, operand: Operand) -> Any:
    if operand.role == "scalar":
        return None if operand.dtype.startswith(("f", "bf")) else int(operand.value)
    stored = tuple(operand.shape if operand.form == "rows" else reversed(operand.shape))
    strides = tuple(math.prod(stored[axis + 1 :]) for axis in range(len(stored)))
    layout = (stored[::-1], strides[::-1]) if operand.form == "columns" else (stored, strides)
    return work.Array(name, *layout, 4 if operand.dtype == "f32" else 2)


def add_model(case: Case, source: str, report: dict[str, Any]) -> Case:
    chips, times, work = (
        importlib.import_module(f"raddle.model.{m}") for m in ("chips", "times", "work")
    )
    operands = [_describe(work, str(index), each) for index, each in enumerate(case.operands)]
    counted, chip = work.count_source(case.kernel, source, operands), chips.find_chip(case.target)
    return dataclasses.replace(
        case,
        least_seconds=times.speed_of_light(counted, chip).seconds,
        modelled_seconds=times.estimate(counted, chip, report=report).seconds,
    )
