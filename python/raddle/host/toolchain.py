"""Finds the compiler and the assembler, and tells their versions without starting either."""

from __future__ import annotations

import functools
import json
import os
import sys
from typing import Any, NamedTuple

from raddle import _core
from raddle.host import cache

_LIBRARIES = os.path.join(os.path.dirname(_core.__file__), "lib")
_LIBRARY = os.path.join(_LIBRARIES, "libraddle.so.1")

Stamp = tuple[str | int, ...]


class Versions(NamedTuple):
    compiler: str
    assembler: str


def _stamp(path: str | None) -> Stamp:
    """Changes whenever the file is replaced."""
    try:
        status = os.stat(path or "")
    except OSError:
        return (path or "",)
    return (path or "", status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


_loaded: Stamp | None = None


def library_to_load() -> bytes:
    global _loaded
    _loaded = _stamp(_LIBRARY)
    return os.fsencode(_LIBRARY)


def find_assembler() -> str | None:
    """RADDLE_PTXAS, else a build folder's, else that of NVIDIA's package, else the one on PATH."""
    if chosen := os.environ.get("RADDLE_PTXAS"):
        return chosen
    folders = [
        os.path.join(os.path.dirname(os.path.realpath(_LIBRARIES)), "bin"),
        *(os.path.join(packages, "nvidia", "cu13", "bin") for packages in sys.path),
        *os.get_exec_path(),
    ]
    candidates = (os.path.join(folder, "ptxas") for folder in folders)
    return next((os.path.abspath(path) for path in candidates if os.access(path, os.X_OK)), None)


class Toolchain:
    def __init__(self, assembler: str | None, stamp: Stamp) -> None:
        self._assembler = assembler
        self._stamp = stamp

    @staticmethod
    def current() -> Toolchain:
        assembler = find_assembler()
        return _toolchain(assembler, _stamp(assembler))

    @functools.cached_property
    def compiler(self) -> _core.Compiler:
        return _core.Compiler(os.fsencode(self._assembler) if self._assembler else None)

    def _key(self) -> str:
        return cache.make_key("versions", _loaded or _stamp(_LIBRARY), self._stamp)

    @functools.cached_property
    def true_versions(self) -> Versions:
        """Loads the compiler and runs the assembler."""
        return Versions(_core.compiler_version(), self.compiler.assembler_version())

    def versions(self) -> Versions:
        """What the cache remembers of these very files, if anything."""
        if entry := cache.load(self._key()):
            return Versions(*json.loads(entry["versions"]))
        versions = self.true_versions
        cache.store(self._key(), {"versions": json.dumps(versions).encode()})
        return versions


_toolchain = functools.lru_cache(maxsize=4)(Toolchain)


@functools.cache
def describe_targets() -> dict[str, dict[str, Any]]:
    """The compiler's tables, from the cache if that remembers this very file."""
    key = cache.make_key("targets", _loaded or _stamp(_LIBRARY))
    if entry := cache.load(key):
        return dict(json.loads(entry["targets"]))
    targets = {name: json.loads(_core.describe_target(name)) for name in _core.target_names()}
    cache.store(key, {"targets": json.dumps(targets).encode()})
    return targets


def check_target(name: object) -> None:
    if name not in (known := list(describe_targets())):
        raise ValueError(f"cannot compile for the target {name!r}; there is {', '.join(known)}")
