"""The cache on disk: what hits, what misses, and that no fault in it changes a result."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from harness import BIN
from hosting import axpy, poisoned, run_program, vector, write_program
from numpy.testing import assert_array_equal

import raddle as rd
from raddle.host import cache

PROGRAM = """
    import sys
    import raddle as rd

    @rd.kernel
    def double(x: rd.Array, y: rd.Array):
        for i in rd.grid(x.shape[0], step=128):
            y.store((i,), 2 * x.load((i,), (128,)))

    if "run" in sys.argv:
        import numpy as np
        x = np.arange(300, dtype=np.float32)
        with rd.emulate():
            double(x, y := np.empty_like(x))
        assert (y == 2 * x).all()
    else:
        rd.compile(double, *[rd.Spec(int(sys.argv[1]), rd.float32)] * 2)
        print("libraddle.so" in open("/proc/self/maps").read())
"""


class Assembler:
    """Stands in front of ptxas, and counts its runs."""

    def __init__(self, folder):
        self.path, self._log = folder / "ptxas", folder / "ptxas.log"
        self.install()

    def install(self, version=None):
        """`version` replaces the patch number that it claims."""
        claim = f"| sed -E 's/(V[0-9]+.[0-9]+.)[0-9]+/\\1{version}/'" if version else ""
        self.path.unlink(missing_ok=True)
        self.path.write_text(
            f'#!/bin/sh\necho "$1" >>{self._log}\n'
            f'if [ "$1" = --version ]; then {BIN}/ptxas "$@" {claim}; exit; fi\n'
            f'exec {BIN}/ptxas "$@"\n'
        )
        self.path.chmod(0o755)

    def take_runs(self):
        runs = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.unlink(missing_ok=True)
        return runs


@pytest.fixture
def assembler(tmp_path, monkeypatch, empty_cache):
    stand_in = Assembler(tmp_path)
    monkeypatch.setenv("RADDLE_PTXAS", str(stand_in.path))
    return stand_in


@pytest.fixture
def compiles(assembler):
    """Runs a new copy of a kernel, checks it, and tells whether it had to be assembled."""

    def run(length=300, kernel=None, **options):
        x, z = vector(length), poisoned(length)
        with rd.emulate():
            (kernel or rd.kernel(axpy.__wrapped__))(2.0, x, None, z, **options)
        assert_array_equal(z, 2 * x)
        return any(run != "--version" for run in assembler.take_runs())

    return run


def test_a_new_size_hits_and_other_options_miss(compiles):
    assert compiles()
    assert not compiles(1000)
    assert not compiles(1)
    assert compiles(B=64)
    assert compiles(mapping=rd.Mapping(persistent=True))
    assert not compiles(mapping=rd.Mapping(persistent=True))


def test_is_keyed_by_the_assemblers_version_and_not_its_file(compiles, assembler):
    assert compiles()
    assembler.install()
    assert not compiles()
    assembler.install(version=999)
    assert compiles()


def test_is_keyed_by_the_compilers_version(compiles, assembler, monkeypatch):
    assert compiles()
    monkeypatch.setattr(rd._core, "compiler_version", lambda: "another")
    monkeypatch.setattr(rd.host.toolchain, "_loaded", ("another file",))
    assembler.install()
    assert compiles()


def test_a_hit_in_a_new_process_starts_neither_compiler_nor_assembler(assembler, tmp_path):
    program = write_program(tmp_path / "double.py", PROGRAM)
    assert run_program(program, 256).stdout == "True\n"
    assert assembler.take_runs()
    assert run_program(program, 4096).stdout == "False\n"
    assert not assembler.take_runs()


def test_a_moved_kernel_has_no_stale_lines(empty_cache, tmp_path):
    text = """import raddle as rd
@rd.kernel
def square(a: rd.Array, c: rd.Array):
    for m in rd.grid(c.shape[0], step=64):
        c.store((m, 0), a.load((m, 0), (64, 64)) @ a.load((0, 0), (64, 64)))
"""
    spec = rd.Spec((64, 63), rd.bfloat16)
    for name, shift in [("first.py", 0), ("first.py", 3), ("second.py", 3), ("first.py", 0)]:
        path, names = tmp_path / name, {}
        path.write_text("\n" * shift + text)
        exec(compile(path.read_text(), path, "exec"), names)
        with pytest.warns(rd.FallbackWarning) as caught:
            [kernel] = rd.compile(names["square"], spec, spec)
        assert {(each.filename, each.lineno) for each in caught} == {(str(path), 5 + shift)}
        assert {each["line"] for each in kernel.report["fallbacks"]} == {5 + shift}


DAMAGE = {
    "empty": lambda data, other: b"",
    "cut": lambda data, other: data[:-1],
    "flipped": lambda data, other: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "swapped": lambda data, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(compiles, empty_cache, damage):
    assert compiles()
    entries = {path: path.read_bytes() for path in empty_cache.iterdir()}
    for (path, data), other in zip(entries.items(), reversed(entries.values()), strict=True):
        path.write_bytes(DAMAGE[damage](data, other))
    assert compiles()
    assert not compiles()


def test_a_cache_that_cannot_be_written_costs_only_time(compiles, empty_cache, monkeypatch):
    # Permissions would not stop root, so other things are put in the way.
    assert compiles()
    for path in empty_cache.iterdir():
        path.unlink()
        path.mkdir()
    assert compiles()
    assert not list(empty_cache.glob("*.tmp"))
    monkeypatch.setenv("RADDLE_CACHE_DIR", os.path.join(os.devnull, "cache"))
    kernel = rd.kernel(axpy.__wrapped__)
    assert compiles(kernel=kernel)
    assert not compiles(500, kernel=kernel)


def test_a_full_disk_leaves_nothing_behind(empty_cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.store(key := cache.make_key("large"), {"data": bytes(5000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cache.load(key) is None
    assert not list(empty_cache.iterdir())


def test_keeps_to_its_size_and_drops_what_was_used_least(empty_cache, monkeypatch):
    monkeypatch.setenv("RADDLE_CACHE_MB", "1")
    keys = [cache.make_key(number) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.store(key, {"data": bytes(300_000)})
        os.utime(empty_cache / f"{key}.rdc", (age, age))
    others = [empty_cache / "notes.txt", empty_cache / f"{keys[0]}.rdc.{'0' * 16}.tmp"]
    for path in others:
        path.write_bytes(bytes(2**20))
        os.utime(path, (0, 0))
    assert cache.load(keys[0])
    cache.store(keys[3], {"data": bytes(300_000)})
    assert [bool(cache.load(key)) for key in keys] == [True, False, True, True]
    assert [path.exists() for path in others] == [True, False]


KILLED_WHILE_WRITING = """
    import builtins, os, runpy, signal, sys
    from raddle.host import cache

    class Dying:
        def __init__(self, file):
            self.file = file
        def __enter__(self):
            return self
        def __exit__(self, *_):
            self.file.close()
        def writelines(self, parts):
            if b"bundle" not in (data := b"".join(parts)):
                return self.file.write(data)
            self.file.write(data[: len(data) // 2])
            self.file.flush()
            os.kill(os.getpid(), signal.SIGKILL)

    cache.open = lambda path, mode: open(path, mode) if mode == "rb" else Dying(open(path, mode))
    load = cache.load
    cache.load = lambda key: entry if "versions" in (entry := load(key) or {}) else None
    runpy.run_path(sys.argv[1])
"""


def test_eight_processes_share_a_cache_while_one_is_killed(assembler, empty_cache, tmp_path):
    program = write_program(tmp_path / "double.py", PROGRAM)
    victim = write_program(tmp_path / "victim.py", KILLED_WHILE_WRITING)
    commands = [[victim, program]] + [[program]] * 7
    processes = [subprocess.Popen([sys.executable, *each, "run"]) for each in commands]
    assert [process.wait() for process in processes] == [-signal.SIGKILL] + [0] * 7
    assert len(list(empty_cache.glob("*.tmp"))) == 1
    assert all(cache.load(path.stem) for path in empty_cache.glob("*.rdc"))
    assembler.take_runs()
    run_program(program, "run")
    assert not assembler.take_runs()
