"""The file of an index. docs/sparse.md gives its format."""

from __future__ import annotations

import functools
import itertools
import mmap
import os
import struct
import zlib
from collections.abc import Iterable

import numpy as np

from raddle.host.cache import write_file
from raddle.ops._sparse_search import InvertedLists
from raddle.sparse._building import MAX_EXTENT

VERSION = 1
_MAGIC = b"\x89RDS\r\n\x1a\n"  # as in PNG, a transfer as text changes it
_START = struct.Struct("<8sI")  # the magic and the version, which every version keeps
# Then the body's checksum; the documents, terms, directory entries and postings; and zeros.
_FIELDS = struct.Struct("<8sII4Q12x")
_CHECKSUM = struct.Struct("<I")  # of the fields
_HEADER_BYTES = _FIELDS.size + _CHECKSUM.size
_ALIGNMENT = 64
_WORD = np.dtype("<i8")
# torch.compile takes no read-only array. No page is ever written, so none needs swap space.
_PRIVATE = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)


def _padding(length: int) -> int:
    """The zero bytes after a vector of this length."""
    return -length * _WORD.itemsize % _ALIGNMENT


def _checksum(parts: Iterable[bytes | memoryview]) -> int:
    return functools.reduce(lambda so_far, part: zlib.crc32(part, so_far), parts, 0)


def write(path: str | os.PathLike[str], lists: InvertedLists) -> None:
    vectors = lists.vectors
    body = [part for each in vectors for part in (each.data, bytes(_padding(len(each))))]
    fields = _FIELDS.pack(_MAGIC, VERSION, _checksum(body), lists.documents, *map(len, vectors))
    write_file(path, fields, _CHECKSUM.pack(zlib.crc32(fields)), *body, durable=True)


def _read_header(name: str, header: bytes) -> tuple[int, int, list[int]]:
    """The body's checksum, the documents, and the length of each vector."""
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        if header.startswith(_MAGIC[:4]):
            raise ValueError(f"{name} is corrupt; it may have been copied as text and not as bytes")
        raise ValueError(f"{name} is not a file that SparseIndex.save wrote")
    if len(header) >= _START.size and (version := _START.unpack_from(header)[1]) > VERSION:
        raise ValueError(
            f"{name} is a sparse index of version {version}, which is newer than this release of "
            f"Raddle reads (up to {VERSION}); upgrade Raddle, or build the index again"
        )
    if len(header) < _HEADER_BYTES:
        raise ValueError(f"{name} is truncated: its {len(header)} bytes are less than a header")
    _, version, checksum, documents, *lengths = _FIELDS.unpack_from(header)
    if header[_FIELDS.size :] != _CHECKSUM.pack(zlib.crc32(header[: _FIELDS.size])):
        raise ValueError(f"{name} is corrupt: its header fails its checksum")
    if version == 0 or max(documents, lengths[0]) > MAX_EXTENT or lengths[1] <= lengths[0]:
        raise ValueError(f"{name} is corrupt: its header describes no possible index")
    return checksum, documents, lengths


def read(path: str | os.PathLike[str], verify: bool) -> InvertedLists:
    """The vectors keep the file mapped. Writing to them would not change it."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        checksum, documents, lengths = _read_header(name, file.read(_HEADER_BYTES))
        sizes = (length * _WORD.itemsize + _padding(length) for length in lengths)
        *offsets, expected = itertools.accumulate(sizes, initial=_HEADER_BYTES)
        if not file.seekable():
            raise ValueError(f"{name} cannot be mapped, since it is not a regular file")
        if (size := file.seek(0, os.SEEK_END)) != expected:
            problem = "truncated" if size < expected else "corrupt"
            raise ValueError(
                f"{name} is {problem}: it has {size} bytes, but should have {expected}"
            )
        memory = mmap.mmap(file.fileno(), 0, _PRIVATE)
    if verify and zlib.crc32(memoryview(memory)[_HEADER_BYTES:]) != checksum:
        raise ValueError(f"{name} is corrupt: its contents fail their checksum")
    places = zip(lengths, offsets, strict=True)
    vectors = [np.frombuffer(memory, _WORD, *place) for place in places]
    return InvertedLists._make((*vectors, documents))
