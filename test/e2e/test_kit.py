"""The kit's runner, against the emulator's stand-in for the CUDA driver."""

import ctypes
import dataclasses
import json
import re
import shutil
import subprocess
import sys

import pytest
from harness import BIN, ROOT, run_tool
from portable import HIP

sys.path.insert(0, str(ROOT / "kit"))

from build import copy_runner, plan

# isort: split
from catalog import KERNELS, bf16, output
from runner import check
from runner.cases import Case, Operand, read_manifest, write_manifest
from runner.formulas import FORMULAS
from runner.report import format_report
from runner.results import PASSED, Result

BUILD = BIN.parent
EMULATOR = BUILD / "lib" / "libraddle-emulated-cuda.so"
# A plain bf16 GEMM that needs no compiler. It takes K from a, and M and N from c.
BUNDLE = ROOT / "test" / "unit" / "Bundle" / "Inputs" / "matmul-v1.rdl"


def case(shape, operands=None, **changes):
    operands = operands or [bf16(5, 24), bf16(24, 40), output(5, 40)]
    plain = Case("plain", "default", shape, "bundles/plain.rdl", "matmul", operands)
    return dataclasses.replace(plain, **changes)


@pytest.fixture
def kit(tmp_path):
    copy_runner(BUILD, tmp_path / "kit", [case("first"), case("second"), case("big", timed=True)])
    shutil.copy(BUNDLE, tmp_path / "kit" / "bundles" / "plain.rdl")
    return tmp_path / "kit"


def run_kit(kit, *options, emulator=EMULATOR):
    command = [kit / "run.py", "--backend", "numpy", "--emulator", emulator, *options]
    return run_tool(sys.executable, *command, cwd=kit.parent)


def build_kit(out, *options, build=BUILD):
    command = [ROOT / "kit" / "build.py", "--build-dir", build, "--out", out, *options]
    return run_tool(sys.executable, *command)


def history(kit):
    """The shape and status of each saved result, in order."""
    records = map(json.loads, (kit / "results.jsonl").read_text().splitlines())
    return [(record["case"].split("/")[-1], record["result"]["status"]) for record in records]


def test_passes_and_prints_no_speed(kit):
    result = run_kit(kit)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"plain +default +first +dense +passed", result.stdout)
    assert result.stdout.endswith("2 passed, 0 failed\n")
    assert not re.search("speed|FLOP|goal", result.stdout)


def test_failures_are_told_apart_and_stop_nothing(kit):
    (kit / "bundles" / "cut.rdl").write_bytes(BUNDLE.read_bytes()[:100])
    a, b = bf16(8, 8), bf16(8, 8)
    write_manifest(
        kit,
        [
            # The kernel is given a's transpose, and does not turn it back.
            case("wrong", [dataclasses.replace(a, form="transposed"), b, output(8, 8)]),
            case("type", [a, b, output(8, 8, dtype="f16")]),
            case("fault", [a, bf16(0, 4096), output(8, 4096)]),
            case("cut", bundle="bundles/cut.rdl"),
            case("columns", [dataclasses.replace(a, form="columns"), b, output(8, 8)]),
            case("exact", [Operand("integers", "bf16", (8, 8))] * 2 + [output(8, 8)]),
        ],
    )
    result = run_kit(kit)
    assert result.returncode == 1
    assert re.search(r"wrong: the largest error is \S+; \S+ is allowed", result.stdout)
    assert re.search(r"type: .*argument 2 \(c\) must be", result.stdout)
    assert re.search(r"fault: .*launching 'matmul' failed.*ld\.global", result.stdout, re.DOTALL)
    assert re.search(r"cut: .*truncated", result.stdout)
    assert re.search(r"columns +general +passed", result.stdout)
    assert result.stdout.endswith("2 passed, 4 failed\n")


def test_reading_past_an_array_fails(kit, monkeypatch):
    class Shifted(check.Launch):
        def __init__(self, device, bundle, arguments, stream):
            arguments[1].data += 2
            super().__init__(device, bundle, arguments, stream)

    monkeypatch.setattr(check, "Launch", Shifted)
    result = check.check(check.Setup(kit, EMULATOR, "numpy"), case("first"))
    assert result.status != PASSED and "the largest error is nan" in result.message


@pytest.mark.parametrize(
    "offset,message", [(0, "a later launch gave another result"), (-2, "wrote outside an array")]
)
def test_a_right_first_launch_is_not_enough(kit, monkeypatch, offset, message):
    launches = []

    class Unruly(check.Launch):
        def __init__(self, device, bundle, arguments, stream):
            super().__init__(device, bundle, arguments, stream)
            self.output = arguments[2].data

        def __call__(self):
            super().__call__()
            if launches:
                ctypes.memset(self.output + offset, 0, 2)
            launches.append(self)

    monkeypatch.setattr(check, "Launch", Unruly)
    result = check.check(check.Setup(kit, EMULATOR, "numpy"), case("first"))
    assert result.status != PASSED and message in result.message


def test_resumes_where_it_stopped(kit):
    assert run_kit(kit, "--only", "*/second").returncode == 0
    stopped = run_kit(kit, "--budget", "0")
    assert stopped.returncode == 3
    assert "1 passed, 0 failed, 1 not run yet" in stopped.stdout
    assert run_kit(kit).returncode == 0
    assert history(kit) == [("second", "passed"), ("first", "passed")]


def test_a_result_holds_only_for_its_own_code(kit):
    run_kit(kit, "--only", "*/first")
    (kit / "bundles" / "plain.rdl").write_bytes(b"other code")
    assert run_kit(kit, "--only", "*/first").returncode == 1


def test_survives_a_half_written_result(kit):
    (kit / "results.jsonl").write_text('{"case": "pla')
    assert run_kit(kit).returncode == 0
    assert run_kit(kit, "--budget", "0").returncode == 0


def test_a_case_that_does_not_end_is_stopped(kit):
    endless = case("endless", [bf16(2048, 2048), bf16(2048, 2048), output(2048, 2048)])
    write_manifest(kit, [endless])
    result = run_kit(kit, "--time-limit", "0.3")
    assert result.returncode == 1
    assert "endless: it did not finish in 0.3 seconds" in result.stdout
    run_kit(kit, "--time-limit", "0.1", "--redo", "failed")
    assert history(kit) == [("endless", "FAILED")] * 2


def test_a_case_that_was_cut_short_goes_last(kit):
    run_kit(kit, "--only", "*/first")
    results = kit / "results.jsonl"
    results.write_text(results.read_text().replace("passed", "cut short"))
    assert run_kit(kit).returncode == 0
    assert history(kit)[1:] == [("second", "passed"), ("first", "passed")]


def test_a_missing_driver_is_one_error_and_no_result(kit):
    result = run_kit(kit, emulator=kit / "absent.so")
    assert result.returncode == 2
    assert re.fullmatch(r"error: .*absent\.so.*\n", result.stderr)
    assert not (kit / "results.jsonl").exists()


def test_report_judges_the_default_mapping_by_the_goal():
    def outcome(mapping, shape, speed, goal=None):
        timed = case(shape, mapping=mapping, timed=True, goal=goal)
        return timed, Result(PASSED, speed=speed, baseline_speed=100)

    outcomes = [
        outcome("default", "s", 96, 0.97),
        outcome("x", "s", 99),
        outcome("y", "t", 98, 0.97),
    ]
    report = format_report(outcomes, pending=0)
    assert re.search(r"default +s +passed +96 TFLOP/s +100 cuBLAS +0\.960", report)
    assert re.search(r"goal MISSED: plain/default/s .*0\.960x cuBLAS.* is x, at 0\.990x", report)
    assert "goal met: plain/y/t" in report


def test_a_rival_is_named_and_not_mixed_with_the_baseline():
    def outcome(baseline_speed, **changes):
        timed = case("s", formula="causal_attention", timed=True, **changes)
        return timed, Result(PASSED, speed=90, baseline_speed=baseline_speed)

    report = format_report([outcome(100, goal=0.95), outcome(60, rival="Triton")], pending=0)
    assert re.search(r"90 TFLOP/s +60 Triton +1\.500", report)
    assert re.search(r"goal MISSED: .*0\.900x cuDNN.* is default, at 0\.900x", report)


def test_a_baseline_that_fails_is_a_remark(kit, monkeypatch):
    def absent(*_):
        raise ImportError("no such library")

    monkeypatch.setitem(
        FORMULAS, "matmul", dataclasses.replace(FORMULAS["matmul"], baseline=absent)
    )
    result = check.check(check.Setup(kit, EMULATOR, "numpy"), case("first", timed=True))
    assert (result.status, result.speed) == (PASSED, None)
    assert "is not timed, because cuBLAS failed: no such library" in result.remark


def test_the_headline_shapes_come_first():
    cases, _ = plan(KERNELS)
    assert not any(each.goal for each in cases if each.target != "sm_90a")
    assert [(each.name, each.goal) for each in cases[:4]] == [
        ("matmul/default/4096x4096x4096", 0.97),
        ("matmul/default/8192x8192x8192", 0.97),
        ("attention_d128/default/1x16384x16384x16x16", 0.95),
        ("attention_d128_causal/default/1x16384x16384x16x16", 0.95),
    ]
    assert len({each.name for each in cases}) == len(cases)
    assert {path.stem for path in (ROOT / "examples").glob("*.mlir")} <= {c.kernel for c in cases}


def test_a_failed_build_leaves_the_old_kit(kit, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    result = build_kit(kit, build=tmp_path / "absent")
    assert result.returncode == 1 and "libraddle-rt.so" in result.stderr
    result = build_kit(kit / "runner")
    assert result.returncode == 1 and "is not a kit" in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_the_runtime_library_stands_alone():
    library = BUILD / "lib" / "libraddle-rt.so"
    dynamic = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    needed = set(re.findall(r"NEEDED.*\[(\w+)", dynamic))
    assert needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "ld"}

    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    header = (ROOT / "include" / "raddle-c" / "Runtime.h").read_text()
    assert set(symbols.split()) == set(re.findall(r"(raddle[A-Z]\w+)\(", header))


@pytest.mark.parametrize(
    "patterns",
    [
        [
            "matmul/*/1x8x16",
            "matmul/stages=2/328x*",
            "[md]*_[bm]*/default/200x520x328",
            "softmax/*/37x513",
            "attention*/200x*",
            "attention_d128/default/2x113x*",
            "attention_d128_causal/default/1x300x*",
            "sigmoid_attention/default/1x300x2",
            "chunked_scan/default/1x300x2",
            "norm_matmul/*/200x*",
        ],
        pytest.param(["*"], marks=pytest.mark.slow),
    ],
    ids=["each formula", "all"],
)
def test_a_built_kit_passes_wherever_it_is_moved(tmp_path, patterns):
    built = build_kit(tmp_path / "built", *(f"--only={pattern}" for pattern in patterns))
    assert built.returncode == 0, built.stderr
    kit = (tmp_path / "built").rename(tmp_path / "moved")
    result = run_kit(kit)
    assert result.returncode == 0, result.stdout
    assert {each.formula for each in read_manifest(kit)} == set(FORMULAS)


def test_each_gpu_runs_the_cases_that_it_can(tmp_path, monkeypatch):
    built = build_kit(tmp_path / "kit", "--only=*matmul/default/1x8x16", "--only=gfx*/*/37x513")
    assert built.returncode == 0, built.stderr
    for chip, titles in {
        "sm_90a": {"matmul", "sm_80:matmul"},
        "sm_86": {"sm_80:matmul"},
        "gfx942": {"gfx942:matmul", "gfx942:softmax"},
        "gfx950": {"gfx950:matmul", "gfx950:softmax"},
    }.items():
        monkeypatch.setenv("RADDLE_EMULATOR_CHIP", chip)
        result = run_kit(tmp_path / "kit", emulator=HIP if chip.startswith("gfx") else EMULATOR)
        assert result.returncode == 0, result.stdout + result.stderr
        assert set(re.findall(r"(?m)^(\S+) +default .* passed", result.stdout)) == titles
