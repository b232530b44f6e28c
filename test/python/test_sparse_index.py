"""Building a sparse index, and its file."""

import os
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from retrieving import assert_same_results, collection

import raddle as rd
from raddle.sparse import _building, _devices

VERSION_1 = Path(__file__).parent / "Inputs" / "sparse-v1.rds"
# What that file holds. Document 2 is empty, row 0 is unsorted, and row 3 repeats a term.
SMALL = [0, 2, 3, 3, 6], [2, 0, 2, 4, 0, 4], [1.5, -2, 0.25, 1, 3, 2], (4, 5)


def saved(index, folder):
    index.save(folder / "index.rds")
    return (folder / "index.rds").read_bytes()


def decode(data):
    """Reads a file as docs/sparse.md describes it, and checks every entry of the directory."""
    magic, version, body, documents, *lengths, header = struct.unpack("<8sII4Q12xI", data[:64])
    assert (magic, version) == (b"\x89RDS\r\n\x1a\n", 1)
    assert (header, body) == (zlib.crc32(data[:60]), zlib.crc32(data[64:]))
    offsets = np.cumsum([64, *(-(-length // 8) * 64 for length in lengths)])
    assert offsets[3] == len(data)
    heads, directory, postings = map(
        np.frombuffer, [data] * 3, ["<i8", "<i8", "<i4,<f4"], lengths, offsets
    )
    firsts = np.append(heads >> 5, len(directory) - 1)
    assert (np.diff(firsts) == (max(documents - 1, 0) >> (heads & 31)) + 1).all()
    terms = np.repeat(np.arange(len(heads)), np.diff(directory[firsts]))
    entries = np.repeat(np.arange(len(directory) - 1), np.diff(directory))
    assert (entries == firsts[terms] + (postings["f0"] >> (heads[terms] & 31))).all()
    parts = postings["f1"].copy(), postings["f0"].copy(), directory[firsts]
    matrix = scipy.sparse.csc_array(parts, (documents, len(heads)))
    assert matrix.has_canonical_format
    return matrix


@pytest.mark.parametrize("terms", [300, 200_000])
def test_the_file_holds_the_transpose_with_repeats_summed(tmp_path, monkeypatch, terms):
    monkeypatch.setattr(_building, "_CHUNK", 1000)
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 5, 20_000)
    lengths[[0, 7, -1]] = 0, 2500, 0
    indices = (terms * rng.random(lengths.sum()) ** 6).astype(np.uint64)
    parts = rng.integers(-9, 9, len(indices)), indices, np.append(0, lengths.cumsum())
    index = rd.SparseIndex.from_csr(*parts[::-1], (len(lengths), terms))
    expected = scipy.sparse.csr_array(parts, index.shape).tocsc()
    expected.sum_duplicates()
    assert index.nnz == expected.nnz < len(indices)
    assert (decode(saved(index, tmp_path)) != expected).nnz == 0


def test_the_size_does_not_grow_with_terms_times_documents():
    terms, documents = 50_000, 2_000_000
    parts = np.ones(terms), (np.arange(terms) * 40, np.arange(terms))
    index = rd.SparseIndex.from_csr(scipy.sparse.coo_array(parts, (documents, terms)))
    assert index.nbytes <= 8.5 * index.nnz + 16 * terms + 8


def test_building_holds_little_for_each_term_but_the_index(monkeypatch):
    monkeypatch.setattr(_building, "_CHUNK", 1000)
    terms = 10**6
    tracemalloc.start()
    try:
        rd.SparseIndex.from_csr(*SMALL[:3], (4, terms))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 16 * terms < peak < 21 * terms


def test_a_matrix_that_requires_grad_is_refused():
    torch = pytest.importorskip("torch")
    learned = torch.eye(3, requires_grad=True)
    with pytest.raises(ValueError, match="the matrix requires grad"):
        rd.SparseIndex.from_csr(learned)
    with torch.no_grad():
        assert rd.SparseIndex.from_csr(learned).nnz == 3


def test_every_form_of_a_matrix_gives_the_same_file(tmp_path):
    torch = pytest.importorskip("torch")
    matrix = collection(50, 30, 3)
    matrix.data[:] = matrix.data.astype(np.float16)
    expected = saved(rd.SparseIndex.from_csr(matrix), tmp_path)
    parts = matrix.indptr, matrix.indices, matrix.data
    forms = [
        [matrix.tocsc()],
        [scipy.sparse.coo_matrix(matrix).astype(np.float64)],
        [torch.tensor(matrix.toarray()).to_sparse()],
        [*(part.tolist() for part in parts), [50, 30]],
        [*(part.astype(part.dtype.newbyteorder()) for part in parts), np.array([50, 30])],
        [torch.tensor(parts[0]), torch.tensor(parts[1]), torch.tensor(parts[2]).half(), (50, 30)],
    ]
    for form in forms:
        assert saved(rd.SparseIndex.from_csr(*form), tmp_path) == expected


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"indptr": [0, 2, 3, 6]}, ValueError, "has 4 elements, but 4 rows need 5"),
        ({"indptr": [1, 2, 3, 3, 6]}, ValueError, "`indptr` starts at 1"),
        ({"indptr": np.uint8([0, 3, 2, 3, 6])}, ValueError, "document 1 runs from 3 to 2"),
        ({"indptr": [0, 2, 3, 3, 7]}, ValueError, "ends at 7, but `indices` has 6"),
        ({"indptr": [0, 2, 3, 3, 5]}, ValueError, "ends at 5, but `indices` has 6"),
        ({"indptr": [0.0, 2, 3, 3, 6]}, TypeError, "`indptr` is float64"),
        ({"indices": [2, 0, 2, 5, 0, 4]}, ValueError, r"\[3\]`, of document 3, is term 5, which"),
        ({"indices": [2, -1, 2, 4, 0, 4]}, ValueError, "document 0, is term -1"),
        ({"indices": [[2, 0, 2, 4, 0, 4]]}, ValueError, "must be a vector"),
        ({"data": [1.0]}, ValueError, "`data` has 1 elements"),
        ({"data": [1j] * 6}, TypeError, "must hold real numbers"),
        ({"data": None}, TypeError, "or one matrix"),
        ({"shape": (4,)}, TypeError, "must be two integers"),
        ({"shape": (4, 2**31)}, ValueError, "each must be from 0 to"),
    ],
)
def test_a_broken_matrix(change, error, message):
    sound = dict(zip(("indptr", "indices", "data", "shape"), SMALL, strict=True))
    with pytest.raises(error, match=message):
        rd.SparseIndex.from_csr(**sound | change)


def test_version_1_is_still_read_and_is_mapped(emulator):
    index = rd.SparseIndex.load(VERSION_1)
    assert repr(index) == "SparseIndex(shape=(4, 5), nnz=5, device='cpu')"
    assert str(VERSION_1.resolve()) in Path("/proc/self/maps").read_text()
    results = index.search(np.int32([[0, 2, 4, -1]]), np.float32([[1, 2, 0.5, 0]]), 4)
    assert_same_results(results, (np.float32([[4.5, 1, 0.5, -np.inf]]), np.int32([[3, 0, 1, -1]])))


def test_version_1_is_what_is_written(tmp_path):
    assert saved(rd.SparseIndex.from_csr(*SMALL), tmp_path) == VERSION_1.read_bytes()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (2, 3)])
def test_an_index_with_no_postings(interpreter, tmp_path, shape):
    saved(rd.SparseIndex.from_csr([0] * (shape[0] + 1), [], [], shape), tmp_path)
    index = rd.SparseIndex.load(tmp_path / "index.rds")
    assert (index.shape, index.nnz) == (shape, 0)
    assert index.search([[shape[1] - 1]], [[1]], 2)[1].tolist() == [[-1, -1]]


def refusal(folder, data, **options):
    (folder / "bad.rds").write_bytes(data)
    with pytest.raises(ValueError, match=r"bad\.rds is ") as error:
        rd.SparseIndex.load(folder / "bad.rds", **options)
    return str(error.value).partition("bad.rds is ")[2]


def test_every_truncation_and_every_changed_byte_is_refused(tmp_path):
    data = VERSION_1.read_bytes()
    for place in range(len(data)):
        assert refusal(tmp_path, data[:place], verify=False).startswith("truncated")
        changed = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        expected = "not a file that" if place < 4 else "newer" if 8 < place < 12 else "corrupt"
        assert expected in refusal(tmp_path, changed, verify=place >= 64)
    assert rd.SparseIndex.load(tmp_path / "bad.rds", verify=False).nnz == 5


def test_newer_and_foreign_files(tmp_path):
    data = VERSION_1.read_bytes()
    assert "version 2, which is newer" in refusal(tmp_path, data[:8] + b"\2\0\0\0")
    assert "copied as text" in refusal(tmp_path, data.replace(b"\r\n", b"\n"))
    assert "257 bytes, but should have 256" in refusal(tmp_path, data + b"\n")
    assert "not a file that" in refusal(tmp_path, b"PK\3\4" + data)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    before = saved(rd.SparseIndex.from_csr(*SMALL), tmp_path)

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*index\.rds"):
        saved(rd.SparseIndex.from_csr(collection(9, 9, 2)), tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_mapped_index_outlives_its_file(tmp_path):
    before = saved(rd.SparseIndex.from_csr(*SMALL), tmp_path)
    mapped = rd.SparseIndex.load(tmp_path / "index.rds")
    assert saved(rd.SparseIndex.from_csr(collection(9, 9, 2)), tmp_path) != before
    assert saved(mapped, tmp_path) == before


def test_moving_to_a_device_and_back(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    index = rd.SparseIndex.load(VERSION_1)
    assert (index.to("meta").device, index.device) == ("meta", "cpu")
    # Tensors on the host stand in for those on a GPU.
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *shape, dtype, device: empty(*shape, dtype=dtype))
    monkeypatch.setattr(_devices, "_CHUNK", 2)
    moved = index.to("cuda")
    assert all(isinstance(vector, torch.Tensor) for vector in moved.lists.vectors)
    assert saved(moved, tmp_path) == VERSION_1.read_bytes()


def test_only_what_is_used_is_imported():
    code = """if True:
        import sys, raddle as rd
        assert not {"numpy", "scipy", "torch"} & set(sys.modules)
        rd.SparseIndex.from_csr([0, 1], [0], [1], (1, 1)).to("cpu")
        assert not {"scipy", "torch"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
