"""One bundle for several targets: under rd.emulate, and exported to C."""

import os
import warnings

import numpy as np
import pytest
from c_programs import build_program
from harness import check_tool, run_tool
from hosting import matmul
from portable import KILOBYTES, machine_with, write_bundle
from support import integers, poisoned

import raddle as rd
from raddle import _core

CALL = r"""
#include "record.h"
#include <stdio.h>
int main(void) {
  RaddleDevice *device;
  RaddleArray1dI64 out = {NULL, {8}, NULL};
  int64_t seen[2];
  if (raddle_record_load() || raddleDeviceOpen(RaddleAnyDriver, NULL, 0, &device) ||
      raddleDeviceAllocate(device, 64, &out.data) || raddle_record(&out, -5, NULL, 0, NULL) ||
      raddleDeviceRead(device, seen, out.data, sizeof seen))
    return puts(raddleGetLastError()), 1;
  printf("%s %d %d", raddleDeviceGetArchitecture(device), (int)seen[0], (int)seen[1]);
}
"""


@pytest.mark.parametrize(
    ("chip", "target", "limit"),
    [
        ("sm_80", "sm_80", 163),
        ("sm_86", "sm_86", 99),
        ("gfx942", "gfx942", 64),
        ("gfx950", "gfx950", 160),
    ],
)
def test_the_emulator_becomes_the_chip(tmp_path, chip, target, limit):
    record, out = rd.load(write_bundle(tmp_path)), np.zeros(8, np.int64)
    with rd.emulate(chip, sanitize=True, sms=3):
        assert rd.target() == rd.Target(target, 1024 * limit, 3)
        record(out, -5)
    assert list(out[:2]) == [-5, KILOBYTES[chip]]


@pytest.mark.filterwarnings("error::raddle.FallbackWarning")
def test_a_chip_with_less_shared_memory_gets_code_of_its_own(tmp_path):
    a = integers((128, 128), -3, 4, np.float16)
    with rd.emulate("sm_120", sms=2):
        np.testing.assert_array_equal(rd.ops.matmul(a, a), a @ a)
    compiled = rd.compile(rd.ops.matmul, a, a, target="sm_86")
    assert compiled[0].report["shared_bytes"] <= 99 * 1024
    compiled.save(tmp_path / "matmul.rdl")
    loaded = rd.load(tmp_path / "matmul.rdl")
    assert loaded.targets == ("sm_80",)
    for chip in ["sm_80", "sm_89"]:
        with rd.emulate(chip, sms=2):
            np.testing.assert_array_equal(loaded(a, a), a @ a)
    with pytest.raises(ValueError, match="not both"):
        rd.compile(rd.ops.matmul, a, a, target=["sm_80", "sm_86"])


@pytest.mark.parametrize("chip", ["sm_80", pytest.param("gfx942", marks=pytest.mark.slow)])
def test_arrays_that_the_fast_variant_refuses_take_the_general_one(chip):
    kernel = rd.kernel(matmul.__wrapped__)
    twice = rd.function(lambda a, b, c, d: (kernel(b, b, d), kernel(a, b, c))[1])
    room = integers((64, 64), -3, 4, np.float16)
    ragged = room[:, :59], room[:59]
    overlapping = np.lib.stride_tricks.as_strided(room, (64, 64), (16, 2)), room.copy()
    with rd.emulate(chip, sanitize=True, sms=2), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for a, b in [ragged, overlapping, (room, room.copy())]:
            kernel(a, b, c := poisoned((64, 64), np.float16))
            np.testing.assert_array_equal(c, a @ b)
        twice(*overlapping, c, c.copy())  # a later launch is checked first
        np.testing.assert_array_equal(c, np.matmul(*overlapping))
    [told] = [each for each in caught if "take the slow general variant" in str(each.message)]
    assert "multiple of 8 elements" in str(told.message) and told.filename == __file__


def test_a_bundle_for_other_chips_is_refused(tmp_path):
    record = rd.load(write_bundle(tmp_path, ["sm_90a", "gfx950"]))
    with pytest.raises(ValueError, match="sm_90a, gfx950 does not run"), rd.emulate("gfx942"):
        record(np.zeros(8, np.int64), 0)


def test_an_export_finds_the_driver_and_the_target(tmp_path):
    _, artifacts, _ = _core.export_c(write_bundle(tmp_path).read_bytes(), "{}")
    (tmp_path / "record.h").write_bytes(artifacts["header"])
    (tmp_path / "record.o").write_bytes(artifacts["object"])
    (tmp_path / "main.c").write_text(CALL)
    program = build_program(tmp_path / "main.c", tmp_path)
    for chip in ["sm_86", "gfx942", "gfx950"]:
        result = check_tool(program, env=os.environ | machine_with(chip))
        assert result.stdout == f"{chip} -5 {KILOBYTES[chip]}"

    result = run_tool(program, env={"RADDLE_CUDA_DRIVER": "a.so", "RADDLE_HIP_DRIVER": "b.so"})
    assert result.returncode == 1
    assert "CUDA driver: a.so" in result.stdout and "HIP driver: b.so" in result.stdout


@pytest.mark.parametrize(
    ("depth", "held", "advice"),
    [
        (128, 1, "use a smaller tile or fewer stages\n"),
        (256, 1, "use a smaller tile\n"),
        (32, 30_000, r"this local array, with 120000 bytes; make it smaller\n.*rd\.local"),
    ],
)
def test_a_kernel_that_does_not_fit_gets_advice_that_helps(depth, held, advice):
    @rd.kernel
    def product(x: rd.Array, y: rd.Array):
        for m in rd.grid(y.shape[0], step=128):
            table = rd.local(held)
            table.scatter(rd.arange(128) * m, 1.0)
            s = rd.full((128, 128), table[m])
            for k in range(0, x.shape[1], depth):
                s += x.load((m, k), (128, depth)) @ x.load((k, 0), (depth, 128))
            y.store((m, 0), s)

    x = rd.Spec((4096, 4096), rd.float16)
    with pytest.raises(rd.CompileError, match=advice):
        rd.compile(product, x, x, target="sm_86", mapping=rd.Mapping(stages=2))


def test_masks_of_many_accesses_do_not_stay_in_registers():
    @rd.kernel
    def copy(x: rd.Array, y: rd.Array):
        for m in rd.grid(x.shape[0], step=32):
            for i in rd.static_range(12):
                y.store((m, 64 * i), x.load((m, 64 * i), (32, 64)) + y.load((m, 64 * i), (32, 64)))

    array = rd.Spec((4096, 4096), rd.float16)
    [kernel] = rd.compile(copy, array, array, target="gfx942")
    assert ".sgpr_spill_count: 0" in kernel.asm["amdgcn"]
