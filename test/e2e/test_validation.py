"""--validate, and the protocol verifier, as the tools' users meet them."""

import numpy as np
import pytest
from gemms import Gemm
from harness import EXAMPLES, assert_formula, check_tool, normal, run_tool

SMALL_GEMM = Gemm(tile=(64, 64, 64))
COMPILE = ("--target", "sm_90a", "--emit", "llvm", "-o", "-")
TO_RINGS = ("-raddle-to-tilegpu", "-aref-schedule", "-aref-specialize", "-aref-size-rings")

# Each tile of the grid writes its offset to one place, so the order of the tiles shows.
RACE = """
func.func @race(%out: memref<?xi32>)
    attributes {tilegpu.mapping = #tilegpu.mapping<persistent = true>} {
  %c0 = arith.constant 0 : index
  %n = arith.constant 384 : index
  tile.grid (%i) in (%n) step [128] {
    %offset = arith.index_cast %i : index to i32
    %x = tile.broadcast %offset : i32 -> tensor<128xi32>
    tile.store %x, %out[%c0] : tensor<128xi32> -> memref<?xi32>
  }
  return
}
"""

# The pass adds into the dot's accumulator, and the division magnifies that where the sum is near 0.
RECIPROCAL = """
!in = memref<256x256xf16>
!tile = tensor<64x64xf16>
!sum = tensor<64x64xf32>
func.func @reciprocal(%x: !in, %y: memref<256x256xf32>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %n = arith.constant 256 : index
  tile.grid (%i, %j) in (%n, %n) step [64, 64] {
    %zero = arith.constant dense<0.0> : !sum
    %sum = scf.for %k = %c0 to %n step %c64 iter_args(%old = %zero) -> !sum {
      %a = tile.load %x[%i, %k] : !in -> !tile
      %b = tile.load %x[%k, %j] : !in -> !tile
      %dot = tile.dot %a, %b, %zero : !tile, !tile -> !sum
      %new = arith.addf %old, %dot : !sum
      scf.yield %new : !sum
    }
    %one = arith.constant dense<1.0> : !sum
    %out = arith.divf %one, %sum : !sum
    tile.store %out, %y[%i, %j] : !sum -> memref<256x256xf32>
  }
  return
}
"""


def write(path, text):
    path.write_text(text)
    return path


def test_run_validates_and_then_runs(tmp_path, device):
    a, b = normal((72, 136), "bf16", 1), normal((136, 80), "bf16", 2)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    check_tool(
        "raddle-run",
        write(tmp_path / "gemm.mlir", SMALL_GEMM.source),
        *("--validate", "--device", device, "--save", f"2={tmp_path}/c.npy"),
        *("--arg", tmp_path / "a.npy", "--arg", tmp_path / "b.npy", "--arg", "72x80xbf16"),
    )
    assert_formula(np.load(tmp_path / "c.npy"), np.matmul, [a, b], "bf16")


def test_run_names_the_pass_that_changes_a_result(tmp_path):
    source = write(tmp_path / "race.mlir", RACE)
    saved = tmp_path / "out.npy"
    arguments = ("--sms", 2, "--arg", "128xi32", "--save", f"0={saved}")
    result = run_tool("raddle-run", source, "--validate", *arguments)
    assert result.returncode == 1
    assert "-tilegpu-map-grid changes a result: element [0] of argument 0 was 256" in result.stderr
    assert not saved.exists()


def test_compile_names_the_pass_that_changes_a_result(tmp_path):
    result = run_tool("raddle-compile", write(tmp_path / "race.mlir", RACE), *COMPILE, "--validate")
    assert (result.returncode, result.stdout) == (1, "")
    assert "-tilegpu-map-grid changes a result" in result.stderr


def test_an_ill_conditioned_kernel_blames_no_pass(tmp_path):
    source = write(tmp_path / "reciprocal.mlir", RECIPROCAL)
    result = check_tool("raddle-compile", source, *COMPILE, "--validate")
    assert "warning: validation cannot judge -tile-simplify" in result.stderr
    assert "changes a result" not in result.stderr


def test_compile_makes_up_no_huge_array(tmp_path):
    source = write(tmp_path / "huge.mlir", RACE.replace("?xi32", "1000000000xi32"))
    result = run_tool("raddle-compile", source, *COMPILE, "--validate")
    assert result.returncode == 1
    assert "too large to make up" in result.stderr


def test_only_sources_are_validated():
    result = run_tool("raddle-run", "kernel.rdl", "--validate")
    assert result.returncode == 2
    assert "--validate applies only to a .mlir file" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.mlir")))
def test_examples_validate_and_compile_alike(example):
    plain = check_tool("raddle-compile", EXAMPLES / example, *COMPILE)
    validated = check_tool("raddle-compile", EXAMPLES / example, *COMPILE, "--validate")
    assert validated.stdout == plain.stdout


def test_hand_written_roles_are_proved_or_rejected(tmp_path):
    text = check_tool("raddle-opt", EXAMPLES / "matmul.mlir", *TO_RINGS).stdout
    assert check_tool("raddle-compile", write(tmp_path / "ok.mlir", text), *COMPILE).stderr == ""

    lines = [line for line in text.splitlines() if "aref.consumed" not in line]
    result = run_tool("raddle-compile", write(tmp_path / "bad.mlir", "\n".join(lines)), *COMPILE)
    get = 1 + next(number for number, line in enumerate(lines) if "aref.get" in line)
    assert result.returncode == 1
    assert f"bad.mlir:{get}:" in result.stderr
    assert "'aref.get' op borrows a slot that is not consumed" in result.stderr


def test_expanded_roles_compile_with_a_remark(tmp_path):
    text = check_tool("raddle-opt", EXAMPLES / "matmul.mlir", "-raddle-to-aref").stdout
    result = check_tool("raddle-compile", write(tmp_path / "expanded.mlir", text), *COMPILE)
    assert "remark: the protocol between the roles is not proved" in result.stderr
