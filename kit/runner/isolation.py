"""Runs a function in a process of its own, where a hang or a GPU fault harms no other case."""

import multiprocessing
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")


class ChildError(Exception):
    """The function raised, or its process died."""


def _serve(connection: Connection, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    try:
        connection.send(function(*arguments))
    except Exception as error:
        connection.send(ChildError(str(error) or type(error).__name__))


class Isolator:
    def __init__(self, preload: Sequence[str]) -> None:
        # Importing PyTorch takes seconds. A server that never touches the GPU does it once, and
        # each case is forked from there.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(list(preload))

    def call(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """Raises TimeoutError after `seconds`."""
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_serve, args=(sender, function, arguments))
        process.start()
        sender.close()
        try:
            if not receiver.poll(seconds):
                raise TimeoutError
            outcome: T | ChildError = receiver.recv()
        except EOFError:
            process.join()
            raise ChildError(f"the process died with status {process.exitcode}") from None
        finally:
            process.kill()
            process.join()
            receiver.close()
        if isinstance(outcome, ChildError):
            raise outcome
        return outcome
