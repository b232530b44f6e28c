"""Where calls run: on the arrays' GPU, on an emulator or in the interpreter."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import operator
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from raddle import _core
from raddle.host.notices import EmulationWarning, warn
from raddle.host.toolchain import describe_targets

if TYPE_CHECKING:
    from raddle.dtypes import DType
    from raddle.host.tracing import Trace

DEFAULT_TARGET = "sm_90a"
DEFAULT_PROCESSORS = 132
_SM_80_SHARED_BYTES = 163 * 1024

# None leaves the choice to the arrays.
mode: ContextVar[_core.Backend | Trace | None] = ContextVar("raddle.mode", default=None)


@dataclass(frozen=True)
class Target:
    """The chip that a function is traced for."""

    name: str
    shared_bytes: int  # the most that a block can have
    processors: int

    @staticmethod
    def named(name: str) -> Target:
        return Target(name, describe_targets()[name]["shared_bytes"], DEFAULT_PROCESSORS)

    @property
    def registers(self) -> int:
        """Of 32 bits, in one processor."""
        return int(self._read("registers"))

    @property
    def lanes(self) -> int:
        """The threads of a warp."""
        return int(self._read("lanes"))

    @property
    def has_roles(self) -> bool:
        """Whether a role of its own loads a dot's operands, which then take no registers."""
        return bool(self._read("has_roles"))

    @property
    def matrix_rows(self) -> int:
        """Of the matrix unit's instruction. A dot is padded to a multiple of these."""
        return int(self._read("matrix_rows"))

    @property
    def tensor_columns(self) -> int:
        """Of 32 bits, in the memory that holds the sums of dots; 0 if registers hold them."""
        return int(self._read("tensor_columns"))

    @property
    def computes_in_bfloat16(self) -> bool:
        """Whether threads have instructions for it, and need not round from float32."""
        return bool(self._read("computes_in_bfloat16"))

    @property
    def copies_through_registers(self) -> bool:
        """Whether a tile takes registers on its way to shared memory."""
        return bool(self._read("copies_through_registers"))

    def multiplies_float8(self, *dtypes: DType) -> bool:
        """Whether the matrix unit takes these fp8 types as they are."""
        families = {"fnuz" if dtype.name.endswith("fnuz") else "ocp" for dtype in dtypes}
        return families <= {self._read("float8")}

    def _read(self, key: str) -> Any:
        return describe_targets()[self.name][key]


def bundled_name(target: str) -> str:
    """What a bundle calls a target. sm_86 is the code of sm_80, in less shared memory."""
    return "sm_80" if target == "sm_86" else target


@dataclass(frozen=True)
class SharedAccess:
    """What one instruction's accesses to shared memory cost, summed over warps and launches."""

    kernel: str
    opcode: str
    code_line: int  # in the PTX or the LLVM IR
    file: str
    line: int
    executions: int
    wavefronts: int
    conflicts: int  # the wavefronts beyond the least possible


@dataclass
class GlobalBytes:
    """What emulated kernels asked of global memory, before any cache."""

    read: int = 0
    written: int = 0


_counting = threading.local()
_target_ids: dict[tuple[str, int, bool], int] = {}
_new_ids = itertools.count()


def _identify(backend: _core.Backend, target: Target, interprets: bool = False) -> _core.Backend:
    backend.target, backend.interprets = target, interprets
    backend.processors = target.processors
    # A trace reads the processors at launch, so they are no part of this.
    key = (target.name, target.shared_bytes, interprets)
    backend.target_id = _target_ids.setdefault(key, next(_new_ids))
    return backend


def _describe(backend: _core.Backend) -> Target:
    is_small = backend.target_name == "sm_80" and backend.shared_bytes < _SM_80_SHARED_BYTES
    name = "sm_86" if is_small else backend.target_name
    return Target(name, backend.shared_bytes, backend.processors)


@functools.cache
def open_gpu(driver: _core.Driver, ordinal: int, /) -> _core.Backend:
    backend = _core.Backend.gpu(driver, ordinal)
    if not backend.target_name:
        raise ValueError(
            f"{driver.name.lower()}:{ordinal} is {backend.architecture}; Raddle needs sm_80 or "
            "later, gfx942 or gfx950"
        )
    return _identify(backend, _describe(backend))


def _make_emulator(
    chip: str, sanitize: bool, sms: int, seed: int, bank_conflicts: bool = False
) -> _core.Backend:
    options = {"target": chip, "sanitize": sanitize, "sms": sms, "seed": seed}
    backend = _core.Backend.emulator(json.dumps(options | {"bank_conflicts": bank_conflicts}))
    backend.poisons = sanitize
    return _identify(backend, _describe(backend))


_open_emulator = functools.lru_cache(maxsize=16)(_make_emulator)


@functools.cache
def _open_interpreter() -> _core.Backend:
    backend = _core.Backend.interpreter()
    backend.poisons = True
    return _identify(backend, Target.named(DEFAULT_TARGET), interprets=True)


_notices = [
    "these arrays are on the host, so the kernel runs on Raddle's GPU emulator, which is for "
    "checking results and not for speed; under `with rd.emulate():` there is no such notice"
]


def open_default(driver: _core.Driver, ordinal: int) -> _core.Backend:
    """Arrays on the host have no driver."""
    if driver != _core.Driver.NONE:
        return open_gpu(driver, ordinal)
    with contextlib.suppress(IndexError):
        warn(_notices.pop(), EmulationWarning)
    return _open_emulator(DEFAULT_TARGET, False, DEFAULT_PROCESSORS, 0)


@contextlib.contextmanager
def use(chosen: _core.Backend | Trace) -> Iterator[None]:
    if isinstance(chosen, _core.Backend) and not isinstance(mode.get(), _core.Backend | None):
        raise RuntimeError("an rd.function cannot choose where it runs; its caller does")
    token = mode.set(chosen)
    try:
        yield
    finally:
        mode.reset(token)


@contextlib.contextmanager
def emulate(
    target: str = DEFAULT_TARGET,
    *,
    sanitize: bool = False,
    sms: int = DEFAULT_PROCESSORS,
    seed: int = 0,
    bank_conflicts: bool = False,
) -> Iterator[list[SharedAccess]]:
    """Within this block, and in this thread or task only, calls run `target`'s code on the CPU.

    A fault raises `SanitizerError`; with `sanitize`, so does a hazard that a GPU would let pass.
    The device claims `sms` processors, and `seed` picks the order of warps and copies.
    With `bank_conflicts`, the list that `as` names is filled when the block ends.
    """
    settings = target, bool(sanitize), operator.index(sms), operator.index(seed)
    # Counts belong to a device, so a block that counts has its own.
    backend = _make_emulator(*settings, True) if bank_conflicts else _open_emulator(*settings)
    accesses: list[SharedAccess] = []
    with use(backend):
        yield accesses
    if bank_conflicts:
        accesses += [SharedAccess(**each) for each in json.loads(backend.take_shared_accesses())]


@contextlib.contextmanager
def count_global_bytes() -> Iterator[GlobalBytes]:
    """Counts what this thread runs on the emulator. The result is filled when the block ends."""
    counts, outer = GlobalBytes(), getattr(_counting, "blocks", ())

    def switch_to(blocks: tuple[GlobalBytes, ...]) -> None:
        read, written = _core.count_global_bytes(bool(blocks))
        for each in getattr(_counting, "blocks", ()):
            each.read += read
            each.written += written
        _counting.blocks = blocks

    switch_to((*outer, counts))
    try:
        yield counts
    finally:
        switch_to(outer)


@contextlib.contextmanager
def interpret() -> Iterator[None]:
    """Within this block, kernels are not compiled: their sequential meaning runs on the CPU."""
    with use(_open_interpreter()):
        yield


def target() -> Target:
    """What the running rd.function is traced for; outside one, what host arrays would run on."""
    chosen = mode.get()
    return chosen.target if chosen else Target.named(DEFAULT_TARGET)
