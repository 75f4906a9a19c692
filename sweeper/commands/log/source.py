"""Reads the audit log and its rotated copies as one stream, oldest line first."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import islice

from sweeper._text import escape
from sweeper.errors import cause
from sweeper.records.audit import audit_files, read_lines

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_STAMPED = re.compile(rf"({STAMP}) \[".encode())
_LINES_TO_A_STAMP = 100


class LogSource:
    def __init__(self, audit_log: str, since: str) -> None:
        """Files that end before the stamp `since` are mostly left unread."""
        self._audit_log, self._since = audit_log, since
        self.problems: list[str] = []
        """Why lines may be missing."""
        self.oldest: str | None = None
        """The stamp of the log's first line."""

    def __iter__(self) -> Iterator[bytes]:
        inodes = self._inodes()
        ordered = self._in_order(list(inodes))
        self.oldest = ordered[0][0] if ordered else None
        # One file more than `since` needs, as a run's header may be in it.
        needless = max(sum(stamp < self._since for stamp, _ in ordered) - 2, 0)
        for _, path in ordered[needless:]:
            with self._reading(path):
                yield from read_lines(path)
        if not self.problems and self._inodes() != inodes and inodes:
            self.problems.append("the audit log was rotated while it was read; run the command again")

    def _inodes(self) -> dict[str, int]:
        found = {}
        with self._reading(os.path.dirname(self._audit_log)), contextlib.suppress(FileNotFoundError):
            found = {path: os.stat(path).st_ino for path in audit_files(self._audit_log)}
        return found

    def _in_order(self, paths: list[str]) -> list[tuple[str, str]]:
        """Returns each file's first stamp and its path. A copied file's mtime says nothing of its lines."""
        found = []
        for path in paths:
            with self._reading(path):
                if match := next(filter(None, map(_STAMPED.match, islice(read_lines(path), _LINES_TO_A_STAMP))), None):
                    found.append((match[1].decode(), path))
        return sorted(found, key=lambda each: each[0])

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problems.append(f"{escape(path)} cannot be read ({cause(error)})")
