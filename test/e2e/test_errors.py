"""Bad input gives one clear message and a non-zero status, and leaves no output file."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from gemms import Gemm
from harness import BIN, EXAMPLES, run_tool

MATMUL = EXAMPLES / "matmul.mlir"
BAD_INPUT, BAD_USAGE = 1, 2


@pytest.fixture
def out(tmp_path):
    """A folder that every test must leave empty."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def assert_refused(result, out, pattern, statuses=(BAD_INPUT,)):
    assert result.returncode in statuses, result.stderr
    errors = [line for line in result.stderr.splitlines() if "error:" in line]
    assert len(errors) == 1, result.stderr
    # Without folders, whose names repeat the test's.
    assert re.search(pattern, re.sub(r"/\S*/", "", errors[0])), result.stderr
    assert not re.search("Stack dump|Assertion|LLVM ERROR", result.stderr)
    assert list(out.iterdir()) == []


def compile_into(out, source, *options, target="sm_90a", tool="raddle-compile", **more):
    outputs = ["--report", out / "report.json", "-o", out / "kernel.rdl"]
    return run_tool(tool, source, "--target", target, *options, *outputs, **more)


@pytest.mark.parametrize(
    "old,new,pattern",
    [
        ("tile.dot", "tile.dit", r"bad\.mlir:\d+:\d+: .*tile\.dit"),
        ("%x, %y, %acc", "%x, %missing, %acc", r"bad\.mlir:\d+:\d+: .*undeclared"),
        ("64x256xbf16", "32x256xbf16", r"bad\.mlir:\d+:\d+: .*tile\.dot"),
        ("%a[%m, %k]", "%a[%m]", r"bad\.mlir:\d+:\d+: .*tile\.load"),
        ("step [128, 256]", "step [128, 0]", r"bad\.mlir:\d+:\d+: .*step"),
        ("return\n}", "", r"bad\.mlir:\d+:\d+: "),
    ],
    ids=["unknown op", "unknown value", "dot shapes", "offset count", "zero step", "cut short"],
)
def test_malformed_ir(tmp_path, out, old, new, pattern):
    assert old in MATMUL.read_text()
    source = tmp_path / "bad.mlir"
    source.write_text(MATMUL.read_text().replace(old, new))
    assert_refused(compile_into(out, source), out, pattern)
    arguments = ["--arg", "8x8xbf16"] * 3 + ["--save", f"2={out / 'c.npy'}"]
    for device in ("interpreter", "emulator"):
        result = run_tool("raddle-run", source, "--device", device, *arguments)
        assert_refused(result, out, pattern)


@pytest.mark.parametrize(
    "content,pattern",
    [
        (b"", "kernel|func"),
        (b"func.func @nothing() { return }", "grid"),
        (bytes(range(128, 256)), r"bad\.mlir"),
    ],
    ids=["empty", "no grid", "binary"],
)
def test_not_a_kernel(tmp_path, out, content, pattern):
    (tmp_path / "bad.mlir").write_bytes(content)
    assert_refused(compile_into(out, tmp_path / "bad.mlir"), out, pattern)


def test_missing_source(tmp_path, out):
    assert_refused(compile_into(out, tmp_path / "absent.mlir"), out, r"absent\.mlir")


def test_unknown_target(out):
    result = compile_into(out, MATMUL, target="sm_13")
    assert_refused(result, out, "sm_13.*sm_90a", (BAD_INPUT, BAD_USAGE))


def test_unknown_option(out):
    result = compile_into(out, MATMUL, "--fastest")
    assert result.returncode == BAD_USAGE
    assert "--fastest" in result.stderr
    assert list(out.iterdir()) == []


@pytest.mark.parametrize(
    "tile,pattern",
    [((512, 512, 64), r"registers|shared memory"), ((128, 256, 1024), "shared memory")],
)
def test_tile_too_large(tmp_path, out, tile, pattern):
    (tmp_path / "big.mlir").write_text(Gemm(tile=tile).source)
    assert_refused(compile_into(out, tmp_path / "big.mlir"), out, pattern)


@pytest.mark.parametrize(
    "text,pattern",
    [
        (json.dumps({"stages": 9}), r"(?=.*shared memory)(?=.*\d{4})"),
        (json.dumps({"groups": 1}), "registers"),
        (json.dumps({"stages": 0}), "stages"),
        (json.dumps({"stages": "many"}), "stages"),
        (json.dumps({"stagse": 3}), "stagse"),
        ("{", "mapping"),
    ],
)
def test_bad_mapping(tmp_path, out, text, pattern):
    (tmp_path / "mapping.json").write_text(text)
    assert_refused(compile_into(out, MATMUL, "--mapping", tmp_path / "mapping.json"), out, pattern)


def test_missing_ptxas(tmp_path, out):
    # A copy has no ptxas beside it.
    tool = shutil.copy(BIN / "raddle-compile", tmp_path)
    environment = {key: value for key, value in os.environ.items() if key != "RADDLE_PTXAS"}
    result = compile_into(out, MATMUL, tool=tool, env=environment | {"PATH": str(tmp_path)})
    assert_refused(result, out, "ptxas")


def test_named_ptxas_does_not_exist(tmp_path, out):
    result = compile_into(out, MATMUL, env=os.environ | {"RADDLE_PTXAS": str(tmp_path / "absent")})
    assert_refused(result, out, "ptxas|RADDLE_PTXAS")


def test_unwritable_output(tmp_path, out):
    options = ["--target", "sm_90a", "--emit", "asm", "-o", out / "absent" / "kernel.ptx"]
    assert_refused(run_tool("raddle-compile", MATMUL, *options), out, r"kernel\.ptx")


def test_failure_keeps_an_existing_output(out):
    (out / "kernel.rdl").write_text("earlier")
    assert compile_into(out, MATMUL, target="sm_13").returncode
    assert (out / "kernel.rdl").read_text() == "earlier"


def run_into(out, program, device, arguments, **options):
    words = [word for argument in arguments for word in ("--arg", argument)]
    save = f"0={out / 'saved.npy'}"
    return run_tool("raddle-run", program, "--device", device, *words, "--save", save, **options)


@pytest.mark.parametrize(
    "last,pattern",
    [
        ([], "argument"),
        (["8x8xbf16", "i32=1"], "argument"),
        (["8x8xf16"], "bf16"),
        (["8x8x8xbf16"], "rank|axes|dimension"),
        (["i32=5"], "array"),
        (["8x8xbf17"], "bf17"),
        (["absent.npy"], r"absent\.npy"),
        (["cut.npy"], r"cut\.npy"),
    ],
    ids=["too few", "too many", "type", "rank", "scalar", "no such type", "no file", "cut file"],
)
def test_wrong_argument(load, tmp_path, out, device, last, pattern):
    np.save(tmp_path / "cut.npy", np.zeros((8, 8), np.float32))
    os.truncate(tmp_path / "cut.npy", 200)
    program = MATMUL if device == "interpreter" else load(MATMUL).bundle
    result = run_into(out, program, device, ["8x8xbf16", "8x8xbf16", *last], cwd=tmp_path)
    assert_refused(result, out, pattern, (BAD_INPUT, BAD_USAGE))


@pytest.mark.parametrize("kept", [0, 3, 16, 1000, -1])
def test_truncated_bundle(load, tmp_path, out, kept):
    (tmp_path / "cut.rdl").write_bytes(load(MATMUL).bundle.read_bytes()[:kept])
    result = run_into(out, tmp_path / "cut.rdl", "emulator", ["8x8xbf16"] * 3)
    assert_refused(result, out, "bundle")


def test_corrupt_bundle(load, tmp_path, out):
    content = bytearray(load(MATMUL).bundle.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "bad.rdl").write_bytes(content)
    result = run_into(out, tmp_path / "bad.rdl", "emulator", ["8x8xbf16"] * 3)
    assert_refused(result, out, "checksum")


def in_kernel(body):
    return (
        f"func.func @k(%p: i1, %n: index) {{ tile.grid (%i) in (%n) step [1] {{{body}}} return\n}}"
    )


TOO_LARGE = {
    "larger than 64 MiB": lambda: " " * (65 << 20),
    "nests brackets more than 256 deep": lambda: in_kernel("scf.if %p {" * 10**5 + "}" * 10**5),
    "nest more than 32 deep": lambda: in_kernel("scf.if %p {" * 33 + "}" * 33),
    "more than 50000 ops": lambda: in_kernel("arith.xori %p, %p : i1\n" * 50001),
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_a_source_beyond_the_limits(tmp_path, out, message):
    (tmp_path / "k.mlir").write_text(TOO_LARGE[message]())
    assert_refused(compile_into(out, tmp_path / "k.mlir"), out, message)
