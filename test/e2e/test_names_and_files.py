"""Names and paths stay plain text, and files work as editors save them."""

import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from c_programs import build_program
from harness import ROOT, check_tool, run_tool

SOURCE = """\
// Doubles a vector.
func.func @"NAME"(%x: memref<?xf32> {tile.name = "NAME"}, %y: memref<?xf32>) {
  %one = arith.constant 1 : index
  tile.grid (%i) in (%one) step [1] {
    %a = tile.load %x[%i] : memref<?xf32> -> tensor<8xf32>
    %b = arith.addf %a, %a : tensor<8xf32> loc("NAME.py":1:1)
    tile.store %b, %y[%i] : tensor<8xf32> -> memref<?xf32>
  }
  return
}
"""
NAMES = [
    "*/ #error escaped /*",
    "line\n#error escaped\n\\",
    "??/",
    "</title><script>'\"&amp;",
    "$(touch escaped) `touch escaped`; --version",
    "{0} %s %n",
    "données 名",
    "0",
    "WARP_SZ",
    "llvm.trap",
]
LAUNCH = ["--target", "sm_90a", "--grid", 1]
X = np.arange(8, dtype=np.float32)


def source_named(name):
    return SOURCE.replace("NAME", "".join(f"\\{byte:02X}" for byte in name.encode()))


def as_on_windows(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


def assert_doubles(folder, program, *options, **more):
    np.save(folder / "x é.npy", X)
    arguments = ["--arg", folder / "x é.npy", "--arg", "8xf32", "--save", f"1={folder}/y=é.npy"]
    check_tool("raddle-run", program, "--device", "emulator", *options, *arguments, **more)
    np.testing.assert_array_equal(np.load(folder / "y=é.npy"), 2 * X)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_only_a_name(tmp_path, name):
    (source := tmp_path / "k.mlir").write_text(source_named(name))
    compiling = ["raddle-compile", source, "--target", "sm_90a,gfx942"]
    check_tool(*compiling, "-o", "k.rdl", "--report", "k.html", cwd=tmp_path)
    for target in "sm_90a", "gfx942":
        assert_doubles(tmp_path, tmp_path / "k.rdl", "--target", target)
    page = ElementTree.parse(tmp_path / "k.html")
    assert name in "".join(page.getroot().itertext()) and page.find(".//script") is None

    check_tool(*compiling, "--emit", "c", "-o", tmp_path / "k")
    [header] = tmp_path.glob("**/*.h")
    (tmp_path / "main.c").write_text(f'#include "{header.name}"\nint main(void) {{ return 0; }}\n')
    build_program(tmp_path / "main.c", header.parent)
    assert not (tmp_path / "escaped").exists()


def test_the_emulator_names_a_file_as_it_is_spelled(tmp_path):
    (source := tmp_path / 'é "k" \\.mlir').write_text(source_named("k"))
    ptx = check_tool("raddle-compile", source, "--target", "sm_90a", "--emit", "asm", "-o", "-")
    (tmp_path / "k.ptx").write_text(ptx.stdout.replace("ret;", "trap;"))
    sizes = [part for _ in range(ptx.stdout.count("\t.param")) for part in ("--arg", "i64=0")]
    done = run_tool("raddle-run", tmp_path / "k.ptx", *LAUNCH, "--block", 128, *sizes)
    assert f"{source.name}:" in done.stderr


def test_a_path_is_only_a_path(tmp_path):
    (folder := tmp_path / "-o mes données; $(touch escaped) <b>,'\"").mkdir()
    (source := folder / "é k.mlir").write_text(source_named("k"))
    (folder / "ptxas").symlink_to(shutil.which("ptxas", path=ROOT / "build" / "bin"))
    # As a relative path, it starts like an option of ptxas.
    own = {"TMPDIR": folder.name, "RADDLE_PTXAS": str(folder / "ptxas")}
    outputs = ["-o", folder / "é k.rdl", "--report", folder / "é k.html"]
    check_tool(
        "raddle-compile", source, "--target", "sm_90a", *outputs, cwd=tmp_path, env=os.environ | own
    )
    assert_doubles(folder, folder / "é k.rdl")
    assert "é k.mlir" in "".join(ElementTree.parse(folder / "é k.html").getroot().itertext())
    assert not list(tmp_path.glob("**/escaped"))


def test_a_source_a_mapping_and_ptx_saved_on_windows(tmp_path):
    (source := tmp_path / "k.mlir").write_bytes(as_on_windows(source_named("k")))
    (tmp_path / "m.json").write_bytes(as_on_windows('{\n  "groups": 2\n}\n'))
    options = ["--target", "sm_90a", "--mapping", tmp_path / "m.json"]
    assert_doubles(tmp_path, source, *options)
    assert "tile.grid" in check_tool("raddle-opt", source).stdout

    ptx = check_tool("raddle-compile", source, *options, "--emit", "asm", "-o", "-").stdout
    assert ".reqntid 256" in ptx
    doubling = """.version 8.0\n.target sm_90a\n.address_size 64 // a comment
        .entry k(.param .u64 x, .param .u64 y) {\n.reg .b64 a, b; .reg .b32 v;
        ld.param.u64 a, [x]; ld.param.u64 b, [y]; mov.u32 v, %tid.x;
        mad.wide.u32 a, v, 4, a; mad.wide.u32 b, v, 4, b;
        ld.global.f32 v, [a]; add.f32 v, v, v; st.global.f32 [b], v;\n}\n"""
    (tmp_path / "k.ptx").write_bytes(as_on_windows(doubling))
    assert_doubles(tmp_path, tmp_path / "k.ptx", *LAUNCH, "--block", 8)


def test_a_problem_and_a_schedule_saved_on_windows(tmp_path):
    plain = ROOT / "test" / "Scheduling" / "Inputs" / "gemm.txt"
    (problem := tmp_path / "problem.txt").write_bytes(as_on_windows(plain.read_text()))
    solved = check_tool("raddle-solve", problem).stdout
    assert solved == check_tool("raddle-solve", plain).stdout
    (schedule := tmp_path / "schedule.txt").write_bytes(as_on_windows(solved))
    assert check_tool("raddle-solve", problem, "--check", schedule).stdout == "valid\n"


def test_a_mapping_with_a_number_beyond_any_float_is_refused(tmp_path):
    (source := tmp_path / "k.mlir").write_text(source_named("k"))
    (mapping := tmp_path / "m.json").write_text('{"loops": [{"ii": 9e623}]}')
    done = run_tool("raddle-compile", source, "--target=sm_80", "--mapping", mapping, "-o", "-")
    assert done.returncode == 1 and "holds a number that is too large" in done.stderr


@pytest.mark.parametrize("tool", ["raddle-compile", "raddle-opt"])
@pytest.mark.parametrize("opening", ["[", "[affine_set<(d) : (d >= 0)>, "])
def test_brackets_without_end_are_refused(tmp_path, tool, opening):
    deep = opening * 200_000
    options = ["--target", "sm_90a", "-o", tmp_path / "k.rdl"] if tool == "raddle-compile" else []
    (source := tmp_path / "k.mlir").write_text(f"module attributes {{a = {deep}")
    assert "brackets more than 256 deep" in run_tool(tool, source, *options).stderr
    if options:
        source.write_text(source_named("k"))
        (mapping := tmp_path / "m.json").write_text(f'{{"loops": {deep}')
        done = run_tool(tool, source, *options, "--mapping", mapping)
        assert done.returncode == 1 and "brackets more than 256 deep" in done.stderr


def test_a_file_without_end_is_refused(tmp_path):
    (source := tmp_path / "k.mlir").write_text(source_named("k"))
    (tmp_path / "k.ptx").symlink_to("/dev/zero")
    compiling = ["raddle-compile", "--target=sm_80", "-o", "-"]
    for command in (
        [*compiling, "/dev/zero"],
        [*compiling, source, "--mapping", "/dev/zero"],
        ["raddle-opt", "/dev/zero"],
        ["raddle-solve", "/dev/zero"],
        ["raddle-run", tmp_path / "k.ptx", *LAUNCH, "--block", 1],
    ):
        assert "larger than 64 MiB" in run_tool(*command).stderr


def test_another_encoding_is_named(tmp_path):
    compiling = ["raddle-compile", source := tmp_path / "k.mlir", "--target=sm_80", "-o", "-"]
    source.write_text(source_named("k").replace("return", "return // é"), "latin-1")
    assert "UTF-8 nor MLIR bytecode; see its line 9" in run_tool(*compiling).stderr
    source.write_text(source_named("k"))
    (mapping := tmp_path / "m.json").write_text("{}", "utf-16")
    assert "UTF-16; save it as UTF-8" in run_tool(*compiling, "--mapping", mapping).stderr
