"""The cache of compiled code on disk. Whatever goes wrong with it costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time

_MAGIC = b"\x89RDC\x01"
_DEFAULT_MEGABYTES = 1024
# Nothing else in the folder is ever deleted.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.rdc(\.[0-9a-f]{16}\.tmp)?")
_ABANDONED_SECONDS = 3600


def folder() -> str:
    if chosen := os.environ.get("RADDLE_CACHE_DIR"):
        return chosen
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(caches, "raddle", "kernels")


def make_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    # With the key in it, an entry under another's name is refused too.
    return _MAGIC + hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> dict[str, bytes] | None:
    path = os.path.join(folder(), f"{key}.rdc")
    try:
        with open(path, "rb") as file:
            checksum, payload = file.read(len(_MAGIC) + 32), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # entries leave in the order of their last use
    start = payload.index(b"\n") + 1
    entry = {}
    for name, size in json.loads(payload[:start]).items():
        entry[name], start = payload[start : start + size], start + size
    return entry


def write_atomically(path: str, *parts: bytes | memoryview, durable: bool = False) -> None:
    """A reader sees the old file or the new one, even if this process is killed.

    With `durable`, that also holds if the machine stops.
    """
    scratch = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with open(scratch, "xb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(scratch, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)


def write_file(
    path: str | os.PathLike[str], *parts: bytes | memoryview, durable: bool = False
) -> None:
    """Writes a file that the user named."""
    if os.path.exists(os.fspath(path)) and not os.path.isfile(path):  # a pipe or a device stays
        with open(path, "wb") as file:
            file.writelines(parts)
    else:
        write_atomically(os.path.realpath(path), *parts, durable=durable)


def store(key: str, entry: dict[str, bytes]) -> None:
    sizes = json.dumps({name: len(data) for name, data in entry.items()})
    payload = b"".join([sizes.encode(), b"\n", *entry.values()])
    directory = folder()
    with contextlib.suppress(OSError):
        os.makedirs(directory, mode=0o700, exist_ok=True)
        write_atomically(os.path.join(directory, f"{key}.rdc"), _checksum(key, payload) + payload)
    with contextlib.suppress(OSError):
        _trim(directory)


def _limit() -> float:
    try:
        return float(os.environ.get("RADDLE_CACHE_MB", _DEFAULT_MEGABYTES)) * 2**20
    except ValueError:
        return _DEFAULT_MEGABYTES * 2**20


def _trim(directory: str) -> None:
    files = []
    for name in filter(_OWN_NAME.fullmatch, os.listdir(directory)):
        path = os.path.join(directory, name)
        # Other processes trim too.
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if not name.endswith(".tmp"):
                files.append((status.st_mtime_ns, status.st_size, path))
            elif time.time() - status.st_mtime > _ABANDONED_SECONDS:
                os.unlink(path)
    room = _limit()
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
