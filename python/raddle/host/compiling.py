"""Turns a translated kernel into code, through the caches in memory and on disk."""

from __future__ import annotations

import functools
import json
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from raddle import _core
from raddle.host import cache
from raddle.host.mapping import Mapping
from raddle.host.notices import FallbackWarning, warn
from raddle.host.toolchain import Toolchain, check_target
from raddle.translator import ArrayClass, Translation

_SEVERITIES = ("error", "warning", "remark", "note")
_SOLVER_SECONDS = re.compile(rb'^( *"solver_seconds":) [-+.e0-9]+', re.MULTILINE)


def decode_classes(codes: bytes) -> list[ArrayClass]:
    """See ArrayClass in python/src/Arrays.h."""
    return [ArrayClass(code & 0x3F, bool(code & 0x40), bool(code & 0x80)) for code in codes]


def _format(diagnostics: Sequence[Any]) -> Iterator[str]:
    for severity, file, line, column, message, notes in diagnostics:
        place = f"{file}:{line}:{column}: " if line else ""
        yield f"{place}{_SEVERITIES[severity]}: {message}"
        yield from _format(notes)


class Code:
    """What the compiler made of one kernel."""

    def __init__(self, artifacts: dict[str, bytes]) -> None:
        self.artifacts = artifacts
        self.has_stood_in = False  # for code that refused a call

    @functools.cached_property
    def bundle(self) -> _core.Bundle:
        return _core.Bundle(self.artifacts["bundle"])


def fetch_or_compile(
    translation: Translation, text: str, options: dict[str, Any]
) -> dict[str, bytes]:
    toolchain = Toolchain.current()
    versions = toolchain.versions()
    for target in options["targets"]:
        check_target(target)
    # The text holds the source locations, so an entry never has stale ones.
    if artifacts := cache.load(cache.make_key(text, options, versions)):
        return artifacts

    source = text.encode(errors="surrogateescape")
    error, artifacts, diagnostics = toolchain.compiler.compile(source, json.dumps(options))
    if error is not None:
        errors = [each for each in diagnostics if _SEVERITIES[each[0]] == "error"]
        raise translation.error("\n".join(_format(errors)) or error)
    fallbacks = [(file, line, message) for _, file, line, _, message, _ in diagnostics]
    artifacts["fallbacks"] = json.dumps(fallbacks).encode()
    # An entry holds no time, so that it is the same whoever makes it. Reading it solves nothing.
    untimed = {"report": _SOLVER_SECONDS.sub(rb"\1 0.0", artifacts["report"])}
    cache.store(cache.make_key(text, options, toolchain.true_versions), artifacts | untimed)
    return artifacts


class CodeStore:
    """The code of one kernel's variants. Each is compiled, and its fallbacks reported, once."""

    def __init__(self) -> None:
        self._code: dict[str, Code] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(
        self,
        translation: Translation,
        classes: bytes,
        mapping: Mapping,
        targets: Sequence[str],
        general: bool = False,
    ) -> Code:
        """With `general`, the bundle also gets the variant that takes any arrays."""
        text = translation.text(decode_classes(classes))
        options = {"targets": list(targets), "mapping": mapping.to_dict(), "general": general}
        key = cache.make_key(text, options)
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._code:
                return self._code[key]
            code = Code(fetch_or_compile(translation, text, options))
            self._code[key] = code

        fallbacks = json.loads(code.artifacts["fallbacks"])
        if general:  # those of the first variant have been reported
            first = self.get(translation, classes, mapping, targets[:1])
            reported = json.loads(first.artifacts["fallbacks"])
            fallbacks = [each for each in fallbacks if each not in reported]
        for file, line, message in dict.fromkeys(map(tuple, fallbacks)):
            warn(f"{translation.name}: {message}", FallbackWarning, file, line)
        return code
