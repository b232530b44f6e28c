"""The files, arguments and exit statuses of raddle-run."""

import os

import ml_dtypes
import numpy as np
import pytest
from harness import ROOT, rounded, run_tool, small_integers

# Its 'dense' variant takes a row-major a, and its 'general' one any a.
BUNDLE = ROOT / "test" / "unit" / "Bundle" / "Inputs" / "matmul-v1.rdl"

PTX = """
.version 8.0
.target sm_90a
.address_size 64

// .entry commented(.param .u64 x)
.visible .entry keep(.param .u64 .ptr .global .align 1 array) { ret; }

.visible .entry copy(.param .u64 to, .param .u64 from) {
  .reg .b16 %byte;
  .reg .b32 %block;
  .reg .b64 %to, %from;
  mov.u32 %block, %ctaid.x;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  mad.wide.u32 %to, %block, 1, %to;
  mad.wide.u32 %from, %block, 1, %from;
  ld.global.u8 %byte, [%from];
  st.global.u8 [%to], %byte;
  ret;
}

.visible .entry put(.param .u64 out, .param .f32 x, .param .u32 i, .param .u64 j) {
  .reg .b32 %r;
  .reg .b64 %out, %d;
  ld.param.u64 %out, [out];
  ld.param.b32 %r, [x]; st.global.b32 [%out], %r;
  ld.param.b32 %r, [i]; st.global.b32 [%out+4], %r;
  ld.param.b64 %d, [j]; st.global.b64 [%out+8], %d;
  mov.u32 %r, %nctaid.z; st.global.b32 [%out+16], %r;
  mov.u32 %r, %cluster_nctaid.x; st.global.b32 [%out+20], %r;
  ret;
}

.visible .entry fields(.param .align 8 .b8 all[24], .param .u32 last) {
  .reg .b32 %r;
  .reg .b64 %out;
  ld.param.u64 %out, [all];
  ld.param.s8 %r, [all+8]; st.global.b32 [%out], %r;
  ld.param.b32 %r, [all+12]; st.global.b32 [%out+4], %r;
  ld.param.s16 %r, [all+16]; st.global.b32 [%out+8], %r;
  ld.param.b32 %r, [last]; st.global.b32 [%out+12], %r;
}

.visible .entry count(.param .u64 out) {
  .reg .b32 %r;
AGAIN:
  add.u32 %r, %r, 1;
  bra AGAIN;
}

.visible .entry hang(.param .u64 out) {
  .reg .pred %done;
  .shared .align 8 .b64 barrier;
  mbarrier.init.shared::cta.b64 [barrier], 1;
WAIT:
  mbarrier.try_wait.parity.shared::cta.b64 %done, [barrier], 0;
  @!%done bra WAIT;
  ret;
}
"""


@pytest.fixture
def run(tmp_path):
    """Runs raddle-run in a folder that holds k.ptx. Arrays are saved there as its arguments."""
    (tmp_path / "k.ptx").write_text(PTX)

    def run(program, options, *arguments):
        words = []
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                np.save(tmp_path / f"arg{index}.npy", argument)
                argument = f"arg{index}.npy"
            words += ["--arg", argument]
        result = run_tool("raddle-run", program, *options.split(), *words, cwd=tmp_path)
        out = tmp_path / "out.npy"
        result.out = np.load(out) if out.exists() else None
        assert result.stdout == ""
        return result

    return run


@pytest.fixture
def ptx(run):
    def ptx(entry, *arguments, options="--grid 1"):
        fixed = f"--device emulator --target sm_90a --block 1 --entry {entry} --save 0=out.npy"
        return run("k.ptx", f"{fixed} {options}", *arguments)

    return ptx


@pytest.fixture
def matmul(run):
    return lambda *arguments, options="": run(
        BUNDLE, f"--device emulator --save 2=out.npy {options}", *arguments
    )


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.out


def assert_fails(result, status, words):
    assert result.returncode == status, result.stderr
    assert words in result.stderr
    assert result.stderr.count("error:") == 1, result.stderr
    assert result.out is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "i1", "u1", ">i2", "<u4", ">u8", "?"])
def test_npy_round_trip(ptx, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    out = output_of(ptx("keep", array))
    assert out.dtype == array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(out, array)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 0, 2)])
def test_npy_shapes(ptx, shape):
    array = np.full(shape, 2.5, np.float32)
    np.testing.assert_array_equal(output_of(ptx("keep", array)), array, strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_npy_versions(ptx, tmp_path, version):
    with open(tmp_path / "v.npy", "wb") as file:
        np.lib.format.write_array(file, np.arange(3), version)
    assert output_of(ptx("keep", "v.npy")).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_floats_that_numpy_lacks_are_saved_as_float32(ptx, name):
    out = output_of(ptx("keep", np.array([1.5, -3], getattr(ml_dtypes, name))))
    np.testing.assert_array_equal(out, np.float32([1.5, -3]), strict=True)


def test_ptx_gets_the_bytes_of_a_fortran_file_as_they_are(ptx):
    array = np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3))
    out = output_of(ptx("copy", "6xi16", array, options="--grid 12"))
    assert out.tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    "dtype", ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f16", "bf16", "f32", "f64"]
)
def test_new_float_arrays_hold_nan(ptx, dtype):
    out = output_of(ptx("keep", f"2x3x{dtype}"))
    assert out.shape == (2, 3) and np.isnan(out).all()


@pytest.mark.parametrize("dtype,value", [("i8", -1), ("i64", -1), ("u16", 65535), ("i1", True)])
def test_new_integer_arrays_hold_ones_bits(ptx, dtype, value):
    assert output_of(ptx("keep", f"2x{dtype}")).tolist() == [value] * 2


def test_scalars_and_launch_options(ptx):
    options = "--grid 4,1,3 --cluster 2 --shared 100000"
    out = output_of(ptx("put", "6xi32", "f32=0.1", "i32=-5", "u64=0x700000002", options=options))
    assert out.tolist() == [np.float32(0.1).view(np.int32), -5, 2, 7, 3, 2]


def test_a_structure_is_laid_out_as_in_c(ptx):
    arguments = "4xi32", "i8=-1", "i32=2", "i16=3", "i32=4"
    out = output_of(ptx("fields", *arguments, options="--grid 1 --struct 0-3"))
    assert out.tolist() == [-1, 2, 3, 4]


def test_the_spin_limit_can_be_set(ptx):
    assert_fails(ptx("count", "1xi8", options="--grid 1 --spin-limit 1000"), 3, "--spin-limit")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_convert_to_the_parameters_type(matmul, dtype):
    # 1 + 2^-8 and 1 + 3 * 2^-8 lie halfway between two bf16 values.
    a = np.array([[1 + 2**-8, 1 + 3 * 2**-8, 0.3, -7]], dtype)
    result = matmul(a, np.eye(4, dtype=dtype), "1x4xbf16")
    assert output_of(result).tolist() == [[1, 1 + 2**-6, rounded(0.3, "bf16"), -7]]
    assert result.stderr == ""


def test_float64_rounds_once(matmul):
    a = np.array([[1 + 2**-8 + 2**-40]])
    assert output_of(matmul(a, np.eye(1), "1x1xbf16")) == 1 + 2**-7


def test_a_fortran_file_takes_a_later_variant_with_a_remark(matmul):
    a, b = small_integers((3, 5), 1), small_integers((5, 40), 2)
    result = matmul(np.asfortranarray(a), b, "3x40xbf16")
    np.testing.assert_array_equal(output_of(result), a @ b)
    assert "variant 'general' runs, because 'dense' requires: a is row-major" in result.stderr


def test_auto_finds_a_device(run):
    result = run(BUNDLE, "--save 2=out.npy", np.ones((2, 3)), np.ones((3, 1)), "2x1xbf16")
    assert output_of(result).tolist() == [[3], [3]]


def test_faults_have_status_3(ptx):
    assert_fails(ptx("copy", "4xi8", "4xi8", options="--grid 5"), 3, "copy")
    assert_fails(ptx("hang", "1xi8"), 3, "deadlock")


@pytest.mark.parametrize(
    "arguments,words",
    [
        (["2x2xf16"], "argument 1 (b)"),
        ([np.ones((2, 2), np.int32)], "holds integers, but must hold bf16"),
        ([np.asfortranarray(np.ones((2, 2)))], "'general' requires: b and c are row-major"),
        ([np.ones((2, 2), np.complex64)], "'<c8'"),
        ([np.array([None])], "'|O'"),
        (["9999999999x9999999999xbf16"], "larger than this machine's memory"),
    ],
    ids=["type", "integers", "no variant", "complex", "pickle", "huge"],
)
def test_bad_arrays(matmul, arguments, words):
    assert_fails(matmul("2x2xbf16", *arguments, "2x2xbf16"), 1, words)


@pytest.mark.parametrize(
    "damage,words",
    [
        (lambda file: b"", "not a .npy file"),
        (lambda file: file[:20], "truncated in its header"),
        (lambda file: file[:-1], "its elements take 32 bytes, and it has 31"),
        (lambda file: file[:6] + b"\x09" + file[7:], "version 9"),
        (lambda file: file.replace(b"(4,)", b"(-4)"), "header is malformed"),
        (lambda file: file.replace(b"(4,), }" + b" " * 20, b"(" + b"9" * 24 + b")}"), "extent"),
    ],
)
def test_damaged_npy(ptx, tmp_path, damage, words):
    np.save(tmp_path / "bad.npy", np.ones(4))
    (tmp_path / "bad.npy").write_bytes(damage((tmp_path / "bad.npy").read_bytes()))
    assert_fails(ptx("keep", "bad.npy"), 1, words)


@pytest.mark.parametrize(
    "entry,arguments,options,words",
    [
        ("commented", [], "", "no kernel 'commented'; it has keep, copy, put, fields, count, hang"),
        ("copy", [], "", "'copy' takes 2 arguments, but got 1"),
        ("copy", ["i32=0"], "", "parameter 1 of 'copy' has 8 bytes"),
        ("keep", [], "--shared 300000", "300000 bytes of shared memory"),
        ("fields", ["i32=0"], "", "is a pointer of 8; see --struct and --tensor-map"),
        ("fields", ["i32=0", "i32=0"], "--struct 0-1", "starts a structure of 12"),
        ("keep", [], "--tensor-map 0=16", "is a tensor map of 128"),
        ("keep", [], "--cluster 2", "does not divide"),
    ],
)
def test_bad_ptx_launch(ptx, entry, arguments, options, words):
    assert_fails(ptx(entry, "1xi8", *arguments, options=f"--grid 1 {options}"), 1, words)


def test_an_unknown_instruction_is_named(ptx, tmp_path):
    (tmp_path / "k.ptx").write_text(PTX.replace("{ ret; }", "{ frobnicate; }"))
    assert_fails(ptx("keep", "1xi8"), 1, "frobnicate")


@pytest.mark.parametrize(
    "program,options,words",
    [
        ("k.ptx", "--target sm_90a --grid 1 --block 1", "pick one with --entry"),
        ("k.ptx", "--target hopper --grid 1 --block 1", "unknown target 'hopper'"),
        ("absent.rdl", "", "cannot read absent.rdl"),
        (BUNDLE, "--device emulator --target sm_13", "no code for target 'sm_13'"),
        (BUNDLE, "--device emulator --target sm_100a --chip sm_90a", "does not run on this device"),
    ],
)
def test_bad_input(run, program, options, words):
    assert_fails(run(program, options, *["1x1xbf16"] * 3), 1, words)


@pytest.mark.parametrize(
    "program,options,words",
    [
        ("k.txt", "", "not a .mlir, .rdl, .ptx or .ll file"),
        ("k.ptx", "--target sm_90a --block 1", "needs --target, --grid and --block"),
        ("k.ptx", "--target sm_90a --block 1 --grid 1,1,1,1", "one to three"),
        ("k.ptx", "--target sm_90a --block 1 --grid 1 --struct 0-9", "not a range of arguments"),
        ("k.ptx", "--target sm_90a --block 1 --grid 1 --tensor-map 0=8,7", "not of the form"),
        ("k.ptx", "--target sm_90a --block 1 --grid 1 --tensor-map 9=8", "is not an array"),
        ("k.ptx", "--target sm_90a --block 1 --grid 1 --waive parity", "only with --sanitize"),
        (BUNDLE, "--grid 1", "--grid applies only to a .ptx or .ll file"),
        (BUNDLE, "--mapping m.json", "--mapping applies only"),
        (BUNDLE, "--device interpreter", "only .mlir"),
        (BUNDLE, "--device cuda --sanitize", "apply to the emulator"),
        (BUNDLE, "--sms 0", "--sms"),
        (BUNDLE, "--arg 2x-1xf32", "is not a file"),
        (BUNDLE, "--arg i8=128", "'128' is not a value of type i8"),
        (BUNDLE, "--arg f16=1e9", "not a value of type f16"),
        (BUNDLE, "--arg f32=", "not a value of type f32"),
        (BUNDLE, "--save out.npy", "INDEX=OUT.npy"),
        (BUNDLE, "--save 0=out.npy", "no argument 0"),
        (BUNDLE, "--arg i32=1 --save 0=out.npy", "is a scalar"),
    ],
)
def test_bad_usage(run, program, options, words):
    assert_fails(run(program, options), 2, words)


def test_unknown_option(run):
    result = run(BUNDLE, "--fastest")
    assert result.returncode == 2 and "--fastest" in result.stderr


def test_one_unwritable_output_leaves_no_other(matmul, tmp_path):
    result = matmul(*["1x1xbf16"] * 3, options="--save 0=absent/a.npy")
    assert_fails(result, 1, "cannot write absent/a.npy")
    assert os.listdir(tmp_path) == ["k.ptx"]


def test_saving_follows_a_link(ptx, tmp_path):
    np.save(tmp_path / "real.npy", np.zeros(1))
    (tmp_path / "out.npy").symlink_to("real.npy")
    output_of(ptx("keep", np.ones(2)))
    assert np.load(tmp_path / "real.npy").tolist() == [1, 1]


# y[:4, :8] = scale * x[:4, :8] + shift, for a column-major x.
SOURCE = """
!columns = memref<?x?xf32, strided<[1, ?]>>
!tile = tensor<4x8xf32>
func.func @scale(%x: !columns, %y: memref<?x?xf32>, %scale: f32, %shift: i32) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  tile.grid (%m) in (%c4) step [4] {
    %v = tile.load %x[%m, %c0] : !columns -> !tile
    %scales = tile.broadcast %scale : f32 -> !tile
    %offset = arith.sitofp %shift : i32 to f32
    %offsets = tile.broadcast %offset : f32 -> !tile
    %scaled = arith.mulf %v, %scales : !tile
    %out = arith.addf %scaled, %offsets : !tile
    tile.store %out, %y[%m, %c0] : !tile -> memref<?x?xf32>
  }
  return
}
"""


@pytest.mark.parametrize("order", "CF")
def test_source_gets_scalars_and_arrays_in_the_declared_order(run, tmp_path, device, order):
    (tmp_path / "k.mlir").write_text(SOURCE)
    x = np.arange(32.0).reshape(4, 8).copy(order)
    result = run("k.mlir", f"--device {device} --save 1=out.npy", x, "4x8xf32", "f32=.5", "i32=-3")
    np.testing.assert_array_equal(output_of(result), x / 2 - 3)
    assert "variant" not in result.stderr


@pytest.mark.parametrize(
    "dtype,value,fits",
    [("i8", -128, True), ("u1", 127, True), ("i8", 128, False), ("u8", 2**64 - 1, False)],
)
def test_integers_convert_if_they_fit(run, tmp_path, dtype, value, fits):
    source = SOURCE.replace("%shift: i32", "%shift: i32, %spare: memref<?xi8>")
    (tmp_path / "k.mlir").write_text(source)
    arguments = "4x8xf32", "4x8xf32", "f32=1", "i32=0", np.array([value], dtype)
    result = run("k.mlir", "--device interpreter --save 4=out.npy", *arguments)
    if fits:
        assert output_of(result).tolist() == [value]
    else:
        assert_fails(result, 1, f"it holds {value}, which does not fit i8")


FILL = """
func.func @fill(%out: memref<?xTYPE> MARK, %x: TYPE MARK) {
  %c1 = arith.constant 1 : index
  tile.grid (%i) in (%c1) step [1] {
    %tile = tile.broadcast %x : TYPE -> tensor<1xTYPE>
    tile.store %tile, %out[%i] : tensor<1xTYPE> -> memref<?xTYPE>
  }
  return
}
"""


@pytest.fixture
def fill(run, tmp_path):
    """Sets the first element of an array to a scalar."""

    def fill(dtype, *arguments, device="interpreter"):
        mark = "{tile.unsigned}" if dtype[0] == "u" else ""
        source = FILL.replace("TYPE", dtype.replace("u", "i")).replace("MARK", mark)
        (tmp_path / "k.mlir").write_text(source)
        return run("k.mlir", f"--device {device} --save 0=out.npy", *arguments)

    return fill


@pytest.mark.parametrize(
    "dtype,array,scalar,expected",
    [
        ("u8", np.int64([0, 255]), "u8=200", np.uint8([200, 255])),
        ("u64", "2xu64", "u64=0x8000000000000000", np.uint64([2**63, 2**64 - 1])),
        ("i16", "2xu16", "u16=40000", np.uint16([40000, 65535])),
        ("i32", np.uint32([0, 2**31]), "i32=-1", np.uint32([2**32 - 1, 2**31])),
        ("f8E4M3FN", np.float64([0, 19]), "f8E4M3FN=-448", np.float32([-448, 20])),
        ("f8E5M2", np.float32([0, 11]), "f8E5M2=inf", np.float32([np.inf, 12])),
    ],
)
def test_unsigned_and_fp8_parameters(fill, device, dtype, array, scalar, expected):
    out = output_of(fill(dtype, array, scalar, device=device))
    np.testing.assert_array_equal(out, expected, strict=True)


@pytest.mark.parametrize(
    "dtype,name", [("f8E4M3FNUZ", "float8_e4m3fnuz"), ("f8E5M2FNUZ", "float8_e5m2fnuz")]
)
def test_fnuz_files_are_read_as_the_parameters_type(fill, dtype, name):
    every = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
    for array in (every, every.astype(np.float32)):
        out = output_of(fill(dtype, array, f"{dtype}=-1.5", device="interpreter"))
        np.testing.assert_array_equal(out, [-1.5, *every[1:].astype(np.float32)])


def test_an_unsigned_parameter_refuses_signed_values(fill):
    assert_fails(fill("u8", np.int64([-1]), "u8=1"), 1, "it holds -1, which does not fit u8")
    assert_fails(fill("u8", "1xu8", "i8=1"), 1, "u8")


def test_a_bad_mapping_is_named(run, tmp_path):
    (tmp_path / "k.mlir").write_text(SOURCE)
    assert_fails(run("k.mlir", "--mapping absent.json"), 1, "absent.json")
