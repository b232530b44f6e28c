"""The entry point of libFuzzer, through Atheris, for the reader of sparse indexes."""

import struct
import sys
import tempfile
import zlib
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["raddle.sparse"]):
    import raddle as rd
    from raddle.sparse import SparseIndex

# A search is slow, so only one file in so many gets one.
_SEARCH_EVERY = 64


def _with_checksums(data: bytes) -> bytes:
    """Hardly any change would get past them."""
    fields = data[:12] + struct.pack("<I", zlib.crc32(data[64:])) + data[16:60]
    return fields + struct.pack("<I", zlib.crc32(fields)) + data[64:]


def read(path: Path, data: bytes) -> None:
    for contents in data, _with_checksums(data):
        path.write_bytes(contents)
        try:
            index = SparseIndex.load(path)
        except ValueError:
            continue
        # The emulator reports an access outside the arrays. Time grows with the documents.
        if zlib.crc32(data) % _SEARCH_EVERY == 0 and index.shape[0] < 1 << 16:
            terms = np.arange(6, dtype=np.int32)[None]
            with rd.emulate(sms=1):
                index.search(terms, np.ones(terms.shape, np.float32), k=2, check=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: read(Path(folder, "index.rds"), data))
        atheris.Fuzz()
