"""Notices when a function would mean something else in a backward pass than in the forward one.

What a forward launch read is kept with the memory of its last result, since that is all that a
compiled graph hands to its backward pass.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from raddle.host.places import Read
from raddle.host.reads import Reads


class Captures(NamedTuple):
    """What the function in one argument reads from outside."""

    callee: str
    argument: str
    reads: list[Read]

    def check(self) -> None:
        if not all(read.is_unchanged() for read in self.reads):
            raise RuntimeError(
                f"{self.callee}(): a variable or attribute that '{self.argument}' reads has "
                "changed since the forward pass, so the gradients would be wrong; bind its value "
                "as a default, as in `lambda ..., w=w: ...`, or pass it as a tensor in `extra`"
            )


_by_storage: weakref.WeakKeyDictionary[Any, list[Captures]] = weakref.WeakKeyDictionary()


def _last_storage(results: Any) -> Any:
    return (results[-1] if isinstance(results, list | tuple) else results).untyped_storage()


def remember(callee: Any, arguments: dict[str, Any], results: Any) -> None:
    for name, value in arguments.items():
        if callable(value):
            reads = Reads()
            reads.add(callee._function, {name: value})
            captures = Captures(callee.__name__, name, reads.finish())
            _by_storage.setdefault(_last_storage(results), []).append(captures)


def recall(results: Any) -> list[Captures]:
    return _by_storage.get(_last_storage(results), []) if _by_storage else []
