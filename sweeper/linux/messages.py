"""Pickled messages on pipes, between a process and the workers that it has forked."""

import contextlib
import fcntl
import io
import os
import pickle
from collections.abc import Iterable
from typing import Any

from sweeper.linux.files import write_all

_PIPE_BYTES = 1 << 20


def pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Each end is closed by the stack given for it."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    with contextlib.suppress(OSError):  # with room for a whole message, neither side waits for the other
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return ends


class Messages:
    """Made before the fork. What both sides have inherited travels as a number."""

    def __init__(self, inherited: Iterable[object]) -> None:
        self._inherited = {id(each): each for each in inherited}
        self._reducers = {type(each): self._reduce for each in self._inherited.values()}

    def send(self, descriptor: int, message: object) -> None:
        pickler = pickle.Pickler(body := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = self._reducers
        pickler.dump(message)
        write_all(descriptor, body.tell().to_bytes(8, "little") + body.getbuffer())

    def receive(self, descriptor: int) -> Any:
        """Raises `EOFError` once the other side has gone."""
        reader = _Reader(io.BytesIO(_read(descriptor, int.from_bytes(_read(descriptor, 8), "little"))))
        reader.inherited = self._inherited
        return reader.load()

    def _reduce(self, value: object) -> Any:
        key = id(value)
        return (_look_up, (key,)) if key in self._inherited else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _look_up(key: int) -> object:
    raise pickle.UnpicklingError(f"only Messages can resolve the inherited object {key}")


class _Reader(pickle.Unpickler):
    inherited: dict[int, object]

    def find_class(self, module: str, name: str) -> Any:
        is_look_up = (module, name) == (__name__, _look_up.__name__)
        return self.inherited.__getitem__ if is_look_up else super().find_class(module, name)


def _read(descriptor: int, length: int) -> bytes:
    pieces = []
    while length:
        if not (piece := os.read(descriptor, min(length, _PIPE_BYTES))):
            raise EOFError
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)
